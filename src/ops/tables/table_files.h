#pragma once

#include <memory>
#include <string>
#include <vector>

#include "state/growing/growing_table.h"
#include "state/growing/table_snapshot.h"
#include "storage/checkpoint/data_writer.h"
#include "storage/checkpoint/table_reader.h"

// Moves growing tables between memory and checkpoints.
namespace shoal {

// A shard with some of its slots, and what a checkpoint is to call each.
struct TableToSave {
  std::shared_ptr<SharedContents> contents;
  std::vector<int> columns;
  std::vector<std::string> names;
};

// Sorts the columns that a save is given into their tables. A slot must follow its table.
class TablesToSave {
 public:
  Status Add(const TableColumn& column, std::string name);
  const std::vector<TableToSave>& tables() const { return tables_; }

 private:
  std::vector<TableToSave> tables_;
  const GrowingTable* last_ = nullptr;
};

// `snapshot` is of the columns that `table` names.
Status WriteTable(const TableToSave& table, TableSnapshot& snapshot, DataWriter& data);

// New contents from what `reader` reads, whose slots are `slots`, in that order. `initial_rows` is
// for a checkpoint without any. If memory runs short, `free_memory` is called, once.
Result<std::shared_ptr<SharedContents>> LoadTable(
    const TableReader& reader, const std::string& name, const TableSpec& spec,
    const Tensor& initial_rows, const std::vector<std::pair<std::string, Tensor>>& slots,
    FunctionRef<void()> free_memory);

}  // namespace shoal
