#pragma once

#include <cstdint>
#include <memory>

#include "base/counted_allocator.h"
#include "shoal/tensor.h"

namespace shoal {

struct KeysAndValues {
  Tensor keys;
  Tensor values;
};

class KeyIndex;

// A hash map from int64 or string keys to rows of values. Its memory counts against the memory
// limit; a call that lacks some throws Error(kResourceExhausted), and changes nothing.
//
// The tensors' types and sizes are not checked, and their shapes do not matter. Only the const
// methods may run at once.
class KeyedRows {
 public:
  KeyedRows(DType key_dtype, DType value_dtype, int64_t width);
  ~KeyedRows();

  int64_t size() const { return num_rows_ - std::ssize(free_rows_); }
  size_t bytes() const;
  // About how many bytes a row has, at most.
  int64_t max_row_bytes() const;
  // Whether that many new keys would fit without moving the others.
  bool HasRoomFor(int64_t count) const;

  // Writes a row of `result` for each key, on all cores. `defaults` has one row for all the keys
  // that are missing, or one for each key.
  void Find(const Tensor& keys, const Tensor& defaults, Tensor& result) const;
  // Of equal keys, the last counts.
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);
  // A vector and a matrix, in the order of insertion unless keys have been removed.
  KeysAndValues Export() const;
  // Only that vector.
  Tensor ExportKeys() const;

 private:
  void ReserveRows(int64_t count);
  CountedVector<int64_t> SortedFreeRows() const;

  const DType key_dtype_;
  const int64_t width_;
  const std::unique_ptr<KeyIndex> index_;
  // Its first num_rows_ rows are in use, or among free_rows_.
  Tensor values_;
  int64_t num_rows_ = 0;
  CountedVector<int64_t> free_rows_;
  size_t longest_string_ = 0;
};

}  // namespace shoal
