template <bool Logit>
struct Bernoulli final : CoinFamily<Bernoulli, Logit, 1> {
  static constexpr std::string_view kName = "Bernoulli";
  static constexpr std::array kParameters{Coin::kRule<Logit>};
  using CoinFamily<Bernoulli, Logit, 1>::coin;

  explicit Bernoulli(double value) : CoinFamily<Bernoulli, Logit, 1>({value}) {}

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 1>& p, const Values<V, 1>& q) {
    return Coin::closed_kl<Logit>(p[0], q[0]);
  }
  double factor() const { return 1; }

  double at(Point x) const {
    if (x.anchor == 1) return coin.log_yes;
    return x.anchor == 0 ? coin.log_no : -kInfinity;
  }
  double draw(Random& random) const { return random.uniform() < coin.yes ? 1 : 0; }
  std::optional<double> entropy() const override { return coin.entropy(); }
  Outline outline() const override { return {{coin.support(1)}, {{0, 1}}}; }
};
