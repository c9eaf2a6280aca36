#include "cluster/master/plan_cache.h"

namespace shoal {

const PlanCache::Entry* PlanCache::Find(const PlanKey& key) {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : Use(found->second);
}

const PlanCache::Entry* PlanCache::Find(uint64_t handle) {
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : Use(found->second);
}

const PlanCache::Entry* PlanCache::Use(Position position) {
  entries_.splice(entries_.begin(), entries_, position);
  return &*position;
}

const PlanCache::Entry& PlanCache::Add(Plan plan) {
  num_nodes_ += plan->num_nodes();
  const auto [known, is_new] = by_key_.try_emplace(plan->key());
  if (is_new) {
    known->second = entries_.insert(entries_.begin(), {next_handle_, std::move(plan)});
    by_handle_.emplace(next_handle_++, known->second);
  } else {
    Evict(std::exchange(known->second->plan, std::move(plan)));
  }
  return *Use(known->second);
}

void PlanCache::Trim(size_t max_nodes) {
  while (num_nodes_ > max_nodes) {
    Entry& oldest = entries_.back();
    by_key_.erase(oldest.plan->key());
    by_handle_.erase(oldest.handle);
    Evict(std::move(oldest.plan));
    entries_.pop_back();
  }
}

void PlanCache::Evict(Plan plan) {
  num_nodes_ -= plan->num_nodes();
  plan->DropFromTasksWhenUnused();
  evicted_.push_back(std::move(plan));
}

}  // namespace shoal
