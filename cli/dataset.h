// The rows that train and predict read, from a CSV file or an array.
#pragma once

#include <charconv>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kldiv/files.h"
#include "kldiv/mlp.h"

namespace kldiv::cli {

template <class T>
std::optional<T> parsed(std::string_view text) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(value)
                                                                   : std::nullopt;
}

// An array's axes after the first are flattened, and its columns are named by their index.
class DataFile {
 public:
  explicit DataFile(const std::string& name);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool has_names() const { return table_ && table_->has_header(); }
  [[nodiscard]] std::size_t rows() const;
  [[nodiscard]] std::size_t width() const;
  [[nodiscard]] std::string name(std::size_t column) const;
  [[nodiscard]] std::size_t column(const std::string& name) const;
  [[nodiscard]] std::vector<std::size_t> columns(const std::vector<std::string>& names) const;

  // Every column that has a name, but for these.
  [[nodiscard]] std::vector<std::size_t> columns_except(
      const std::vector<std::size_t>& taken) const;

  // Finite numbers, row by row.
  [[nodiscard]] std::vector<double> numbers(const std::vector<std::size_t>& columns) const;

  // The same without a copy if they are all of an array, and otherwise in `storage`.
  View view(const std::vector<std::size_t>& columns, std::vector<double>& storage) const;

  // A class's name, with 1.0 spelled 1. Empty if it is missing.
  [[nodiscard]] std::string label(std::size_t row, std::size_t column) const;

  [[noreturn]] void fail(std::size_t row, std::size_t column, std::string_view problem) const;

 private:
  std::filesystem::path path_;
  std::optional<Table> table_;
  std::optional<Array> array_;
};

// The distinct labels in a column, in order: by value if they are all numbers.
std::vector<std::string> class_names(const DataFile& file, std::size_t column);

// Each row's index among `classes`, or -1 if it has no label and `may_be_missing`.
std::vector<std::int64_t> class_indices(const DataFile& file, std::size_t column,
                                        const std::vector<std::string>& classes,
                                        bool may_be_missing);

// A model's logits for each row. Its features are found by name if both it and the file have names,
// and are otherwise the file's columns in order, but for those `taken`.
std::vector<float> logits_for(const mlp::Model& model, const DataFile& data,
                              const std::vector<std::size_t>& taken);

}  // namespace kldiv::cli
