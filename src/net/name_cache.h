#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "net/network_thread.h"

// The process's look-ups of host names. Each runs on a thread of its own, and a name has at most
// one at a time, so a slow name holds up only those who need it. Everything here is thread-safe.
namespace shoal {

// The last answer about a name.
struct NameRecord {
  bool has_answer() const { return asked_at != TimePoint::min(); }

  // Without ports. A failure of the resolver itself leaves the earlier ones in place.
  std::vector<SocketAddress> addresses;
  // Why the look-up failed, if it did.
  std::string failure;
  // When the look-up began.
  TimePoint asked_at = TimePoint::min();
};

NameRecord RecallName(const std::string& name);
// Starts a look-up, unless one is under way or the last began less than `pause` ago.
void RefreshName(const std::string& name, std::chrono::nanoseconds pause);

// The endpoints of `address`, from an answer that is at most a second old. `done` runs on the
// network thread. Fails with kUnavailable, since a name may appear later than its host's peers.
void Resolve(const Address& address, TimePoint deadline,
             std::function<void(Result<std::vector<SocketAddress>>)> done);

}  // namespace shoal
