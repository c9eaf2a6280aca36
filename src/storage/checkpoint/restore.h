#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/checkpoint/row_order.h"
#include "storage/checkpoint/stored_checkpoint.h"

// What RestoreV2 does beyond reading tensors as they were saved: it moves a table's rows into
// another order, joins tensors that were saved under a name for each part, and widens the state of
// a batch normalization or a metric that was saved in a narrower type.
namespace shoal {

// A member of RestoreV2's `shape_and_slices`. As text, "7 2 0,3:- mod=3" is the first of three
// `mod` shards. TensorFlow refuses the ending, so no task can read the rows unmoved by mistake.
struct RestoreSpec {
  static Result<RestoreSpec> Parse(std::string_view text);

  std::optional<SliceSpec> slice;
  // If known, `slice` is a part of the table with its rows in this order.
  int64_t mod_shards = kUnknownRowOrder;
};

std::string ToString(const RestoreSpec& spec);

struct TensorToRestore {
  // A key, or the keys of one tensor's parts with a newline between each two.
  std::string name;
  RestoreSpec spec;
  DType dtype = DType::kInvalid;
};

// How a tensor's rows were saved.
struct SavedRows {
  Shape shape;
  // The recorded order.
  int64_t mod_shards = kUnknownRowOrder;
  // How many runs of rows its slices make.
  int64_t num_parts = 0;
  // One of those runs, if they leave out some rows, as under a key for one part of a slot.
  std::optional<Extent> partial_run;
};

// `name` is as in TensorToRestore. Empty if there is no such tensor, or it has no rows.
std::optional<SavedRows> FindSavedRows(const CheckpointIndex& index, const std::string& name);

// Fails as StoredCheckpoint::Read does. A table whose rows move is read once, a block at a time,
// however many of its parts are wanted.
Result<std::vector<Tensor>> RestoreTensors(const StoredCheckpoint& checkpoint,
                                           std::span<const TensorToRestore> wanted);

}  // namespace shoal
