#pragma once

#include <span>
#include <string>
#include <vector>

#include "shoal/_wire/graph.pb.h"
#include "tensorflow/services/dialect.h"

// Stock's Sends and Recvs name their edges by keys, and ours by ports. These translate a task's
// part of a step from one form to the other.
namespace shoal::interop {

// A Send or a Recv of a stock master's partition.
struct StockEnd {
  bool is_send = false;
  // A feed or a fetch of RunGraph.
  bool is_client_terminated = false;
  std::string send_device;
  uint64_t send_incarnation = 0;
  std::string key_prefix;
};

// Makes the Sends and Recvs among `nodes` our own, keyed ones, and lists them by port. Fails if a
// node is meant for another device than `device`.
Result<std::vector<StockEnd>> AdoptPartition(std::vector<NodeDef>& nodes,
                                             const std::string& device);

// A partition of a session's plan number `plan`, for a stock task. `incarnations` are those of its
// peers, and `own_incarnation` is the task's.
Status WritePartition(GraphDef graph, uint32_t plan, uint64_t own_incarnation,
                      std::span<const uint64_t> incarnations, Dialect dialect,
                      wire::GraphDef& message);

}  // namespace shoal::interop
