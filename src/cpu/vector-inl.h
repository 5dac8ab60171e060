// The lane type of the SIMD targets: math/scalar-inl.h's operations on Highway vectors.
#if defined(KLDIV_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KLDIV_CPU_VECTOR_INL_H
#undef KLDIV_CPU_VECTOR_INL_H
#else
#define KLDIV_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>

#include "math/scalar-inl.h"

#undef KLDIV_VECTORS
#define KLDIV_VECTORS (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON)

KLDIV_BEGIN_TARGET

template <std::floating_point T>
KLDIV_INLINE T max_of_lanes(T x) {
  return x;
}
template <std::floating_point T>
KLDIV_INLINE T sum_of_lanes(T x) {
  return x;
}
template <std::floating_point T>
KLDIV_INLINE T first_lane(T x) {
  return x;
}
template <std::floating_point T>
KLDIV_INLINE T load(const T* from) {
  T x;
  hwy::CopyBytes<sizeof(T)>(from, &x);
  return x;
}
template <std::floating_point T>
KLDIV_INLINE void store(T x, T* to) {
  hwy::CopyBytes<sizeof(T)>(&x, to);
}

#if KLDIV_VECTORS

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

// Two registers, as one chain of dependent operations cannot keep a core's pipes full.
template <class T>
struct Vector {
  using Half = hn::Vec<Tag<T>>;
  static constexpr int kHalf = HWY_LANES(T);

  Vector() = default;
  KLDIV_INLINE Vector(Half first, Half second) : first(first), second(second) {}
  template <class Number>
  KLDIV_INLINE explicit Vector(Number x)
      : first(hn::Set(Tag<T>(), static_cast<T>(x))), second(first) {}

  Half first;
  Half second;
};

template <class T>
struct VectorMask {
  hn::Mask<Tag<T>> first;
  hn::Mask<Tag<T>> second;
};

template <class T>
struct LaneTraits<Vector<T>> {
  using Scalar = T;
  using Mask = VectorMask<T>;
  static constexpr int kCount = 2 * Vector<T>::kHalf;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KLDIV_UNARY(Type, name, op)                \
  template <class T>                               \
  KLDIV_INLINE Type<T> name(const Type<T>& x) {    \
    return {hn::op(x.first), hn::op(x.second)};    \
  }
#define KLDIV_BINARY(Result, Type, name, op)                           \
  template <class T>                                                   \
  KLDIV_INLINE Result<T> name(const Type<T>& x, const Type<T>& y) {    \
    return {hn::op(x.first, y.first), hn::op(x.second, y.second)};     \
  }
// NOLINTEND(bugprone-macro-parentheses)
KLDIV_UNARY(Vector, operator-, Neg)
KLDIV_UNARY(Vector, abs, Abs)
KLDIV_UNARY(VectorMask, operator!, Not)
KLDIV_BINARY(Vector, Vector, operator+, Add)
KLDIV_BINARY(Vector, Vector, operator-, Sub)
KLDIV_BINARY(Vector, Vector, operator*, Mul)
KLDIV_BINARY(Vector, Vector, operator/, Div)
KLDIV_BINARY(Vector, Vector, min, Min)
KLDIV_BINARY(Vector, Vector, max, Max)
KLDIV_BINARY(VectorMask, Vector, operator==, Eq)
KLDIV_BINARY(VectorMask, Vector, operator<, Lt)
KLDIV_BINARY(VectorMask, Vector, operator<=, Le)
KLDIV_BINARY(VectorMask, Vector, operator>, Gt)
KLDIV_BINARY(VectorMask, Vector, operator>=, Ge)
KLDIV_BINARY(VectorMask, VectorMask, operator&&, And)
KLDIV_BINARY(VectorMask, VectorMask, operator||, Or)
#undef KLDIV_UNARY
#undef KLDIV_BINARY

template <class T>
KLDIV_INLINE bool all(const VectorMask<T>& mask) {
  return hn::AllTrue(Tag<T>(), hn::And(mask.first, mask.second));
}

template <class T>
KLDIV_INLINE bool any(const VectorMask<T>& mask) {
  return !hn::AllFalse(Tag<T>(), hn::Or(mask.first, mask.second));
}

template <class T>
KLDIV_INLINE Vector<T> select(const VectorMask<T>& mask, const Vector<T>& yes,
                              const Vector<T>& no) {
  return {hn::IfThenElse(mask.first, yes.first, no.first),
          hn::IfThenElse(mask.second, yes.second, no.second)};
}

template <class T>
KLDIV_INLINE Vector<T> mul_add(const Vector<T>& x, const Vector<T>& y, const Vector<T>& z) {
  return {hn::MulAdd(x.first, y.first, z.first), hn::MulAdd(x.second, y.second, z.second)};
}

template <class T>
KLDIV_INLINE Vector<T> exact_mul_add(const Vector<T>& x, const Vector<T>& y, const Vector<T>& z) {
  static_assert(HWY_NATIVE_FMA);
  return mul_add(x, y, z);
}

template <class T>
KLDIV_INLINE Vector<T> power_of_two(const Vector<T>& rounded) {
  constexpr int kShift = Precision<T>::kDigits - 1;
  const Tag<T> d;
  const hn::RebindToUnsigned<Tag<T>> bits;
  return {hn::BitCast(d, hn::ShiftLeft<kShift>(hn::BitCast(bits, rounded.first))),
          hn::BitCast(d, hn::ShiftLeft<kShift>(hn::BitCast(bits, rounded.second)))};
}

template <class T>
KLDIV_INLINE Vector<T> power_of_two_below(const Vector<T>& x) {
  const Vector<T> exponent_field(Precision<T>::kInfinity);
  return {hn::And(x.first, exponent_field.first), hn::And(x.second, exponent_field.second)};
}

// The bits of a float, read as an integer, are a piecewise linear log2.
template <class T, class Half = typename Vector<T>::Half>
KLDIV_INLINE Aligned<Half> align_half(Half u, Half v) {
  using Bits = hwy::MakeSigned<T>;
  constexpr Bits kOctave = Bits{1} << (Precision<T>::kDigits - 1);
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> bits;
  const auto distance = hn::Sub(hn::BitCast(bits, v), hn::BitCast(bits, u));
  const auto octaves =
      hn::And(hn::Add(distance, hn::Set(bits, kOctave / 2)), hn::Set(bits, -kOctave));
  return {hn::BitCast(d, hn::Add(hn::BitCast(bits, u), octaves)),
          hn::Mul(hn::ConvertTo(d, octaves), hn::Set(d, T{1} / kOctave))};
}

template <class T>
KLDIV_INLINE Aligned<Vector<T>> align(const Vector<T>& u, const Vector<T>& v) {
  const auto first = align_half<T>(u.first, v.first);
  const auto second = align_half<T>(u.second, v.second);
  return {{first.value, second.value}, {first.exponent, second.exponent}};
}

// These two leave their result in every lane.
template <class T>
KLDIV_INLINE Vector<T> max_of_lanes(const Vector<T>& x) {
  const auto result = hn::MaxOfLanes(Tag<T>(), hn::Max(x.first, x.second));
  return {result, result};
}

template <class T>
KLDIV_INLINE Vector<T> sum_of_lanes(const Vector<T>& x) {
  const auto result = hn::SumOfLanes(Tag<T>(), hn::Add(x.first, x.second));
  return {result, result};
}

template <class T>
KLDIV_INLINE T first_lane(const Vector<T>& x) {
  return hn::GetLane(x.first);
}

template <class V>
  requires(LaneTraits<V>::kCount > 1)
KLDIV_INLINE V load(const Scalar<V>* from) {
  const Tag<Scalar<V>> d;
  return {hn::LoadU(d, from), hn::LoadU(d, from + V::kHalf)};
}

template <class T>
KLDIV_INLINE void store(const Vector<T>& x, T* to) {
  hn::StoreU(x.first, Tag<T>(), to);
  hn::StoreU(x.second, Tag<T>(), to + Vector<T>::kHalf);
}

template <class T>
using Lanes = Vector<T>;

#else

template <class T>
using Lanes = T;

#endif

template <class V>
inline constexpr int kLanes = LaneTraits<V>::kCount;

KLDIV_END_TARGET
#endif
