#include "builder/autodiff/gradient_paths.h"

#include <algorithm>
#include <unordered_map>

#include "tensor/variant.h"

namespace shoal::builder {

bool IsDifferentiable(DType dtype) {
  // A list has no gradient, but a path through one must be found, and so be an error.
  return IsFloating(dtype) || dtype == DType::kComplex64 || dtype == DType::kResource ||
         dtype == kVariantType;
}

GradientPaths::GradientPaths(const std::vector<Output>& ys, const std::vector<Output>& xs,
                             const std::vector<Output>& stops, const Region* home)
    : stops_(stops.begin(), stops.end()) {
  // Back from `ys`: all that they depend on, and who uses it.
  std::unordered_map<Output, std::vector<Operation>> users;
  std::unordered_set<Operation> seen;
  std::vector<Output> stack;
  const auto note = [&](const Output& tensor, const Operation& user) {
    if (!IsDifferentiable(tensor.dtype())) return;
    const auto [entry, is_new] = users.try_emplace(tensor);
    if (user) entry->second.push_back(user);
    if (is_new && PassesThrough(tensor)) stack.push_back(tensor);
  };
  for (const Output& y : ys) note(y, {});
  while (!stack.empty()) {
    const Operation op = stack.back().op();
    stack.pop_back();
    if (!seen.insert(op).second) continue;
    for (const Output& input : op.inputs()) note(input, op);
    // A gradient loop depends on the forward values that it recalls.
    if (const NodeState& node = NodeOf(op); node.repeats) note(node.repeats, op);
  }

  // Forward from `xs`, within that.
  seen.clear();
  stack = xs;
  while (!stack.empty()) {
    const auto found = users.find(stack.back());
    stack.pop_back();
    if (found == users.end() || !tensors_.insert(found->first).second) continue;
    for (const Operation& user : found->second) {
      if (!seen.insert(user).second) continue;
      const LoopRegion* loop = LoopOf(NodeOf(user).region);
      nodes_[Encloses(loop, home) ? nullptr : loop].push_back(user);
      for (const Output& output : user.outputs()) {
        if (PassesThrough(output)) stack.push_back(output);
      }
    }
  }
  // Apart from a loop's back edges, a node is younger than its inputs.
  for (auto& [loop, ops] : nodes_) {
    std::sort(ops.begin(), ops.end(), [](auto& a, auto& b) { return a.id() > b.id(); });
  }
}

}  // namespace shoal::builder
