#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>

#include "cluster/client_protocol.h"

namespace shoal {

inline constexpr std::chrono::milliseconds kInterruptPeriod(50);

// How long one call of the public API may wait, over all the requests that it makes.
class Patience {
 public:
  // `interrupted` must outlive this.
  explicit Patience(const InterruptCheck& interrupted) : interrupted_(interrupted) {}

  // Counts from the first call of this that sets a limit.
  void Limit(std::chrono::milliseconds timeout);
  // OK, or why to give up.
  Status Check();
  // How long to sleep before the next Check.
  std::chrono::nanoseconds NextWait() const;

 private:
  const InterruptCheck& interrupted_;
  std::chrono::milliseconds timeout_{0};
  int64_t deadline_ = 0;
  int64_t next_interrupt_check_ = 0;
};

// Submits `request` and waits for the reply, cancelling the request when patience ends. The calling
// thread runs what it can of a step, and reads a prompt reply from the link itself.
ClientReply Await(MasterChannel& channel, ClientRequest request, Patience& patience);

}  // namespace shoal
