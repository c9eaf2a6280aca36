#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "cluster/call.h"
#include "shoal/run_options.h"

namespace shoal {

inline constexpr std::chrono::milliseconds kInterruptPeriod(50);

// How long one call of the public API may wait, over all the requests that it makes.
class Deadline {
 public:
  // `interrupted` must outlive this.
  explicit Deadline(const InterruptCheck& interrupted) : interrupted_(interrupted) {}

  // Counts from the first call of this that sets a limit.
  void Limit(std::chrono::milliseconds timeout);
  bool is_set() const { return end_nanos_ != 0; }
  // OK, or why to give up.
  Status Check();
  // How long to sleep before the next Check.
  std::chrono::nanoseconds NextWait() const;

 private:
  const InterruptCheck& interrupted_;
  std::chrono::milliseconds timeout_{0};
  int64_t end_nanos_ = 0;
  int64_t next_interrupt_check_ = 0;
};

// Tells one waiting thread that its reply is there.
class Arrival {
 public:
  void Announce();
  // Waits for Announce, and cancels `call` at the deadline. It reads a prompt reply from the
  // call's links itself. `call` may be null if the reply cannot take long.
  void Await(Call* call, Deadline& deadline);

 private:
  bool HasCome() const { return has_come_.load(std::memory_order_acquire); }
  bool PollBriefly(std::span<Link* const> links) const;

  std::mutex mutex_;
  std::condition_variable announced_;
  std::atomic<bool> has_come_ = false;
};

// Calls start(on_reply), which returns the Call that it began, and waits for the one reply.
template <typename Reply, typename Start>
Reply AwaitReply(const Start& start, Deadline& deadline) {
  struct Slot {
    Reply reply;
    Arrival arrival;
  };
  const auto slot = std::make_shared<Slot>();
  const std::shared_ptr<Call> call = start([slot](Reply reply) {
    slot->reply = std::move(reply);
    slot->arrival.Announce();
  });
  slot->arrival.Await(call.get(), deadline);
  return std::move(slot->reply);
}

}  // namespace shoal
