// The layers in the form that the arithmetic wants, with the buffers of one batch.
#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <vector>

#include "kldiv/mlp.h"

namespace kldiv::mlp {

// Zeros, aligned to a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(std::int64_t size = 0)
      : data_(hwy::AllocateAligned<T>(static_cast<std::size_t>(size) + 1)) {
    if (!data_) throw std::bad_alloc();
    std::fill_n(data_.get(), size, T{0});
  }

  [[nodiscard]] T* data() const { return data_.get(); }

 private:
  hwy::AlignedFreeUniquePtr<T[]> data_;  // NOLINT(*-avoid-c-arrays)
};

struct Dropout {
  double rate = 0;
  std::uint64_t seed = 0;
};

template <class T>
class Network {
 public:
  struct Stage {
    std::int64_t inputs;
    std::int64_t outputs;
    std::int64_t columns;  // The outputs, padded with zeros
    Buffer<T> parameters;  // (inputs + 1) × columns: W, then b
    Buffer<T> gradient;    // Likewise
    Buffer<T> output;      // rows × columns
    Buffer<T> error;       // The gradient in Z
  };

  // Throws if the layers do not fit together.
  Network(const Layers<T>& layers, std::int64_t most_rows);

  // The logits of `x`, which is dense and must outlive a call of backward().
  View forward(const T* x, std::int64_t rows, Dropout dropout = {});

  // Where the gradient in those logits goes.
  [[nodiscard]] MutableView logit_gradient() const;
  void backward();

  [[nodiscard]] const std::vector<Stage>& stages() const { return stages_; }
  [[nodiscard]] Layers<T> layers() const { return unpadded(&Stage::parameters); }
  [[nodiscard]] Layers<T> gradients() const { return unpadded(&Stage::gradient); }

 private:
  [[nodiscard]] Layers<T> unpadded(Buffer<T> Stage::*buffer) const;

  std::vector<Stage> stages_;
  Buffer<T> transposed_;
  const T* x_ = nullptr;
  std::int64_t rows_ = 0;
  T dropout_scale_ = 1;
};

}  // namespace kldiv::mlp
