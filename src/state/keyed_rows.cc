#include "state/keyed_rows.h"

#include <algorithm>
#include <array>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "state/key_index.h"
#include "tensor/elements.h"

namespace shoal {

KeyedRows::KeyedRows(DType key_dtype, DType value_dtype, int64_t width)
    : key_dtype_(key_dtype),
      width_(width),
      index_(KeyIndex::For(key_dtype)),
      values_(value_dtype, {0, width}) {}

KeyedRows::~KeyedRows() = default;

size_t KeyedRows::bytes() const { return index_->bytes() + ContentBytes(values_); }

int64_t KeyedRows::max_row_bytes() const {
  const auto each = static_cast<int64_t>(ElementStride(values_.dtype()) + longest_string_);
  return MultiplySizes(width_, each);
}

bool KeyedRows::HasRoomFor(int64_t count) const {
  return size() + count <= values_.dim(0) && index_->HasRoomFor(count);
}

void KeyedRows::Find(const Tensor& keys, const Tensor& defaults, Tensor& result) const {
  constexpr int64_t kBlock = 256;
  constexpr int64_t kBytesAsSlowAsAProbe = 128;
  const RowCopier copy(result, width_);
  const int64_t row_bytes = copy.row_bytes();
  const int64_t default_step = defaults.size() == width_ ? 0 : row_bytes;
  const int64_t grain = GrainOf(kBytesAsSlowAsAProbe + row_bytes);
  ParallelFor(keys.size(), grain, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kBlock> rows;
    const char* const held = BytesOf(values_);
    char* const out = MutableBytesOf(result);
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      index_->Find(keys, first, std::span(rows).first(count));
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t row = rows[i - first];
        copy(out + i * row_bytes, row == KeyIndex::kMissing ? BytesOf(defaults) + i * default_step
                                                            : held + row * row_bytes);
      }
    }
  });
}

void KeyedRows::ReserveRows(int64_t count) {
  if (count <= values_.dim(0)) return;
  Tensor larger(values_.dtype(), {std::max(count, 2 * values_.dim(0)), width_});
  CopyElements(values_, 0, larger, 0, num_rows_ * width_);
  values_ = std::move(larger);
}

void KeyedRows::Insert(const Tensor& keys, const Tensor& values) {
  CountedVector<int64_t> rows(keys.size());
  index_->Find(keys, 0, rows);
  ReserveRows(size() + std::ranges::count(rows, KeyIndex::kMissing));
  Overwrite(values_, values, 1, [&] {
    index_->AddMissing(keys, rows, [&] {
      if (free_rows_.empty()) return num_rows_++;
      const int64_t row = free_rows_.back();
      free_rows_.pop_back();
      return row;
    });
    const RowCopier copy(values_, width_);
    for (size_t i = 0; i < rows.size(); ++i) {
      copy(MutableBytesOf(values_) + rows[i] * copy.row_bytes(),
           BytesOf(values) + i * copy.row_bytes());
    }
  });
  if (values.dtype() != DType::kString) return;
  for (const TensorString& text : values.strings()) {
    longest_string_ = std::max(longest_string_, text.size());
  }
}

void KeyedRows::Remove(const Tensor& keys) {
  const size_t most = free_rows_.size() + std::min(keys.size(), size());
  if (most > free_rows_.capacity()) free_rows_.reserve(std::max(most, 2 * free_rows_.size()));
  index_->Remove(keys, [&](int64_t row) { free_rows_.push_back(row); });
}

CountedVector<int64_t> KeyedRows::SortedFreeRows() const {
  CountedVector<int64_t> rows = free_rows_;
  std::ranges::sort(rows);
  return rows;
}

Tensor KeyedRows::ExportKeys() const {
  const CountedVector<int64_t> gaps = SortedFreeRows();
  Tensor keys(key_dtype_, {size()});
  index_->Export(
      [&](int64_t row) { return row - (std::ranges::lower_bound(gaps, row) - gaps.begin()); },
      keys);
  return keys;
}

KeysAndValues KeyedRows::Export() const {
  KeysAndValues all = {ExportKeys(), Tensor(values_.dtype(), {size(), width_})};
  CountedVector<int64_t> gaps = SortedFreeRows();
  gaps.push_back(num_rows_);
  for (int64_t i = 0, row = 0; i < std::ssize(gaps); row = gaps[i++] + 1) {
    CopyElements(values_, row * width_, all.values, (row - i) * width_, (gaps[i] - row) * width_);
  }
  return all;
}

}  // namespace shoal
