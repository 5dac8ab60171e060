struct Laplace final : ScalarFamily<Laplace, 2> {
  static constexpr std::string_view kName = "Laplace";
  static constexpr auto kParameters = Normal::kParameters;

  Laplace(double loc, double scale) : ScalarFamily({loc, scale}), loc(loc), scale(scale) {}

  // With ρ = s/t: φ(log ρ) + ρ·φ(−|m − n|/s).
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    return mul_add(p[1], phi(-abs(p[0] - q[0]) / p[1]), quotient_of(q[1], p[1], p[1] - q[1]).term) /
           q[1];
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    return -abs(x.minus(loc)) / V(scale) - V(log_norm);
  }
  double draw(Random& random) const {
    const double size = scale * random.exponential();
    return random.uniform() < 0.5 ? loc - size : loc + size;
  }
  std::optional<double> entropy() const override { return 1 + log_norm; }
  Outline outline() const override {
    return on_the_line(loc, scale, {1, scale, loc}, {1, scale, loc});
  }

  double loc;
  double scale;
  double log_norm = std::numbers::ln2 + std::log(scale);
};
