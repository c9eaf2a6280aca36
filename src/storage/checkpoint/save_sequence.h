#pragma once

#include <atomic>
#include <string>

#include "base/function_ref.h"
#include "base/guarded.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/row_order.h"

namespace shoal {

struct SaveRequest {
  std::string prefix;
  RowOrders row_orders;
  // Where the checkpoint is to be listed; null to leave the state file as it is.
  CheckpointHistory* history = nullptr;
  std::string state_file = "checkpoint";
  std::string meta_graph_suffix = "meta";
  ChainLink link;
};

// The client's part of a save, in either language. It clears up after killed saves, calls `write`
// to have the checkpoint written under a prefix in a staging directory, and then gives the files
// their names. `write` may add the meta graph "<that prefix>.meta". The last level of the
// directory is created if need be.
//
// No lock is held during `write`, so a signal handler that runs in it may save too. Throws what
// `write` throws, and Error(kNotFound) if this host cannot see what was written.
void SaveCheckpoint(const SaveRequest& request, FunctionRef<void(const std::string&)> write);

// The end of the chain that one writer is adding to. A save that fails leaves the chain as it was.
// Thread-safe, but of two deltas that are saved at once the second fails with kAborted.
class ChainWriter {
 public:
  // The first has the tasks record their changes from a mark on. The second has them write those
  // that they have recorded, like the `write` of SaveCheckpoint, and go on from the next mark.
  using Mark = FunctionRef<void(uint64_t mark)>;
  using WriteChanges = FunctionRef<void(const std::string& staged, uint64_t since, uint64_t mark)>;

  // SaveCheckpoint for the full checkpoint that starts a new chain.
  void SaveFull(SaveRequest request, Mark mark, FunctionRef<void(const std::string&)> write);
  // Returns the delta's prefix. Throws Error(kFailedPrecondition) if there is no chain, or if its
  // full checkpoint has been removed or written again by another.
  std::string SaveDelta(WriteChanges write);

 private:
  struct End {
    std::string full_prefix;
    ChainLink link;
  };

  Guarded<End> end_;
  std::atomic<bool> is_saving_delta_ = false;
};

}  // namespace shoal
