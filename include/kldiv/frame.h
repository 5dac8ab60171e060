// Columns of numbers, dates or text.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kldiv/files.h"

namespace kldiv {

struct FrameColumn {
  enum class Type { number, date, text };

  std::string name;
  Type type = Type::number;
  /// A date counts seconds from 1970, and text indexes the categories. NaN is missing, and infinity
  /// unreadable.
  std::vector<double> values{};
  std::vector<std::string> categories{};
};

using Frame = std::vector<FrameColumn>;

std::string_view name_of(FrameColumn::Type type);

/// For 01/02/2024. With `unknown`, some date of the column must show which it is.
enum class DateOrder { unknown, day_first, month_first };

struct CellOptions {
  std::optional<FrameColumn::Type> type{};  ///< Left out, it is the type of nine cells in ten.
  DateOrder date_order = DateOrder::unknown;
  char separator = ',';  ///< Of the file: a semicolon hints at decimal commas.
};

/// Throws Error, naming the column and a cell, if its numbers or dates could be read in two ways.
FrameColumn read_column(std::string name, std::size_t rows,
                        const std::function<std::string_view(std::size_t)>& cell,
                        const CellOptions& options = {});

/// The named columns. One that is also in `like` takes its type from there.
Frame read_frame(const Table& table, DateOrder date_order = DateOrder::unknown,
                 const Frame& like = {}, const std::vector<std::string>& ignored = {});

/// The type of that column, if the frame has it and it is not all missing.
std::optional<FrameColumn::Type> type_in(const Frame& frame, std::string_view name);

/// The column of that name, or else the one that differs only in letter case and in _ for space.
const FrameColumn* find_column(const Frame& frame, std::string_view name);

/// Whether its values are labels of the rows: distinct text, or whole numbers that count the
/// rows, or that are named like "id" and are many.
bool is_identifier(const FrameColumn& column);

}  // namespace kldiv
