class Dirichlet final : public Law {
 public:
  static constexpr std::string_view kName = "Dirichlet";
  static constexpr std::array<ParameterRule, 1> kParameters{
      {{"concentration", Domain::positive, 1}}};
  static constexpr bool kVectorEvents = true;

  static void check(const Columns& /*columns*/, std::int64_t width) {
    if (width < 2) throw Error("concentration must have at least 2 classes, but has 1");
  }

  static LawPointer make(const Columns& columns, std::int64_t width) {
    return std::make_shared<Dirichlet>(std::vector(columns[0].data, columns[0].data + width));
  }

  // With totals A and B: B·KL(b/B ‖ a/A) + Σ stirling_gap(a, b) − stirling_gap(A, B).
  template <class V>
  static void bulk_kl(const Columns& p, const Columns& q, std::int64_t width,
                      std::span<double> result) {
    const std::int64_t rows = std::ssize(result);
    evaluate(Measure::kl, counts(rows_of(q[0], rows, width)), counts(rows_of(p[0], rows, width)),
             result);
    const std::int64_t count = rows * (width + 1);  // Each row's classes, then its totals
    std::vector<double> buffer(static_cast<std::size_t>(3 * count));
    double* const a = buffer.data();
    double* const b = a + count;
    double* const gaps = b + count;
    for (std::int64_t row = 0, at = 0; row < rows; ++row, ++at) {
      std::array<long double, 3> totals{};
      for (std::int64_t i = 0; i < width; ++i, ++at) {
        totals[0] += a[at] = p[0].data[row * p[0].stride + i];
        totals[1] += b[at] = q[0].data[row * q[0].stride + i];
        totals[2] += gaps[at] = b[at] - a[at];
      }
      a[at] = static_cast<double>(totals[0]);
      b[at] = static_cast<double>(totals[1]);
      gaps[at] = static_cast<double>(totals[2]);
    }
    if constexpr (std::is_same_v<V, long double>) {
      for (std::int64_t i = 0; i < count; ++i)
        gaps[i] = static_cast<double>(stirling_gap<V>(a[i], b[i], gaps[i]));
    } else {
      fill_lanes<V>(gaps, count, [=](std::int64_t i) KLDIV_LAMBDA {
        return stirling_gap(lanes_of<V>({a, 1}, i, count), lanes_of<V>({b, 1}, i, count),
                            lanes_of<V>({gaps, 1}, i, count));
      });
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t total = row * (width + 1) + width;
      double& value = result[row];
      value = b[total] * value + std::accumulate(gaps + total - width, gaps + total, -gaps[total]);
    }
  }

  explicit Dirichlet(std::vector<double> concentration) : a_(std::move(concentration)) {}

  Space space() const override { return {Space::Type::simplex, std::ssize(a_)}; }

  void log_density(std::span<const double> points, std::span<double> result) const override {
    const double total = std::accumulate(a_.begin(), a_.end(), 0.0);
    double rest = stirling_rest(total);
    for (const double a : a_) rest -= stirling_rest(a);
    const double* x = points.data();
    for (double& sum : result) {
      const double mass = std::accumulate(x, x + a_.size(), 0.0);
      sum =
          std::abs(mass - 1) > 1e-6 || *std::min_element(x, x + a_.size()) < 0 ? -kInfinity : rest;
      for (const double a : a_) {
        const double share = *x++ / mass;
        if (sum == -kInfinity) continue;
        sum += share == 0 ? at_edge(a, 1 + std::log(total))
                          : -saddle_term(a, total * share, std::fma(total, share, -a),
                                         std::log(total) + std::log(share)) -
                                std::log(share);
      }
    }
  }

  void sample(Random& random, std::span<double> points) const override {
    std::vector<double> logs(points.size());
    for (std::size_t i = 0; i < logs.size(); ++i) logs[i] = random.log_gamma(a_[i % a_.size()]);
    const Shape shape{std::ssize(points) / std::ssize(a_), std::ssize(a_)};
    normalize(logits({logs.data(), shape}), {points.data(), shape});
    for (double& x : points) x = std::max(x, Precision<double>::kSmall);  // Off the poles
  }

  std::optional<double> entropy() const override { return dirichlet_entropy(a_); }

  std::optional<double> kl(const Law& other) const override {
    const auto* const q = dynamic_cast<const Dirichlet*>(&other);
    if (q == nullptr) return std::nullopt;
    double value = 0;
    bulk_kl<long double>({{{a_.data(), 0}}}, {{{q->a_.data(), 0}}}, std::ssize(a_), {&value, 1});
    return value;
  }

 private:
  std::vector<double> a_;
};
