struct Normal final : ScalarFamily<Normal, 2> {
  static constexpr std::string_view kName = "Normal";
  static constexpr std::array<ParameterRule, 2> kParameters{
      {{"loc", Domain::real}, {"scale", Domain::positive}}};

  Normal(double loc, double scale) : ScalarFamily({loc, scale}), loc(loc), scale(scale) {}

  // With ρ = s/t and z = (m − n)/t: z²/2 + (ρ − 1)²/2 + φ(log ρ).
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    const V inverse = V(1) / q[1];
    const V z = (p[0] - q[0]) * inverse;
    const V stretch = (p[1] - q[1]) * inverse;
    return mul_add(V(0.5), mul_add(z, z, stretch * stretch),
                   quotient_of(q[1], p[1], p[1] - q[1]).term * inverse);
  }

  template <class V>
  KLDIV_INLINE V from_centre(V distance) const {
    const V z = distance / V(scale);
    return mul_add(V(-0.5) * z, z, V(-log_norm));
  }
  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    return from_centre(x.minus(loc));
  }
  double draw(Random& random) const { return loc + scale * random.normal(); }
  std::optional<double> entropy() const override { return log_norm + 0.5; }
  Outline outline() const override {
    const Tail tail{2, scale * std::numbers::sqrt2, loc};
    return on_the_line(loc, scale, tail, tail);
  }

  double loc;
  double scale;
  double log_norm = kHalfLogTwoPi + std::log(scale);
};
