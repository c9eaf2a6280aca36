#include "ops/tables/merge_chain.h"

#include <numeric>
#include <set>

#include "base/errors.h"
#include "ops/tables/table_files.h"
#include "storage/checkpoint/checkpoint_writer.h"

namespace shoal {
namespace {

Status MergeShard(const StoredCheckpoint& chain, const StoredShard& shard, DataWriter& data) {
  const std::string& name = shard.columns.front();
  SHOAL_ASSIGN_OR_RETURN(const Tensor initial_rows,
                         chain.links().front().ReadOne({StrCat(name, kInitialRowsSuffix)}));
  // Any filter that counts keys one by one keeps those that wait.
  const TableSpec spec = {.dtype = initial_rows.dtype(),
                          .dim = initial_rows.rank() == 2 ? initial_rows.dim(1) : 0,
                          .shard = shard.info.shard,
                          .num_shards = shard.info.num_shards,
                          .min_count = 1};
  SHOAL_RETURN_IF_ERROR(spec.Check());
  const Tensor zeros = Tensor::Zeros(spec.dtype, {spec.dim});
  ShardToRead wanted = {{}, spec.dtype, spec.dim, spec.shard, spec.num_shards};
  std::vector<std::pair<std::string, Tensor>> slots;
  for (const std::string& column : shard.columns) {
    if (!wanted.columns.empty()) slots.emplace_back(StrCat(slots.size()), zeros);
    wanted.columns.push_back({{column}, zeros});
  }
  SHOAL_ASSIGN_OR_RETURN(const TableReader reader,
                         TableReader::OpenSavedShard(chain, std::move(wanted)));
  TableToSave table = {.columns = std::vector<int>(shard.columns.size()), .names = shard.columns};
  std::iota(table.columns.begin(), table.columns.end(), 0);
  SHOAL_ASSIGN_OR_RETURN(table.contents, LoadTable(reader, name, spec, initial_rows, slots, [] {}));
  TableSnapshot snapshot(table.contents, table.columns);
  return WriteTable(table, snapshot, data);
}

Status MergeTensor(const StoredCheckpoint& chain, const std::string& name, const IndexEntry& entry,
                   DataWriter& data) {
  std::vector<std::optional<SliceSpec>> slices;
  for (const Region& region : entry.slices) slices.emplace_back(SliceSpec{entry.shape, region});
  if (slices.empty()) slices.emplace_back();
  for (const std::optional<SliceSpec>& slice : slices) {
    SHOAL_ASSIGN_OR_RETURN(const Tensor value, chain.ReadOne({name, slice}));
    SHOAL_ASSIGN_OR_RETURN(const int tensor, data.Declare(name, slice));
    SHOAL_RETURN_IF_ERROR(data.Write(tensor, value.shape(), 0, value));
  }
  return OkStatus();
}

}  // namespace

Status WriteMergedChain(const std::string& source, const std::string& prefix) {
  SHOAL_ASSIGN_OR_RETURN(const StoredCheckpoint chain, StoredCheckpoint::Open(source));
  SHOAL_ASSIGN_OR_RETURN(const auto shards, ListStoredShards(chain.links().front()));
  SHOAL_ASSIGN_OR_RETURN(DataWriter data, DataWriter::Create(prefix));
  std::set<std::string> of_tables;
  for (const StoredShard& shard : shards) {
    SHOAL_RETURN_IF_ERROR(MergeShard(chain, shard, data));
    of_tables.insert(shard.tensors.begin(), shard.tensors.end());
  }
  for (const auto& [name, entry] : chain.index().entries) {
    if (IsSliceKey(name) || of_tables.contains(name)) continue;
    SHOAL_RETURN_IF_ERROR(MergeTensor(chain, name, entry, data));
  }
  return FinishCheckpoint(std::move(data));
}

}  // namespace shoal
