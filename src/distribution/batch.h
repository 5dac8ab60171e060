// What a Distribution holds.
#pragma once

#include "distribution/family.h"

namespace kldiv {

// The axes of two batches, broadcast. Throws Error, naming `what`, if they do not fit.
Shape broadcast(const Shape& x, const Shape& y, std::string_view what);

// Where element `index` of the shape `whole` lies in an array of the shape `own` that broadcasts to
// it.
std::int64_t source_index(std::int64_t index, const Shape& whole,
                          std::span<const std::int64_t> own);

// With a name in lower case and without underscores, as families are looked up.
std::string plain_name(std::string_view name);

using ColumnStorage = std::array<std::vector<double>, kMostParameters>;

struct Distribution::Batch {
  // The parameters of one law of the broadcast batch `whole`.
  [[nodiscard]] Columns columns(std::int64_t index, const Shape& whole) const;
  // Those of laws [first, first + count), copied to `storage` where they are not evenly spaced.
  [[nodiscard]] Columns gather(std::int64_t first, std::int64_t count, const Shape& whole,
                               ColumnStorage& storage) const;
  [[nodiscard]] LawPointer law(std::int64_t index, const Shape& whole) const;

  std::string_view name;
  const Family* family = nullptr;
  std::vector<Parameter> parameters;
  std::vector<Distribution> components;
  Shape shape;
  Shape event_shape;
  Space space;
  bool calls_back = false;
  std::int64_t width = 1;        // Of the vector parameters
  std::vector<LawPointer> laws;  // Kept if there is only one, or they are dear to make
};

}  // namespace kldiv
