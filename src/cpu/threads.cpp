#include "cpu/threads.h"

#include <fmt/core.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>

#include "kldiv/error.h"
#include "kldiv/runtime.h"

namespace kldiv {
namespace {

constexpr int kMostThreads = 4096;
std::atomic<int> requested_threads{0};

// libgomp's pool does not survive fork(), and the child would wait for it forever. Once it is
// released, parent and child each start a new one.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

void set_num_threads(int count) {
  if (count < 0 || count > kMostThreads) {
    throw Error(fmt::format("set_num_threads: the count must be from 0 to {}, but is {}.",
                            kMostThreads, count));
  }
  requested_threads = count;
}

int num_threads() {
  const int count = requested_threads;
  return count > 0 ? count : omp_get_max_threads();
}

namespace cpu {

void* thread_scratch() {
  struct alignas(64) Scratch {
    std::array<std::byte, kScratchBytes> bytes;
  };
  thread_local const auto scratch = std::make_unique_for_overwrite<Scratch>();
  return scratch
      .get();  // NOLINT(clang-analyzer-cplusplus.NewDelete): it lasts as long as the thread
}

int available_threads() { return omp_in_parallel() != 0 ? 1 : num_threads(); }

void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& body) {
  if (count <= 1 || threads <= 1) {
    for (std::int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  std::atomic<std::int64_t> failed_at{count};
  std::exception_ptr failure;
  std::mutex failure_mutex;
  const auto guarded = [&](std::int64_t i) {
    if (i > failed_at) return;
    try {
      body(i);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex);
      if (i < failed_at) {
        failed_at = i;
        failure = std::current_exception();
      }
    }
  };
  if (count <= threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (std::int64_t i = 0; i < count; ++i) guarded(i);
  } else {
    // Shares are long enough to read memory in order, and short enough to even out the finish.
#pragma omp parallel for schedule(dynamic, count / threads / 32 + 1) num_threads(threads)
    for (std::int64_t i = 0; i < count; ++i) guarded(i);
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_for_fixed(std::int64_t count, int threads,
                        const std::function<void(std::int64_t)>& body) {
  const std::int64_t runs = std::min<std::int64_t>(count, threads);
  const auto run = [&](std::int64_t index) {
    for (std::int64_t i = count * index / runs; i < count * (index + 1) / runs; ++i) body(i);
  };
  parallel_for(runs, threads, std::cref(run));
}

}  // namespace cpu
}  // namespace kldiv
