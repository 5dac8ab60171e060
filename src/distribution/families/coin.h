// The chance of a success, as a probability or as a logit: what the next three families share.
struct Coin {
  Coin(double value, bool logit)
      : stored(logit ? std::array{std::min(-value, 0.0), std::min(value, 0.0)}
                     : std::array{1 - value, value}),
        kind(logit ? Kind::logits : Kind::counts),
        log_yes(logit ? stored[1] - std::log1p(std::exp(-std::abs(value))) : std::log(value)),
        log_no(logit ? stored[0] - std::log1p(std::exp(-std::abs(value))) : std::log1p(-value)),
        yes(logit ? std::exp(log_yes) : value),
        no(logit ? std::exp(log_no) : 1 - value) {}

  template <bool Logit>
  static constexpr ParameterRule kRule{Logit ? "logits" : "probs",
                                       Logit ? Domain::logit : Domain::probability};

  template <bool Logit, class V>
  KLDIV_INLINE static V chance(V value) {
    if constexpr (!Logit) return value;
    return V(1) / (V(1) + from_log_ratio(V(1), nan_where(!(abs(value) < V(200)), -value)).v);
  }

  template <bool Logit, class V>
  KLDIV_INLINE static V closed_kl(V p, V q) {
    const V a = chance<Logit>(p);
    const V b = chance<Logit>(q);
    const V not_a = Logit ? chance<Logit>(-p) : V(1) - p;
    const V not_b = Logit ? chance<Logit>(-q) : V(1) - q;
    const V gap = Logit ? from_log_ratio(a * not_b, q - p).gap : b - a;
    return deviance(a, b, gap) + deviance(not_a, not_b, -gap);
  }

  double entropy() const { return -(yes > 0 ? yes * log_yes : 0) - (no > 0 ? no * log_no : 0); }
  // Of the count of successes in `tosses`.
  Interval support(double tosses) const {
    return {log_no > -kInfinity ? 0 : tosses, log_yes > -kInfinity ? tosses : 0};
  }

  std::array<double, 2> stored;
  Kind kind;
  double log_yes;
  double log_no;
  double yes;
  double no;
};

// A family whose KL is factor() times its coins'. The array kernel takes the pairs that closed_kl
// does not: a logit against a probability, and logits of any size.
template <template <bool> class Form, bool Logit, std::size_t N>
struct CoinFamily : ScalarFamily<Form<Logit>, N, Space::Type::integers> {
  using Base = ScalarFamily<Form<Logit>, N, Space::Type::integers>;

  explicit CoinFamily(Values<double, N> values) : Base(values), coin(values.back(), Logit) {}

  std::optional<double> kl(const Law& other) const final {
    if (const std::optional<double> value = Base::kl(other)) return value;
    const auto* const probs = dynamic_cast<const Form<false>*>(&other);
    const auto* const logits = dynamic_cast<const Form<true>*>(&other);
    if (probs == nullptr && logits == nullptr) return std::nullopt;
    const auto& theirs = probs != nullptr ? probs->parameters : logits->parameters;
    if (N > 1 && theirs[0] != this->parameters[0]) return std::nullopt;
    const Coin& q = probs != nullptr ? probs->coin : logits->coin;
    const double value = kldiv::kl({coin.stored, coin.kind}, {q.stored, q.kind})[0] *
                         static_cast<const Form<Logit>*>(this)->factor();
    return std::isnan(value) ? std::nullopt : std::optional(value);
  }

  Coin coin;
};
