// The device's threads, one after another on the host.
#include <vector>

#include "cuda/row.h"

namespace kldiv::cuda {
namespace {

struct HostGroup {
  template <class F>
  void each(const F& f) const {
    for (int rank = 0; rank < threads; ++rank) f(rank);
  }

  // A warp adds neighbours at distances 1, 2, 4, ..., as CUB does. Then the warps go in order.
  template <class F, class Op>
  [[gnu::noinline]] auto reduce(const F& f, Op op) const {
    std::vector<decltype(f(0))> own;
    each([&](int rank) { own.push_back(f(rank)); });
    const auto absorb = [&](int into, int from) {
      for (std::size_t j = 0; j < own[0].size(); ++j) own[into][j] = op(own[into][j], own[from][j]);
    };
    for (int distance = 1; distance < kWarp; distance *= 2) {
      for (int rank = 0; rank < threads; rank += 2 * distance) absorb(rank, rank + distance);
    }
    for (int rank = kWarp; rank < threads; rank += kWarp) absorb(0, rank);
    return own[0];
  }

  static void hold(const std::array<Strip, 2>& /*strips*/, std::int64_t /*count*/) {}

  int threads;
};

}  // namespace

void simulate(const Job& job) {
  with_variant(job, [&]<class T, Measure M, bool Split>() {
    for (std::int64_t slot = 0; slot < job.loss.rows * job.parts; ++slot)
      run_part<T, M, Split>(job, HostGroup{job.threads}, slot);
  });
}

void simulate(const Tokens& tokens) {
  for (std::int64_t i = 0; i < tokens.count; ++i)
    tokens.wide ? run_token<double>(tokens, i) : run_token<float>(tokens, i);
}

}  // namespace kldiv::cuda
