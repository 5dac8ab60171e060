struct Exponential final : ScalarFamily<Exponential, 1> {
  static constexpr std::string_view kName = "Exponential";
  static constexpr Interval kInside{0, kInfinity};
  static constexpr std::array<ParameterRule, 1> kParameters{{{"rate", Domain::positive}}};

  explicit Exponential(double rate) : ScalarFamily({rate}), rate(rate) {}

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 1>& p, const Values<V, 1>& q) {
    return scale_term(q[0], p[0]);
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    return V(log_rate) - V(rate) * x.minus(0);
  }
  double at(Point x) const { return x.side_of(0) < 0 ? -kInfinity : inside(x); }
  double draw(Random& random) const { return random.exponential() / rate; }
  std::optional<double> entropy() const override { return 1 - log_rate; }
  Outline outline() const override {
    return {{{0, kInfinity}}, {{0, 1 / rate}}, {Tail(), {1, 1 / rate}}};
  }

  double rate;
  double log_rate = std::log(rate);
};
