#pragma once

#include <algorithm>
#include <cstdint>

namespace shoal {

// Tells whether a thread runs one step right after another. It then cares more for how many it gets
// done than for how long each takes, and may offer to take turns.
class Pace {
 public:
  static constexpr int kSteadyWaits = 8;
  static constexpr int64_t kPauseNanos = 1'000'000;

  bool is_steady() const { return waits_in_a_row_ == kSteadyWaits; }

  // Of a wait for a step's reply. Its length does not count, since a crowd makes it long.
  void NoteWaitBegins(int64_t now) {
    const bool follows = now - last_end_ < kPauseNanos;
    waits_in_a_row_ = follows ? std::min(waits_in_a_row_ + 1, kSteadyWaits) : 0;
  }
  void NoteWaitEnds(int64_t now) { last_end_ = now; }

 private:
  int64_t last_end_ = 0;
  int waits_in_a_row_ = 0;
};

}  // namespace shoal
