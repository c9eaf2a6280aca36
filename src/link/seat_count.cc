#include "link/seat_count.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

// Idle time, in per cent of a period.
constexpr int64_t kFarTooIdle = 70;
constexpr int64_t kTooIdle = 15;
constexpr int64_t kBusyEnough = 3;

}  // namespace

void SeatCount::NoteLook(int64_t now, int64_t last_served, size_t seats_taken) {
  const int64_t since = now - std::exchange(last_look_, now);
  if (since < kIdleLookNanos && now - last_served > kUsableWaitNanos) idle_ += since;
  if (now - period_start_ < kPeriodNanos) return;

  const int64_t idle = 100 * std::exchange(idle_, 0) / (now - std::exchange(period_start_, now));
  if (idle >= kTooIdle && seats_taken >= count_) {
    count_ += idle >= kFarTooIdle ? count_ : 1;
  } else if (idle < kBusyEnough) {
    count_ = std::max(fewest_, count_ - 1 - count_ / 8);
  }
}

}  // namespace shoal
