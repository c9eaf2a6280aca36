#include "data/batching/rules.h"

#include <algorithm>

#include "kernel/fused_node.h"

namespace shoal::data {

BatchRule FindBatchRule(std::string_view op, const Attrs& attrs, const OpRegistry& ops) {
  for (const std::span<const NamedRule> rules : {ElementRules(), AxisRules(), SparseRules()}) {
    const auto found = std::ranges::find(rules, op, &NamedRule::op);
    if (found != rules.end()) return found->rule;
  }
  return FusedRoleOf(op, attrs, ops) == FusedRole::kMap ? OnBroadcastElements : nullptr;
}

}  // namespace shoal::data
