// The inner loops: one pass over data that is in cache, of the lanes' own type and without a tail.
#if defined(KLDIV_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KLDIV_CPU_TILE_INL_H
#undef KLDIV_CPU_TILE_INL_H
#else
#define KLDIV_CPU_TILE_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "cpu/task.h"
#include "cpu/vector-inl.h"
#include "math/state-inl.h"

KLDIV_BEGIN_TARGET

// Memory that a later tile will read, fetched while this one computes.
struct Lookahead {
  std::uintptr_t address = 0;
  std::uintptr_t bytes_per_step = 0;
};

// `steps` vectors of each side. The lanes hold either different rows, or classes of `one_row`.
template <class V>
struct Tile {
  using T = Scalar<V>;
  // Sums go in two levels, so that rounding errors grow with kRun + steps/kRun.
  static constexpr int kRun = 16;

  template <class F>
  [[gnu::flatten]] auto max(const F& f) const {
    auto most = f(load<V>(in[0]), load<V>(in[1]));
    for (int i = 1; i < steps; ++i) {
      combine(most, f(at(0, i), at(1, i)), [](V x, V y) { return HWY_NAMESPACE::max(x, y); });
    }
    if (one_row) combine(most, most, [](V x, V /*unused*/) { return max_of_lanes(x); });
    return most;
  }

  template <class F>
  [[gnu::flatten, gnu::noinline]] auto sum(const F& shared_f) const {
    const F f = shared_f;
    const Tile tile = *this;
    const auto add = [](V x, V y) { return x + y; };
    decltype(f(V(0), V(0))) zeros;
    for (V& zero : zeros) zero = V(0);
    auto total = zeros;
    for (int start = 0; start < tile.steps; start += kRun) {
      auto part = zeros;
      const int stop = std::min(start + kRun, tile.steps);
      for (int i = start; i < stop; ++i) {
        tile.prefetch(i);
        combine(part, f(tile.at(0, i), tile.at(1, i)), add);
      }
      combine(total, part, add);
    }
    if (one_row) combine(total, total, [](V x, V /*unused*/) { return sum_of_lanes(x); });
    return total;
  }

  // Stores to the gradient of one side.
  template <class F>
  [[gnu::flatten, gnu::noinline]] void write(std::size_t side, const F& shared_f) const {
    const F f = shared_f;
    const Tile tile = *this;
    T* const to = out[side];
    for (int i = 0; i < tile.steps; ++i) {
      tile.prefetch(i);
      store(f(tile.at(0, i), tile.at(1, i)), to + i * kLanes<V>);
    }
  }

  template <class K>
  KLDIV_INLINE State<V> state(const Cooling<T>& cooling) const {
    return block_state<K, V>(*this, cooling);
  }

  KLDIV_INLINE Tile swapped() const {
    return {{in[1], in[0]}, {out[1], out[0]}, ahead, steps, one_row};
  }

  KLDIV_INLINE V at(std::size_t side, int step) const {
    return load<V>(in[side] + step * kLanes<V>);
  }

  KLDIV_INLINE void prefetch(int step) const {
    for (const Lookahead& next : ahead) {
      for (std::size_t line = 0; line < sizeof(V); line += 64) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array
        __builtin_prefetch(reinterpret_cast<const void*>(
            next.address + static_cast<std::uintptr_t>(step) * next.bytes_per_step + line), 0, 2);
      }
    }
  }

  template <std::size_t N, class F>
  KLDIV_INLINE static void combine(Values<V, N>& into, const Values<V, N>& other, const F& f) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < N; ++j) into[j] = f(into[j], other[j]);
  }

  std::array<const T*, 2> in;
  std::array<T*, 2> out;
  std::array<Lookahead, 2> ahead;
  int steps;
  bool one_row;
};

KLDIV_END_TARGET
#endif
