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
  KLDIV_INLINE auto max(const F& f) const {
    const Tile tile = *this;
    auto most = f(at(0, 0), at(1, 0));
    for (int i = 1; i < tile.steps; ++i) {
      combine(most, f(tile.at(0, i), tile.at(1, i)),
              [](V x, V y) KLDIV_LAMBDA { return HWY_NAMESPACE::max(x, y); });
    }
    return across_lanes(most, [](V x) KLDIV_LAMBDA { return max_of_lanes(x); });
  }

  template <class F>
  [[gnu::noinline]] auto sum(const F& shared_f) const {
    const F f = shared_f;
    const Tile tile = *this;
    return sum_runs<decltype(f(V(0), V(0)))>([&](int start, int stop, const auto& add)
                                                 KLDIV_LAMBDA {
                                                   for (int i = start; i < stop; ++i) {
                                                     tile.prefetch(i);
                                                     add(f(tile.at(0, i), tile.at(1, i)));
                                                   }
                                                 });
  }

  // Sums g(f(a, b)). Two loops with short chains of operations run faster than one with a long one.
  template <class F, class G>
  [[gnu::noinline]] auto sum(const F& shared_f, const G& shared_g) const {
    const F f = shared_f;
    const G g = shared_g;
    const Tile tile = *this;
    std::array<decltype(f(V(0), V(0))), kRun> halfway;
    return sum_runs<decltype(g(halfway[0]))>(
        [&](int start, int stop, const auto& add) KLDIV_LAMBDA {
          auto* const run = halfway.data();
          for (int i = start; i < stop; ++i) {
            tile.prefetch(i);
            run[i - start] = f(tile.at(0, i), tile.at(1, i));
          }
          for (int i = start; i < stop; ++i) add(g(run[i - start]));
        });
  }

  // Stores to the gradient of one side.
  template <class F>
  [[gnu::noinline]] void write(std::size_t side, const F& shared_f) const {
    const F f = shared_f;
    const Tile tile = *this;
    T* const to = out[side];
    for (int i = 0; i < tile.steps; ++i) {
      tile.prefetch(i);
      store(f(tile.at(0, i), tile.at(1, i)), to + i * kLanes<V>);
    }
  }

  template <class K>
  KLDIV_INLINE State<V> state(const Cooling<T>& cooling, bool only_kl) const {
    return block_state<K, V>(*this, cooling, only_kl);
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
        __builtin_prefetch(
            reinterpret_cast<const void*>(
                next.address + static_cast<std::uintptr_t>(step) * next.bytes_per_step + line),
            0, 2);
      }
    }
  }

  template <class Sums, class Run>
  KLDIV_INLINE Sums sum_runs(const Run& run) const {
    const auto plus = [](V x, V y) KLDIV_LAMBDA { return x + y; };
    Sums zeros;
    for (V& zero : zeros) zero = V(0);
    Sums total = zeros;
    for (int start = 0; start < steps; start += kRun) {
      Sums part = zeros;
      run(start, std::min(start + kRun, steps),
          [&](const Sums& x) KLDIV_LAMBDA { combine(part, x, plus); });
      combine(total, part, plus);
    }
    return across_lanes(total, [](V x) KLDIV_LAMBDA { return sum_of_lanes(x); });
  }

  template <std::size_t N, class F>
  KLDIV_INLINE Values<V, N> across_lanes(const Values<V, N>& lanes, const F& f) const {
    Values<V, N> result;
#pragma GCC unroll 4
    for (std::size_t j = 0; j < N; ++j) result[j] = one_row ? f(lanes[j]) : lanes[j];
    return result;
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
