#include "cpu/run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cpu/dispatch.h"
#include "cpu/threads.h"

namespace kldiv::cpu {
namespace {

// The elements in a share of the rows: some microseconds, which repay waking a thread.
constexpr std::int64_t kShare = 32768;
constexpr std::int64_t kRowsPerTile = 32;

// Calls f on each run of rows whose value is NaN.
template <class F>
void for_each_failure(const Task& task, RowRange rows, const F& f) {
  const auto failed = [](double value) { return std::isnan(value); };
  double* const end = task.values + rows.first + rows.count;
  for (double* first = std::find_if(end - rows.count, end, failed); first != end;) {
    double* const stop = std::find_if_not(first, end, failed);
    f(RowRange{first - task.values, stop - first});
    first = std::find_if(stop, end, failed);
  }
}

}  // namespace

void run(const Task& task, const std::function<bool(std::int64_t)>& is_valid) {
  const Kernel f32 = kF32Kernels[active_index()];
  const Kernel f64 = kF64Kernels[active_index()];
  const bool single = task.inputs[kP].dtype != DType::f64 && task.inputs[kQ].dtype != DType::f64;

  const auto run_rows = [&](RowRange rows, int threads) {
    if (!(single ? f32 : f64)(task, rows, threads)) return;
    if (single) for_each_failure(task, rows, [&](RowRange failed) { f64(task, failed, threads); });
    for_each_failure(task, rows, [&](RowRange failed) {
      for (std::int64_t row = failed.first; row < failed.first + failed.count; ++row) {
        if (is_valid(row) && run_extended(task, {row, 1}, threads)) {
          throw Error(fmt::format("{}: row {} spans a range that this machine's long double lacks.",
                                  name_of(task.measure), row));
        }
      }
    });
  };

  const std::int64_t threads = available_threads();
  // Rows that are too few to go round are each shared among the threads.
  const std::int64_t shared_rows = task.classes > kShare ? task.rows % threads : 0;
  const std::int64_t whole_rows = task.rows - shared_rows;
  std::int64_t share = std::max<std::int64_t>(1, kShare / task.classes);
  if (share > kRowsPerTile) share -= share % kRowsPerTile;
  const auto run_share = [&](std::int64_t i) {
    run_rows({i * share, std::min(share, whole_rows - i * share)}, 1);
  };
  parallel_for((whole_rows + share - 1) / share, static_cast<int>(threads), std::cref(run_share));
  if (shared_rows > 0) run_rows({whole_rows, shared_rows}, static_cast<int>(threads));
}

}  // namespace kldiv::cpu
