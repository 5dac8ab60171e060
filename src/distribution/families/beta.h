struct Beta final : ScalarFamily<Beta, 2> {
  static constexpr std::string_view kName = "Beta";
  static constexpr Interval kInside{0, 1};
  static constexpr std::array<ParameterRule, 2> kParameters{
      {{"concentration1", Domain::positive}, {"concentration0", Domain::positive}}};

  Beta(double a, double b) : ScalarFamily({a, b}), a(a), b(b) {}

  // Dirichlet's formula, for two classes.
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    const V p_total = p[0] + p[1];
    const V q_total = q[0] + q[1];
    const V cross = determinant(p[0], p[1], q[0], q[1]);
    const V means = quotient_of(q[0] * p_total, p[0] * q_total, cross).term +
                    quotient_of(q[1] * p_total, p[1] * q_total, -cross).term;
    const V first = q[0] - p[0];
    const V second = q[1] - p[1];
    return means / p_total + (stirling_gap(p[0], q[0], first) + stirling_gap(p[1], q[1], second) -
                              stirling_gap(p_total, q_total, first + second));
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    const V log_x = x.log_distance(0);
    const V log_rest = x.log_distance(1);
    const V gap = V(total) * x.minus(mean) + V(gap_at_mean);
    const V rounding((total - std::max(a, b)) - std::min(a, b));
    return -saddle_term(V(a), V(total) * x.minus(0), gap, V(log_total) + log_x) -
           saddle_term(V(b), V(-total) * x.minus(1), rounding - gap, V(log_total) + log_rest) -
           log_x - log_rest - V(rest);
  }
  double at(Point x) const {
    if (!x.within(0, 1)) return -kInfinity;
    if (x.side_of(0) == 0) return at_edge(a, std::log(b));
    return x.side_of(1) == 0 ? at_edge(b, std::log(a)) : inside(x);
  }
  double draw(Random& random) const {
    const double log_first = random.log_gamma(a);
    return 1 / (1 + std::exp(random.log_gamma(b) - log_first));
  }
  std::optional<double> entropy() const override { return dirichlet_entropy(parameters); }
  Outline outline() const override {
    const double size = total + 2;
    return {{{0, 1}},
            {{0, 0}, {1, 0}, {(a + 1) / size, std::sqrt((a + 1) / size * (b + 1)) / size}}};
  }

  double a;
  double b;
  double total = a + b;
  double mean = a / total;
  double gap_at_mean = std::fma(total, mean, -a);
  double log_total = std::log(total);
  double rest = stirling_rest(a) + stirling_rest(b) - stirling_rest(total);
};
