// The two fits, on laws and weighted points.
#pragma once

#include "fit/gaussians.h"
#include "kldiv/fit.h"

namespace kldiv {

// Weighted points that stand in for a law: quadrature nodes in one dimension, and otherwise draws.
Cloud cloud_of(const Law& law, Random& random);

struct ForwardFit {
  Components components;
  double log_likelihood = -kInfinity;
  bool collapsed = true;  // A component has shrunk onto a few points.
};

// Weighted EM, for weights that sum to 1.
ForwardFit fit_forward(const Cloud& cloud, const FitOptions& options, Random& random);

// A local minimum from each of many starts. `covering` is the forward fit, or empty.
std::vector<Components> fit_reverse(const Law& target, const Components& covering,
                                    const FitOptions& options, Random& random);

}  // namespace kldiv
