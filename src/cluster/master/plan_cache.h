#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/master/session_plan.h"

namespace shoal {

// One session's plans, by what they compute and by the handles that its client holds. A handle is
// never used twice, and names nothing once its plan has been evicted. Not thread-safe.
class PlanCache {
 public:
  using Plan = std::shared_ptr<SessionPlan>;
  struct Entry {
    uint64_t handle = 0;
    Plan plan;
  };

  // Both count as a use, and give null if there is no such plan.
  const Entry* Find(const PlanKey& key);
  const Entry* Find(uint64_t handle);
  bool WasEvicted(uint64_t handle) const {
    return handle < next_handle_ && !by_handle_.contains(handle);
  }

  // A plan with the same key is evicted, and leaves its handle to the new one.
  const Entry& Add(Plan plan);
  // Evicts the plans that have gone unused longest, until those left have at most `max_nodes`.
  void Trim(size_t max_nodes);
  // The caller drops these with no lock held, as they own kernels and tensors.
  std::vector<Plan> TakeEvicted() { return std::exchange(evicted_, {}); }

 private:
  using Position = std::list<Entry>::iterator;

  const Entry* Use(Position position);
  void Evict(Plan plan);

  // The last to be used comes first.
  std::list<Entry> entries_;
  std::map<PlanKey, Position> by_key_;
  absl::flat_hash_map<uint64_t, Position> by_handle_;
  std::vector<Plan> evicted_;
  uint64_t next_handle_ = 0;
  size_t num_nodes_ = 0;
};

}  // namespace shoal
