struct Poisson final : ScalarFamily<Poisson, 1, Space::Type::integers> {
  static constexpr std::string_view kName = "Poisson";
  static constexpr std::array<ParameterRule, 1> kParameters{{{"rate", Domain::non_negative}}};

  explicit Poisson(double rate) : ScalarFamily({rate}), rate(rate) {}

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 1>& p, const Values<V, 1>& q) {
    return deviance(p[0], q[0], q[0] - p[0]);
  }

  double at(Point x) const {
    const double k = x.anchor;
    return k < 0 ? -kInfinity : -saddle_term(k, rate, rate - k, log_rate) - factorial_rest(k);
  }
  double draw(Random& random) const { return random.poisson(rate); }
  Outline outline() const override {
    return {{{0, rate > 0 ? kInfinity : 0}}, {{rate, std::sqrt(rate)}}};
  }

  double rate;
  double log_rate = std::log(rate);
};
