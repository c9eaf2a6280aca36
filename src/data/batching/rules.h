#pragma once

#include <span>
#include <string_view>

#include "data/batching/node_on_rows.h"

namespace shoal::data {

// Null if there is none for such a node.
BatchRule FindBatchRule(std::string_view op, const Attrs& attrs, const OpRegistry& ops);

struct NamedRule {
  std::string_view op;
  BatchRule rule;
};

// A list for each file of rules.
std::span<const NamedRule> ElementRules();
std::span<const NamedRule> AxisRules();
std::span<const NamedRule> SparseRules();

// For the ops that broadcast their inputs together and work on each element alone.
Columns OnBroadcastElements(const NodeOnRows& node);
// For an op that works on each element of one input alone, and may give each some axes of its own.
Columns OnElementsOf(const NodeOnRows& node, int index);

}  // namespace shoal::data
