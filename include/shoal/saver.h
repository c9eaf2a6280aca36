#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/checkpoint.h"
#include "shoal/variable.h"

namespace shoal {

class ChainWriter;
class Session;

// A variable, and what a checkpoint calls it. The parts of a partitioned variable share a name.
struct NamedVariable {
  // Under its own name or, for a part, under that of the whole.
  NamedVariable(const Variable& variable);
  NamedVariable(std::string name, const Variable& variable, bool as_slice = true)
      : name(std::move(name)), variable(variable), as_slice(as_slice) {}

  // Where it lies in the saved tensor; null if it is all of it.
  const VariableSlice* slice() const { return as_slice ? variable.slice() : nullptr; }

  std::string name;
  Variable variable;
  // If false, even a part is a tensor of its own in the checkpoint.
  bool as_slice = true;
};

// A mutable look-up table, which a checkpoint holds as "<name>-keys" and "<name>-values".
struct NamedTable {
  std::string name;
  // The output of the op that makes the table.
  Output handle;
};

struct SaverOptions {
  // Each task writes and reads its own variables. Otherwise they all travel to one task.
  bool sharded = true;
  // A saved tensor may have any shape with the right number of elements.
  bool reshape = false;
  // Each task restores one variable at a time, which takes less memory if they already have values.
  bool restore_sequentially = false;
  // Each Save starts a chain, to which SaveDelta adds.
  bool incremental = false;
  // The name scope of the nodes, and the prefix that they use if none is fed.
  std::string name = "save";
  std::string default_prefix = "model";
  RetentionOptions retention;
};

// The nodes that save and restore some variables.
struct SaverNodes {
  Output prefix;
  // Writes the checkpoint, and gives its prefix.
  Output save;
  Operation restore;
};

// The nodes that record and save what changes in some variables, each on its own task.
struct DeltaNodes {
  // The int64 marks of a chain's last link, or 0, and of its next one.
  Output marks;
  // Records the changes from the second mark on.
  Operation mark;
  Output prefix;
  // Writes the changes since the first mark, and then does what `mark` does.
  Output save;
};

// Both throw Error(kInvalidArgument) if there is nothing to save, or two things would be saved as
// one. A growing table is always written and read by its own task, and its slots only with it.
DeltaNodes BuildDeltaNodes(const Graph& graph, const std::vector<NamedVariable>& variables,
                           const std::vector<NamedTable>& tables = {});
SaverNodes BuildSaverNodes(const Graph& graph, const std::vector<NamedVariable>& variables,
                           const SaverOptions& options = {},
                           const std::vector<NamedTable>& tables = {});
// Makes the variable's initializer read it from a checkpoint, on the variable's own task. An
// initializer op that was built earlier, such as GlobalVariablesInitializer's, does not change.
// A table's rows move as in Saver::Restore, for its look-ups so far and those to come.
void InitializeFromCheckpoint(const std::string& prefix, const NamedVariable& variable);
// The same for shards of growing tables, and any of their slots.
void InitializeTablesFromCheckpoint(const std::string& prefix,
                                    const std::vector<NamedVariable>& columns);
// The same for any other value.
void InitializeFromValue(const Output& value, const Variable& variable);

// Writes the state that `delta` ends in as the full checkpoint `prefix`, in the same shards. It
// needs no graph, and holds one shard in memory at a time.
void MergeDeltas(const std::string& delta, const std::string& prefix);

// Saves variables as checkpoints, removes old ones, and restores them. Thread-safe.
//
//   Saver saver(graph);
//   if (const auto latest = LatestCheckpoint("run")) saver.Restore(session, *latest);
//   saver.Save(session, "run/model", step);
class Saver {
 public:
  // For every variable that the graph has now.
  explicit Saver(const Graph& graph, const SaverOptions& options = {});
  Saver(const Graph& graph, const std::vector<NamedVariable>& variables,
        const SaverOptions& options = {});

  // Returns the new checkpoint's prefix: `path`, or "<path>-<step>". Creates its directory. If this
  // fails or any process dies, the directory's latest checkpoint is still whole. Old
  // checkpoints, and what killed saves have left, are removed from that directory alone. Throws
  // Error(kNotFound) if this host cannot see what the tasks wrote.
  std::string Save(Session& session, const std::string& path,
                   std::optional<int64_t> step = std::nullopt);
  // For an incremental Saver: saves what has changed since its last Save or SaveDelta, and returns
  // the delta's prefix. Restore takes that, as it does WithLatestDelta's. Throws
  // Error(kFailedPrecondition) unless the last Save's checkpoint is still there.
  std::string SaveDelta(Session& session);
  // The checkpoint may hold other tensors too, and be partitioned in any way. Each id of an
  // embedding table keeps its row; where the checkpoint does not say enough for that, this throws
  // Error(kInvalidArgument). See RecordRowOrder.
  void Restore(Session& session, const std::string& prefix) const;

  CheckpointHistory& history() { return history_; }

 private:
  SaverNodes nodes_;
  CheckpointHistory history_;
  // These two are null unless it is incremental.
  DeltaNodes deltas_;
  std::shared_ptr<ChainWriter> chain_;
};

}  // namespace shoal
