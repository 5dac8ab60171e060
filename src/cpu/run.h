#pragma once

#include <cstdint>
#include <functional>

#include "cpu/task.h"

namespace kldiv::cpu {

// Evaluates every row, each in the narrowest lane type that can. For a row that fails in doubles,
// `is_valid` throws, or returns false to leave it NaN.
void run(const Task& given, const std::function<bool(std::int64_t row)>& is_valid);

// The same for this process's shard of each row. A row that fails stays NaN.
void run_sharded(const Task& task, const Shards& shards);

}  // namespace kldiv::cpu
