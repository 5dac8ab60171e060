// Gaussians fitted by either direction of KL, and variational inference.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kldiv/distribution.h"

namespace kldiv {

/// KL(target‖fit), which covers the modes, or KL(fit‖target), which seeks one.
enum class Direction { forward, reverse };

struct FitOptions {
  Direction direction = Direction::forward;
  std::int64_t components = 1;
  std::int64_t starts = 8;  ///< Random ones, beside those that the target's shape suggests
  std::uint64_t seed = 0;
};

struct Optimum {
  Distribution distribution;  ///< A Normal or MultivariateNormal, or a mixture of them
  Divergence kl;              ///< In the direction fitted; NaN for samples
  std::vector<double> mean;   ///< Of the whole fit
  std::vector<double> sd;
  double log_likelihood{};  ///< The mean under the target, for a forward fit; otherwise NaN
};

/// The optima, best first: one for a forward fit, and each distinct one for a reverse fit. Throws
/// Error, with the reason, if every Gaussian is infinitely far from the target.
std::vector<Optimum> fit(const Distribution& target, const FitOptions& options = {});

/// Maximum likelihood, for a vector of samples or a row for each.
std::vector<Optimum> fit(const Numbers& samples, const FitOptions& options = {});

/// For points of `dim` numbers each, writes log p up to a constant, and its gradients. Either may
/// be -inf or NaN in places. It may throw, and is called only from the calling thread.
using LogDensity = std::function<void(std::span<const double> points, std::span<double> log_p,
                                      std::span<double> gradients)>;

struct PosteriorOptions {
  bool diagonal = false;
  /// Empty, or one for each parameter. The Gaussian is over the logarithm of the distance from a
  /// single bound, and over the logit between two. A bound beyond ±1e12 counts as none.
  std::vector<double> lower{};
  std::vector<double> upper{};
  std::vector<double> initial{};
  std::int64_t draws = 4000;  ///< To return, and to judge the fit by
  std::uint64_t seed = 0;
};

/// Where the density is not finite, the approximation is cut off too.
struct Posterior {
  Distribution gaussian;  ///< Over the unbounded parameters
  Numbers mean;           ///< These three are in the parameters' own units.
  Numbers covariance;
  Numbers draws;
  double elbo{};
  double elbo_error{};  ///< Standard errors
  double log_evidence{};
  double log_evidence_error{};
  /// The Pareto shape of the importance weights. Above 0.7, the evidence's error is unreliable.
  double khat{};
  std::int64_t evaluations{};  ///< Points, each with its gradient
  bool converged{};
};

/// Maximizes the ELBO over Gaussians, for up to 2048 parameters.
Posterior fit_posterior(const LogDensity& log_density, std::int64_t dim,
                        const PosteriorOptions& options = {});

}  // namespace kldiv
