#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/scratch.h"
#include "shoal/tensor.h"
#include "state/change_record.h"
#include "state/growing/counting_filter.h"
#include "state/growing/row_map.h"
#include "state/growing/table_spec.h"
#include "tensor/row_batch.h"

namespace shoal {

// What an update says of its keys, besides their gradients.
struct UpdateUsage {
  // How often each key appeared in the batch. If it is empty, each did `usual_count` times.
  std::span<const int64_t> counts;
  int64_t usual_count = 1;
  // The global step.
  int64_t step = kNoStep;
};

// All that an initialised shard of a growing table holds. A row's payload is a *column* of values,
// and then one of the same size for each slot. Its const methods may run at the same time.
class TableContents {
 public:
  struct Slot {
    std::string name;
    // It is [1, dim].
    Tensor initial_row;
  };

  // The row of key k starts as row k mod n of `initial_rows`, which is [n, dim]. `name` is for
  // errors. Throws Error.
  TableContents(std::string name, const TableSpec& spec, const Tensor& initial_rows);

  const TableSpec& spec() const { return spec_; }
  const Tensor& initial_rows() const { return initial_rows_; }
  // In that column, a key k that has no row reads row k mod n of these n.
  const Tensor& AbsentRows(int column) const {
    return column == 0 ? absent_rows_ : slots_[column - 1].initial_row;
  }
  static int64_t PlaceAmong(const Tensor& rows, int64_t key);

  const RowMap& rows() const { return rows_; }
  // The keys that are counted one by one until their admission. They have no payload.
  const RowMap& waiting() const { return waiting_; }
  bool counts_exactly() const { return spec_.has_filter() && !filter_; }
  // The step that follows that of the latest update; 0 if none has given one.
  int64_t next_step() const { return next_step_; }
  void set_next_step(int64_t step) { next_step_ = step; }
  // What the cap applies to, and all of its memory.
  size_t growing_bytes() const { return rows_.bytes() + waiting_.bytes(); }
  size_t bytes() const;
  ChangeRecord& changes() { return changes_; }

  const std::vector<Slot>& slots() const { return slots_; }
  // The slot's column, from 1 on; empty if there is no such slot.
  std::optional<int> FindSlot(std::string_view name) const;
  // Adds the slot if it is new, and sets it to `initial_row` in the rows so far and those to come.
  Status ResetSlot(const std::string& name, const Tensor& initial_row);

  // The first half of an update: counts the keys, makes the rows that are due, and gives each key's
  // row or RowMap::kNoRow. If it fails, nothing has changed.
  Result<IndexList> Touch(std::span<const int64_t> keys, const UpdateUsage& usage);
  // A key that was never seen has the count 0 and no step.
  KeyUsage UsageOf(std::span<const int64_t> keys) const;

  // Removes its row, or ends its wait. Call Trim after some of these.
  void Remove(int64_t key);
  void Trim();
  // Gives a key that has no version that of the latest update.
  void Date(RowHeader& header);

  // Adds to `batch` those of the keys that have rows, with those columns, or that are waiting.
  void CopyRows(std::span<const int64_t> keys, std::span<const int> columns, RowBatch& batch) const;
  void CopyWaiting(std::span<const int64_t> keys, RowBatch& batch) const;
  // Makes the batch's keys what it says they are. It has all the columns, in order. Waiting keys
  // are dropped if there is no filter. If it fails, nothing has changed.
  Status Load(const RowBatch& batch);

 private:
  size_t payload_bytes() const { return (1 + slots_.size()) * spec_.row_bytes(); }
  Status CheckShard(int64_t key) const;
  // These two return the key's row, which Admit leaves without this update's count.
  uint32_t Admit(int64_t key, int64_t count);
  uint32_t MakeRow(int64_t key);
  void RemoveFrom(RowMap& map, int64_t key);

  const std::string name_;
  const TableSpec spec_;
  const Tensor initial_rows_;
  Tensor absent_rows_;
  std::vector<Slot> slots_;
  RowMap rows_;
  RowMap waiting_{0};
  std::optional<CountingFilter> filter_;
  int64_t next_step_ = 0;
  ChangeRecord changes_;
};

}  // namespace shoal
