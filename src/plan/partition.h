#pragma once

#include <vector>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"
#include "plan/placer.h"

namespace shoal {

// One task's part of a step.
struct Partition {
  // Indices into the session's TaskSet.
  int task = 0;
  // What the `peer` attrs of its Sends and Recvs count in. For the session's own task these are the
  // tasks of all the other partitions, in order; every other list starts with the session's task.
  std::vector<int> peers;
  Dataflow graph;
};

// Cuts a placed graph along its tasks. The first partition, which may be empty, is for the
// session's own task; there is none for another task that has no node.
Result<std::vector<Partition>> PartitionGraph(Dataflow graph, const TaskSet& tasks,
                                              const OpRegistry& ops);

}  // namespace shoal
