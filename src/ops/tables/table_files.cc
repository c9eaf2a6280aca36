#include "ops/tables/table_files.h"

#include <utility>

#include "base/errors.h"
#include "storage/checkpoint/table_writer.h"

namespace shoal {

Status TablesToSave::Add(const TableColumn& column, std::string name) {
  if (column.slot_name().empty()) {
    last_ = &column.table();
    SHOAL_ASSIGN_OR_RETURN(tables_.emplace_back().contents, last_->contents());
  } else if (last_ != &column.table()) {
    return InvalidArgument("the slot '", name, "' can be saved only just after its table");
  }
  TableToSave& table = tables_.back();
  SHOAL_ASSIGN_OR_RETURN(table.columns.emplace_back(), column.ColumnIn(*table.contents->Read()));
  table.names.push_back(std::move(name));
  return OkStatus();
}

Status WriteTable(const TableToSave& table, TableSnapshot& snapshot, DataWriter& data) {
  const TableSpec& spec = table.contents->spec();
  ShardToWrite shard = {.columns = table.names, .most = snapshot.counts()};
  {
    const auto contents = table.contents->Read();
    shard.info = {spec.shard, spec.num_shards, contents->next_step(), snapshot.is_whole()};
    shard.initial_rows = contents->initial_rows();
  }
  return WriteShard(
      shard, [&](RowBatch& batch) { return snapshot.Next(batch); }, data);
}

Result<std::shared_ptr<SharedContents>> LoadTable(
    const TableReader& reader, const std::string& name, const TableSpec& spec,
    const Tensor& initial_rows, const std::vector<std::pair<std::string, Tensor>>& slots,
    FunctionRef<void()> free_memory) {
  auto loaded = std::make_shared<SharedContents>(
      name, spec, reader.initial_rows().has_value() ? reader.initial_rows() : initial_rows);
  const auto contents = loaded->Write();
  contents->set_next_step(reader.next_step());
  for (const auto& [slot, row] : slots) SHOAL_RETURN_IF_ERROR(contents->ResetSlot(slot, row));
  bool has_freed = false;
  SHOAL_RETURN_IF_ERROR(reader.ReadAll([&](const RowBatch& batch) {
    Status status = contents->Load(batch);
    if (status.code() != Code::kResourceExhausted || std::exchange(has_freed, true)) return status;
    free_memory();
    return contents->Load(batch);
  }));
  contents->Trim();
  return loaded;
}

}  // namespace shoal
