#pragma once

#include <string_view>

#include "graph/dataflow.h"

// Nodes that keep the name of one that a graph came with, but that Shoal does not run as it is.

namespace shoal {

// Stands for a node that Shoal cannot run, with the attrs `op`, `reason` and `code`. It takes any
// inputs, and has whichever outputs its consumers ask for.
inline constexpr std::string_view kLackingOp = "_Lacking";

inline bool IsLacking(const Node& node) { return node.op->name == kLackingOp; }

// The error of a step that needs such a node on `task`.
Status LackOf(const std::string& name, const Attrs& attrs, std::string_view task);

// Marks an IdentityN that stands for a node which was replaced by several. Its outputs are mere
// names for its inputs: each is there as soon as that input is, on that input's task.
inline constexpr std::string_view kNamesOutputsAttr = "_names_outputs";

bool NamesOutputs(const Dataflow& graph, int id);

// The tensor that `output` is a name for, or else `output` itself.
inline Endpoint NamedBy(const Dataflow& graph, Endpoint output) {
  return NamesOutputs(graph, output.node) ? graph[output.node].inputs[output.index] : output;
}

}  // namespace shoal
