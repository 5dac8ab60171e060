#pragma once

#include <span>

#include "kldiv/compare.h"

namespace kldiv {

// Of at least one non-negative value. Reorders them.
Summary summarize(std::span<double> values);

}  // namespace kldiv
