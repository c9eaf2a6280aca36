#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_limit.h"
#include "data/column.h"

namespace shoal::data {

// A dataset's element: one tensor for each component.
using Element = std::vector<Tensor>;

// A file that elements are read from, as messages name it.
struct SourceFile {
  std::string path;
  // What the file is counted in: "line" or "record".
  std::string_view unit;
};

// Where an element was read.
struct Origin {
  // Null if it is not known.
  std::shared_ptr<const SourceFile> file;
  // Counted from 1.
  int64_t number = 0;
};

// One or more consecutive elements of a dataset, held by column. Iterators pass on runs rather than
// elements, so that the cost of a call is shared by many. Copies and parts of a run share its
// memory, which counts against the limit: making one may throw Error(kResourceExhausted).
class Run {
 public:
  // Has no elements.
  Run() = default;
  explicit Run(Element element);
  // `first` is the first element's origin. The others follow it in the file.
  Run(std::vector<Column> columns, int64_t size, Origin first = {});
  // Copies the elements into one run, unless it is given only one. Throws Error(kInvalidArgument)
  // if their components differ in number or type.
  static Run Join(std::span<const Run> runs);

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int width() const { return static_cast<int>(block_->columns.size()); }
  // An estimate.
  size_t bytes() const { return empty() ? 0 : block_->row_bytes * size_; }

  Element At(int64_t index) const;
  Column column(int component) const;
  std::vector<Column> columns() const;
  Run Slice(int64_t begin, int64_t count) const;
  // Removes and returns the first `most` elements, or all that there are.
  Run TakeFront(int64_t most);

  // Other values for the same elements, which keep their origins.
  Run With(std::vector<Column> columns) const;
  Run With(Element element) const;
  // One element that is a batch of these, and remembers their origins.
  Run AsBatch(Element batch) const;
  // Whether it is such a batch with origins, which a Join would forget.
  bool is_traced_batch() const { return block_->batched_rows != 0 && !block_->origins.empty(); }
  // The same elements, pinning little more memory than they need.
  Run Kept() const;
  // For a holder of single elements: whether most of those that this one pins have been dropped.
  bool pins_mostly_waste() const { return 4 * block_.use_count() < block_->size; }

  // `failure`, which came of working on the element at `index`, with its file and line if known.
  Status Locate(const Status& failure, int64_t index) const;

 private:
  // From `row` on, the rows follow one another in a file.
  struct Stretch {
    int64_t row;
    Origin origin;
  };
  using Origins = std::vector<Stretch>;
  struct Block {
    std::vector<Column> columns;
    int64_t size = 0;
    size_t row_bytes = 0;
    Origins origins;
    // If not 0, the block is one batch of this many rows, and `origins` are theirs.
    int64_t batched_rows = 0;
    MemoryCharge charge;
  };

  explicit Run(Block block);
  // Appends the origins of these elements, as those of the rows from `row` on.
  void AddOrigins(int64_t row, Origins& origins) const;
  Origin OriginOf(int64_t row) const;

  std::shared_ptr<const Block> block_;
  int64_t begin_ = 0;
  int64_t size_ = 0;
};

}  // namespace shoal::data
