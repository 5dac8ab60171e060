#include "compare/guess_kind.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "divergence/inspect.h"
#include "math/formats.h"

namespace kldiv {
namespace {

struct Evidence {
  std::int64_t rows = 0;  // Without those that are all 0 or hold a NaN, which say nothing
  std::int64_t normalized_rows = 0;
  bool negative = false;
  bool fractional = false;
  std::optional<std::pair<std::int64_t, double>> unnormalized;  // A row and its sum
};

void weigh(const View& batch, std::int64_t first_row, Evidence& evidence) {
  const std::int64_t classes = batch.shape[1];
  const auto* cell = static_cast<const std::byte*>(batch.data);
  for (std::int64_t row = 0; row < batch.shape[0]; ++row) {
    double sum = 0;
    bool negative = false;
    for (std::int64_t c = 0; c < classes; ++c, cell += size_of(batch.dtype)) {
      const double x = read_value(batch.dtype, cell);
      sum += x;
      negative = negative || x < 0;
      evidence.fractional = evidence.fractional || x > std::floor(x);
    }
    evidence.negative = evidence.negative || negative;
    if (std::isnan(sum) || (sum == 0 && !negative)) continue;
    ++evidence.rows;
    if (!negative && std::abs(sum - 1) <= sum_tolerance(batch.dtype, classes)) {
      ++evidence.normalized_rows;
    } else if (!evidence.unnormalized) {
      evidence.unnormalized = {first_row + row, sum};
    }
  }
}

}  // namespace

KindGuess guess_kind(const io::RowReader& reader) {
  const std::int64_t sample = std::clamp<std::int64_t>(262144 / reader.classes(), 3, 256);
  Evidence evidence;
  std::vector<std::byte> buffer;
  for (std::int64_t first = 0; first < reader.rows();) {
    const std::int64_t wanted = first == 0 ? sample : reader.batch_rows();
    const std::int64_t count = std::min(wanted, reader.rows() - first);
    weigh(reader.read(first, count, buffer), first, evidence);
    first += count;
    if (evidence.rows < sample && first < reader.rows()) continue;
    // A few broken rows among probabilities are faults to report, not signs of another kind.
    if (2 * evidence.normalized_rows > evidence.rows &&
        (evidence.fractional || !evidence.unnormalized) && !reader.tensor().type.whole()) {
      return {Kind::probs, "its rows sum to 1"};
    }
    if (evidence.negative) return {Kind::logits, "it has negative values"};
    if (reader.tensor().type.family == io::StoredType::Family::natural) break;
  }
  if (!evidence.fractional || !evidence.unnormalized) {
    return {Kind::counts, "it has only whole numbers, none negative"};
  }
  io::fail(
      reader.name(),
      fmt::format("could be logits or counts: no value is negative, but row {} sums to {:.9g}. "
                  "Say which with --kind.",
                  evidence.unnormalized->first, evidence.unnormalized->second));
}

}  // namespace kldiv
