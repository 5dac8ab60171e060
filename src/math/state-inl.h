// The mergeable summary of some classes of a row: a cache block, a thread's share or the whole row.
#if defined(KLDIV_MATH_STATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KLDIV_MATH_STATE_INL_H
#undef KLDIV_MATH_STATE_INL_H
#else
#define KLDIV_MATH_STATE_INL_H
#endif

#include <array>
#include <cstddef>
#include <span>

#include "math/pair-inl.h"

KLDIV_BEGIN_TARGET

template <class V, std::size_t N>
using Values = std::array<V, N>;

template <class V>
struct State {
  V p_top;   // The largest stored value,
  V q_top;   //
  V p_mass;  // and the total weight, in units of that value's.
  V q_mass;  //
  V offset;  // log(q_mass/p_mass), accurate even where the two are nearly equal
  V kl;      // between the two sides, each normalized over these classes
};

// The state of a block. `block.max(f)` and `block.sum(f)` reduce f(a, b) over its classes.
//
// With U = Σu, G = Σ(v − u) and F = Σ u·φ(d), KL = (F − U·φ(log(1 + G/U)))/U for any scale of v.
// The anchors give a scale at which the correction is usually a small part of F. Where it is not,
// the sums are taken again with v scaled to G ≈ 0. So KL ≥ F/8U ≥ 0, and at most 3 bits cancel.
//
// If `only_kl` is wanted, logits whose anchors differ by a small c may skip the exact difference.
// By Pinsker's inequality that moves KL by about ε·c·sqrt(KL), so the sums stand if c² ≤ 256·KL.
template <class K, class V, class Block>
KLDIV_INLINE State<V> block_state(const Block& block, const Cooling<Scalar<V>>& cooling,
                                  bool only_kl) {
  constexpr int kMostAttempts = 5;
  const auto [p_top, q_top] = block.max([](V a, V b) KLDIV_LAMBDA { return Values<V, 2>{a, b}; });
  const Mask<V> p_present = K::template P<V>::present(p_top);
  const Mask<V> both_present = p_present && K::template Q<V>::present(q_top);
  const V centre = abs(q_top - p_top) * V(cooling.inverse.hi);
  Shortcuts shortcuts{.near = block.one_row};
  if (K::kPLogits && K::kQLogits && only_kl && block.one_row) {
    const V spread = abs((block.at(1, 0) - block.at(0, 0)) - (q_top - p_top));
    shortcuts.rounded = all(centre < V(8)) && any(abs(q_top - p_top) < V(3) * spread);
  }
  auto pair = K::pair(p_top, q_top, cooling, shortcuts);
  V offset(0);
  V growth(1);
  for (int attempt = 1;; ++attempt) {
    const auto [mass, gap, terms] = block.sum([pair](V a, V b) KLDIV_LAMBDA {
      const Element<V> element = pair(a, b);
      return Values<V, 3>{element.u, element.gap, element.term};
    });
    const Element<V> total = from_gap(mass, mass + gap, gap);
    const Mask<V> off_centre =
        both_present && (total.term > V(0.875) * terms || total.v < V(0.25) * mass);
    const bool too_rough =
        shortcuts.rounded && !all(centre * centre * mass <= V(256) * (terms - total.term));
    if (attempt == kMostAttempts || !(too_rough || any(off_centre))) [[likely]] {
      const V kl =
          select(both_present, (terms - total.term) / mass, select(p_present, terms, V(0)));
      const V scale = V(1) / pair.unit();
      return {p_top,
              q_top,
              nan_where(off_centre || is_nan(gap), mass * scale),
              total.v * scale * growth,
              nan_where(!both_present, offset + total.log_ratio),
              kl};
    }
    offset = select(off_centre, offset + total.log_ratio, offset);
    growth = from_log_ratio(V(1), offset).v;
    shortcuts.rounded = false;
    pair = K::pair(p_top, q_top, cooling, shortcuts);
    pair.shift(offset);
  }
}

inline constexpr std::size_t kMostMerged = 32;

// The chain rule, KL(P‖Q) = Σ P(B)·KL(P|B ‖ Q|B) + KL(P(B) ‖ Q(B)), over at most kMostMerged parts.
// In the last term each part is one class, whose log-ratio is that of its anchors plus its offset.
template <class K, std::floating_point T>
State<T> merge(std::span<const State<T>> parts, const Cooling<T>& cooling) {
  if (parts.size() == 1) return parts[0];
  State<T> whole = parts[0];
  for (const State<T>& part : parts) {
    whole.p_top = max(whole.p_top, part.p_top);
    whole.q_top = max(whole.q_top, part.q_top);
  }
  const auto pair = K::pair(whole.p_top, whole.q_top, cooling);
  const typename K::template P<T> p(whole.p_top, cooling);

  std::array<Element<T>, kMostMerged> elements;
  T u = 0;
  T v = 0;
  T gap = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const State<T>& part = parts[i];
    const Element<T> tops = pair(part.p_top, part.q_top);
    elements[i] = or_far_apart(from_log_ratio(tops.u * part.p_mass, tops.log_ratio + part.offset),
                               tops.v * part.q_mass, false, false);
    u += elements[i].u;
    v += elements[i].v;
    gap += elements[i].gap;
  }
  const bool both_present = u > 0 && v > 0;
  whole.p_mass = nan_where(is_nan(gap), u / pair.unit());
  whole.q_mass = v / pair.unit();
  whole.offset = both_present ? from_gap(u, v, gap).log_ratio : Precision<T>::kNaN;

  T terms = 0;
  bool infinite = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Element<T>& element = elements[i];
    const bool in_reach = p.in_reach(parts[i].p_top);
    const Element<T> between = from_log_ratio(element.u, element.log_ratio - whole.offset);
    terms += or_far_apart(between, element.v * (u / v), in_reach, false).term +
             weighted_cost(element.u, parts[i].kl, in_reach, false);
    infinite = infinite || parts[i].kl == Precision<T>::kInfinity;
  }
  whole.kl = infinite ? Precision<T>::kInfinity : select(u == 0, T{0}, terms / u);
  return whole;
}

// Merges any number of states, in the order given and in constant memory.
template <class K, std::floating_point T>
class StateMerger {
 public:
  explicit StateMerger(const Cooling<T>& cooling) : cooling_(cooling) {}

  void add(const State<T>& part) {
    if (count_ == kMostMerged) {
      parts_[0] = result();
      count_ = 1;
    }
    parts_[count_++] = part;
  }

  [[nodiscard]] State<T> result() const { return merge<K, T>({parts_.data(), count_}, cooling_); }

 private:
  Cooling<T> cooling_;
  std::array<State<T>, kMostMerged> parts_;
  std::size_t count_ = 0;
};

KLDIV_END_TARGET
#endif
