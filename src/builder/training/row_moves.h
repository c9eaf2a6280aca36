#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "builder/core/row_reads.h"
#include "shoal/graph.h"
#include "storage/checkpoint/restore.h"

// Keeps each id with its row when a table is saved and restored. A save records the order that the
// graph's look-ups assume, and a restore moves the rows into the order that its own graph assumes.
// All of it goes by a Saver's nodes, whoever built them. See docs/checkpoints.md.
namespace shoal::builder {

// What the checkpoint that `save` writes is to record. A table without look-ups keeps the order
// that it was last restored in.
RowOrders RowOrdersToRecord(const Operation& save);

// The rows that a variable gets from a checkpoint.
struct RestoredPart {
  std::string prefix;
  std::string name;
  SavedRows saved;
  SliceSpec slice;
  TablePart part;
  // Of its table, as far as the restoring nodes show.
  int64_t num_parts = 1;
  // The order that the variable holds afterwards.
  int64_t mod_shards = kUnknownRowOrder;
  // For a warm start: the Const that tells its RestoreV2 which rows to read.
  Operation spec_node;
};

// Values for the `tensor_names` and `shape_and_slices` inputs of RestoreV2 nodes.
using RestoreFeeds = std::unordered_map<Output, std::vector<std::string>>;

// One run of a Saver's restore op.
class RestorePlan {
 public:
  // `feeds` are those that the step has anyway. Throws Error(kInvalidArgument) if a table's ids
  // would get other ids' rows, because the checkpoint does not record their order.
  RestorePlan(const Operation& restore, const std::string& prefix, RestoreFeeds feeds = {});

  // All that the step needs, beside the prefix.
  const RestoreFeeds& feeds() const { return feeds_; }
  // Notes in the graph, once the step has succeeded, which order each variable now holds.
  void Commit() const;

 private:
  RestoreFeeds feeds_;
  std::vector<RestoredPart> parts_;
};

// The `shape_and_slices` with which a warm start reads `variable`, given its plain form `slice`.
// Look-ups that are built later can still change it. Throws as RestorePlan does.
Input WarmStartSpec(const std::string& prefix, const std::string& name, const std::string& slice,
                    const Operation& variable);

// For a variable that has just got a look-up. Adapts the warm starts of it and of its slots. Throws
// Error(kInvalidArgument) if it is too late, because they have been given rows in another order.
void NoteLookup(const Operation& variable);

}  // namespace shoal::builder
