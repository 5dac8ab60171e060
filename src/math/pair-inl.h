// Both sides together: from a class's two stored values to its Element.
//
// A pair scales the sides so that their anchors weigh the same, `unit()`, and after `shift(δ)`
// scales Q by a further e^−δ. It forms v − u and log(v/u) from the stored values, never from the
// rounded weights, so that both stay accurate however close P is to Q.
#if defined(KLDIV_MATH_PAIR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KLDIV_MATH_PAIR_INL_H
#undef KLDIV_MATH_PAIR_INL_H
#else
#define KLDIV_MATH_PAIR_INL_H
#endif

#include <type_traits>

#include "math/side-inl.h"

KLDIV_BEGIN_TARGET

// At least one side holds logits: start from the log-ratio.
template <class V, class SideP, class SideQ>
class LogPair {
 public:
  KLDIV_INLINE LogPair(const SideP& p, const SideQ& q)
      : p_(p), q_(q), centre_(exact_difference(q.anchor(), p.anchor())) {}

  KLDIV_INLINE static V unit() { return V(PrecisionOf<V>::kUnit); }

  KLDIV_INLINE void shift(V offset) {
    minus_offset_ = -offset;
    q_factor_ = from_log_ratio(V(1), minus_offset_).v;
  }

  KLDIV_INLINE V log_ratio(V a, V b) const {
    if constexpr (SideP::kLogits && SideQ::kLogits) {
      return mul_add(rounded_difference(exact_difference(b, a), centre_), p_.inverse_temperature(),
                     minus_offset_);
    } else {
      return rounded_difference(q_.twofold_log_weight(b), p_.twofold_log_weight(a)) + minus_offset_;
    }
  }

  KLDIV_INLINE Element<V> operator()(V a, V b) const {
    const V d = log_ratio(a, b);
    const Element<V> near = from_log_ratio(p_.weight(a), d);
    if (all(is_tame(d))) [[likely]] {
      return near;
    }
    Element<V> element = or_far_apart(near, q_.weight(b) * q_factor_, p_.in_reach(a),
                                      SideP::present(a) && !SideQ::present(b));
    element.u = nan_where(!(SideP::valid(a) && SideQ::valid(b)), element.u);
    return element;
  }

 private:
  SideP p_;
  SideQ q_;
  Twofold<V> centre_;
  V minus_offset_{0};
  V q_factor_{1};
};

// Both sides hold weights: start from the gap. Each side is multiplied by the other's anchor, and
// the products are subtracted exactly, so that proportional rows have no gap at all.
template <class V>
class WeightPair {
  using P = PrecisionOf<V>;
  using Side = WeightSide<V>;

 public:
  KLDIV_INLINE WeightPair(const Side& p, const Side& q)
      : p_factor_(p.lifted(q.significand())),
        unshifted_q_factor_(q.lifted(p.significand())),
        q_factor_(unshifted_q_factor_),
        unit_(p.anchor() * p_factor_) {}

  KLDIV_INLINE V unit() const { return unit_; }

  KLDIV_INLINE void shift(V offset) {
    const Element<V> scaled = from_log_ratio(unshifted_q_factor_, -offset);
    const Twofold<V> sum = ordered_sum(scaled.u, scaled.gap);
    const Mask<V> slight = abs(offset) < V(0.5);
    q_factor_ = select(slight, sum.hi, scaled.v);
    q_factor_rest_ = select(slight, sum.lo, V(0));
  }

  KLDIV_INLINE Element<V> operator()(V a, V b) const {
    const V u = a * p_factor_;
    const V v = b * q_factor_;
    const V gap = mul_add(b, q_factor_rest_,
                          exact_mul_add(b, q_factor_, -u) - exact_mul_add(a, p_factor_, -u));
    const Element<V> near = from_gap(u, v, gap);
    const Mask<V> ordinary = u >= V(P::kSmall) && v >= V(P::kSmall);
    if (all(ordinary)) [[likely]] {
      return near;
    }
    // A tiny u costs nothing; the logarithm of a tiny v needs a wider type.
    const V term = select(Side::present(a) && !Side::present(b), V(P::kInfinity),
                          select(ordinary, near.term, nan_where(u >= V(P::kSmall), v)));
    return {nan_where(!(Side::valid(a) && Side::valid(b)), u), v, gap,
            nan_where(!ordinary, near.log_ratio), term};
  }

 private:
  V p_factor_;
  V unshifted_q_factor_;
  V q_factor_;
  V q_factor_rest_{0};
  V unit_;
};

// What the two sides hold.
template <bool PLogits, bool QLogits>
struct Kinds {
  template <class V>
  using P = std::conditional_t<PLogits, LogitSide<V>, WeightSide<V>>;
  template <class V>
  using Q = std::conditional_t<QLogits, LogitSide<V>, WeightSide<V>>;
  template <class V>
  using Pair = std::conditional_t<PLogits || QLogits, LogPair<V, P<V>, Q<V>>, WeightPair<V>>;

  static constexpr bool kPLogits = PLogits;
  static constexpr bool kQLogits = QLogits;

  template <class V>
  KLDIV_INLINE static Pair<V> pair(V p_anchor, V q_anchor, const Cooling<Scalar<V>>& cooling) {
    return {P<V>(p_anchor, cooling), Q<V>(q_anchor, cooling)};
  }
};

KLDIV_END_TARGET
#endif
