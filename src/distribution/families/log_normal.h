struct LogNormal final : ScalarFamily<LogNormal, 2> {
  static constexpr std::string_view kName = "LogNormal";
  static constexpr Interval kInside{0, kInfinity};
  static constexpr auto kParameters = Normal::kParameters;

  LogNormal(double loc, double scale) : ScalarFamily({loc, scale}), normal(loc, scale) {}

  template <class V>
  KLDIV_INLINE static V closed_kl(const Values<V, 2>& p, const Values<V, 2>& q) {
    return Normal::closed_kl(p, q);
  }

  template <class X, class V = NumberOf<X>>
  KLDIV_INLINE V inside(X x) const {
    const V log_x = x.log_distance(0);
    return normal.from_centre(log_over(x, log_x, median, normal.loc)) - log_x;
  }
  double at(Point x) const { return x.side_of(0) <= 0 ? -kInfinity : inside(x); }
  double draw(Random& random) const { return std::exp(normal.draw(random)); }
  std::optional<double> entropy() const override { return normal.log_norm + 0.5 + normal.loc; }
  Outline outline() const override {
    return on_the_half_line({median, median * std::min(normal.scale, 1.0)},
                            Tail::polynomial(kInfinity));
  }

  Normal normal;
  double median = std::exp(normal.loc);
};
