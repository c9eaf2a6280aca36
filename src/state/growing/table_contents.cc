#include "state/growing/table_contents.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"

namespace shoal {
namespace {

constexpr uint32_t kNoRow = RowMap::kNoRow;

const TableSpec& CheckedSpec(const TableSpec& spec) {
  spec.Check().ThrowIfError();
  return spec;
}

// A table's own copy of them. Rows that are all equal, as a constant initializer gives, are one.
Tensor KeptInitialRows(const TableSpec& spec, const Tensor& rows) {
  if (rows.dtype() != spec.dtype || rows.rank() != 2 || rows.dim(0) < 1 ||
      rows.dim(1) != spec.dim) {
    throw Error(InvalidArgument("a table's initial rows must be ", spec.dtype, "[n,", spec.dim,
                                "] with n above 0, not ", rows.dtype(), rows.shape()));
  }
  const size_t rest = rows.byte_size() - spec.row_bytes();
  const bool are_equal = std::memcmp(BytesOf(rows), BytesOf(rows) + spec.row_bytes(), rest) == 0;
  return rows.Rows(0, are_equal ? 1 : rows.dim(0)).Copy();
}

void AppendUsage(const RowHeader& header, KeyUsage& usage) {
  usage.keys.push_back(header.key);
  usage.versions.push_back(header.version);
  usage.counts.push_back(header.count);
}

void SetUsage(const KeyUsage& usage, size_t i, RowHeader& header) {
  header.version = std::max(usage.versions[i], kNoStep);
  header.count = 0;
  header.AddToCount(usage.counts[i]);
}

}  // namespace

TableContents::TableContents(std::string name, const TableSpec& spec, const Tensor& initial_rows)
    : name_(std::move(name)),
      spec_(CheckedSpec(spec)),
      initial_rows_(KeptInitialRows(spec, initial_rows)),
      absent_rows_(initial_rows_),
      rows_(spec.row_bytes()) {
  if (!spec.has_filter()) return;
  absent_rows_ =
      Filled(Converted(Tensor::Scalar(spec.unadmitted_value), spec.dtype), {1, spec.dim});
  if (spec.filter_counters > 0) {
    filter_.emplace(spec.filter_counters, spec.filter_hashes, spec.min_count);
  }
}

int64_t TableContents::PlaceAmong(const Tensor& rows, int64_t key) {
  const int64_t count = rows.dim(0);
  if ((count & (count - 1)) == 0) return key & (count - 1);
  const int64_t remainder = key % count;
  return remainder < 0 ? remainder + count : remainder;
}

size_t TableContents::bytes() const {
  return growing_bytes() + initial_rows_.byte_size() + (filter_ ? filter_->bytes() : 0);
}

std::optional<int> TableContents::FindSlot(std::string_view name) const {
  const auto found = std::ranges::find(slots_, name, &Slot::name);
  if (found == slots_.end()) return std::nullopt;
  return 1 + static_cast<int>(found - slots_.begin());
}

Status TableContents::ResetSlot(const std::string& name, const Tensor& initial_row) {
  if (initial_row.dtype() != spec_.dtype || initial_row.shape() != Shape{spec_.dim}) {
    return InvalidArgument("the slot '", name, "' must start as ", spec_.dtype, "[", spec_.dim,
                           "], like a row of its table, not as ", initial_row.dtype(),
                           initial_row.shape());
  }
  const size_t bytes = spec_.row_bytes();
  const int column = FindSlot(name).value_or(1 + slots_.size());
  Tensor kept = initial_row.Reshaped({1, spec_.dim}).Copy();
  if (std::cmp_greater(column, slots_.size())) {
    SHOAL_RETURN_IF_ERROR(rows_.Widen(payload_bytes() + bytes, name_));
    slots_.push_back({name});
  }
  slots_[column - 1].initial_row = std::move(kept);
  for (int64_t row = 0; row < rows_.size(); ++row) {
    std::memcpy(rows_[row].payload() + column * bytes, initial_row.raw(), bytes);
  }
  changes_.NoteAll();
  return OkStatus();
}

Status TableContents::CheckShard(int64_t key) const {
  if (spec_.num_shards == 1 || GroupOfKey(key) % spec_.num_shards == spec_.shard) return OkStatus();
  return InvalidArgument("the key ", key, " belongs in shard ", GroupOfKey(key) % spec_.num_shards,
                         " of its table, not in '", name_, "'");
}

Result<IndexList> TableContents::Touch(std::span<const int64_t> keys, const UpdateUsage& usage) {
  constexpr int64_t kKeysPerGrain = 2048;
  if (!usage.counts.empty() && usage.counts.size() != keys.size()) {
    return InvalidArgument("an update has ", usage.counts.size(), " counts for ", keys.size(),
                           " keys");
  }
  IndexList rows(keys.size());
  ParallelFor(std::ssize(keys), kKeysPerGrain, [&](int64_t begin, int64_t end) {
    rows_.FindAll(keys.subspan(begin, end - begin), payload_bytes(), &rows[begin]);
  });
  ScratchVector<size_t> absent;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (rows[i] != kNoRow) continue;
    SHOAL_RETURN_IF_ERROR(CheckShard(keys[i]));
    absent.push_back(i);
  }
  SHOAL_RETURN_IF_ERROR(rows_.Reserve(std::ssize(absent), name_));
  if (counts_exactly()) SHOAL_RETURN_IF_ERROR(waiting_.Reserve(std::ssize(absent), name_));

  if (usage.step >= 0) next_step_ = std::min(usage.step, INT64_MAX - 1) + 1;
  const auto count_of = [&](size_t i) {
    return usage.counts.empty() ? usage.usual_count : std::max<int64_t>(usage.counts[i], 0);
  };
  for (const size_t i : absent) {
    rows[i] = rows_.Find(keys[i]);
    if (rows[i] == kNoRow) rows[i] = Admit(keys[i], count_of(i));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (rows[i] == kNoRow) continue;
    RowHeader& header = rows_[rows[i]];
    header.AddToCount(count_of(i));
    header.version = next_step_ - 1;
    changes_.Note(header.key, header.noted);
  }
  if (spec_.has_filter()) {
    // The update that admits a key applies in full, even if the key comes several times in it.
    for (const size_t i : absent) {
      if (rows[i] == kNoRow) rows[i] = rows_.Find(keys[i]);
    }
  }
  constexpr size_t kShortList = 1 << 16;
  changes_.DropListsFrom(kShortList + 2 * (rows_.size() + waiting_.size()));
  return rows;
}

uint32_t TableContents::Admit(int64_t key, int64_t count) {
  if (!spec_.has_filter()) return MakeRow(key);
  if (count == 0) return kNoRow;
  int64_t earlier = 0;
  if (filter_) {
    const int64_t total = filter_->Add(key, count);
    if (total < spec_.min_count) return kNoRow;
    earlier = total - count;
  } else {
    uint32_t entry = waiting_.Find(key);
    earlier = entry == kNoRow ? 0 : waiting_[entry].count;
    if (count < spec_.min_count - earlier) {
      if (entry == kNoRow) entry = waiting_.Insert(key);
      waiting_[entry].AddToCount(count);
      waiting_[entry].version = next_step_ - 1;
      changes_.Note(key, waiting_[entry].noted);
      return kNoRow;
    }
    if (entry != kNoRow) waiting_.Erase(entry);
  }
  const uint32_t row = MakeRow(key);
  rows_[row].AddToCount(earlier);
  return row;
}

uint32_t TableContents::MakeRow(int64_t key) {
  const uint32_t row = rows_.Insert(key);
  const size_t bytes = spec_.row_bytes();
  char* const payload = rows_[row].payload();
  std::memcpy(payload, BytesOf(initial_rows_) + PlaceAmong(initial_rows_, key) * bytes, bytes);
  for (size_t i = 0; i < slots_.size(); ++i) {
    std::memcpy(payload + (1 + i) * bytes, slots_[i].initial_row.raw(), bytes);
  }
  return row;
}

KeyUsage TableContents::UsageOf(std::span<const int64_t> keys) const {
  KeyUsage usage;
  for (const int64_t key : keys) {
    if (const uint32_t row = rows_.Find(key); row != kNoRow) {
      AppendUsage(rows_[row], usage);
    } else if (const uint32_t entry = waiting_.Find(key); entry != kNoRow) {
      AppendUsage(waiting_[entry], usage);
    } else {
      AppendUsage({.version = kNoStep, .count = filter_ ? filter_->CountOf(key) : 0, .key = key},
                  usage);
    }
  }
  return usage;
}

void TableContents::RemoveFrom(RowMap& map, int64_t key) {
  const uint32_t row = map.Find(key);
  if (row == kNoRow) return;
  changes_.Note(key, map[row].noted);
  map.Erase(row);
}

void TableContents::Remove(int64_t key) {
  RemoveFrom(rows_, key);
  RemoveFrom(waiting_, key);
}

void TableContents::Trim() {
  rows_.Trim();
  waiting_.Trim();
}

void TableContents::Date(RowHeader& header) {
  header.version = next_step_ - 1;
  changes_.Note(header.key, header.noted);
}

void TableContents::CopyRows(std::span<const int64_t> keys, std::span<const int> columns,
                             RowBatch& batch) const {
  constexpr size_t kBlockKeys = 256;
  const size_t bytes = spec_.row_bytes();
  batch.columns.resize(columns.size());
  for (std::string& column : batch.columns) column.reserve(column.size() + keys.size() * bytes);
  for (auto* list : {&batch.rows.keys, &batch.rows.versions, &batch.rows.counts}) {
    list->reserve(list->size() + keys.size());
  }
  int64_t rows[kBlockKeys];
  for (size_t first = 0; first < keys.size(); first += kBlockKeys) {
    const auto block = keys.subspan(first, std::min(kBlockKeys, keys.size() - first));
    rows_.FindAll(block, payload_bytes(), rows);
    for (const int64_t row : std::span(rows, block.size())) {
      if (row == kNoRow) continue;
      AppendUsage(rows_[row], batch.rows);
      for (size_t i = 0; i < columns.size(); ++i) {
        batch.columns[i].append(rows_[row].payload() + columns[i] * bytes, bytes);
      }
    }
  }
}

void TableContents::CopyWaiting(std::span<const int64_t> keys, RowBatch& batch) const {
  IndexList entries(keys.size());
  waiting_.FindAll(keys, 0, entries.data());
  for (const int64_t entry : entries) {
    if (entry != kNoRow) AppendUsage(waiting_[entry], batch.waiting);
  }
}

Status TableContents::Load(const RowBatch& batch) {
  SHOAL_RETURN_IF_ERROR(rows_.Reserve(std::ssize(batch.rows.keys), name_));
  if (counts_exactly()) {
    SHOAL_RETURN_IF_ERROR(waiting_.Reserve(std::ssize(batch.waiting.keys), name_));
  }
  changes_.NoteAll();
  const size_t bytes = spec_.row_bytes();
  constexpr size_t kBlockKeys = 256;
  int64_t rows[kBlockKeys];
  for (size_t i = 0; i < batch.rows.keys.size(); ++i) {
    if (i % kBlockKeys == 0) {
      const auto rest = std::span(batch.rows.keys).subspan(i);
      rows_.FindAll(rest.first(std::min(kBlockKeys, rest.size())), payload_bytes(), rows);
    }
    const int64_t key = batch.rows.keys[i];
    if (waiting_.size() > 0) RemoveFrom(waiting_, key);
    // A key may come twice in a block.
    const int64_t found = rows[i % kBlockKeys] == kNoRow ? rows_.Find(key) : rows[i % kBlockKeys];
    RowHeader& header = rows_[found == kNoRow ? rows_.Insert(key) : found];
    SetUsage(batch.rows, i, header);
    for (size_t column = 0; column <= slots_.size(); ++column) {
      batch.columns[column].copy(header.payload() + column * bytes, bytes, i * bytes);
    }
  }
  for (size_t i = 0; i < batch.waiting.keys.size(); ++i) {
    const int64_t key = batch.waiting.keys[i];
    Remove(key);
    if (counts_exactly()) SetUsage(batch.waiting, i, waiting_[waiting_.Insert(key)]);
    if (filter_) {
      const int64_t count = std::max<int64_t>(batch.waiting.counts[i], 0);
      filter_->Add(key, std::max<int64_t>(count - filter_->CountOf(key), 0));
    }
  }
  for (const int64_t key : batch.removed) Remove(key);
  return OkStatus();
}

}  // namespace shoal
