#pragma once

#include <cstdint>
#include <vector>

#include "kldiv/array.h"

namespace kldiv::cpu {

// The first largest element of each row of a matrix. A NaN gives some class.
std::vector<std::int64_t> top_classes(const View& matrix);

}  // namespace kldiv::cpu
