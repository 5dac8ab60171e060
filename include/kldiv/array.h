// Views of arrays that the caller owns.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kldiv {

/// Element types. `i64` is for class indices.
enum class DType { f64, f32, bf16, f16, i64 };

constexpr std::int64_t size_of(DType dtype) {
  if (dtype == DType::f64 || dtype == DType::i64) return 8;
  return dtype == DType::f32 ? 4 : 2;
}

std::string_view name_of(DType dtype);

/// Extents or strides, outermost axis first.
using Shape = std::vector<std::int64_t>;

/// The product of the extents.
std::int64_t element_count(const Shape& shape);

/// The strides of a row-major array without gaps.
Shape dense_strides(const Shape& shape);

/// As NumPy writes a shape: "(2, 3)".
std::string to_string(const Shape& shape);

template <class T>
concept Number = std::same_as<T, double> || std::same_as<T, float> || std::same_as<T, std::int64_t>;

template <Number T>
inline constexpr DType kDTypeOf = std::same_as<T, double>  ? DType::f64
                                  : std::same_as<T, float> ? DType::f32
                                                           : DType::i64;

/// An array of any rank. Strides count elements and may be zero or negative; left out, they are
/// dense. The data need not be aligned.
template <class Void>
struct BasicView {
  BasicView(Void* data, DType dtype, Shape shape, Shape strides = {})
      : data(data), dtype(dtype), shape(std::move(shape)), strides(std::move(strides)) {
    if (this->strides.empty()) this->strides = dense_strides(this->shape);
  }

  template <class T>
  requires Number<std::remove_const_t<T>> BasicView(T* data, Shape shape, Shape strides = {})
      : BasicView(data, kDTypeOf<std::remove_const_t<T>>, std::move(shape), std::move(strides)) {}

  /// A vector, array or span, as one axis.
  template <class Range>
  requires requires(Range& range) { std::size(range), std::data(range); }
  BasicView(Range&& range)  // NOLINT(*-explicit-constructor, *-forwarding-reference-overload)
      : BasicView(std::data(range), {static_cast<std::int64_t>(std::size(range))}) {}

  Void* data;
  DType dtype;
  Shape shape;
  Shape strides;
};

using View = BasicView<const void>;
using MutableView = BasicView<void>;

}  // namespace kldiv
