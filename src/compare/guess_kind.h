#pragma once

#include <string>

#include "io/row_reader.h"
#include "kldiv/divergence.h"

namespace kldiv {

struct KindGuess {
  Kind kind;
  std::string reason;
};

// What a file holds, going by its values. Throws where they could be either logits or counts.
KindGuess guess_kind(const io::RowReader& reader);

}  // namespace kldiv
