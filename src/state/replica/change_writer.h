#pragma once

#include <map>
#include <memory>

#include "state/growing/growing_table.h"
#include "state/replica/state_changes.h"

namespace shoal {

// Applies a ChangeReader's batches to another store. If they stop midway, each row is as in that
// batch or the one before, and no resource is half made. Not thread-safe.
class ChangeWriter {
 public:
  explicit ChangeWriter(std::shared_ptr<ResourceStore> store) : store_(std::move(store)) {}

  // The changes may be hostile. Fails with kInvalidArgument or kResourceExhausted, after which the
  // store is no true copy.
  Status Apply(const StateChanges& changes);
  // Call it if a batch has stopped midway, before the next.
  void DropUnfinished();
  // Whether the store holds all that the other did at the start of some batch, or newer values.
  bool is_whole() const { return is_whole_; }

 private:
  struct NewVariable {
    Tensor value;
    int64_t filled = 0;
  };
  struct NewTable {
    std::shared_ptr<SharedContents> contents;
    GrowingTable::Slots slots;
  };

  Status ApplyAll(const StateChanges& changes);
  Status Write(const VariableElements& change);
  Status Write(const VariableRows& change);
  Status Write(const TableRows& change);
  Status Write(const LookupEdits& change);
  Status Write(const ClaimNotes& change);

  const std::shared_ptr<ResourceStore> store_;
  bool is_whole_ = false;
  // Those whose first parts have come, and not their last.
  std::map<ResourceKey, NewVariable> new_variables_;
  std::map<ResourceKey, NewTable> new_tables_;
};

}  // namespace shoal
