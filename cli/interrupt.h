// For work that holds a half-written file, which a signal's default action would leave behind.
#pragma once

#include <csignal>

#include "kldiv/runtime.h"

namespace kldiv::cli {

struct Interrupted {
  int signal;
};

inline volatile std::sig_atomic_t pending_signal = 0;

// While the result lives, Ctrl-C and a polite kill throw Interrupted.
inline Interruption signals_as_exceptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, [](int caught) { pending_signal = caught; }) == SIG_IGN) {
      static_cast<void>(std::signal(signal, SIG_IGN));  // As under nohup
    }
  }
  return Interruption([] {
    if (pending_signal != 0) throw Interrupted{pending_signal};
  });
}

}  // namespace kldiv::cli
