#pragma once

#include <cstdint>
#include <deque>
#include <unordered_set>

namespace shoal {

// The last few thousand things that have ended, for recognising messages that come late for them.
// Not thread-safe.
class RecentIds {
 public:
  bool Contains(uint64_t id) const { return !ids_.empty() && ids_.contains(id); }

  void Add(uint64_t id) {
    constexpr size_t kRemembered = 4096;
    if (!ids_.insert(id).second) return;
    oldest_first_.push_back(id);
    if (oldest_first_.size() <= kRemembered) return;
    ids_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }

 private:
  std::unordered_set<uint64_t> ids_;
  std::deque<uint64_t> oldest_first_;
};

}  // namespace shoal
