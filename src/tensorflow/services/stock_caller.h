#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "net/origin.h"

namespace shoal::interop {

// A stock client, master or task, as it is known on one connection.
struct StockCaller {
  Origin origin;
  // Its connection has ended, and the time in which it might have come back has passed.
  std::atomic<bool> has_left = false;
};
using CallerPtr = std::shared_ptr<const StockCaller>;

// The callers that have used a session. gRPC ties no session to a connection, and a client may
// change connections or use several, so a session lasts until all of them have left. Thread-safe.
class SessionUsers {
 public:
  void Add(const CallerPtr& caller) {
    auto users = users_.Lock();
    if (std::find(users->begin(), users->end(), caller) != users->end()) return;
    std::erase_if(*users, HasLeft);
    users->push_back(caller);
  }

  bool HaveAllLeft() const {
    const auto users = users_.Lock();
    return std::all_of(users->begin(), users->end(), HasLeft);
  }

 private:
  static bool HasLeft(const CallerPtr& caller) { return caller->has_left; }

  Guarded<std::vector<CallerPtr>> users_;
};

}  // namespace shoal::interop
