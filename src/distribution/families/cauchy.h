struct Cauchy final : ScalarFamily<Cauchy, 2> {
  static constexpr std::string_view kName = "Cauchy";
  static constexpr auto kParameters = Normal::kParameters;

  Cauchy(double loc, double scale) : ScalarFamily({loc, scale}), loc(loc), scale(scale) {}

  // log(1 + ((s − t)² + (m − n)²)/4st)
  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    const V base = V(4) * p[1] * q[1];
    const V excess = mul_add(p[0] - q[0], p[0] - q[0], (p[1] - q[1]) * (p[1] - q[1]));
    return quotient_of(base, base + excess, excess).log_ratio;
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    return -log_one_plus_square(x, loc, scale) - V(log_norm);
  }
  double draw(Random& random) const {
    return loc + scale * std::tan(std::numbers::pi * random.uniform());
  }
  std::optional<double> entropy() const override { return log_norm + 2 * std::numbers::ln2; }
  Outline outline() const override {
    return on_the_line(loc, scale, Tail::polynomial(1), Tail::polynomial(1));
  }

  double loc;
  double scale;
  double log_norm = std::log(std::numbers::pi) + std::log(scale);
};
