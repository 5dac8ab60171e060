// Rows of model outputs, wherever they lie.
#pragma once

#include <span>

#include "io/llama.h"
#include "kldiv/compare.h"
#include "kldiv/pack.h"

namespace kldiv {

struct RowBuffers {
  [[nodiscard]] io::Floor floor(std::int64_t row) const {
    return floors.empty() ? io::Floor() : floors[static_cast<std::size_t>(row)];
  }

  std::vector<std::byte> bytes;
  std::vector<double> probabilities;
  std::vector<io::Floor> floors;  // For each row of the last read, if the source has them
};

// Any number of threads may read at once.
class RowSource {
 public:
  RowSource() = default;
  RowSource(const RowSource&) = delete;
  RowSource& operator=(const RowSource&) = delete;
  virtual ~RowSource() = default;

  // Rows by classes. Not for a pack.
  virtual Input read(std::int64_t first, std::int64_t count, RowBuffers& buffers) const = 0;
  // How many rows to read at a time, from `first`.
  [[nodiscard]] virtual std::int64_t batch_rows(std::int64_t first) const = 0;
  // Works out the kind, which may take a look at the rows.
  virtual void settle_kind() {}

  [[nodiscard]] Shape leading_shape() const {
    return {reading.shape.begin(), reading.shape.end() - 1};
  }
  [[nodiscard]] std::int64_t rows() const { return element_count(leading_shape()); }
  [[nodiscard]] std::int64_t classes() const { return reading.shape.back(); }
  // The index of a row on each leading axis.
  [[nodiscard]] Shape position(std::int64_t row) const;
  // Throws Error, naming the place, if one of the rows from `first` is no distribution or has a
  // NaN.
  void check_rows(const Input& batch, std::int64_t first, bool is_reference) const;

  Reading reading;
  std::filesystem::path path;  // Empty for rows in memory
  Text text;                   // What the source itself says
  bool fixed_temperature = false;
  std::optional<Pack> pack;
  std::int64_t first_packed = 0;  // The pack's row that is this source's first
};

using Sources = std::vector<std::unique_ptr<RowSource>>;

std::unique_ptr<RowSource> open_source(const Source& source);
std::unique_ptr<RowSource> in_memory(const std::string& name, const Input& rows);
// Rows [first, first + count) of a pack.
std::unique_ptr<RowSource> from_pack(const std::string& name, const Pack& pack, std::int64_t first,
                                     std::int64_t count);

// Checks the lists' lengths and the targets, and gives rows with a negative target a mask of 0.
void settle_text(Text& text, const Shape& leading_shape, std::int64_t classes);

// Calls f(first, count) on each batch of unmasked rows in [first, end).
void for_each_batch(std::span<const RowSource* const> sources, const Text& text, std::int64_t first,
                    std::int64_t end, const std::function<void(std::int64_t, std::int64_t)>& f);

// Calls f(first, end) on shares of the rows, in parallel. The cuts do not depend on the threads.
void for_each_share(std::span<const RowSource* const> sources, const ProgressCallback& progress,
                    const std::function<void(std::int64_t, std::int64_t)>& f);

// The first `classes` of each row.
Input cut_to(Input rows, std::int64_t classes);
// The probability past them, summed over the rows.
double mass_past(const Input& rows, std::int64_t classes, const Options& options,
                 std::vector<float>& scratch);
Input row_of(Input rows, std::int64_t row);

}  // namespace kldiv
