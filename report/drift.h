// A report on drift, as the command and the Python package give it.
#pragma once

#include "kldiv/drift.h"
#include "report/text.h"

namespace kldiv::report {

Json to_json(const DriftReport& report);
std::string to_text(const DriftReport& report);
std::string to_html(const DriftReport& report);

}  // namespace kldiv::report
