// What a comparison keeps of the rows that it has seen.
#pragma once

#include <mutex>

#include "compare/source.h"

namespace kldiv {

// One candidate over a run of rows. A masked row has a KL of NaN.
struct CandidateScores {
  std::vector<double> kl;
  std::vector<double> second;  // The reverse KL, or against a pack the lower bound
  std::vector<double> log_probability;
  std::vector<std::uint8_t> agrees;
  double sampling_variance = 0;
  double dropped_mass = 0;
  std::int64_t floored_targets = 0;
  std::vector<WorstRow> worst;  // Counting rows from the run's first
};

struct Scores {
  [[nodiscard]] std::int64_t rows() const { return std::ssize(candidates[0].kl); }

  std::int64_t length = 0;
  std::int64_t first_position = 0;
  std::vector<std::int64_t> sequences;  // That the run touches
  std::vector<double> log_probability;  // The reference's, of the targets
  double dropped_mass = 0;
  std::vector<CandidateScores> candidates;
};

// The bar that a row must reach to be among a candidate's worst. Any thread may raise it.
class WorstBar {
 public:
  // Returns whether the value is among the `count` largest so far.
  bool admits(double value, std::size_t count);
  [[nodiscard]] double height() const;
  [[nodiscard]] const std::vector<double>& largest() const { return largest_; }

 private:
  mutable std::mutex mutex_;
  std::vector<double> largest_;  // A heap
  double height_ = -1;
};

// What all the updates of a comparison must share.
struct Setting {
  bool operator==(const Setting&) const = default;

  std::int64_t classes = 0;
  bool targets = false;
  bool packed = false;
  bool sequences = false;
  bool named_sequences = false;
};

struct Comparison::State {
  // The sources are the reference and then the candidates.
  void add(const Sources& sources, Text text, const ProgressCallback& progress);

  ComparisonOptions options;
  std::vector<Reading> readings;
  Setting setting;
  std::int64_t next_sequence = 0;
  bool merged = false;
  std::vector<std::vector<double>> worst_values;  // For each candidate, where its bar stands
  std::vector<Scores> runs;
};

// Rows [first, end) of the sources.
Scores score_rows(std::span<const RowSource* const> sources, const Text& text,
                  const ComparisonOptions& options, std::int64_t classes, std::span<WorstBar> bars,
                  std::int64_t first, std::int64_t end);

// The runs are in order.
CompareReport report_on(const Comparison::State& state, const std::vector<const Scores*>& runs);

}  // namespace kldiv
