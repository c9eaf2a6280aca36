#include "base/spin.h"

#include <sched.h>

#include <algorithm>

#include "base/threads.h"

namespace shoal {
namespace {

constexpr int kRoundsPerYield = 16;
// Of a small request between two processes that are both running.
constexpr int64_t kRoundTripNanos = 10'000;
// About what a wake-up costs, so that polling in vain at most doubles it.
constexpr int64_t kCrowdedBudgetNanos = 8'000;
// A yield that lasts this long has let another thread run, and this long, do real work.
constexpr int64_t kSwitchNanos = 2'000;
constexpr int64_t kCoreWantedNanos = 50'000;
constexpr int64_t kSliceNanos = 700'000;
constexpr int kMaxLongYields = 12;
// Beside a few whole time slices, a wake-up costs nothing.
constexpr int kLongYieldsPerSlice = 4;
constexpr int kWaitsWithoutHolding = 16;

void RelaxCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Whether this thread's yields keep handing its core to something that holds it for a whole time
// slice. A thread that sleeps instead gets the core back as soon as it is woken.
class Crowding {
 public:
  bool IsCrowded(int64_t now) const { return now < until_; }

  // Work that was found by polling has saved a wake-up, and enough of those pay for a slice.
  void NoteWork() {
    constexpr int64_t kCrowdedWakeUpNanos = 50'000;
    constexpr int64_t kMostSavedNanos = 30'000'000;
    saved_ = std::min(saved_ + kCrowdedWakeUpNanos, kMostSavedNanos);
  }

  // One lost slice proves nothing. Each that soon follows doubles the time to the next try.
  void NoteYield(int64_t before, int64_t after) {
    constexpr int64_t kSoonNanos = 20'000'000;
    constexpr int64_t kShortestNanos = 8'000'000;
    constexpr int64_t kLongestNanos = 256'000'000;
    if (after - before < kSliceNanos) return;
    if (saved_ >= after - before) {
      saved_ -= after - before;
      return;
    }
    const bool is_repeated = before - until_ < kSoonNanos;
    pause_ = is_repeated ? std::clamp(2 * pause_, kShortestNanos, kLongestNanos) : 0;
    until_ = after + pause_;
  }

 private:
  int64_t until_ = 0;
  int64_t pause_ = 0;
  int64_t saved_ = 0;
};

thread_local Crowding crowding;
// A brief turn of another thread suggests that the peer runs on this very core, where it cannot
// answer while the core is kept.
thread_local int waits_without_holding = 0;

}  // namespace

bool Spin::Again() {
  if (is_spent_) return false;
  if (++rounds_ % kRoundsPerYield != 0) {
    RelaxCpu();
    return true;
  }
  const int64_t now = NowNanos();
  if (rounds_ == kRoundsPerYield) {
    const bool holds = awaits_ == Awaits::kProcess && waits_without_holding == 0;
    waits_without_holding = std::max(waits_without_holding - 1, 0);
    start_ = now;
    first_yield_ = now + (holds ? kRoundTripNanos : 0);
  }
  if (now < first_yield_) return true;
  if (crowding.IsCrowded(now)) return now < start_ + kCrowdedBudgetNanos;
  Yield(now);
  return true;
}

void Spin::Restart() {
  crowding.NoteWork();
  *this = Spin(budget_nanos_, awaits_);
}

void Spin::Yield(int64_t now) {
  sched_yield();
  const int64_t lost = NowNanos() - now;
  crowding.NoteYield(now, now + lost);
  if (lost >= kCoreWantedNanos) {
    start_ += lost;
    long_yields_ += lost >= kSliceNanos ? kLongYieldsPerSlice : 1;
    is_spent_ = awaits_ == Awaits::kThread || long_yields_ >= kMaxLongYields;
    waits_without_holding = 0;
  } else {
    is_spent_ = now + lost >= start_ + budget_nanos_;
    if (lost >= kSwitchNanos && first_yield_ > start_) waits_without_holding = kWaitsWithoutHolding;
  }
}

}  // namespace shoal
