#include "storage/checkpoint/table_reader.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "storage/checkpoint/stored_column.h"

namespace shoal {
namespace {

// About how much is read at a time, unless one group is larger.
constexpr uint64_t kGroupRunBytes = uint64_t{1} << 20;

bool HasColumn(const StoredCheckpoint& link, const std::string& name) {
  return link.index().entries.contains(StrCat(name, kRowSuffixes.keys));
}

Status MissingColumn(const StoredCheckpoint& link, const std::string& name) {
  return NotFound("Key ", name, kRowSuffixes.keys, " not found in checkpoint '", link.prefix(),
                  "': it has no such embedding table, shard or slot");
}

// The slot's rows for `keys`, in their order.
std::string AlignedRows(const std::vector<int64_t>& keys, RowBatch slot, const Tensor& missing) {
  if (slot.rows.keys == keys) return std::move(slot.columns.front());
  std::unordered_map<int64_t, size_t> places;
  for (size_t i = 0; i < slot.rows.keys.size(); ++i) places[slot.rows.keys[i]] = i;
  const size_t bytes = missing.byte_size();
  std::string rows;
  for (const int64_t key : keys) {
    const auto found = places.find(key);
    rows.append(
        found == places.end() ? missing.data<char>() : &slot.columns.front()[found->second * bytes],
        bytes);
  }
  return rows;
}

Status ReadOwnGroups(const ShardToRead& wanted, const std::vector<StoredColumn>& columns,
                     FunctionRef<Status(const RowBatch&)> take) {
  for (int first = 0, end = 0; first < kNumKeyGroups; first = end) {
    uint64_t bytes = 0;
    for (; end < kNumKeyGroups && bytes < kGroupRunBytes; ++end) {
      uint64_t size = 0;
      for (const StoredColumn& column : columns) size += column.SizeOfGroup(end);
      if (size > 0 && end % wanted.num_shards != wanted.shard) break;
      bytes += size;
    }
    if (bytes == 0) {
      ++end;
      continue;
    }
    SHOAL_ASSIGN_OR_RETURN(RowBatch batch, columns.front().Read(first, end));
    for (size_t i = 1; i < columns.size(); ++i) {
      SHOAL_ASSIGN_OR_RETURN(RowBatch slot, columns[i].Read(first, end));
      batch.columns.push_back(
          AlignedRows(batch.rows.keys, std::move(slot), wanted.columns[i].missing_row));
    }
    SHOAL_RETURN_IF_ERROR(take(batch));
  }
  return OkStatus();
}

}  // namespace

Result<TableReader> TableReader::Open(const StoredCheckpoint& checkpoint, ShardToRead wanted) {
  const StoredCheckpoint& full = checkpoint.links().front();
  const ColumnName name = wanted.columns.front().name;
  const bool is_partitioned = HasColumn(full, name.InPart(0));
  const std::string first = name.InPart(is_partitioned ? std::optional(0) : std::nullopt);
  if (!HasColumn(full, first)) return MissingColumn(full, first);
  SHOAL_ASSIGN_OR_RETURN(const std::optional<TableInfo> info, TableInfo::Read(full, first));
  int64_t parts = info ? info->num_shards : 1;
  if (!is_partitioned && parts > 1) {
    return InvalidArgument("'", first, "' in checkpoint '", full.prefix(), "' is only one of the ",
                           parts, " shards of a table");
  }
  while (!info && is_partitioned && HasColumn(full, name.InPart(parts))) ++parts;

  TableReader reader(std::move(wanted));
  // Group g was saved in part g % parts, so no other part has one of this shard's groups.
  const int64_t step = std::gcd(parts, reader.wanted_.num_shards);
  for (int64_t part = reader.wanted_.shard % step; part < parts; part += step) {
    SHOAL_RETURN_IF_ERROR(
        reader.AddPart(checkpoint, is_partitioned ? std::optional(part) : std::nullopt));
  }
  return reader;
}

Result<TableReader> TableReader::OpenSavedShard(const StoredCheckpoint& checkpoint,
                                                ShardToRead wanted) {
  TableReader reader(std::move(wanted));
  SHOAL_RETURN_IF_ERROR(reader.AddPart(checkpoint, std::nullopt));
  return reader;
}

// The part is read from the last link that holds it whole.
Status TableReader::AddPart(const StoredCheckpoint& checkpoint, std::optional<int64_t> part) {
  const std::span<const StoredCheckpoint> links = checkpoint.links();
  const std::string name = wanted_.columns.front().name.InPart(part);
  size_t start = links.size() - 1;
  for (;; --start) {
    SHOAL_ASSIGN_OR_RETURN(const std::optional<TableInfo> info,
                           TableInfo::Read(links[start], name));
    if (!info && start > 0) return MissingColumn(links[start], name);
    if (info && start + 1 == links.size()) next_step_ = std::max(next_step_, info->next_step);
    if (start == 0 || info->is_whole) break;
  }
  const std::string initial_rows = StrCat(name, kInitialRowsSuffix);
  for (const ColumnToRead& column : wanted_.columns) {
    const std::string column_name = column.name.InPart(part);
    if (!HasColumn(links[start], column_name)) return MissingColumn(links[start], column_name);
  }
  for (const StoredCheckpoint& link : links.subspan(start)) {
    SHOAL_RETURN_IF_ERROR(CheckColumns(sources_.emplace_back(Source{&link, part})));
  }
  if (!initial_rows_.has_value() && links[start].index().entries.contains(initial_rows)) {
    SHOAL_ASSIGN_OR_RETURN(initial_rows_, links[start].ReadOne({initial_rows}));
  }
  return OkStatus();
}

Status TableReader::CheckColumns(const Source& source) const {
  const auto& entries = source.link->index().entries;
  for (const ColumnToRead& column : wanted_.columns) {
    const std::string name = column.name.InPart(source.part);
    const auto values = entries.find(StrCat(name, kValuesSuffix));
    if (values == entries.end()) continue;
    const IndexEntry& entry = values->second;
    if (entry.dtype() != wanted_.dtype || entry.shape.rank() != 2 ||
        entry.shape.dim(1) != wanted_.dim) {
      return InvalidArgument("'", name, "' in checkpoint '", source.link->prefix(),
                             "' has the rows ", entry.type_name(), entry.shape, ", not ",
                             wanted_.dtype, "[n,", wanted_.dim, "]");
    }
  }
  return OkStatus();
}

Status TableReader::ReadAll(FunctionRef<Status(const RowBatch&)> take) const {
  for (const Source& source : sources_) {
    std::vector<StoredColumn> columns;
    for (const ColumnToRead& column : wanted_.columns) {
      SHOAL_ASSIGN_OR_RETURN(StoredColumn opened,
                             StoredColumn::Open(*source.link, column.name.InPart(source.part)));
      columns.push_back(std::move(opened));
    }
    SHOAL_RETURN_IF_ERROR(ReadOwnGroups(wanted_, columns, take));
  }
  return OkStatus();
}

}  // namespace shoal
