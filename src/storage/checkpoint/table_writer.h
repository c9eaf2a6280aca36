#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "storage/checkpoint/data_writer.h"
#include "storage/checkpoint/table_layout.h"
#include "tensor/row_batch.h"

namespace shoal {

struct ShardToWrite {
  // The names of its values and then of its slots, one for each column of a batch.
  std::vector<std::string> columns;
  TableInfo info;
  // They also give the type and the length of a row.
  Tensor initial_rows;
  // No more keys than these may come.
  KeyCounts most;
};

// Adds one shard of a growing table to a checkpoint. `next` replaces its argument with the next
// batch, or returns false. Each kind of key must come in the order of the groups.
Status WriteShard(const ShardToWrite& shard, FunctionRef<bool(RowBatch&)> next, DataWriter& data);

}  // namespace shoal
