// The caller's log-density, over parameters without bounds.
#pragma once

#include "kldiv/fit.h"

namespace kldiv {

class UnboundedModel {
 public:
  // A point whose log-density or gradient is not finite has −inf and a gradient of 0.
  struct Values {
    std::vector<double> log_p;
    std::vector<double> gradients;
  };

  UnboundedModel(const LogDensity& log_density, std::int64_t dim, const PosteriorOptions& options);

  Values operator()(const std::vector<double>& points);

  [[nodiscard]] std::int64_t dim() const { return std::ssize(lower_); }
  [[nodiscard]] bool bounded() const { return bounded_; }
  [[nodiscard]] std::int64_t evaluations() const { return evaluations_; }
  [[nodiscard]] const std::vector<double>& initial() const { return initial_; }
  // In the parameters' own units.
  [[nodiscard]] std::vector<double> constrained(std::vector<double> points) const;

 private:
  struct Mapped {
    double x;
    double slope;         // dx/du
    double log_jacobian;  // log |slope|
    double bend;          // Its derivative
  };

  [[nodiscard]] Mapped map(std::size_t axis, double u) const;

  const LogDensity& log_density_;
  std::vector<double> lower_;
  std::vector<double> upper_;
  std::vector<double> initial_;
  bool bounded_ = false;
  std::int64_t evaluations_ = 0;
};

}  // namespace kldiv
