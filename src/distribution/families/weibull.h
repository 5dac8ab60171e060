struct Weibull final : ScalarFamily<Weibull, 2> {
  static constexpr std::string_view kName = "Weibull";
  static constexpr Interval kInside{0, kInfinity};
  static constexpr std::array<ParameterRule, 2> kParameters{
      {{"scale", Domain::positive}, {"concentration", Domain::positive}}};

  Weibull(double scale, double k) : ScalarFamily({scale, k}), scale(scale), k(k) {}

  // −log X is Gumbel(−log scale, 1/k).
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    return Gumbel::from_shift(q[1] * quotient_of(q[0], p[0], p[0] - q[0]).log_ratio, q[1], p[1]);
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    const V log_z = log_over(x, x.log_distance(0), scale, log_scale);
    return V(log_k - log_scale) + V(k - 1) * log_z - exp(V(k) * log_z);
  }
  double at(Point x) const {
    if (x.side_of(0) <= 0) return x.side_of(0) < 0 ? -kInfinity : at_edge(k, -log_scale);
    return inside(x);
  }
  double draw(Random& random) const { return scale * std::pow(random.exponential(), 1 / k); }
  std::optional<double> entropy() const override {
    return std::numbers::egamma * (1 - 1 / k) + log_scale - log_k + 1;
  }
  Outline outline() const override {
    return on_the_half_line({scale, scale / std::max(k, 1.0)}, {k, scale});
  }

  double scale;
  double k;
  double log_scale = std::log(scale);
  double log_k = std::log(k);
};
