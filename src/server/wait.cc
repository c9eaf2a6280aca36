#include "server/wait.h"

#include <algorithm>
#include <atomic>

#include "base/threads.h"

namespace shoal {
namespace {

// Several round trips; a reply that takes longer can afford a wake-up.
constexpr int64_t kPollNanos = 150'000;
// Polling a TCP link is a system call, so many of them are better left to epoll.
constexpr size_t kMaxPolledLinks = 4;

class ReplySlot {
 public:
  bool IsFilled() const { return is_filled_.load(std::memory_order_acquire); }

  void Fill(ClientReply reply) {
    {
      auto slot = reply_.Lock();
      *slot = std::move(reply);
      is_filled_.store(true, std::memory_order_release);
    }
    filled_.notify_one();
  }

  void Sleep(std::chrono::nanoseconds time) {
    filled_.wait_for(reply_.Lock().lock(), time, [&] { return IsFilled(); });
  }

  ClientReply Take() { return std::move(*reply_.Lock()); }

 private:
  Guarded<ClientReply> reply_;
  std::atomic<bool> is_filled_ = false;
  std::condition_variable filled_;
};

// Returns when the slot is filled, or the links fall quiet, or it is time to check one's patience.
// True in the last case.
bool PollBriefly(const ReplySlot& slot, std::span<Link* const> links) {
  constexpr int kArrivalsPerCheck = 256;
  if (links.size() > kMaxPolledLinks) links = {};
  for (Link* link : links) link->BeginPolling();
  Spin spin(kPollNanos);
  int arrivals = 0;
  while (!slot.IsFilled() && arrivals < kArrivalsPerCheck) {
    bool has_moved = false;
    for (Link* link : links) has_moved |= link->Poll();
    if (has_moved) {
      ++arrivals;
      spin.Restart();
    } else if (!spin.Again()) {
      break;
    }
  }
  for (Link* link : links) link->EndPolling();
  return arrivals == kArrivalsPerCheck;
}

}  // namespace

void Patience::Limit(std::chrono::milliseconds timeout) {
  // Longer than any job, and short enough for nanoseconds.
  constexpr std::chrono::hours kForEver(24 * 365 * 100);
  if (deadline_ != 0 || timeout.count() <= 0 || timeout > kForEver) return;
  timeout_ = timeout;
  deadline_ = NowNanos() + std::chrono::nanoseconds(timeout).count();
}

Status Patience::Check() {
  const int64_t now = NowNanos();
  if (deadline_ != 0 && now >= deadline_)
    return DeadlineExceeded("timed out after ", timeout_.count(), " ms");
  if (now < next_interrupt_check_) return OkStatus();
  // The check may be dear, as taking Python's GIL is, so a short wait makes none.
  const bool is_first = next_interrupt_check_ == 0;
  next_interrupt_check_ = now + std::chrono::nanoseconds(kInterruptPeriod).count();
  return !is_first && interrupted_ && interrupted_() ? Cancelled("interrupted") : OkStatus();
}

std::chrono::nanoseconds Patience::NextWait() const {
  const int64_t until =
      deadline_ != 0 ? std::min(deadline_, next_interrupt_check_) : next_interrupt_check_;
  return std::chrono::nanoseconds(until - NowNanos());
}

ClientReply Await(MasterChannel& channel, ClientRequest request, Patience& patience) {
  const auto slot = std::make_shared<ReplySlot>();
  const std::shared_ptr<Call> call =
      channel.Submit(std::move(request), Runner::kDedicated,
                     [slot](ClientReply reply) { slot->Fill(std::move(reply)); });
  bool is_lively = call != nullptr;
  bool is_cancelled = call == nullptr;
  while (!slot->IsFilled()) {
    if (is_lively) is_lively = PollBriefly(*slot, call->links());
    if (slot->IsFilled()) break;
    if (const Status cause = is_cancelled ? OkStatus() : patience.Check(); !cause.ok()) {
      call->Cancel(cause);
      is_cancelled = true;
    }
    if (!is_lively) slot->Sleep(is_cancelled ? kInterruptPeriod : patience.NextWait());
  }
  return slot->Take();
}

}  // namespace shoal
