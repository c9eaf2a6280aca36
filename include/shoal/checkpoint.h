#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"

// Checkpoints as files, in TensorFlow's V2 format. A checkpoint is named by the prefix that its
// files share. To write one, or to restore variables, see shoal/saver.h.
namespace shoal {

class StoredCheckpoint;

struct SavedTensor {
  std::string name;
  // kInvalid for a type that Shoal lacks; such a tensor cannot be read, but the others can.
  DType dtype = DType::kInvalid;
  std::string type_name;
  Shape shape;
  // More than 1 for a partitioned variable.
  int num_slices = 1;
  uint64_t stored_bytes = 0;
  // The order of a table's rows: that of a `mod` look-up of so many shards. With 1, row i is id
  // i's. With 0, the checkpoint does not say.
  int64_t mod_shards = 0;
};

// One shard of a growing table, in a checkpoint or a delta.
struct SavedTableShard {
  std::string name;
  std::vector<std::string> slots;
  // The names of all the tensors that hold it.
  std::vector<std::string> tensors;
  // How many keys have rows, wait for admission and, in a delta, have been removed.
  int64_t rows = 0;
  int64_t waiting = 0;
  int64_t removed = 0;
};

// Reads tensors without a graph or a session. Thread-safe. A missing file or name throws
// Error(kNotFound), and a damaged or cut-off file Error(kDataLoss), naming it.
class CheckpointReader {
 public:
  // A delta reads as the state that it ends in. With `alone`, it has just the tensors in its files.
  explicit CheckpointReader(const std::string& prefix, bool alone = false);

  // In name order.
  std::vector<SavedTensor> List() const;
  // Those that the checkpoint's own files hold, in name order.
  std::vector<SavedTableShard> ListTableShards() const;
  // Empty if there is no such tensor.
  std::optional<SavedTensor> Find(const std::string& name) const;
  bool Has(const std::string& name) const;
  // The whole tensor, however it was partitioned.
  Tensor Read(const std::string& name) const;
  // Checks its checksums, without holding it in memory.
  void Verify(const std::string& name) const;

 private:
  std::shared_ptr<const StoredCheckpoint> stored_;
};

// Adds the order of a table's rows to a checkpoint that does not record it, so that the table can
// be restored into another number of shards. `mod_shards` is as in SavedTensor; by default it is
// the number of parts that the table was saved in. The table's slots and averages, which have its
// shape and are named after it, get the same order. Only the index changes, and atomically. Returns
// the names of all these tensors.
std::vector<std::string> RecordRowOrder(const std::string& prefix, const std::string& table,
                                        std::optional<int64_t> mod_shards = std::nullopt);

bool CheckpointExists(const std::string& prefix);
// The prefixes of the deltas that follow a full checkpoint, oldest first. Each can be restored and
// read like a checkpoint, and then stands for the state that it ends in.
std::vector<std::string> ListDeltas(const std::string& prefix);
// The last of those, or `prefix` if there is none.
std::string WithLatestDelta(const std::string& prefix);
// Removes its deltas too. Each index goes before its data, so that a kill leaves no checkpoint that
// seems whole and is not.
void RemoveCheckpoint(const std::string& prefix, const std::string& meta_graph_suffix = "meta");

// What a directory's state file says.
struct CheckpointState {
  std::string latest;
  // Oldest first.
  std::vector<std::string> all;
  // Unix seconds: none, or one for each of `all`.
  std::vector<double> timestamps;
  double last_preserved_timestamp = 0;
};

// The prefixes are ready for use, with `directory` in front of those stored relative to it. In a
// directory that was copied or moved, they name its own checkpoints. Empty if there is no such
// file; throws Error(kDataLoss) if it is damaged.
std::optional<CheckpointState> ReadCheckpointState(const std::string& directory,
                                                   const std::string& state_file = "checkpoint");
// Replaces the file atomically. The prefixes are stored as they are given.
void WriteCheckpointState(const std::string& directory, const CheckpointState& state,
                          const std::string& state_file = "checkpoint");
// `state` as a file in `directory` should hold it: `latest` ends `all`, and prefixes that are
// relative, or with `relative_paths` all of them, become relative to the directory.
CheckpointState CheckpointStateToStore(const std::string& directory, CheckpointState state,
                                       bool relative_paths = false);
// The newest checkpoint, if the state file names one that exists.
std::optional<std::string> LatestCheckpoint(const std::string& directory,
                                            const std::string& state_file = "checkpoint");

struct RetentionOptions {
  // How many of a directory's newest checkpoints stay; 0 removes none.
  int max_to_keep = 5;
  // One checkpoint for each such period stays for good.
  double keep_every_hours = 10000;
  // Whether the state file names checkpoints relative to itself, which TensorFlow needs in order to
  // use a directory that has moved.
  bool relative_paths = false;
};

// The checkpoints that one writer has saved and will remove in time. Thread-safe.
class CheckpointHistory {
 public:
  struct Entry {
    std::string prefix;
    // Unix seconds.
    double time = 0;
  };

  explicit CheckpointHistory(const RetentionOptions& options = {});

  // Makes `prefix` the newest in its directory's state file, and only then removes old checkpoints,
  // in that directory alone. Throws Error(kNotFound) if there is no such checkpoint.
  void Record(const std::string& prefix, const std::string& state_file = "checkpoint",
              const std::string& meta_graph_suffix = "meta");
  // Takes over those of an earlier run's checkpoints that still exist, oldest first.
  void Recover(const std::vector<std::string>& prefixes);

  // Oldest first.
  std::vector<Entry> entries() const;
  void set_entries(std::vector<Entry> entries);

 private:
  // Writes the state file, and returns the prefixes to remove.
  std::vector<std::string> Advance(const std::string& prefix, const std::string& state_file);

  RetentionOptions options_;
  double next_kept_time_;
  std::vector<Entry> entries_;
};

}  // namespace shoal
