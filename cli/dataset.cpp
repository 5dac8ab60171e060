#include "dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <unordered_map>

#include "kldiv/error.h"

namespace kldiv::cli {
namespace {

std::string lowered(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

DataFile::DataFile(const std::string& name) : path_(name) {
  if (is_array_file(name)) {
    path_ = array_.emplace(name).path;
  } else {
    table_.emplace(name);
  }
}

std::size_t DataFile::rows() const {
  return table_ ? table_->rows() : static_cast<std::size_t>(array_->shape.front());
}

std::size_t DataFile::width() const {
  return table_ ? table_->names().size()
                : static_cast<std::size_t>(element_count(array_->shape)) / rows();
}

std::string DataFile::name(std::size_t column) const {
  return table_ ? table_->names()[column] : std::to_string(column);
}

std::size_t DataFile::column(const std::string& name) const {
  if (has_names()) return table_->column(name);
  const auto count = static_cast<std::int64_t>(width());
  const std::int64_t index = parsed<std::int64_t>(name).value_or(count);
  if (index < -count || index >= count) {
    throw Error(fmt::format(
        "{}: has no column {:?}. Without a header, its columns are 0 to {}, or -1 for the last.",
        path_.string(), name, count - 1));
  }
  return static_cast<std::size_t>(index < 0 ? index + count : index);
}

std::vector<std::size_t> DataFile::columns(const std::vector<std::string>& names) const {
  std::vector<std::size_t> found;
  found.reserve(names.size());
  for (const std::string& wanted : names) {
    const bool in_order = found.size() < width() && name(found.size()) == wanted;
    found.push_back(in_order ? found.size() : column(wanted));
  }
  return found;
}

std::vector<std::size_t> DataFile::columns_except(const std::vector<std::size_t>& taken) const {
  std::vector<std::size_t> rest;
  for (std::size_t i = 0; i < width(); ++i) {
    if (!name(i).empty() && std::find(taken.begin(), taken.end(), i) == taken.end())
      rest.push_back(i);
  }
  return rest;
}

std::vector<double> DataFile::numbers(const std::vector<std::size_t>& columns) const {
  if (table_) return table_->numbers(columns);
  const std::size_t stride = width();
  std::vector<double> values;
  values.reserve(rows() * columns.size());
  for (std::size_t row = 0; row < rows(); ++row) {
    for (const std::size_t column : columns) {
      values.push_back((*array_)[static_cast<std::int64_t>(row * stride + column)]);
      if (!std::isfinite(values.back()))
        fail(row, column, fmt::format("{} is not a finite number.", values.back()));
    }
  }
  return values;
}

View DataFile::view(const std::vector<std::size_t>& columns, std::vector<double>& storage) const {
  const Shape shape{static_cast<std::int64_t>(rows()), std::ssize(columns)};
  // The library names a value that is not finite, by the same row and column.
  if (array_ && columns.size() == width()) return {array_->bytes.data(), array_->dtype, shape};
  storage = numbers(columns);
  return {storage.data(), shape};
}

std::string DataFile::label(std::size_t row, std::size_t column) const {
  std::string text =
      table_ ? std::string(table_->cell(row, column))
             : fmt::format("{}", (*array_)[static_cast<std::int64_t>(row * width() + column)]);
  if (is_missing(text)) return "";
  const std::size_t mark = text.find_last_not_of('0');
  const bool whole = mark != std::string::npos && (text[mark] == '.' || text[mark] == ',') &&
                     text.size() != mark + 4 && parsed<std::int64_t>(text.substr(0, mark));
  return whole ? text.substr(0, mark) : text;
}

void DataFile::fail(std::size_t row, std::size_t column, std::string_view problem) const {
  if (table_) table_->fail(row, column, problem);
  throw Error(fmt::format("{}: row {}, column {}: {}", path_.string(), row, column, problem));
}

std::vector<std::string> class_names(const DataFile& file, std::size_t column) {
  std::map<std::string, std::string> spellings;
  for (std::size_t row = 0; row < file.rows(); ++row) {
    const std::string label = file.label(row, column);
    if (label.empty()) continue;
    // Single letters may well be classes in both cases.
    const std::string& known =
        spellings.try_emplace(label.size() > 1 ? lowered(label) : label, label).first->second;
    if (known != label) {
      file.fail(row, column,
                fmt::format("{:?} differs from {:?} only in letter case. Spell each class one way.",
                            label, known));
    }
  }
  if (spellings.size() > 100 && spellings.size() > file.rows() / 2) {
    throw Error(fmt::format(
        "{}: column {:?} has {} different values in {} rows, so it does not hold classes.",
        file.path().string(), file.name(column), spellings.size(), file.rows()));
  }
  std::vector<std::string> names;
  names.reserve(spellings.size());
  for (const auto& entry : spellings) names.push_back(entry.second);
  if (std::all_of(names.begin(), names.end(),
                  [](const std::string& x) { return parsed<double>(x).has_value(); })) {
    std::stable_sort(names.begin(), names.end(), [](const std::string& x, const std::string& y) {
      return parsed<double>(x) < parsed<double>(y);
    });
  }
  return names;
}

std::vector<std::int64_t> class_indices(const DataFile& file, std::size_t column,
                                        const std::vector<std::string>& classes,
                                        bool may_be_missing) {
  std::unordered_map<std::string, std::int64_t> index;
  for (std::size_t i = 0; i < classes.size(); ++i) index[classes[i]] = static_cast<std::int64_t>(i);
  for (std::size_t i = 0; i < classes.size(); ++i)
    index.try_emplace(lowered(classes[i]), static_cast<std::int64_t>(i));
  if (may_be_missing) index[""] = -1;
  std::vector<std::int64_t> indices;
  for (std::size_t row = 0; row < file.rows(); ++row) {
    const std::string label = file.label(row, column);
    auto found = index.find(label);
    if (found == index.end()) found = index.find(lowered(label));
    if (found == index.end()) {
      file.fail(row, column,
                label.empty() ? "the label is missing."
                              : fmt::format("{:?} is not one of the model's classes.", label));
    }
    indices.push_back(found->second);
  }
  return indices;
}

std::vector<float> logits_for(const mlp::Model& model, const DataFile& data,
                              const std::vector<std::size_t>& taken) {
  const bool by_name = data.has_names() && !model.features.empty();
  const std::vector<std::size_t> columns =
      by_name ? data.columns(model.features) : data.columns_except(taken);
  if (columns.size() != model.mean.size()) {
    throw Error(fmt::format("{}: has {} feature columns, but the model takes {}.",
                            data.path().string(), columns.size(), model.mean.size()));
  }
  std::vector<double> storage;
  return mlp::predict(model, data.view(columns, storage));
}

}  // namespace kldiv::cli
