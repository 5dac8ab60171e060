// The rules that a row must keep. Kernels only notice that one is broken; this tells which.
#pragma once

#include <cstdint>

#include "cpu/task.h"

namespace kldiv {

// How far from 1 the rounding of `dtype` can take the sum of `classes` probabilities.
double sum_tolerance(DType dtype, std::int64_t classes);

// Whether the first row gives a class any probability.
bool allows(const cpu::Operand& input, std::int64_t class_index);

// False if either side of the row holds a NaN. If one is not a distribution, it throws
// RowError, or with `lenient` gives false, unless the fault is in a label.
bool inspect_row(const cpu::Task& task, std::int64_t row, bool lenient);

}  // namespace kldiv
