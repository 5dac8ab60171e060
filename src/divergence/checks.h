// Checks of arguments that every back end shares. Each throws Error.
#pragma once

#include "kldiv/penalty.h"

namespace kldiv {

void check_options(Measure measure, const Options& options, bool has_logits);

void check_penalty(const View& logp, const View& logp_ref, const std::optional<MutableView>& values,
                   const PenaltyOptions& options, const std::optional<MutableView>& gradient);

}  // namespace kldiv
