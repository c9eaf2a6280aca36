#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/scratch.h"
#include "shoal/status.h"
#include "shoal/tensor.h"

// Moving elements of any type. Nothing here checks a position, and whatever takes a whole tensor
// uses all cores when that is large.

namespace shoal {

class StringArena;

inline const char* BytesOf(const Tensor& tensor) { return tensor.data<char>(); }
inline char* MutableBytesOf(Tensor& tensor) { return tensor.mutable_data<char>(); }

// How many items of `item_bytes` each make one grain of ParallelFor.
int64_t GrainOf(int64_t item_bytes);

// Copies `count` elements to the place `to` in `target`, on this thread.
void CopyRun(Tensor& target, char* to, const char* from, int64_t count);

// Calls `write`, which overwrites elements of `target` with `repeats` copies of each of `from`.
// Strings get their memory first, so that a lack of it changes nothing, and give back what the
// overwritten ones took.
void Overwrite(Tensor& target, const Tensor& from, int64_t repeats, FunctionRef<void()> write);

// Copies rows of one length into `target` on this thread, without a call for the commonest lengths.
class RowCopier {
 public:
  RowCopier(Tensor& target, int64_t row_elements);

  // From one row to the next in memory.
  int64_t row_bytes() const { return row_bytes_; }

  void operator()(char* to, const char* from) const {
    if (plain_bytes_ == 4) {
      std::memcpy(to, from, 4);
    } else if (plain_bytes_ == 8) {
      std::memcpy(to, from, 8);
    } else if (plain_bytes_ == 64) {
      std::memcpy(to, from, 64);
    } else if (plain_bytes_ == 1) {
      *to = *from;
    } else if (plain_bytes_ != 0) {
      std::memcpy(to, from, plain_bytes_);
    } else {
      CopyRows(to, from, 1);
    }
  }

  // Copies `count` rows that lie end to end.
  void CopyRows(char* to, const char* from, int64_t count) const;
  // Copies `count` rows that lie those many bytes apart.
  void Strided(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) const;

 private:
  friend void GatherRows(const RowCopier&, const char*, std::span<const int64_t>, char*);

  DType dtype_;
  // Null unless the target holds strings.
  StringArena* arena_;
  int64_t row_elements_;
  int64_t row_bytes_;
  int64_t plain_bytes_;
};

// How many rows ahead of its use a row at a random place is worth asking for.
inline constexpr int64_t kPrefetchDistance = 16;

// Asks for both ends of a row; the hardware follows a long one by itself.
[[gnu::always_inline]] inline void PrefetchRow(const char* row, int64_t row_bytes) {
  __builtin_prefetch(row);
  __builtin_prefetch(row + row_bytes - 1);
}

// A new tensor of the same numbers in another plain type, made on this thread.
Tensor Converted(const Tensor& tensor, DType dtype);

// Whether all are in [0, limit), where `limit` fits T. It has no branch, so it is vectorised.
template <typename T>
bool AreAllBelow(std::span<const T> indices, int64_t limit) {
  using Bits = std::make_unsigned_t<T>;
  Bits signs = 0;
  for (const Bits index : indices) signs |= index | (static_cast<Bits>(limit) - 1 - index);
  return static_cast<T>(signs) >= 0;
}

// How many of `indices`, from the first on, are in [0, limit).
size_t CountGoodIndices(std::span<const int64_t> indices, int64_t limit);
// The error for `index`, found at a flat position of a tensor of that shape.
Status IndexOutOfRange(std::string_view what, const Shape& shape, size_t position, int64_t index,
                       int64_t limit);

// The elements of an int32 or int64 tensor, each of which must be in [0, limit). They are copied
// before they are checked, as the tensor may lie in memory that a peer can still write.
Result<IndexList> CheckedIndices(const Tensor& indices, int64_t limit,
                                 std::string_view what = "indices");

// "[1,2]": where the element at flat position `position` lies; empty for a scalar.
std::string CoordinatesOf(const Shape& shape, int64_t position);

// Row i of `to`, which must not have been written yet, becomes row rows[i] of `from`.
void GatherRows(const RowCopier& copy, const char* from, std::span<const int64_t> rows, char* to);

// Fills `to`, seen as a matrix of `rows` rows, with `count` pieces of that many rows side by side.
void JoinPieces(int64_t count, FunctionRef<const Tensor&(int64_t)> piece, int64_t rows, Tensor& to);

}  // namespace shoal
