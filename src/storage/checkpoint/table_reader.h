#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "storage/checkpoint/table_layout.h"
#include "tensor/row_batch.h"

namespace shoal {

struct ColumnToRead {
  ColumnName name;
  // For a slot: the row of a key that the table has and the slot lacks, as in some of DeepRec's
  // checkpoints.
  Tensor missing_row;
};

struct ShardToRead {
  // The values, and then any of the slots.
  std::vector<ColumnToRead> columns;
  DType dtype = DType::kInvalid;
  int64_t dim = 0;
  int64_t shard = 0;
  int64_t num_shards = 1;
};

// Reads one shard of a growing table from a checkpoint or a chain of deltas, however many shards
// it was saved in. It reads only its own groups' bytes, unless the files lack checksums for those.
// The files are untrusted. Not thread-safe.
class TableReader {
 public:
  // Fails with kNotFound if the table, one of its shards or a slot is not there, and with
  // kInvalidArgument if its rows are of another type or length. `checkpoint` must outlive it.
  static Result<TableReader> Open(const StoredCheckpoint& checkpoint, ShardToRead wanted);
  // The same for just the saved shard whose columns are named by the stems.
  static Result<TableReader> OpenSavedShard(const StoredCheckpoint& checkpoint, ShardToRead wanted);

  // Holds nothing if they were not saved.
  const Tensor& initial_rows() const { return initial_rows_; }
  int64_t next_step() const { return next_step_; }
  // A key may come in several batches, and the last one counts.
  Status ReadAll(FunctionRef<Status(const RowBatch&)> take) const;

 private:
  // A saved shard in one link of the chain.
  struct Source {
    const StoredCheckpoint* link;
    std::optional<int64_t> part;
  };

  explicit TableReader(ShardToRead wanted) : wanted_(std::move(wanted)) {}
  Status AddPart(const StoredCheckpoint& checkpoint, std::optional<int64_t> part);
  Status CheckColumns(const Source& source) const;

  ShardToRead wanted_;
  std::vector<Source> sources_;
  Tensor initial_rows_;
  int64_t next_step_ = 0;
};

}  // namespace shoal
