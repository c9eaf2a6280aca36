#include "cluster/deadline.h"

#include <algorithm>

#include "base/errors.h"
#include "base/spin.h"
#include "base/threads.h"

namespace shoal {
namespace {

// Several round trips; a reply that takes longer can afford a wake-up.
constexpr int64_t kPollNanos = 150'000;
// Polling a TCP link is a system call, so many of them are better left to epoll.
constexpr size_t kMaxPolledLinks = 4;

}  // namespace

void Deadline::Limit(std::chrono::milliseconds timeout) {
  // Longer than any job, and short enough for nanoseconds.
  constexpr std::chrono::hours kForEver(24 * 365 * 100);
  if (end_nanos_ != 0 || timeout.count() <= 0 || timeout > kForEver) return;
  timeout_ = timeout;
  end_nanos_ = NowNanos() + std::chrono::nanoseconds(timeout).count();
}

Status Deadline::Check() {
  const int64_t now = NowNanos();
  if (end_nanos_ != 0 && now >= end_nanos_)
    return DeadlineExceeded("timed out after ", timeout_.count(), " ms");
  if (now < next_interrupt_check_) return OkStatus();
  // The check may be dear, as taking Python's GIL is, so a short wait makes none.
  const bool is_first = next_interrupt_check_ == 0;
  next_interrupt_check_ = now + std::chrono::nanoseconds(kInterruptPeriod).count();
  return !is_first && interrupted_ && interrupted_() ? Cancelled("interrupted") : OkStatus();
}

std::chrono::nanoseconds Deadline::NextWait() const {
  const int64_t until =
      end_nanos_ != 0 ? std::min(end_nanos_, next_interrupt_check_) : next_interrupt_check_;
  return std::chrono::nanoseconds(until - NowNanos());
}

void Arrival::Announce() {
  {
    const std::lock_guard lock(mutex_);
    has_come_.store(true, std::memory_order_release);
  }
  announced_.notify_one();
}

// Returns when the reply has come, or the links fall quiet, or it is time to check the deadline.
// True in the last case.
bool Arrival::PollBriefly(std::span<Link* const> links) const {
  constexpr int kArrivalsPerCheck = 256;
  if (links.size() > kMaxPolledLinks) links = {};
  for (Link* link : links) link->BeginPolling();
  Spin spin(kPollNanos, links.empty() ? Spin::Awaits::kThread : Spin::Awaits::kProcess);
  int arrivals = 0;
  bool is_check_due = false;
  while (!HasCome() && !is_check_due) {
    bool has_moved = false;
    for (Link* link : links) has_moved |= link->Poll();
    if (has_moved) {
      is_check_due = ++arrivals == kArrivalsPerCheck;
      spin.Restart();
    } else if (!spin.Again()) {
      break;
    }
  }
  for (Link* link : links) link->EndPolling();
  return is_check_due;
}

void Arrival::Await(Call* call, Deadline& deadline) {
  bool is_lively = call != nullptr;
  bool is_cancelled = call == nullptr;
  while (!HasCome()) {
    if (is_lively) is_lively = PollBriefly(call->links());
    if (HasCome()) break;
    if (const Status cause = is_cancelled ? OkStatus() : deadline.Check(); !cause.ok()) {
      call->Cancel(cause);
      is_cancelled = true;
    }
    if (is_lively) continue;
    std::unique_lock lock(mutex_);
    announced_.wait_for(lock, is_cancelled ? kInterruptPeriod : deadline.NextWait(),
                        [&] { return HasCome(); });
  }
}

}  // namespace shoal
