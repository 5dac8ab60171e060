#include "compare/summary.h"

#include <algorithm>
#include <cmath>

namespace kldiv {
namespace {

// Halving keeps the rounding error logarithmic in the count.
template <class F>
double pairwise_sum(std::span<const double> values, const F& f) {  // NOLINT(misc-no-recursion)
  if (values.size() > 256) {
    const std::size_t half = values.size() / 2;
    return pairwise_sum(values.first(half), f) + pairwise_sum(values.subspan(half), f);
  }
  double sum = 0;
  for (const double x : values) sum += f(x);
  return sum;
}

}  // namespace

Summary summarize(std::span<double> values) {
  const auto count = static_cast<double>(values.size());
  Summary summary;
  summary.min = summary.max = values.front();
  for (const double x : values) {
    summary.min = std::min(summary.min, x);
    summary.max = std::max(summary.max, x);
    summary.infinite_rows += std::isinf(x) ? 1 : 0;
  }
  // In units of the largest value, no sum or square overflows.
  const double unit = std::isnormal(summary.max) ? std::ldexp(1.0, std::ilogb(summary.max)) : 1;
  const double scale = 1 / unit;
  const double mean = pairwise_sum(values, [=](double x) { return x * scale; }) / count;
  const double squares =
      pairwise_sum(values, [=](double x) { return (x * scale - mean) * (x * scale - mean); });
  summary.mean = mean * unit;
  summary.standard_error = std::sqrt(squares / (count - 1) / count) * unit;

  // Each quantile lies among the values that the last one left above it.
  auto low = values.begin();
  const auto quantile = [&](double level) {
    const double rank = level * (count - 1);
    const auto below = values.begin() + static_cast<std::ptrdiff_t>(rank);
    std::nth_element(low, below, values.end());
    low = below;
    const double fraction = rank - std::floor(rank);
    const double above = fraction > 0 ? *std::min_element(below + 1, values.end()) : *below;
    return above == *below ? above : *below + fraction * (above - *below);
  };
  summary.median = quantile(0.5);
  summary.p90 = quantile(0.9);
  summary.p95 = quantile(0.95);
  summary.p99 = quantile(0.99);
  summary.p999 = quantile(0.999);
  return summary;
}

}  // namespace kldiv
