#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "base/function_ref.h"
#include "state/growing/table_contents.h"
#include "state/growing/writer_first_mutex.h"

namespace shoal {

// A table's contents, which can be reached only under their lock. A save or an eviction holds on to
// these, so it is not disturbed if the table gets others meanwhile. Thread-safe.
class SharedContents {
 public:
  template <typename Lock, typename Contents>
  class Access {
   public:
    Access(WriterFirstMutex& mutex, Contents& contents) : lock_(mutex), contents_(&contents) {}
    Contents* operator->() const { return contents_; }
    Contents& operator*() const { return *contents_; }

   private:
    Lock lock_;
    Contents* contents_;
  };
  using Reading = Access<std::shared_lock<WriterFirstMutex>, const TableContents>;
  using Writing = Access<std::unique_lock<WriterFirstMutex>, TableContents>;

  // Throws as TableContents does.
  SharedContents(std::string name, const TableSpec& spec, const Tensor& initial_rows)
      : contents_(std::move(name), spec, initial_rows) {}

  const TableSpec& spec() const { return contents_.spec(); }
  Reading Read() const { return {mutex_, contents_}; }
  Writing Write() { return {mutex_, contents_}; }
  // For a loop of writes. It queues as a reader first, so it cannot overtake those who wait.
  Writing WriteInTurn() {
    Read();
    return Write();
  }

  // One eviction runs at a time, under this. It is taken before the contents' lock.
  std::mutex eviction_mutex;
  std::atomic<bool> is_eviction_scheduled = false;
  // How many rows have been evicted.
  std::atomic<int64_t> evictions = 0;

 private:
  mutable WriterFirstMutex mutex_;
  TableContents contents_;
};

// Which of a table's two maps a walk is over.
using MapOfContents = const RowMap& (TableContents::*)() const;
inline constexpr MapOfContents kBothMaps[] = {&TableContents::rows, &TableContents::waiting};

// The place of a walk over a map that others change between its stretches. It meets every row that
// is there throughout at least once, since it goes backwards and a row only ever moves that way.
class RowWalk {
 public:
  bool is_done() const { return end_ == 0; }
  // Visits the next rows, few enough to hold a lock for.
  void Advance(const RowMap& map, FunctionRef<void(RowHeader&)> visit) {
    constexpr int64_t kStretchRows = 2048;
    const int64_t end = std::min(end_, map.size());
    end_ = std::max<int64_t>(end - kStretchRows, 0);
    for (int64_t row = end_; row < end; ++row) visit(map[row]);
  }

 private:
  int64_t end_ = RowMap::kMaxRows;
};

}  // namespace shoal
