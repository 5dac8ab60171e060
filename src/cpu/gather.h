// Long rows of a transposed array. Read one at a time, each element would cost a cache line.
#pragma once

#include <memory>

#include "cpu/task.h"

namespace kldiv::cpu {

inline constexpr std::int64_t kGatheredRows = 32;

bool is_worth_gathering(const Task& task);

// Copies of up to kGatheredRows rows, and a task that reads those in their place.
class GatheredRows {
 public:
  GatheredRows(const Task& task, RowRange rows);

  [[nodiscard]] const Task& task() const { return task_; }

 private:
  Task task_;
  std::array<std::unique_ptr<std::byte[]>, 2> copies_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace kldiv::cpu
