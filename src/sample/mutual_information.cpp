// The estimator of Kraskov, Stögbauer and Grassberger, on ranks, with ties counted.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/threads.h"
#include "kldiv/divergence.h"
#include "kldiv/sample.h"
#include "sample/tree.h"

namespace kldiv {
namespace {

constexpr std::int32_t kNeighbours = 5;

// One of the two variables. Its columns become the logits of their mid-ranks.
class Variable {
 public:
  Variable(const Numbers& sample, std::int64_t dim) : dim_(dim), scores_(sample.values.size()) {
    const auto rows = static_cast<double>(sample.shape[0]);
    for (std::int64_t axis = 0; axis < dim; ++axis) {
      std::vector<std::pair<double, std::int64_t>> order;
      for (std::int64_t i = axis; i < std::ssize(scores_); i += dim)
        order.emplace_back(sample.values.data()[i], i);
      std::sort(order.begin(), order.end(),
                [](const auto& x, const auto& y) { return x.first < y.first; });
      for (auto first = order.begin(); first != order.end();) {
        const auto end = std::find_if(first, order.end(),
                                      [first](const auto& x) { return x.first != first->first; });
        const double rank =
            static_cast<double>((first - order.begin()) + (end - order.begin())) / 2;
        const double score = std::log(rank / (rows - rank));
        if (dim == 1) copies_.push_back(static_cast<double>(end - first));
        if (dim == 1) sorted_.insert(sorted_.end(), static_cast<std::size_t>(end - first), score);
        for (; first != end; ++first) scores_.data()[first->second] = score;
      }
    }
    if (dim == 1) return;
    tree_.emplace(scores_, dim, sample.shape[0], false);
    for (std::int32_t point = 0; point < tree_->size(); ++point)
      copies_.push_back(tree_->copies(point)[0]);
  }

  [[nodiscard]] const double* row(std::int64_t index) const {
    return scores_.data() + index * dim_;
  }
  // Of its distinct rows.
  [[nodiscard]] double entropy() const { return kldiv::entropy(counts(copies_))[0]; }

  // The rows nearer than `distance`.
  [[nodiscard]] std::int64_t count(const double* query, double distance) const {
    if (tree_) return tree_->count(query, distance)[0];
    const auto before = [this](const auto& holds) {  // A binary search without branches
      const double* first = sorted_.data();
      for (std::size_t size = sorted_.size(); size > 1; size -= size / 2)
        first += static_cast<std::size_t>(holds(first[size / 2 - 1])) * (size / 2);
      return first + (holds(*first) ? 1 : 0);
    };
    return before([=](double x) { return x - *query < distance; }) -
           before([=](double x) { return *query - x >= distance; });
  }

 private:
  std::int64_t dim_;
  std::vector<double> scores_;
  std::vector<double> sorted_;
  std::vector<double> copies_;
  std::optional<Tree> tree_;
};

// ψ(joint count) + ψ(N) − ψ(x count) − ψ(y count), in the open box that reaches the k-th neighbour,
// or on the point alone if it has k copies.
double term_at(const Tree& joint, std::int32_t point, const Variable& x, const Variable& y,
               std::int64_t x_dim, std::int64_t rows) {
  double distance = std::numeric_limits<double>::min();
  std::int32_t inside = joint.copies(point)[0];
  if (inside <= kNeighbours) {
    std::array<Neighbour, kNeighbours + 1> found;
    const std::span<Neighbour> nearest = joint.nearest(point, found);
    std::size_t last = 0;
    for (std::int32_t seen = inside; seen <= kNeighbours;)
      seen += joint.copies(nearest[++last].point)[0];
    distance = nearest[last].distance;
    for (std::size_t i = 1; nearest[i].distance < distance; ++i)
      inside += joint.copies(nearest[i].point)[0];
  }
  const double* const query = joint.coordinates(point);
  return (harmonic(inside - 1) + harmonic(rows - 1)) -
         (harmonic(x.count(query, distance) - 1) + harmonic(y.count(query + x_dim, distance) - 1));
}

}  // namespace

SampleEstimate mutual_information(const Numbers& x, const Numbers& y) {
  const std::array dims{checked_dim(x, "mutual_information", "x"),
                        checked_dim(y, "mutual_information", "y")};
  const std::int64_t rows = x.shape[0];
  if (y.shape[0] != rows)
    throw Error(
        fmt::format("mutual_information: x and y must have the same rows, but have {} and {}.",
                    rows, y.shape[0]));
  std::array<std::optional<Variable>, 2> sides;
  cpu::parallel_for(2, cpu::available_threads(), [&](std::int64_t i) {
    sides.data()[i].emplace(i == 0 ? x : y, dims.data()[i]);
  });
  std::vector<double> both;
  for (std::int64_t i = 0; i < rows; ++i) {
    for (const std::size_t side : {0U, 1U})
      both.insert(both.end(), sides[side]->row(i), sides[side]->row(i + 1));
  }
  const Tree joint(both, dims[0] + dims[1], rows, false);
  std::vector<double> terms(static_cast<std::size_t>(joint.size()));
  for_each_point(joint, [&](std::int32_t point) {
    terms.data()[point] = term_at(joint, point, *sides[0], *sides[1], dims[0], rows);
  });

  double sum = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < rows;
       ++i) {  // In the rows' order, which is the same either way round
    const double term = terms.data()[joint.point_of(i)];
    sum += term;
    squares += term * term;
  }
  const auto count = static_cast<double>(rows);
  const double mean = sum / count;
  // Between discrete variables near independence, the spread is that of χ², and of second order.
  // Otherwise the terms share neighbours, which adds about 1/(k + 1) to each one's variance.
  const double points = squares > 0 ? joint.size() : 0;
  const double shared = points * 4 < count ? points / 2 : points / (kNeighbours + 1);
  const double error = std::sqrt(std::max(0.0, squares / count - mean * mean) / (count - 1) +
                                 shared / (count * count));
  const double most = std::min(sides[0]->entropy(), sides[1]->entropy());
  const auto bounded = [most](double value) { return std::clamp(value, 0.0, most); };
  return {bounded(mean), error, bounded(std::min(mean, most) - 1.96 * error),
          bounded(std::max(mean, 0.0) + 1.96 * error)};
}

double mutual_information(const Numbers& joint) {
  if (joint.shape.size() != 2 || joint.values.empty()) {
    throw Error(
        fmt::format("mutual_information: a joint table must be a matrix, but has the shape {}.",
                    to_string(joint.shape)));
  }
  const auto bad = std::find_if(joint.values.begin(), joint.values.end(),
                                [](double x) { return !(x >= 0 && std::isfinite(x)); });
  if (bad != joint.values.end() ||
      *std::max_element(joint.values.begin(), joint.values.end()) == 0) {
    throw Error(
        "mutual_information: a joint table must hold finite counts or probabilities, not all 0.");
  }
  // The mean over the rows of KL(row ‖ the columns' totals)
  const std::int64_t columns = joint.shape[1];
  std::vector<double> totals(static_cast<std::size_t>(columns));
  std::vector<double> weights;
  for (auto row = joint.values.begin(); row != joint.values.end(); row += columns) {
    weights.push_back(std::accumulate(row, row + columns, 0.0));
    std::transform(row, row + columns, totals.begin(), totals.begin(), std::plus());
  }
  const std::vector<double> parts =
      kl(counts({joint.values.data(), joint.shape}), counts(totals), {.weights = weights});
  return std::accumulate(parts.begin(), parts.end(), 0.0) /
         std::accumulate(weights.begin(), weights.end(), 0.0);
}

}  // namespace kldiv
