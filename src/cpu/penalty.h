#pragma once

#include "kldiv/penalty.h"

namespace kldiv::cpu {

// kl_penalty, on checked arguments.
void run_penalty(const View& logp, const View& logp_ref, const std::optional<MutableView>& values,
                 const PenaltyOptions& options, const std::optional<MutableView>& gradient);

}  // namespace kldiv::cpu
