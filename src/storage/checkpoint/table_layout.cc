#include "storage/checkpoint/table_layout.h"

#include "base/errors.h"
#include "tensor/row_batch.h"

namespace shoal {
namespace {

constexpr int64_t kTableFormat = 1;

void ListTensors(const CheckpointIndex& index, const std::string& column, StoredShard& shard) {
  std::vector<std::string_view> suffixes = {kValuesSuffix, kChecksumsSuffix, kInitialRowsSuffix,
                                            kSlotNamesSuffix, kInfoSuffix};
  for (const KeySuffixes& kind : {kRowSuffixes, kWaitingSuffixes, kRemovedSuffixes}) {
    suffixes.insert(suffixes.end(), {kind.keys, kind.versions, kind.counts, kind.offsets});
  }
  for (const std::string_view suffix : suffixes) {
    std::string name = StrCat(column, suffix);
    if (!suffix.empty() && index.entries.contains(name)) shard.tensors.push_back(std::move(name));
  }
}

}  // namespace

std::string ColumnName::InPart(std::optional<int64_t> part) const {
  return part ? StrCat(stem, "/part_", *part, tail) : stem + tail;
}

Tensor TableInfo::Encode() const {
  return Tensor::Vector<int64_t>({kTableFormat, shard, num_shards, next_step, is_whole ? 1 : 0});
}

Result<std::optional<TableInfo>> TableInfo::Read(const StoredCheckpoint& link,
                                                 const std::string& name) {
  const std::string key = StrCat(name, kInfoSuffix);
  if (!link.index().entries.contains(key)) return std::optional<TableInfo>();
  SHOAL_ASSIGN_OR_RETURN(const Tensor stored, link.ReadOne({key, {}, DType::kInt64}));
  const std::span<const int64_t> numbers = stored.values<int64_t>();
  if (!numbers.empty() && numbers[0] > kTableFormat) {
    return Unimplemented("the table '", name, "' in checkpoint '", link.prefix(), "' has format ",
                         numbers[0], ", which needs a later release");
  }
  if (numbers.size() < 5 || numbers[1] < 0 || numbers[1] >= numbers[2] ||
      numbers[2] > kNumKeyGroups || numbers[3] < 0) {
    return DataLoss("'", key, "' in checkpoint '", link.prefix(), "' is malformed");
  }
  return std::optional(TableInfo{numbers[1], numbers[2], numbers[3], numbers[4] != 0});
}

Result<std::vector<StoredShard>> ListStoredShards(const StoredCheckpoint& link) {
  std::vector<StoredShard> shards;
  for (const auto& [key, entry] : link.index().entries) {
    if (!key.ends_with(kSlotNamesSuffix) || IsSliceKey(key)) continue;
    const std::string name = key.substr(0, key.size() - kSlotNamesSuffix.size());
    SHOAL_ASSIGN_OR_RETURN(const std::optional<TableInfo> info, TableInfo::Read(link, name));
    if (!info) continue;
    StoredShard& shard = shards.emplace_back(StoredShard{.columns = {name}, .info = *info});
    SHOAL_ASSIGN_OR_RETURN(const Tensor slots, link.ReadOne({key, {}, DType::kString}));
    for (const std::string_view slot : slots.strings()) shard.columns.emplace_back(slot);
    for (const std::string& column : shard.columns) ListTensors(link.index(), column, shard);
  }
  return shards;
}

}  // namespace shoal
