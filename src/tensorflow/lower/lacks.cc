#include "tensorflow/lower/lacks.h"

#include "graph/stand_ins.h"
#include "tensorflow/lower/lowering.h"
#include "tensorflow/lower/rules.h"
#include "wire/messages.h"

namespace shoal {

std::optional<std::string> WhatNodeLacks(std::string_view bytes, const OpCatalog& ops) {
  wire::GraphDef graph;
  wire::NodeDef& node = *graph.add_node();
  if (!Parse(bytes, node).ok() || FindCallRule(node.op()) != nullptr) return std::nullopt;
  auto& attrs = *node.mutable_attr();
  for (auto attr = attrs.begin(); attr != attrs.end();) {
    const bool needs_library = attr->second.has_func() || attr->second.has_placeholder();
    attr = needs_library ? attrs.erase(attr) : std::next(attr);
  }
  const Result<std::vector<NodeDef>> lowered = GraphLowering(ops).Lower(graph);
  if (!lowered.ok()) return std::nullopt;
  for (const NodeDef& part : *lowered) {
    if (part.op != kLackingOp) continue;
    const bool is_unknown = part.attrs["code"].AsInt() == static_cast<int>(Code::kNotFound);
    return is_unknown ? "Shoal lacks this op" : part.attrs["reason"].AsString();
  }
  return std::nullopt;
}

}  // namespace shoal
