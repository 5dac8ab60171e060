#include "kldiv/penalty.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"

namespace kldiv::python {
namespace {

template <class T>
using Dense = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

void penalty(const Array& logp, const Array& logp_ref, const std::optional<Array>& logp_old,
             std::string_view estimator, bool plain_gradient, std::optional<double> clamp,
             const std::optional<Array>& weights, const std::optional<MutableArray>& values,
             const std::optional<MutableArray>& gradient) {
  const PenaltyOptions options{parse_estimator(estimator), view_of(logp_old), plain_gradient,
                               view_of(weights), clamp.value_or(PenaltyOptions().clamp)};
  without_gil([&] {
    kl_penalty(view_of(logp), view_of(logp_ref), view_of(values), options, view_of(gradient));
  });
}

void shape(const Dense<double>& penalties, const Dense<const double>& rewards, double beta,
           const Dense<const bool>& mask) {
  kl_shaped_rewards({penalties.data(), penalties.size()}, {rewards.data(), rewards.size()}, beta,
                    {mask.data(), mask.size()});
}

nb::object optimum(const Dense<const double>& reference, std::string_view kind,
                   const Dense<const double>& rewards, double beta) {
  const View view(rewards.data(), view_of(rewards).shape);
  nb::object policy = empty_array(view.shape, "d");
  const MutableView to = view_of(nb::cast<MutableArray>(policy));
  without_gil([&] {
    optimal_policy({{reference.data(), view_of(reference).shape}, parse_kind(kind)}, view, beta,
                   to);
  });
  return policy;
}

}  // namespace

void bind_penalty(nb::module_& module) {
  module.def("kl_penalty", &penalty, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg().noconvert().none(),
             nb::arg().noconvert().none());
  module.def("kl_shaped_rewards", &shape, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg());
  module.def("optimal_policy", &optimum);
  nb::class_<AdaptiveBeta>(module, "AdaptiveBeta",
                           "Steers beta so that the measured KL approaches a target.")
      .def(nb::init<double, double, double>(), nb::arg("beta"), nb::arg("target"),
           nb::arg("horizon") = 10000.0)
      .def_prop_ro("beta", &AdaptiveBeta::beta)
      .def("update", &AdaptiveBeta::update, nb::arg("kl"), nb::arg("steps") = 1.0,
           "Multiply beta by 1 + e*steps/horizon, where e is kl/target - 1 within 0.2 of 0; return "
           "it.")
      .def("__reduce__", [](const AdaptiveBeta& self) {
        return nb::make_tuple(nb::type<AdaptiveBeta>(),
                              nb::make_tuple(self.beta(), self.target(), self.horizon()));
      });
}

}  // namespace kldiv::python
