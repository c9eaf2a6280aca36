#include "builder/flow/plain_branches.h"

#include <algorithm>
#include <utility>

namespace shoal::builder {
namespace {

using Conditions = PlainBranches::Conditions;

bool IsAmong(const PlainBranches::Condition& condition, const Conditions& all) {
  return std::find(all.begin(), all.end(), condition) != all.end();
}

void AddConditions(const Conditions& more, Conditions& all) {
  for (const PlainBranches::Condition& condition : more) {
    if (!IsAmong(condition, all)) all.push_back(condition);
  }
}

}  // namespace

Conditions PlainBranches::Around(const Output& value) {
  Conditions conditions = Of(value.op());
  const NodeState& node = NodeOf(value);
  if (node.op->role == OpRole::kSwitch && node.part == FlowPart::kNone &&
      LoopOf(node.region) == &loop_ && NodeOf(node.inputs[1]).op->role != OpRole::kLoopCond) {
    were_seen_ = true;
    AddConditions({{node.inputs[1], value.index() == 1}}, conditions);
  }
  return conditions;
}

const Conditions& PlainBranches::Of(const Operation& op) {
  if (const auto found = known_.find(op); found != known_.end()) return found->second;
  const NodeState& node = NodeOf(op);
  const OpRole role = node.op->role;
  Conditions conditions;
  if (!Encloses(&loop_, node.region) || role == OpRole::kControlTrigger) {
    // It is live in every iteration.
  } else if (role == OpRole::kMerge) {
    // It is live if any input is, so only what they all need counts.
    bool is_first = true;
    for (const Output& input : node.inputs) {
      if (NodeOf(input).op->role == OpRole::kNextIteration) continue;
      const Conditions own = Around(input);
      if (std::exchange(is_first, false)) conditions = own;
      std::erase_if(conditions, [&](const Condition& each) { return !IsAmong(each, own); });
    }
  } else {
    // The Switch before a branch's pivot is that region's own.
    const bool is_pivot =
        dynamic_cast<BranchRegion*>(node.region) != nullptr && node.region->pivot() == op;
    for (const Output& input : node.inputs) {
      AddConditions(is_pivot ? Of(input.op()) : Around(input), conditions);
    }
    for (const Operation& before : node.control_inputs) AddConditions(Of(before), conditions);
  }
  return known_[op] = std::move(conditions);
}

}  // namespace shoal::builder
