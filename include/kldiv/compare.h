// Compares saved model outputs row by row, streaming, so the files may be larger than memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "kldiv/divergence.h"

namespace kldiv {

struct Source {
  /// A .npy or .safetensors file; `file:tensor` picks one of several tensors.
  std::string name;
  /// Left out, it is worked out from the values.
  std::optional<Kind> kind{};
};

struct CompareOptions {
  double temperature = 1;
  double base = std::numbers::e;
  /// How many of each candidate's worst rows to describe.
  std::int64_t worst_rows = 5;
  /// A .npy file for each row's KL: the reference's leading axes, after an axis of candidates if
  /// there are several.
  std::optional<std::filesystem::path> per_row{};
  /// Called with the fraction done, from one thread at a time.
  std::function<void(double)> progress{};
};

/// How a source was read.
struct Reading {
  std::string name;
  std::string tensor;  ///< Empty for .npy
  std::string dtype;
  Shape shape;
  Kind kind{};
  std::string reason;  ///< Why that kind
};

/// Quantiles interpolate linearly between rows, as NumPy's do.
struct Summary {
  double mean{};
  double standard_error{};  ///< NaN for one row, or an infinite mean
  double min{};
  double median{};
  double p90{};
  double p95{};
  double p99{};
  double p999{};
  double max{};
  std::int64_t infinite_rows{};
};

struct WorstRow {
  std::int64_t row{};
  Shape position;  ///< The row's index on each of the reference's leading axes
  double kl{};
  std::int64_t reference_top{};
  std::int64_t candidate_top{};
  std::optional<std::int64_t> impossible_class;  ///< The cause of an infinite KL
};

struct CandidateReport {
  Reading reading;
  Summary kl;          ///< KL(reference ‖ candidate)
  Summary reverse_kl;  ///< KL(candidate ‖ reference)
  double
      top1_agreement{};  ///< The share of rows with the same likeliest class; the first wins a tie
  std::vector<WorstRow> worst_rows;
};

struct CompareReport {
  std::int64_t rows{};
  std::int64_t classes{};
  Reading reference;
  std::vector<CandidateReport> candidates;
};

/// Throws Error, naming the file and the place, if one is truncated, mismatched or holds a NaN.
CompareReport compare(const Source& reference_source, const std::vector<Source>& candidate_sources,
                      const CompareOptions& options = {});

}  // namespace kldiv
