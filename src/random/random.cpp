#include "random/random.h"

#include <algorithm>
#include <boost/random/binomial_distribution.hpp>
#include <boost/random/exponential_distribution.hpp>
#include <boost/random/gamma_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>
#include <cmath>

namespace kldiv {
namespace {

// Above this variance the samplers' tests cancel, and the skewness is under 1e-6.
constexpr double kNearlyNormal = 1e12;

}  // namespace

std::size_t Random::choice(std::span<const double> totals) {
  const auto found = std::upper_bound(totals.begin(), totals.end() - 1, uniform() * totals.back());
  return static_cast<std::size_t>(found - totals.begin());
}

double Random::normal() { return boost::random::normal_distribution<>()(engine_); }

double Random::exponential() { return boost::random::exponential_distribution<>()(engine_); }

double Random::log_gamma(double shape) {
  if (shape > kNearlyNormal) return std::log(shape) + normal() / std::sqrt(shape);
  // Gamma(a) = Gamma(a + 1)·U^(1/a)
  const double lift = shape < 1 ? 1 : 0;
  const double draw = boost::random::gamma_distribution<>(shape + lift)(engine_);
  return std::log(draw) - (shape < 1 ? exponential() / shape : 0);
}

double Random::poisson(double rate) {
  if (rate == 0 || rate > kNearlyNormal) return std::round(rate + std::sqrt(rate) * normal());
  return static_cast<double>(boost::random::poisson_distribution<std::int64_t>(rate)(engine_));
}

double Random::binomial(double count, double chance) {
  const double variance = count * chance * (1 - chance);
  if (variance == 0 || variance > kNearlyNormal) {
    return std::round(count * chance + std::sqrt(variance) * normal());
  }
  if (chance < 1e-9) return std::min(count, poisson(count * chance));  // 1 − chance would round.
  const boost::random::binomial_distribution<std::int64_t> draw(std::llround(count), chance);
  return static_cast<double>(draw(engine_));
}

}  // namespace kldiv
