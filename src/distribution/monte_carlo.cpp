#include <algorithm>

#include "cpu/threads.h"
#include "distribution/methods.h"

namespace kldiv {
namespace {

// log p and log q at draws of one of the two. Each batch has its own stream, whatever the threads.
std::vector<Node> draw(const Law& source, const Law& p, const Law& q, std::int64_t count,
                       std::uint64_t seed) {
  constexpr std::int64_t kBatch = 2048;
  std::vector<Node> nodes(static_cast<std::size_t>(count));
  const int threads = p.calls_back() || q.calls_back() ? 1 : cpu::available_threads();
  cpu::parallel_for((count + kBatch - 1) / kBatch, threads, [&](std::int64_t batch) {
    const auto size = static_cast<std::size_t>(std::min(kBatch, count - batch * kBatch));
    std::vector<double> points(size * static_cast<std::size_t>(source.space().dim));
    Random random(seed, batch);
    source.sample(random, points);
    std::vector<double> log_p(size);
    p.log_density(points, log_p);
    std::vector<double> log_q = log_p;
    if (&p != &q) q.log_density(points, log_q);
    for (std::size_t i = 0; i < size; ++i) {
      if (!std::isfinite(&source == &p ? log_p[i] : log_q[i]))
        throw Error("a distribution's density is 0 or infinite at one of its own draws.");
      nodes[static_cast<std::size_t>(batch * kBatch) + i] = {{}, 0, log_p[i], log_q[i], 0, 0, 1};
    }
  });
  return nodes;
}

template <class F>
Estimate mean_of(const std::vector<Node>& nodes, const F& f) {
  double mean = 0;
  double squares = 0;
  double count = 0;
  for (const Node& node : nodes) {
    const double value = f(node);
    if (std::isinf(value))
      return {kInfinity, 0, Method::monte_carlo, "Q's density is 0 at a point where P's is not"};
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  return {mean, std::sqrt(squares / (count - 1) / count), Method::monte_carlo};
}

// KL's non-negative term, divided by the density of the mixture that has this share of P.
auto kl_over(double share) {
  return [share](const Node& node) {
    const double top = std::max(node.log_p, node.log_q);
    const double p = std::exp(node.log_p - top);
    const double q = std::exp(node.log_q - top);
    return kl_term({{}, -top, node.log_p, node.log_q, p, q, 1}).value /
           (share * p + (1 - share) * q);
  };
}

}  // namespace

Estimate simulate(Quantity quantity, const Law& p, const Law& q, const EstimateOptions& options) {
  if (!p.can_sample() && !q.can_sample())
    throw Error("in several dimensions, a Density needs `sample`, unless the other side can draw.");
  if (quantity == Quantity::entropy) {
    return mean_of(draw(p, p, p, options.draws, options.seed),
                   [](const Node& x) { return -x.log_p; });
  }
  if (!p.can_sample()) return mean_of(draw(q, p, q, options.draws, options.seed), kl_over(0));
  if (q.can_sample()) {
    // Half the draws from each side: no weight is above 2, however far apart they are.
    const Estimate first = mean_of(draw(p, p, q, options.draws / 2, options.seed), kl_over(0.5));
    const Estimate second = mean_of(draw(q, p, q, options.draws / 2, ~options.seed), kl_over(0.5));
    return {(first.value + second.value) / 2, std::hypot(first.error, second.error) / 2,
            Method::monte_carlo, first.reason};
  }
  // φ is the better estimator only if P's draws account for all of Q.
  const std::vector<Node> nodes = draw(p, p, q, options.draws, options.seed);
  const Estimate plain = mean_of(nodes, [](const Node& x) { return x.log_p - x.log_q; });
  const Estimate centred = mean_of(nodes, kl_over(1));
  const bool agree = std::abs(plain.value - centred.value) <= 4 * plain.error + 1e-12;
  return agree && centred.error <= plain.error ? centred : plain;
}

}  // namespace kldiv
