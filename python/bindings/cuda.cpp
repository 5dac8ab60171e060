#include "kldiv/cuda.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"

namespace kldiv::python {
namespace {

// An address, a dtype's number, and the inner and outer strides.
using GivenRows = std::array<std::int64_t, 4>;

template <class T = void>
T* pointer(std::int64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

cuda::Rows rows_of(const GivenRows& x) {
  return {pointer(x[0]), static_cast<DType>(x[1]), x[2], x[3]};
}

// No stream asks for the simulation.
cuda::Queue queue_of(std::optional<std::int64_t> stream) {
  return {pointer(stream.value_or(0)), !stream};
}

void loss(bool js, std::array<std::int64_t, 3> sizes, const std::array<GivenRows, 4>& sides,
          std::int64_t weights, std::int64_t values, double temperature, double beta, int shards,
          nb::handle allocate, nb::handle all_gather, std::optional<std::int64_t> stream) {
  const cuda::Loss loss{js ? Measure::js : Measure::kl,
                        sizes[0],
                        sizes[1],
                        sizes[2],
                        rows_of(sides[0]),
                        rows_of(sides[1]),
                        rows_of(sides[2]),
                        rows_of(sides[3]),
                        pointer<double>(weights),
                        pointer<double>(values),
                        temperature,
                        beta,
                        shards};
  cuda::evaluate(
      loss, pointer<double>(nb::cast<std::int64_t>(allocate(cuda::workspace_size(loss)))),
      queue_of(stream), [all_gather](std::int64_t mine, std::int64_t all, std::int64_t count) {
        all_gather(mine, all, count);
      });
}

void penalty(std::int64_t count, const std::array<GivenRows, 6>& arrays, std::string_view estimator,
             bool plain_gradient, std::optional<double> clamp, std::optional<std::int64_t> stream) {
  const auto view = [&]<class Void>(std::size_t i,
                                    Void* /*unused*/) -> std::optional<BasicView<Void>> {
    const cuda::Rows rows = rows_of(arrays[i]);
    if (rows.data == nullptr && i > 1) return std::nullopt;
    return BasicView<Void>(static_cast<Void*>(rows.data), rows.dtype, {count}, {rows.inner_stride});
  };
  const void* const in = nullptr;
  void* const out = nullptr;
  const PenaltyOptions options{parse_estimator(estimator), view(2, in), plain_gradient, view(3, in),
                               clamp.value_or(PenaltyOptions().clamp)};
  cuda::kl_penalty(*view(0, in), *view(1, in), view(4, out), options, view(5, out),
                   queue_of(stream));
}

}  // namespace

void bind_cuda(nb::module_& module) {
  const nb::arg x;
  module.def("cuda_is_built", &cuda::is_built);
  module.def("cuda_loss", &loss, x, x, x, x, x, x, x, x, x, x, nb::arg().none());
  module.def("cuda_penalty", &penalty, x, x, x, x, nb::arg().none(), nb::arg().none());
}

}  // namespace kldiv::python
