#include "state/growing/table_snapshot.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

void ClearReaderEverywhere(SharedContents& table, ChangeRecord::Readers reader) {
  for (const MapOfContents map : kBothMaps) {
    for (RowWalk walk; !walk.is_done();) {
      walk.Advance((*table.WriteInTurn().*map)(),
                   [&](RowHeader& header) { header.noted &= ~reader; });
    }
  }
}

void Clear(KeyUsage& usage) {
  usage.keys.clear();
  usage.versions.clear();
  usage.counts.clear();
}

}  // namespace

void TableSnapshot::GroupedKeys::Reserve(int64_t total, const TableSpec& spec) {
  if (groups_.size() == 1) return groups_[0].reserve(total);
  const int64_t usual = total * spec.num_shards / kNumKeyGroups;
  for (int64_t group = spec.shard; group < kNumKeyGroups; group += spec.num_shards) {
    groups_[group].reserve(usual + usual / 8);
  }
}

void TableSnapshot::GroupedKeys::Add(int64_t key) {
  groups_[groups_.size() == 1 ? 0 : GroupOfKey(key)].push_back(key);
  ++size_;
}

void TableSnapshot::GroupedKeys::Sort() {
  if (groups_.size() == 1) return;
  for (std::vector<int64_t>& keys : groups_) {
    std::ranges::sort(keys);
    const auto repeats = std::unique(keys.begin(), keys.end());
    size_ -= keys.end() - repeats;
    keys.erase(repeats, keys.end());
  }
}

std::vector<int64_t> TableSnapshot::GroupedKeys::Take(size_t count) {
  std::vector<int64_t> taken;
  while (taken.size() < count && group_ < groups_.size()) {
    const auto rest = std::span(groups_[group_]).subspan(taken_from_group_);
    const auto some = rest.first(std::min(rest.size(), count - taken.size()));
    taken.insert(taken.end(), some.begin(), some.end());
    taken_from_group_ += some.size();
    if (some.size() < rest.size()) break;
    groups_[group_++] = std::vector<int64_t>();
    taken_from_group_ = 0;
  }
  return taken;
}

TableSnapshot::TableSnapshot(std::shared_ptr<SharedContents> table, std::vector<int> columns,
                             KeyOrder order)
    : table_(std::move(table)),
      columns_(std::move(columns)),
      rows_(order),
      waiting_(order),
      removed_(order) {
  ListAll();
}

TableSnapshot::TableSnapshot(std::shared_ptr<SharedContents> table, std::vector<int> columns,
                             const ChangeCursor& cursor, KeyOrder order)
    : table_(std::move(table)),
      columns_(std::move(columns)),
      rows_(order),
      waiting_(order),
      removed_(order) {
  const ChangeRecord::Changes changes = table_->Write()->changes().Take(cursor);
  is_whole_ = changes.is_whole;
  if (is_whole_) {
    ClearReaderEverywhere(*table_, changes.reader);
    ListAll();
  } else {
    ListChanged(changes);
  }
}

void TableSnapshot::Mark(SharedContents& table, const ChangeCursor& cursor) {
  const ChangeRecord::Readers reader = table.Write()->changes().Take(cursor).reader;
  ClearReaderEverywhere(table, reader);
}

void TableSnapshot::ListAll() {
  for (const MapOfContents map : kBothMaps) {
    GroupedKeys& keys = map == &TableContents::rows ? rows_ : waiting_;
    const int64_t size = (*table_->Read().*map)().size();
    keys.Reserve(size, table_->spec());
    for (RowWalk walk; !walk.is_done();) {
      walk.Advance((*table_->Read().*map)(),
                   [&](const RowHeader& header) { keys.Add(header.key); });
    }
    keys.Sort();
  }
}

void TableSnapshot::ListChanged(const ChangeRecord::Changes& changes) {
  constexpr int64_t kStretchKeys = 1024;
  std::vector<int64_t> rows(kStretchKeys);
  for (auto next = changes.keys.begin(); next != changes.keys.end();) {
    const std::vector<int64_t> keys(next, next + std::min(kStretchKeys, changes.keys.end() - next));
    next += std::ssize(keys);
    const auto contents = table_->WriteInTurn();
    contents->rows().FindAll(keys, 0, rows.data());
    for (size_t i = 0; i < keys.size(); ++i) {
      if (rows[i] != RowMap::kNoRow) {
        contents->rows()[rows[i]].noted &= ~changes.reader;
        rows_.Add(keys[i]);
      } else if (const uint32_t entry = contents->waiting().Find(keys[i]);
                 entry != RowMap::kNoRow) {
        contents->waiting()[entry].noted &= ~changes.reader;
        waiting_.Add(keys[i]);
      } else {
        removed_.Add(keys[i]);
      }
    }
  }
  for (GroupedKeys* keys : {&rows_, &waiting_, &removed_}) keys->Sort();
}

bool TableSnapshot::Next(RowBatch& batch) {
  constexpr size_t kBatchBytes = size_t{1} << 20;
  constexpr size_t kBatchKeys = 8192;
  const size_t row_bytes = columns_.size() * table_->spec().row_bytes();
  const std::vector<int64_t> rows =
      rows_.Take(std::clamp<size_t>(kBatchBytes / row_bytes, 1, kBatchKeys));
  const std::vector<int64_t> waiting = waiting_.Take(kBatchKeys);
  batch.removed = removed_.Take(kBatchKeys);
  Clear(batch.rows);
  Clear(batch.waiting);
  for (std::string& column : batch.columns) column.clear();
  table_->Read()->CopyRows(rows, columns_, batch);
  table_->Read()->CopyWaiting(waiting, batch);
  return !rows.empty() || !waiting.empty() || !batch.removed.empty();
}

}  // namespace shoal
