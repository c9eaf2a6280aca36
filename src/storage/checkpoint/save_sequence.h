#pragma once

#include <string>

#include "base/function_ref.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/row_order.h"

namespace shoal {

struct SaveRequest {
  std::string prefix;
  RowOrders row_orders;
  // Where the checkpoint is to be listed; null to leave the state file as it is.
  CheckpointHistory* history = nullptr;
  std::string state_file = "checkpoint";
  std::string meta_graph_suffix = "meta";
};

// The client's part of a save, in either language. It clears up after killed saves, calls `write`
// to have the checkpoint written under a prefix in a staging directory, and then gives the files
// their names. `write` may add the meta graph "<that prefix>.meta". The last level of the
// directory is created if need be.
//
// No lock is held during `write`, so a signal handler that runs in it may save too. Throws what
// `write` throws, and Error(kNotFound) if this host cannot see what was written.
void SaveCheckpoint(const SaveRequest& request, FunctionRef<void(const std::string&)> write);

}  // namespace shoal
