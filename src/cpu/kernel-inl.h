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
                                    Mixture<Scalar<V>> share, V value) {
  const V scale = nan_where(is_nan(value), V(task.scale));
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
KLDIV_INLINE V measure(const Rows& rows, const cpu::Task& task, const Cooling<Scalar<V>>& cooling) {
  using T = Scalar<V>;
  if constexpr (K::kPLogits == K::kQLogits) {
    if (task.measure == Measure::entropy) {
      const State<V> state = cross_entropy<K, true, V>(rows, cooling);
      return checked<K>(task, state, state.kl);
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
  return gradients ? write_gradients<K>(rows, task, cooling, state, share, value) : value;
}

// Rows that fit one tile: several short ones side by side, or one of up to a block.
template <class K, class V>
[[gnu::noinline]] bool run_tiles(const cpu::Task& task, cpu::RowRange rows) {
  using T = Scalar<V>;
  const Cooling<T> cooling(task.temperature);
  const int classes = static_cast<int>(task.classes);
  const bool side_by_side = classes <= kShortRow;
  const std::int64_t end = rows.first + rows.count;
  Stage<V> stage(task);
  bool failed = false;
  for (std::int64_t row = rows.first; row < end;) {
    const cpu::RowRange taken{row, side_by_side ? std::min<std::int64_t>(kLanes<V>, end - row) : 1};
    const Tile<V> tile = side_by_side ? stage.short_rows(taken) : stage.block(row, 0, classes);
    std::array<T, kLanes<V>> values;
    const V value = measure<K, V>(tile, task, cooling);
    failed |= any(is_nan(value));
    store(value, values.data());
    const auto emit = [&](std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) {
        task.values[row + i] =
            static_cast<double>(values[static_cast<std::size_t>(i)] * task.scale);
      }
    };
    taken.count == kLanes<V> ? emit(kLanes<V>) : emit(taken.count);  // A known count vectorizes.
    for (const std::size_t side : {cpu::kP, cpu::kQ}) {
      if (task.gradients[side].data == nullptr) continue;
      side_by_side ? stage.finish_short_rows(side, taken)
                   : stage.finish_block(side, row, 0, classes);
    }
    row += taken.count;
  }
  return failed;
}

template <class K, class V>
bool run_kinds(const cpu::Task& task, cpu::RowRange rows, int threads) {
  if (task.classes <= kBlock<V>) return run_tiles<K, V>(task, rows);
  const Cooling<Scalar<V>> cooling(task.temperature);
  const Cooling<std::common_type_t<Scalar<V>, double>> merge_cooling(task.temperature);
  bool failed = false;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const V value = measure<K, V>(LongRow<V>(task, merge_cooling, row, threads), task, cooling);
    task.values[row] = static_cast<double>(first_lane(value) * task.scale);
    failed |= any(is_nan(value));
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
