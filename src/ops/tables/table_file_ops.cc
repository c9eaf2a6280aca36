// Saves and restores growing tables.

#include <set>
#include <string>
#include <vector>

#include "kernel/array_shapes.h"
#include "ops/tables/families.h"
#include "ops/tables/table_attrs.h"
#include "ops/tables/table_files.h"
#include "state/growing/eviction.h"
#include "storage/checkpoint/checkpoint_writer.h"

namespace shoal {
namespace {

Status CheckOneForEach(const ShapeContext& context, const char* attr) {
  if (std::ssize(context.attrs()[attr].AsStrings()) == context.attrs()["N"].AsInt()) {
    return OkStatus();
  }
  return InvalidArgument("its ", attr, " must have a member for each of its tables and slots");
}

Status SaveTablesShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "the prefix"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "for_serving"));
  return CheckOneForEach(context, "names");
}

Status SaveTables(KernelContext& context) {
  constexpr int kFirstHandle = 2;
  const bool for_serving = context.input(1).scalar<bool>();
  const std::vector<std::string>& names = context.attrs()["names"].AsStrings();
  TablesToSave all;
  for (int i = 0; i < std::ssize(names); ++i) {
    SHOAL_ASSIGN_OR_RETURN(const TableColumn* column,
                           context.InputResource<TableColumn>(kFirstHandle + i));
    if (for_serving && !column->slot_name().empty()) continue;
    SHOAL_RETURN_IF_ERROR(all.Add(*column, names[i]));
  }
  SHOAL_ASSIGN_OR_RETURN(DataWriter data,
                         DataWriter::Create(context.input(0).scalar<std::string_view>()));
  for (const TableToSave& table : all.tables()) {
    if (!for_serving) Evict(*table.contents);
    TableSnapshot snapshot(table.contents, table.columns);
    if (for_serving) snapshot.LeaveOutWaiting();
    SHOAL_RETURN_IF_ERROR(WriteTable(table, snapshot, data));
  }
  return FinishCheckpoint(std::move(data));
}

Status RestoreTableShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "the prefix"));
  SHOAL_RETURN_IF_ERROR(CheckOneForEach(context, "stems"));
  return CheckOneForEach(context, "tails");
}

// The table keeps its old rows until the new ones are all there, unless it has no room for both.
Status RestoreGrowingTable(KernelContext& context) {
  const int count = static_cast<int>(context.attrs()["N"].AsInt());
  SHOAL_ASSIGN_OR_RETURN(const TableSpec spec, SpecFromAttrs(context.attrs()));
  SHOAL_ASSIGN_OR_RETURN(GrowingTable * table, context.InputResource<GrowingTable>(1));
  ShardToRead wanted = {{}, spec.dtype, spec.dim, spec.shard, spec.num_shards};
  std::vector<std::pair<std::string, Tensor>> slots;
  std::set<std::string_view> seen;
  for (int i = 0; i < count; ++i) {
    const Tensor& initial = context.input(1 + count + i);
    wanted.columns.push_back(
        {{context.attrs()["stems"].AsStrings()[i], context.attrs()["tails"].AsStrings()[i]},
         initial});
    if (i == 0) continue;
    SHOAL_ASSIGN_OR_RETURN(const TableSlot* slot, context.InputResource<TableSlot>(1 + i));
    if (&slot->table() != table || !seen.insert(slot->slot_name()).second) {
      return InvalidArgument("'", slot->key().name, "' is not another slot of '", table->key().name,
                             "'");
    }
    slots.emplace_back(slot->slot_name(), initial.Copy());
  }
  SHOAL_ASSIGN_OR_RETURN(const StoredCheckpoint checkpoint,
                         StoredCheckpoint::Open(context.input(0).scalar<std::string_view>()));
  SHOAL_ASSIGN_OR_RETURN(const TableReader reader,
                         TableReader::Open(checkpoint, std::move(wanted)));
  SHOAL_ASSIGN_OR_RETURN(auto contents,
                         LoadTable(reader, table->key().name, spec, context.input(1 + count), slots,
                                   [&] { table->DropContents(); }));
  return table->Replace(std::move(contents), {slots.begin(), slots.end()});
}

}  // namespace

void DefineTableFileOps(OpRegistry& ops) {
  ops.Define("ShoalSaveEmbeddings",
             "Evicts from growing tables, and writes them as a checkpoint, each before its slots. "
             "For serving, it evicts nothing and writes only the tables' rows.")
      .Origin(OpOrigin::kShoal)
      .Stateful()
      .WaitsForFiles()
      .In("prefix", DType::kString)
      .In("for_serving", DType::kBool)
      .In("handles", Repeated("N", DType::kResource))
      .CountAttr("N")
      .Attr("names", AttrKind::kStrings)
      .Shape(SaveTablesShape)
      .Cpu(SaveTables);
  WithTableAttrs(ops.Define("ShoalRestoreEmbedding",
                            "Sets one shard of a growing table, and then its slots, from a "
                            "checkpoint of any number of shards."))
      .Origin(OpOrigin::kShoal)
      .Stateful()
      .WaitsForFiles()
      .In("prefix", DType::kString)
      .In("handles", Repeated("N", DType::kResource))
      .In("initial_values", Repeated("N", "dtype"))
      .CountAttr("N")
      .Attr("stems", AttrKind::kStrings)
      .Attr("tails", AttrKind::kStrings)
      .Shape(RestoreTableShape)
      .Cpu(RestoreGrowingTable);
}

}  // namespace shoal
