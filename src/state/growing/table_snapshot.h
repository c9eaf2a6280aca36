#pragma once

#include <memory>
#include <vector>

#include "state/growing/shared_contents.h"

namespace shoal {

// Keys come by group, and within a group in rising order; or as they lie, and perhaps twice.
enum class KeyOrder : uint8_t { kByGroup, kAny };

// Reads a growing table in batches while steps go on updating it. The keys are settled at the
// start, and each row comes later, with its slots, count and version from one moment. A key that
// has gone by then is left out. The list of keys lies outside the memory limit. Not thread-safe.
class TableSnapshot {
 public:
  // All of the table. `columns` are those that the batches hold.
  TableSnapshot(std::shared_ptr<SharedContents> table, std::vector<int> columns,
                KeyOrder order = KeyOrder::kByGroup);
  // What has changed since the cursor, or all of the table if that is not known.
  TableSnapshot(std::shared_ptr<SharedContents> table, std::vector<int> columns,
                const ChangeCursor& cursor, KeyOrder order = KeyOrder::kByGroup);

  // Makes a later snapshot with `since` at the cursor's mark hold what changes from now on.
  static void Mark(SharedContents& table, const ChangeCursor& cursor);

  bool is_whole() const { return is_whole_; }
  // At most this many keys will come.
  KeyCounts counts() const { return {rows_.size(), waiting_.size(), removed_.size()}; }
  void LeaveOutWaiting() { waiting_ = GroupedKeys(KeyOrder::kAny); }
  // Replaces `batch` with about 1 MiB more; false at the end.
  bool Next(RowBatch& batch);

 private:
  class GroupedKeys {
   public:
    explicit GroupedKeys(KeyOrder order) : groups_(order == KeyOrder::kAny ? 1 : kNumKeyGroups) {}

    // It counts a repeated key each time until Sort.
    int64_t size() const { return size_; }
    void Reserve(int64_t total, const TableSpec& spec);
    void Add(int64_t key);
    void Sort();
    // Up to that many of the next keys.
    std::vector<int64_t> Take(size_t count);

   private:
    std::vector<std::vector<int64_t>> groups_;
    int64_t size_ = 0;
    size_t group_ = 0;
    size_t taken_from_group_ = 0;
  };

  void ListAll();
  void ListChanged(const ChangeRecord::Changes& changes);

  std::shared_ptr<SharedContents> table_;
  std::vector<int> columns_;
  bool is_whole_ = true;
  GroupedKeys rows_;
  GroupedKeys waiting_;
  GroupedKeys removed_;
};

}  // namespace shoal
