#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/memory_limit.h"
#include "state/change_record.h"
#include "state/growing/pages.h"
#include "state/growing/row_index.h"

namespace shoal {

// What each row begins with. The key lies next to the values, as a look-up reads only those two.
struct RowHeader {
  static constexpr int64_t kMaxCount = (int64_t{1} << 55) - 1;

  char* payload() { return reinterpret_cast<char*>(this + 1); }
  const char* payload() const { return reinterpret_cast<const char*>(this + 1); }
  // Counts stop at kMaxCount, and never fall.
  void AddToCount(int64_t more) {
    count = std::min(count + std::clamp<int64_t>(more, 0, kMaxCount), kMaxCount);
  }

  int64_t version;
  int64_t count : 56;
  ChangeRecord::Readers noted;
  int64_t key;
};
static_assert(sizeof(RowHeader) == 24);

// Rows of one size, by key. They lie end to end and are numbered from 0, so a row's number and its
// address last only until the next change. Its memory counts against the memory limit. Its const
// methods may run at the same time.
class RowMap {
 public:
  static constexpr uint32_t kNoRow = RowIndex::kNoRow;
  // A checkpoint counts a shard's rows in an int32.
  static constexpr int64_t kMaxRows = INT32_MAX;

  explicit RowMap(size_t payload_bytes) : stride_(StrideFor(payload_bytes)) {}

  int64_t size() const { return size_; }
  // From one row to the next.
  size_t stride() const { return stride_; }
  size_t bytes() const { return pages_.size() + index_.bytes(); }
  RowHeader& operator[](int64_t row) const {
    return *reinterpret_cast<RowHeader*>(pages_.data() + row * stride_);
  }

  [[gnu::always_inline]] void Prefetch(int64_t key) const { index_.Prefetch(index_.HashOf(key)); }
  uint32_t Find(int64_t key) const {
    return index_.Find(index_.HashOf(key), [&](uint32_t row) { return (*this)[row].key == key; });
  }
  // Find for many keys, whose cache misses overlap. It also asks for that much of each payload.
  void FindAll(std::span<const int64_t> keys, size_t wanted_bytes, int64_t* rows) const;

  // Makes room for that many more rows, or fails with kResourceExhausted. `table` is for the error.
  Status Reserve(int64_t more, std::string_view table);
  // There must be room, and no row with that key. The payload is not set.
  uint32_t Insert(int64_t key);
  // The last row takes its place.
  void Erase(uint32_t row);
  // Gives back the memory that the rows do not need.
  void Trim();
  // Lengthens each payload. Its first bytes stay, and the others are not set.
  Status Widen(size_t payload_bytes, std::string_view table);

 private:
  static size_t StrideFor(size_t payload_bytes) {
    return sizeof(RowHeader) + (payload_bytes + 7) / 8 * 8;
  }
  Status Grow(size_t bytes, std::string_view table);
  void UpdateCharge();

  size_t stride_;
  int64_t size_ = 0;
  PageRun pages_;
  RowIndex index_;
  MemoryCharge charge_;
};

}  // namespace shoal
