// The private extension module. The kldiv package checks and converts what reaches it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "kldiv/array.h"

namespace kldiv::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using MutableArray = nb::ndarray<nb::device::cpu>;

// NumPy has no bf16 of its own, so it arrives as uint16.
inline DType dtype_of(nb::dlpack::dtype dtype) {
  if (dtype == nb::dtype<double>()) return DType::f64;
  if (dtype == nb::dtype<float>()) return DType::f32;
  if (dtype == nb::dtype<std::uint16_t>()) return DType::bf16;
  if (dtype == nb::dtype<std::int64_t>()) return DType::i64;
  if (dtype.code == static_cast<int>(nb::dlpack::dtype_code::Float) && dtype.bits == 16) {
    return DType::f16;
  }
  throw nb::type_error("unsupported dtype");
}

template <class... Traits>
auto view_of(const nb::ndarray<Traits...>& array) {
  using Void = std::remove_pointer_t<decltype(array.data())>;
  return BasicView<Void>(array.data(), dtype_of(array.dtype()),
                         Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                         Shape(array.stride_ptr(), array.stride_ptr() + array.ndim()));
}

void bind_divergence(nb::module_& module);

}  // namespace kldiv::python
