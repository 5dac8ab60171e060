#include "sample/binning.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "io/cells.h"

namespace kldiv {
namespace {

constexpr std::size_t kMostCategories = 30;

// The start of each bin but the first. A much-repeated value has a bin to itself.
std::vector<double> quantile_edges(std::vector<double> values, std::int64_t bins) {
  std::erase_if(values, [](double x) { return !std::isfinite(x); });
  std::vector<double> marks;  // At every half bin
  if (values.empty()) return marks;
  const auto select = [&](const auto& self, std::int64_t low, std::int64_t high) -> void {
    if (high - low < 2) return;
    const auto at = [&](std::int64_t step) {
      return values.begin() + std::ssize(values) * step / (2 * bins);
    };
    const std::int64_t middle = (low + high) / 2;
    std::nth_element(at(low), at(middle), at(high));
    marks.data()[middle] = *at(middle);
    self(self, low, middle);
    self(self, middle, high);
  };
  marks.resize(static_cast<std::size_t>(2 * bins + 1));
  select(select, 0, 2 * bins);
  marks.front() = *std::min_element(values.begin(), values.end());
  marks.back() = *std::max_element(values.begin(), values.end());
  std::vector<double> edges;
  for (std::size_t i = 1; i < marks.size(); ++i) {
    if (marks[i] == marks[i - 1])
      edges.insert(edges.end(), {marks[i], std::nextafter(marks[i], INFINITY)});
    if (i % 2 == 0 && i + 1 < marks.size()) edges.push_back(marks[i]);
  }
  std::sort(edges.begin(), edges.end());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

std::vector<std::string> range_labels(const std::vector<double>& edges, FrameColumn::Type type) {
  const bool days = edges.size() < 2 || edges.back() - edges.front() > 30 * 86400;
  const auto text = [&](double x) {
    if (type == FrameColumn::Type::number) return fmt::format("{:.6g}", std::isnormal(x) ? x : 0);
    return fmt::format(fmt::runtime(days ? "{:%Y-%m-%d}" : "{:%Y-%m-%d %H:%M}"),
                       fmt::gmtime(static_cast<std::time_t>(std::clamp(x, -6e10, 2e11))));
  };
  std::vector<std::string> labels{edges.empty() ? "any value" : "below " + text(edges[0])};
  const auto single = [&](std::size_t i) {
    return i + 1 < edges.size() && edges[i + 1] == std::nextafter(edges[i], INFINITY);
  };
  for (std::size_t i = 0; i < edges.size(); ++i) {
    const std::string start =
        fmt::format("{}{}", i > 0 && single(i - 1) && !single(i) ? "over " : "", text(edges[i]));
    const char* const open = start.starts_with("over") ? "" : " and up";
    labels.push_back(
        single(i) ? start : start + (i + 1 < edges.size() ? " to " + text(edges[i + 1]) : open));
  }
  return labels;
}

template <class F>
void fill_bins(const std::array<const FrameColumn*, 2>& sides,
               const std::vector<std::string>& labels, const F& bin_of, BinnedColumn& result) {
  for (const std::string& label : labels) result.bins.push_back({label});
  for (const std::size_t side : {0U, 1U}) {
    const std::vector<double>& values = sides[side]->values;
    std::vector<std::uint8_t>& bins = result.bin_of_row[side];
    std::array<std::int64_t, 256> counts{};
    bins.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      ++counts[bins[i] = static_cast<std::uint8_t>(
                   std::isnan(values[i]) ? labels.size() - 1 : bin_of(side, values[i]))];
    for (std::size_t i = 0; i < labels.size(); ++i)
      (side == 0 ? result.bins[i].reference : result.bins[i].current) = counts[i];
  }
}

BinnedColumn bin_numbers(const std::array<const FrameColumn*, 2>& sides, std::int64_t bins) {
  const std::vector<double> edges = quantile_edges(sides[0]->values, bins);
  std::vector<std::string> labels = range_labels(edges, sides[0]->type);
  labels.insert(labels.end(), {"(unreadable or infinite)", "(missing)"});
  BinnedColumn result;
  fill_bins(
      sides, labels,
      [&](std::size_t /*side*/, double x) {
        std::size_t below = 0;
        for (const double edge : edges) below += edge <= x ? 1 : 0;
        return std::isinf(x) ? edges.size() + 1 : below;
      },
      result);
  Feature& ranks = result.features.emplace_back(Feature{sides[0]->name, {}});
  double before = 0;
  for (const DriftBin& bin : result.bins) {
    const BinCounts& cell = result.cells.emplace_back(
        BinCounts{static_cast<double>(bin.reference), static_cast<double>(bin.current)});
    ranks.scores.push_back(ranks.scores.size() > edges.size() ? NAN
                                                              : before + (cell[0] + cell[1]) / 2);
    before += cell[0] + cell[1];
  }
  return result;
}

BinnedColumn bin_text(const std::array<const FrameColumn*, 2>& sides) {
  BinnedColumn result;
  std::unordered_map<std::string, std::size_t> known;
  std::vector<std::string> names;
  std::array<std::vector<std::size_t>, 2> shared;  // Each side's categories, among both sides'
  BinCounts missing{};
  for (const std::size_t side : {0U, 1U}) {
    for (const std::string& name : sides[side]->categories) {
      const auto [entry, fresh] =
          known.try_emplace(name.size() > 1 ? io::lowered(name) : name, names.size());
      if (fresh) names.push_back(name);
      shared[side].push_back(entry->second);
    }
    result.cells.resize(names.size());
    for (const double code : sides[side]->values)
      ++(std::isnan(code) ? missing
                          : result.cells[shared[side].at(static_cast<std::size_t>(code))])[side];
  }
  std::vector<std::size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](std::size_t i, std::size_t j) {
    return std::tie(result.cells[j][0], names[i]) < std::tie(result.cells[i][0], names[j]);
  });
  std::vector<std::string> labels;
  std::vector<std::size_t> bins(names.size());
  for (const std::size_t i : order) {
    const bool seen = result.cells[i][0] > 0;
    if (seen && labels.size() < kMostCategories) labels.push_back(names[i]);
    bins[i] = labels.size() + (seen ? 0 : 1) - (seen && labels.back() == names[i] ? 1 : 0);
  }
  const std::size_t named = labels.size();
  labels.insert(labels.end(), {"(other)", "(unseen)", "(missing)"});
  fill_bins(
      sides, labels,
      [&](std::size_t side, double code) {
        return bins[shared[side][static_cast<std::size_t>(code)]];
      },
      result);
  result.cells.push_back(missing);
  for (std::size_t i = 0; i < std::min<std::size_t>(named == 2 ? 1 : named, 4); ++i) {
    result.features.push_back(
        {fmt::format("{} = {}", sides[0]->name, labels[i]), std::vector<double>(labels.size())});
    result.features.back().scores[i] = 1;
  }
  return result;
}

}  // namespace

BinnedColumn bin_column(const FrameColumn& reference, const FrameColumn& current,
                        std::int64_t most_bins) {
  const bool empty = std::all_of(reference.values.begin(), reference.values.end(),
                                 [](double x) { return std::isnan(x); });
  if ((empty ? current : reference).type == FrameColumn::Type::text)
    return bin_text({&reference, &current});
  const std::int64_t rows = std::min(std::ssize(reference.values), std::ssize(current.values));
  return bin_numbers({&reference, &current}, std::clamp<std::int64_t>(rows / 10, 2, most_bins));
}

}  // namespace kldiv
