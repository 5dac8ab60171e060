// As in PyTorch, `probs` may be any weights.
class CategoricalLaw final : public Univariate {
 public:
  CategoricalLaw(const double* values, std::int64_t classes, Kind kind)
      : stored_(values, values + classes), kind_(kind), totals_(stored_.size()) {
    normalize(input(), totals_);
    const auto top = static_cast<std::size_t>(std::max_element(values, values + classes) - values);
    top_ = stored_[top];
    log_top_ = -cross_entropy(labels(std::array{static_cast<std::int64_t>(top)}), input())[0];
    std::partial_sum(totals_.begin(), totals_.end(), totals_.begin());
  }

  Space space() const override { return {Space::Type::integers, 1}; }
  void log_density_at(std::span<const Point> points, std::span<double> result) const override {
    for (std::size_t i = 0; i < points.size(); ++i) result[i] = at(points[i].anchor);
  }
  void sample(Random& random, std::span<double> points) const override {
    for (double& x : points) x = static_cast<double>(random.choice(totals_));
  }
  std::optional<double> entropy() const override { return kldiv::entropy(input())[0]; }
  std::optional<double> kl(const Law& other) const override {
    const auto* const q = dynamic_cast<const CategoricalLaw*>(&other);
    if (q == nullptr || q->stored_.size() != stored_.size()) return std::nullopt;
    return kldiv::kl(input(), q->input())[0];
  }
  Outline outline() const override {
    Outline result{{}, {{0, static_cast<double>(stored_.size())}}};
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const auto k = static_cast<double>(i);
      if (at(k) > -kInfinity) result.support.push_back({k, k});
    }
    return result;
  }

 private:
  Input input() const { return {stored_, kind_}; }
  double at(double k) const {
    if (k < 0 || k >= static_cast<double>(stored_.size())) return -kInfinity;
    const double x = stored_[static_cast<std::size_t>(k)];
    return log_top_ + (kind_ == Kind::logits ? x - top_ : std::log(x) - std::log(top_));
  }

  std::vector<double> stored_;
  Kind kind_;
  std::vector<double> totals_;
  double top_;
  double log_top_;
};

inline View rows_of(Column column, std::int64_t rows, std::int64_t width) {
  return {column.data, {rows, width}, {column.stride, 1}};
}

template <bool Logits>
struct Categorical {
  static constexpr std::string_view kName = "Categorical";
  static constexpr std::array<ParameterRule, 1> kParameters{
      {{Logits ? "logits" : "probs", Logits ? Domain::logit : Domain::non_negative, 1}}};
  static constexpr bool kVectorEvents = false;
  static constexpr Kind kKind = Logits ? Kind::logits : Kind::counts;

  static void check(const Columns& columns, std::int64_t width) {
    const double top = *std::max_element(columns[0].data, columns[0].data + width);
    if (Logits ? std::isinf(top) : top == 0) {
      throw Error(Logits ? fmt::format("the largest logit must be finite, but is {}", top)
                         : "probs must not all be 0");
    }
  }

  static LawPointer make(const Columns& columns, std::int64_t width) {
    return std::make_shared<CategoricalLaw>(columns[0].data, width, kKind);
  }

  template <class V>
  static void bulk_kl(const Columns& p, const Columns& q, std::int64_t width,
                      std::span<double> result) {
    evaluate(Measure::kl, {rows_of(p[0], std::ssize(result), width), kKind},
             {rows_of(q[0], std::ssize(result), width), kKind}, result);
  }
};
