#include "kernel/data_movement.h"

#include <algorithm>
#include <string>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "simd/elementwise.h"
#include "tensor/elements.h"
#include "tensor/resource_handle.h"
#include "tensor/string_arena.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

// A shorter run does not fill enough cache lines to gain from bypassing the cache.
constexpr int64_t kMinStreamedRun = 1024;
// Pieces whose rows are on average this short, and this many, are joined a column at a time.
constexpr int64_t kNarrowBytes = 64;
constexpr int64_t kMinNarrowRows = 8;

template <int kBytes>
void CopyStrided(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kBytes);
}

// A short string is all in its element, so one replaces another bit for bit.
void CopyStridedStrings(StringArena& arena, char* to, int64_t to_step, const char* from,
                        int64_t from_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i, to += to_step, from += from_step) {
    auto* const target = reinterpret_cast<TensorString*>(to);
    const auto* const source = reinterpret_cast<const TensorString*>(from);
    if ((source->size() | target->size()) <= TensorString::kMaxInline) [[likely]] {
      std::memcpy(to, from, sizeof(TensorString));
    } else {
      arena.Copy(target, source, 1);
    }
  }
}

// Such a row lies in one cache line, and so takes one prefetch.
template <int kBytes>
void GatherShortRows(const char* from, std::span<const int64_t> rows, char* to) {
  const auto copy = [=](int64_t i) {
    std::memcpy(to + i * kBytes, from + rows[i] * kBytes, kBytes);
  };
  int64_t i = 0;
  for (; i + kPrefetchDistance < std::ssize(rows); ++i) {
    __builtin_prefetch(from + rows[i + kPrefetchDistance] * kBytes);
    copy(i);
  }
  for (; i < std::ssize(rows); ++i) copy(i);
}

// Everything is passed by value, so that no store makes the loop read it again.
void GatherOnThisThread(RowCopier copy, const char* from, std::span<const int64_t> rows, char* to) {
  const int64_t count = std::ssize(rows);
  const int64_t row_bytes = copy.row_bytes();
  for (int64_t i = 0; i < std::min(count, kPrefetchDistance); ++i) {
    PrefetchRow(from + rows[i] * row_bytes, row_bytes);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (i + kPrefetchDistance < count) {
      PrefetchRow(from + rows[i + kPrefetchDistance] * row_bytes, row_bytes);
    }
    copy(to + i * row_bytes, from + rows[i] * row_bytes);
  }
}

struct Piece {
  const char* data;
  // Its columns in the joined matrix.
  int64_t begin;
  int64_t end;
};

// A piece at a time, over as many rows as stay in the first-level cache.
void JoinNarrowPieces(std::span<const Piece> pieces, int64_t rows, Tensor& to) {
  constexpr int64_t kBlockBytes = 16 << 10;
  const auto stride = static_cast<int64_t>(ElementStride(to.dtype()));
  const int64_t row_bytes = pieces.back().end * stride;
  const int64_t block = std::max<int64_t>(16, kBlockBytes / row_bytes);
  char* const out = MutableBytesOf(to);
  ParallelFor(rows, std::max(block, GrainOf(row_bytes)), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block) {
      for (const Piece& piece : pieces) {
        const RowCopier copy(to, piece.end - piece.begin);
        copy.Strided(out + row * row_bytes + piece.begin * stride, row_bytes,
                     piece.data + row * copy.row_bytes(), copy.row_bytes(),
                     std::min(block, end - row));
      }
    }
  });
}

}  // namespace

int64_t GrainOf(int64_t item_bytes) {
  return std::max<int64_t>(1, simd::kGrainBytes / std::max<int64_t>(1, item_bytes));
}

void CopyRun(Tensor& target, char* to, const char* from, int64_t count) {
  if (const size_t width = SizeOf(target.dtype()); width == 0) {
    RowCopier(target, 1).CopyRows(to, from, count);
  } else if (count > 0) {
    std::memcpy(to, from, count * width);
  }
}

void Overwrite(Tensor& target, const Tensor& from, int64_t repeats, FunctionRef<void()> write) {
  if (target.dtype() != DType::kString) return write();
  StringArena& arena = StringArena::Of(target);
  // An earlier compaction may have lacked memory.
  arena.Compact();
  arena.Reserve(MultiplySizes(static_cast<int64_t>(StringArena::OutsideBytes(from)), repeats));
  write();
  arena.Compact();
}

RowCopier::RowCopier(Tensor& target, int64_t row_elements)
    : dtype_(target.dtype()),
      arena_(dtype_ == DType::kString ? &StringArena::Of(target) : nullptr),
      row_elements_(row_elements),
      row_bytes_(row_elements * static_cast<int64_t>(ElementStride(dtype_))),
      plain_bytes_(IsPlain(dtype_) ? row_bytes_ : 0) {}

void RowCopier::CopyRows(char* to, const char* from, int64_t count) const {
  if (arena_ != nullptr) {
    arena_->Copy(reinterpret_cast<TensorString*>(to), reinterpret_cast<const TensorString*>(from),
                 count * row_elements_);
  } else if (dtype_ == DType::kResource) {
    std::copy_n(reinterpret_cast<const ResourceHandle*>(from), count * row_elements_,
                reinterpret_cast<ResourceHandle*>(to));
  } else if (dtype_ == kVariantType) {
    std::copy_n(reinterpret_cast<const Variant*>(from), count * row_elements_,
                reinterpret_cast<Variant*>(to));
  } else if (count > 0 && plain_bytes_ > 0) {
    std::memcpy(to, from, count * plain_bytes_);
  }
}

void RowCopier::Strided(char* to, int64_t to_step, const char* from, int64_t from_step,
                        int64_t count) const {
  if (arena_ != nullptr && row_elements_ == 1) {
    return CopyStridedStrings(*arena_, to, to_step, from, from_step, count);
  }
  switch (plain_bytes_) {
    case 1:
      return CopyStrided<1>(to, to_step, from, from_step, count);
    case 2:
      return CopyStrided<2>(to, to_step, from, from_step, count);
    case 4:
      return CopyStrided<4>(to, to_step, from, from_step, count);
    case 8:
      return CopyStrided<8>(to, to_step, from, from_step, count);
    case 64:
      return CopyStrided<64>(to, to_step, from, from_step, count);
    default:
      for (int64_t i = 0; i < count; ++i) (*this)(to + i * to_step, from + i * from_step);
  }
}

Tensor Converted(const Tensor& tensor, DType dtype) {
  Tensor converted(dtype, tensor.shape());
  simd::FindCast(tensor.dtype(), dtype)(converted.mutable_raw(), {{tensor.raw()}}, tensor.size());
  return converted;
}

size_t CountGoodIndices(std::span<const int64_t> indices, int64_t limit) {
  if (AreAllBelow(indices, limit)) return indices.size();
  const auto is_bad = [limit](int64_t index) {
    return static_cast<uint64_t>(index) >= static_cast<uint64_t>(limit);
  };
  return std::find_if(indices.begin(), indices.end(), is_bad) - indices.begin();
}

Status IndexOutOfRange(std::string_view what, const Shape& shape, size_t position, int64_t index,
                       int64_t limit) {
  return InvalidArgument(what, CoordinatesOf(shape, static_cast<int64_t>(position)), " = ", index,
                         " is not in [0, ", limit, ")");
}

Result<IndexList> CheckedIndices(const Tensor& indices, int64_t limit, std::string_view what) {
  IndexList values = ScratchIndices(indices);
  const size_t good = CountGoodIndices(values, limit);
  if (good == values.size()) return values;
  return IndexOutOfRange(what, indices.shape(), good, values[good], limit);
}

std::string CoordinatesOf(const Shape& shape, int64_t position) {
  if (shape.rank() == 0) return "";
  std::vector<int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape.dim(axis);
    position /= shape.dim(axis);
  }
  return StrCat('[', StrJoin(coordinates, ","), ']');
}

void GatherRows(const RowCopier& copy, const char* from, std::span<const int64_t> rows, char* to) {
  const int64_t row_bytes = copy.row_bytes();
  if (row_bytes == 0) return;
  // However short a row is, it costs a cache line.
  const int64_t grain = GrainOf(std::max<int64_t>(row_bytes, 32));
  // Strings move as bits first, so that a whole range takes its memory at once.
  RowCopier mover = copy;
  if (copy.arena_ != nullptr) mover.plain_bytes_ = row_bytes;
  ParallelFor(std::ssize(rows), grain, [&](int64_t begin, int64_t end) {
    char* const first = to + begin * row_bytes;
    const std::span<const int64_t> some = rows.subspan(begin, end - begin);
    if (mover.plain_bytes_ == 4) {
      GatherShortRows<4>(from, some, first);
    } else if (mover.plain_bytes_ == 8) {
      GatherShortRows<8>(from, some, first);
    } else if (mover.plain_bytes_ == 16) {
      GatherShortRows<16>(from, some, first);
    } else {
      GatherOnThisThread(mover, from, some, first);
    }
    if (copy.arena_ != nullptr) {
      copy.arena_->Adopt(reinterpret_cast<TensorString*>(first),
                         (end - begin) * copy.row_elements_);
    }
  });
}

void JoinPieces(int64_t count, FunctionRef<const Tensor&(int64_t)> piece, int64_t rows,
                Tensor& to) {
  if (to.size() == 0) return;
  std::vector<Piece> pieces;
  pieces.reserve(count);
  int64_t columns = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& tensor = piece(i);
    const int64_t width = rows == 1 ? tensor.size() : tensor.size() / rows;
    if (width > 0) pieces.push_back({BytesOf(tensor), columns, columns + width});
    columns += width;
  }

  const auto stride = static_cast<int64_t>(ElementStride(to.dtype()));
  if (rows >= kMinNarrowRows && columns * stride <= kNarrowBytes * std::ssize(pieces)) {
    return JoinNarrowPieces(pieces, rows, to);
  }
  const bool streams = to.byte_size() >= kStreamingBytes;
  char* const out = MutableBytesOf(to);
  ParallelFor(to.size(), GrainOf(stride), [&](int64_t begin, int64_t end) {
    int64_t row = begin / columns;
    int64_t column = begin % columns;
    auto at = std::partition_point(pieces.begin(), pieces.end(),
                                   [column](const Piece& each) { return each.end <= column; });
    for (int64_t done = begin; done < end;) {
      const int64_t run = std::min(at->end - column, end - done);
      const char* from = at->data + (row * (at->end - at->begin) + column - at->begin) * stride;
      if (streams && run * stride >= kMinStreamedRun) {
        StreamingCopy(out + done * stride, from, run * stride);
      } else {
        CopyRun(to, out + done * stride, from, run);
      }
      done += run;
      if (++at == pieces.end()) {
        at = pieces.begin();
        ++row;
      }
      column = at->begin;
    }
  });
}

}  // namespace shoal
