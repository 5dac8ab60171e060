// Where an array lies in a file, whatever the file's format.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "kldiv/array.h"

namespace kldiv::io {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::int64_t kMostHeaderBytes = 16 << 20;
inline constexpr std::size_t kMostAxes = 64;

struct StoredType {
  enum class Family { floating, bfloat, integer, natural };

  [[nodiscard]] bool whole() const {
    return family == Family::integer || family == Family::natural;
  }

  Family family = Family::floating;
  int size = 0;
  bool big_endian = false;
};

struct Tensor {
  std::string name;
  StoredType type;
  Shape shape;
  bool column_major = false;
  std::int64_t offset = 0;
};

// The bytes of data, or -1 if a count of them overflows.
inline std::int64_t byte_count(const Tensor& tensor) {
  std::int64_t bytes = tensor.type.size;
  bool empty = false;
  for (const std::int64_t extent : tensor.shape) {
    empty = empty || extent == 0;
    if (extent < 0 || (extent > 0 && __builtin_mul_overflow(bytes, extent, &bytes))) return -1;
  }
  return empty ? 0 : bytes;
}

}  // namespace kldiv::io
