// Text, JSON and progress, as every subcommand prints them.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "kldiv/distribution.h"

namespace kldiv::cli {

using Rows = std::vector<std::vector<std::string>>;
using Json = nlohmann::ordered_json;

// JSON has no infinity, so that is the string "inf". NaN is null.
Json json_number(double x);
void print_json(const Json& json);

// Six significant digits.
std::string number(double x);

// With its standard error, if it has one.
std::string with_error(const Estimate& estimate);

// With control characters escaped, so that a name from a file stays on its line.
std::string printable(std::string_view text);

// Left-aligned columns. A row's last cell does not widen its column.
void print_table(const Rows& rows, std::string_view indent = "");

// One line on a terminal, shown once the work has run for a while and cleared at its end.
class Progress {
 public:
  explicit Progress(std::string_view activity) : activity_(activity) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(double fraction, std::string_view detail = "");

 private:
  using Clock = std::chrono::steady_clock;

  std::string activity_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::milliseconds(500);
  bool shown_ = false;
};

}  // namespace kldiv::cli
