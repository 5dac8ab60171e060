template <bool Logit>
struct Binomial final : CoinFamily<Binomial, Logit, 2> {
  static constexpr std::string_view kName = "Binomial";
  static constexpr std::array kParameters{ParameterRule{"total_count", Domain::count, 0, 1.0},
                                          Coin::kRule<Logit>};
  using CoinFamily<Binomial, Logit, 2>::coin;

  Binomial(double n, double value) : CoinFamily<Binomial, Logit, 2>({n, value}), n(n) {}

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    return nan_where(!(p[0] == q[0]), p[0] * Coin::closed_kl<Logit>(p[1], q[1]));
  }
  double factor() const { return n; }

  double at(Point x) const {
    const double k = x.anchor;
    if (k < 0 || k > n) return -kInfinity;
    const double gap = coin.yes < 0.5 ? std::fma(n, coin.yes, -k) : -std::fma(n, coin.no, k - n);
    return rest - factorial_rest(k) - factorial_rest(n - k) -
           saddle_term(k, n * coin.yes, gap, log_n + coin.log_yes) -
           saddle_term(n - k, n * coin.no, -gap, log_n + coin.log_no);
  }
  double draw(Random& random) const {
    return coin.yes < 0.5 ? random.binomial(n, coin.yes) : n - random.binomial(n, coin.no);
  }
  Outline outline() const override {
    return {{coin.support(n)}, {{n * coin.yes, std::sqrt(n * coin.yes * coin.no)}}};
  }

  double n;
  double log_n = std::log(n);
  double rest = factorial_rest(n);
};
