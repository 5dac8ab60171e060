// The safetensors format: a length, a JSON table of tensors, and their bytes.
#pragma once

#include <optional>
#include <string>

#include "io/file.h"
#include "io/tensor.h"

namespace kldiv::io {

// The tensor of that name, or the only one.
Tensor read_safetensors_header(const InputFile& file, const std::optional<std::string>& name);

}  // namespace kldiv::io
