#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "graph/dataflow.h"
#include "graph/flow_builder.h"
#include "kernel/op_registry.h"

namespace shoal {

// Lets a pass add a loop to a placed graph. Each node goes on the task of its first input.
struct PlannedNodes {
  using Value = Endpoint;

  Endpoint Add(std::string_view op, std::vector<Endpoint> inputs, Attrs attrs) const {
    if (op != "LoopCond") attrs.Set("T", graph.TypeOf(inputs[0]).dtype);
    if (op == "Merge") attrs.Set("N", inputs.size());
    const int task = graph[inputs[0].node].task;
    return {graph.Add(StrCat(prefix, op, "_", graph.size()), *ops.Find(op), std::move(attrs),
                      std::move(inputs), task),
            0};
  }
  static Endpoint OutputOf(Endpoint first, int index) { return {first.node, index}; }
  void ReplaceInput(Endpoint first, int index, Endpoint input) const {
    graph[first.node].inputs[index] = input;
  }

  Dataflow& graph;
  const OpRegistry& ops;
  // Of the nodes' names.
  std::string prefix;
};

using PlannedLoop = LoopBuilder<PlannedNodes>;

}  // namespace shoal
