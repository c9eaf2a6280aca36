#pragma once

#include <unordered_map>
#include <vector>

#include "builder/flow/region.h"

namespace shoal::builder {

// The branches within one loop that are made of plain Switch and Merge nodes, and so have no
// region: those that were imported or built by hand.
class PlainBranches {
 public:
  struct Condition {
    bool operator==(const Condition& other) const = default;

    Output predicate;
    bool when = false;
  };
  using Conditions = std::vector<Condition>;

  explicit PlainBranches(const LoopRegion& loop) : loop_(loop) {}

  // What must hold in an iteration for `value` to be live, outer branches first.
  Conditions Around(const Output& value);
  // Whether any value that was asked about depends on such a branch.
  bool were_seen() const { return were_seen_; }

 private:
  const Conditions& Of(const Operation& op);

  const LoopRegion& loop_;
  std::unordered_map<Operation, Conditions> known_;
  bool were_seen_ = false;
};

}  // namespace shoal::builder
