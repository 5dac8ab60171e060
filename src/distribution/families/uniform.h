struct Uniform final : ScalarFamily<Uniform, 2> {
  static constexpr std::string_view kName = "Uniform";
  static constexpr std::array<ParameterRule, 2> kParameters{
      {{"low", Domain::real}, {"high", Domain::real}}};

  Uniform(double low, double high) : ScalarFamily({low, high}), low(low), high(high) {}

  static void check(const Columns& columns, std::int64_t /*width*/) {
    const auto [low, high] = read(columns);
    if (low >= high)
      throw Error(fmt::format("low must be below high, but they are {} and {}", low, high));
  }

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    const V margins = (p[0] - q[0]) + (q[1] - p[1]);
    return select(q[0] <= p[0] && p[1] <= q[1],
                  quotient_of(p[1] - p[0], q[1] - q[0], margins).log_ratio,
                  V(PrecisionOf<V>::kInfinity));
  }

  double at(Point x) const { return x.within(low, high) ? -log_width : -kInfinity; }
  double draw(Random& random) const { return std::lerp(low, high, random.uniform()); }
  std::optional<double> entropy() const override { return log_width; }
  Outline outline() const override { return {{{low, high}}, {{low, half}, {high, half}}}; }

  double low;
  double high;
  double half = high / 2 - low / 2;
  double log_width =
      std::isinf(high - low) ? std::log(half) + std::numbers::ln2 : std::log(high - low);
};
