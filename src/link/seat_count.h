#pragma once

#include <cstddef>
#include <cstdint>

namespace shoal {

// How many peers to serve at a time: just enough that the serving thread's core does not stand
// idle. Each one more would only push the others out of the caches.
class SeatCount {
 public:
  // A wait that is shorter could not have been put to use, since a change of process takes longer.
  static constexpr int64_t kUsableWaitNanos = 20'000;
  // Between looks that are further apart the core has done other work.
  static constexpr int64_t kIdleLookNanos = 50'000;
  // The count changes no more often.
  static constexpr int64_t kPeriodNanos = 4'000'000;

  explicit SeatCount(size_t fewest) : fewest_(fewest), count_(fewest) {}

  size_t get() const { return count_; }
  size_t fewest() const { return fewest_; }
  // How long the work of `nanos` may take when the seats share the cores.
  int64_t Stretch(int64_t nanos) const {
    return nanos * static_cast<int64_t>(count_) / static_cast<int64_t>(fewest_);
  }

  // The thread has looked for requests, and last found one at `last_served`.
  void NoteLook(int64_t now, int64_t last_served, size_t seats_taken);

 private:
  const size_t fewest_;
  size_t count_;
  int64_t last_look_ = 0;
  int64_t period_start_ = 0;
  int64_t idle_ = 0;
};

}  // namespace shoal
