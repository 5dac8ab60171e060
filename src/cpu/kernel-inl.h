// A Kernel: lays out the rows for their length, and takes them through the passes of the measure.
#if defined(KLDIV_CPU_KERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KLDIV_CPU_KERNEL_INL_H
#undef KLDIV_CPU_KERNEL_INL_H
#else
#define KLDIV_CPU_KERNEL_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/long_row-inl.h"
#include "math/measures-inl.h"

KLDIV_BEGIN_TARGET

template <class Side, class V>
KLDIV_INLINE Mask<V> is_distribution(const cpu::Operand& input, V top, V mass) {
  const Mask<V> has_mass = Side::present(top) && mass > V(0);
  if (Side::kLogits || input.kind != Kind::probs) return has_mass;
  return has_mass && abs(top * mass - V(1)) <= V(input.sum_tolerance);
}

template <class K, class V>
KLDIV_INLINE V checked(const cpu::Task& task, const State<V>& state, V value) {
  using P = typename K::template P<V>;
  using Q = typename K::template Q<V>;
  return nan_where(!(is_distribution<P>(task.inputs[cpu::kP], state.p_top, state.p_mass) &&
                     is_distribution<Q>(task.inputs[cpu::kQ], state.q_top, state.q_mass)),
                   value);
}

// Returns the value, as NaN where a gradient needs a wider type.
template <class K, class V, class Rows>
[[gnu::noinline]] V write_gradients(const Rows& rows, const cpu::Task& task,
                                    const Cooling<Scalar<V>>& cooling, const State<V>& state,
                                    Mixture<Scalar<V>> share, V value, V weight) {
  const V scale = nan_where(is_nan(value), weight * V(task.scale));
  const Mask<V> finite = value < V(PrecisionOf<V>::kInfinity);
  V witness(0);
  if constexpr (K::kPLogits) {
    if (task.gradients[cpu::kP].data != nullptr) {
      witness = task.measure == Measure::kl
                    ? write_kl_gradient_in_p<K>(rows, state, cooling, nan_where(!finite, scale))
                    : write_js_gradient_in_p<K>(rows, state, cooling, share, scale);
    }
  }
  if constexpr (K::kQLogits) {
    if (task.gradients[cpu::kQ].data != nullptr && task.measure == Measure::kl) {
      write_kl_gradient_in_q<K>(rows, state, cooling, scale);
    } else if (task.gradients[cpu::kQ].data != nullptr) {
      const State<V> mirrored{state.q_top,  state.p_top,   state.q_mass,
                              state.p_mass, -state.offset, state.kl};
      witness = witness + write_js_gradient_in_p<Kinds<true, K::kPLogits>>(
                              rows.swapped(), mirrored, cooling, {share.q, share.p}, scale);
    }
  }
  return nan_where(finite && !(abs(witness) < V(PrecisionOf<V>::kInfinity)), value);
}

template <class K, class V, class Rows>
KLDIV_INLINE V measure(const Rows& rows, const cpu::Task& task, const Cooling<Scalar<V>>& cooling,
                       V weight) {
  using T = Scalar<V>;
  if constexpr (K::kPLogits == K::kQLogits) {
    if (task.measure == Measure::entropy) {
      const State<V> state = cross_entropy<K, true, V>(rows, cooling);
      const V value = checked<K>(task, state, state.kl);
      if (task.gradients[cpu::kP].data != nullptr) {
        write_probabilities<K>(rows, state, cooling, nan_where(is_nan(value), weight));
      }
      return value;
    }
  }
  if (task.measure == Measure::cross_entropy) {
    const State<V> state = cross_entropy<K, false, V>(rows, cooling);
    return checked<K>(task, state, state.kl);
  }

  const bool gradients =
      task.gradients[cpu::kP].data != nullptr || task.gradients[cpu::kQ].data != nullptr;
  const State<V> state =
      rows.template state<K>(cooling, {.only_kl = task.measure == Measure::kl && !gradients,
                                       .normalized = task.inputs[cpu::kP].kind == Kind::probs &&
                                                     task.inputs[cpu::kQ].kind == Kind::probs});
  const Mixture<T> share{static_cast<T>(task.beta), static_cast<T>(1 - task.beta)};
  V value = state.kl;
  if (task.measure == Measure::js) value = jensen_shannon<K>(rows, state, cooling, share);
  if (task.measure == Measure::total_variation) value = total_variation<K>(rows, state, cooling);
  if constexpr (K::kPLogits != K::kQLogits && std::same_as<T, float>) {
    // Below this, even two floats hold too few digits of log p.
    value = nan_where(state.kl < V(1e-12), value);
  }
  value = checked<K>(task, state, value);
  return gradients ? write_gradients<K>(rows, task, cooling, state, share, value, weight) : value;
}

// The result for a row of weight 0.
template <class T>
void write_zeros(const cpu::Task& task, std::int64_t row) {
  static constexpr std::array<T, 512> kZeros{};
  task.values[row] = 0;
  for (const cpu::Matrix& gradient : task.gradients) {
    for (std::int64_t first = 0; gradient.data != nullptr && first < task.classes;
         first += std::ssize(kZeros)) {
      narrow(kZeros.data(),
             static_cast<int>(std::min<std::int64_t>(std::ssize(kZeros), task.classes - first)),
             gradient.dtype, gradient.row(row) + first * gradient.class_stride,
             gradient.class_stride);
    }
  }
}

// The weights of rows side by side, or of one row in every lane.
template <class V>
KLDIV_INLINE V weights_of(const cpu::Task& task, cpu::RowRange rows) {
  if (task.weights == nullptr || rows.count == 1) return V(task.weight(rows.first));
  std::array<Scalar<V>, kLanes<V>> weights{};
  std::copy_n(task.weights + rows.first, rows.count, weights.begin());
  return load<V>(weights.data());
}

template <class V>
KLDIV_INLINE void write_values(const cpu::Task& task, cpu::RowRange rows, V value) {
  std::array<Scalar<V>, kLanes<V>> lanes;
  store(value, lanes.data());
  const Scalar<V>* const from = lanes.data();
  double* const to = task.values + rows.first;
  const auto copy = [&, scale = task.scale, ceiling = task.ceiling](std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      to[i] = std::min(static_cast<double>(from[i] * scale), ceiling);
  };
  rows.count == kLanes<V> ? copy(kLanes<V>) : copy(rows.count);  // A known count vectorizes.
  for (std::int64_t i = 0; task.weights != nullptr && i < rows.count; ++i)
    to[i] *= task.weights[rows.first + i];
}

// Rows that fit one tile: several short ones side by side, or one of up to a block.
template <class K, class V>
[[gnu::noinline]] bool run_tiles(const cpu::Task& task, cpu::RowRange rows) {
  const Cooling<Scalar<V>> cooling(task.temperature);
  const int classes = static_cast<int>(task.classes);
  const bool side_by_side = classes <= kShortRow;
  const std::int64_t step = side_by_side ? kLanes<V> : 1;
  const std::int64_t end = rows.first + rows.count;
  Stage<V> stage(task);
  bool failed = false;
  for (std::int64_t row = rows.first; row < end; row += step) {
    if (!side_by_side && task.weight(row) == 0) {
      write_zeros<Scalar<V>>(task, row);
      continue;
    }
    const cpu::RowRange taken{row, std::min(step, end - row)};
    const Tile<V> tile = side_by_side ? stage.short_rows(taken) : stage.block(row, 0, classes);
    const V value = measure<K>(tile, task, cooling, weights_of<V>(task, taken));
    failed |= any(is_nan(value));
    write_values(task, taken, value);
    for (const std::size_t side : {cpu::kP, cpu::kQ}) {
      if (task.gradients[side].data == nullptr) continue;
      side_by_side ? stage.finish_short_rows(side, taken)
                   : stage.finish_block(side, row, 0, classes);
    }
  }
  return failed;
}

template <class K, class V>
bool run_kinds(const cpu::Task& task, cpu::RowRange rows, int threads) {
  if (task.classes <= kBlock<V> && task.exchange == nullptr) return run_tiles<K, V>(task, rows);
  const Cooling<Scalar<V>> cooling(task.temperature);
  const Cooling<std::common_type_t<Scalar<V>, double>> merge_cooling(task.temperature);
  bool failed = false;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    if (task.weight(row) == 0) {
      write_zeros<Scalar<V>>(task, row);
      continue;
    }
    std::size_t reductions = 0;
    const LongRow<V> passes(task, merge_cooling, row, threads, reductions);
    const V value = measure<K>(passes, task, cooling, V(task.weight(row)));
    failed |= any(is_nan(value));
    write_values(task, {row, 1}, value);
  }
  return failed;
}

template <class V>
bool run_kernel(const cpu::Task& task, cpu::RowRange rows, int threads) {
  const bool q_logits = task.inputs[cpu::kQ].as_logits;
  if (task.inputs[cpu::kP].as_logits) {
    return q_logits ? run_kinds<Kinds<true, true>, V>(task, rows, threads)
                    : run_kinds<Kinds<true, false>, V>(task, rows, threads);
  }
  return q_logits ? run_kinds<Kinds<false, true>, V>(task, rows, threads)
                  : run_kinds<Kinds<false, false>, V>(task, rows, threads);
}

KLDIV_END_TARGET
#endif
