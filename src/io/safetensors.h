// The safetensors format: a length, a JSON table of tensors, and their bytes.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/file.h"
#include "io/tensor.h"

namespace kldiv::io {

bool starts_like_safetensors(const InputFile& file);

struct TensorEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  std::int64_t element_bytes;
};

class SafetensorsHeader {
 public:
  explicit SafetensorsHeader(const InputFile& file);

  [[nodiscard]] bool has(const std::string& name) const { return table_.contains(name); }

  // The tensor of that name, or the only one.
  [[nodiscard]] Tensor tensor(const std::optional<std::string>& name) const;

  // Whether the tensor has that type and shape, and all of it is in the file.
  [[nodiscard]] bool holds(const TensorEntry& entry) const;

  // Empty if there is no such text.
  [[nodiscard]] std::string metadata(const std::string& key) const;

 private:
  const InputFile& file_;
  std::uint64_t length_;
  nlohmann::json table_;
  nlohmann::json metadata_;
};

// All that goes before the tensors' bytes, which follow in this order.
std::string safetensors_header(const std::vector<TensorEntry>& entries,
                               const std::map<std::string, std::string>& metadata);

// The views are dense, and the widest dtypes come first.
void write_safetensors(const OutputFile& file,
                       const std::vector<std::pair<std::string, View>>& tensors,
                       const std::map<std::string, std::string>& metadata);

}  // namespace kldiv::io
