// Settings of the whole process.
#pragma once

#include <string_view>
#include <vector>

namespace kldiv {

std::string_view version();

/// The most threads that a call uses. 0, the default, follows OpenMP (OMP_NUM_THREADS). Results
/// have the same bits for any count.
void set_num_threads(int count);
int num_threads();

/// Those of "avx512", "avx2", "neon" and "baseline" that this machine runs, fastest first.
std::vector<std::string_view> instruction_sets();

/// The one in use: at first the fastest, or the one that the variable KLDIV_ISA names.
std::string_view instruction_set();
void set_instruction_set(std::string_view name);

/// While it lives, long calls on this thread call `check` about every 50 ms. What that throws ends
/// the call, and leaves files and accumulators as they were.
class Interruption {
 public:
  explicit Interruption(void (*check)());
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

 private:
  void (*outer_check_)();
};

}  // namespace kldiv
