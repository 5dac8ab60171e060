struct Gamma final : ScalarFamily<Gamma, 2> {
  static constexpr std::string_view kName = "Gamma";
  static constexpr Interval kInside{0, kInfinity};
  static constexpr std::array<ParameterRule, 2> kParameters{
      {{"concentration", Domain::positive}, {"rate", Domain::positive}}};

  Gamma(double a, double rate) : ScalarFamily({a, rate}), a(a), rate(rate) {}

  // For Gamma(a, r)‖Gamma(b, s), a term for the means and one for the shapes.
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    const auto& [a, r] = p;
    const auto& [b, s] = q;
    return quotient_of(b * r, a * s, determinant(a, b, r, s)).term / r + stirling_gap(a, b, b - a);
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    const V log_x = x.log_distance(0);
    const V gap = V(rate) * x.minus(mean) + V(gap_at_mean);
    return -saddle_term(V(a), V(rate) * x.minus(0), gap, V(log_rate) + log_x) - log_x - V(rest);
  }
  double at(Point x) const {
    if (x.side_of(0) <= 0) return x.side_of(0) < 0 ? -kInfinity : at_edge(a, log_rate);
    return inside(x);
  }
  double draw(Random& random) const {
    return a >= 1 ? random.gamma(a) / rate : std::exp(random.log_gamma(a) - log_rate);
  }
  std::optional<double> entropy() const override { return gamma_entropy(a) - log_rate; }
  Outline outline() const override {
    const double bulk = std::max(a, 1.0);
    return on_the_half_line({bulk / rate, std::sqrt(bulk) / rate}, {1, 1 / rate});
  }

  double a;
  double rate;
  double mean = a / rate;
  double gap_at_mean = std::fma(rate, mean, -a);
  double log_rate = std::log(rate);
  double rest = stirling_rest(a);
};
