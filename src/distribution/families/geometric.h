// The failures before the first success.
template <bool Logit>
struct Geometric final : CoinFamily<Geometric, Logit, 1> {
  static constexpr std::string_view kName = "Geometric";
  static constexpr std::array kParameters{Coin::kRule<Logit>};
  using CoinFamily<Geometric, Logit, 1>::coin;

  explicit Geometric(double value) : CoinFamily<Geometric, Logit, 1>({value}) {}

  static void check(const Columns& columns, std::int64_t /*width*/) {
    const double value = *columns[0].data;
    if (Logit ? value < -700 : value == 0) {
      throw Error(
          fmt::format("a success must be possible, but {} is {}", kParameters[0].name, value));
    }
  }

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 1>& p, const Values<V, 1>& q) {
    return Coin::closed_kl<Logit>(p[0], q[0]) / Coin::chance<Logit>(p[0]);
  }
  double factor() const { return 1 / coin.yes; }

  double at(Point x) const {
    return x.anchor < 0 ? -kInfinity : coin.log_yes + (x.anchor > 0 ? x.anchor * coin.log_no : 0);
  }
  double draw(Random& random) const { return std::floor(random.exponential() / -coin.log_no); }
  std::optional<double> entropy() const override { return coin.entropy() / coin.yes; }
  Outline outline() const override {
    return {{{0, coin.log_no > -kInfinity ? kInfinity : 0}}, {{0, 1 / coin.yes}}};
  }
};
