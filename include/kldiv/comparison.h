// How far some models' outputs are from a reference's, gathered batch by batch.
#pragma once

#include <cstdint>
#include <memory>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kldiv/divergence.h"

namespace kldiv {

/// What the rows predict. Each list may be empty.
struct Text {
  /// The rows in a sequence. 0 takes the last leading axis, if there are two or more.
  std::int64_t length = 0;
  std::vector<std::int64_t>
      targets{};                     ///< The token that each row predicts. A negative one masks it.
  std::vector<std::uint8_t> mask{};  ///< Rows at 0 are not read.
  std::vector<std::int64_t>
      prompts{};  ///< The tokens before each sequence's first target: as many for each
  std::vector<std::int64_t> sequences{};  ///< An identifier for each. Left out, each is new.
};

/// How a source was read.
struct Reading {
  std::string name;
  std::string tensor{};  ///< Of a .safetensors file
  std::string dtype{};
  Shape shape{};
  Kind kind{};
  std::string reason{};  ///< Why that kind
};

/// A standard error is clustered as the report says. It is NaN for one row or an infinite mean.
struct Mean {
  double value{};
  double standard_error{};
};

/// Quantiles interpolate linearly between rows, as NumPy's do.
struct Summary {
  double mean{};
  double standard_error{};
  double low{};  ///< The mean's 95% interval
  double high{};
  double min{};
  double p001{};  ///< 0.1%
  double p01{};
  double p05{};
  double p10{};
  double p25{};
  double median{};
  double p75{};
  double p90{};
  double p95{};
  double p99{};
  double p999{};
  double max{};
  std::int64_t infinite_rows{};
};

struct Choice {
  std::int64_t index{};
  double probability{};
};

struct WorstRow {
  std::int64_t row{};
  Shape
      position;  ///< On the reference's leading axes; for batches, the sequence and the place in it
  double kl{};
  std::vector<Choice> reference_choices;  ///< Up to three, likeliest first
  std::vector<Choice> candidate_choices;
  std::int64_t impossible_class = -1;  ///< The cause of an infinite KL
  std::int64_t target = -1;
  std::vector<std::int64_t> context;  ///< The last tokens before the target
};

struct TargetReport {
  Mean reference_perplexity;
  Mean perplexity;
  Mean log_ratio;  ///< Of the candidate's perplexity to the reference's
  Mean ratio;
  Mean difference;
  double correlation{};  ///< Of the targets' log-probabilities
  Summary change;        ///< In the target's probability
  Mean rms_change;
  std::int64_t floored{};  ///< Targets under llama.cpp's floor, whose probability is only a guess
};

struct SequenceReport {
  std::int64_t sequence{};
  std::int64_t rows{};
  double kl{};
  double top1_agreement{};
  double perplexity{};
  double log_ratio{};
  double rms_change{};
};

/// Against a pack, KL is an estimate.
struct PackedReport {
  double lower_bound{};     ///< On the mean, with certainty
  double sampling_error{};  ///< The standard error that packing adds to the mean
};

struct Curve {
  std::vector<double> x;
  std::vector<double> y;
};

struct CandidateReport {
  Reading reading;
  Summary kl;                         ///< KL(reference‖candidate)
  std::optional<Summary> reverse_kl;  ///< Not against a pack
  Mean top1_agreement;  ///< The share of rows with the same likeliest class; the first wins a tie
  std::optional<TargetReport> targets;
  std::optional<PackedReport> packed;
  double dropped_mass{};  ///< The mean probability past `vocab_size`
  std::vector<WorstRow> worst_rows;
  Curve histogram;                          ///< log₁₀ KL, and the share of the rows
  Curve by_position;                        ///< The mean KL, with sequences
  std::vector<SequenceReport> by_sequence;  ///< With targets, for up to 10,000 sequences
};

/// A paired t-test between two candidates that are next to each other in the ranking.
struct RankStep {
  std::size_t closer{};
  std::size_t farther{};
  Mean difference;
  double pvalue{};  ///< Multiplied by the number of all pairs
};

struct CompareReport {
  std::int64_t rows{};  ///< That were scored
  std::int64_t classes{};
  /// What the errors take as independent: "rows", "sequences", or "blocks" of a single sequence.
  std::string clustering;
  std::int64_t clusters{};
  double temperature{};
  double base{};
  Reading reference;
  double dropped_mass{};
  std::vector<CandidateReport> candidates;
  std::vector<std::size_t> ranking;  ///< Closest first
  std::vector<RankStep> steps;
};

struct ComparisonOptions {
  double temperature = 1;
  double base = std::numbers::e;
  std::int64_t worst_rows = 5;  ///< How many of each candidate's to describe
  std::int64_t vocab_size = 0;  ///< Above 0, uses only the first classes.
};

class Pack;

/// Keeps three numbers a row for each candidate. One thread at a time may use it; an update that
/// throws leaves it as it was.
class Comparison {
 public:
  /// The reference's name, then each candidate's.
  explicit Comparison(const std::vector<std::string>& names, const ComparisonOptions& options = {});
  Comparison(Comparison&& other) noexcept;
  Comparison& operator=(Comparison&& other) noexcept;
  ~Comparison();

  void update(const Input& reference, const std::vector<Input>& candidates, Text text = {});
  /// The candidates' rows are the pack's, from `first_row` on: whole sequences, if it has any.
  void update(const Pack& reference, std::int64_t first_row, const std::vector<Input>& candidates);
  /// If every update named its sequences, batches are put in the order of their first.
  void merge(const Comparison& other);

  [[nodiscard]] CompareReport summary() const;
  /// Each row's KL, with NaN where it is masked.
  [[nodiscard]] std::vector<double> per_row(std::size_t candidate) const;

  /// For sending to another process.
  [[nodiscard]] std::vector<std::uint8_t> serialize() const;
  static Comparison deserialize(const std::vector<std::uint8_t>& bytes);

  struct State;
  [[nodiscard]] State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace kldiv
