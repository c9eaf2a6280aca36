#include "simd/reduce.h"

#include <algorithm>
#include <cstring>

#include "base/parallel_for.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/reduce.cc"
#include <hwy/foreach_target.h>

#include "simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

template <Op kOp, typename T>
void ReduceInto(void* out, const void* row, int64_t length) {
  *static_cast<T*>(out) = ReduceRow<kOp>(static_cast<const T*>(row), length);
}

template <typename T>
RowReducer RowReducerOf(Op op) {
  if (op == Op::kAdd) return ReduceInto<Op::kAdd, T>;
  if (op == Op::kMaximum) return ReduceInto<Op::kMaximum, T>;
  return op == Op::kMinimum ? ReduceInto<Op::kMinimum, T> : nullptr;
}

RowReducer RowReducerFor(Op op, DType dtype) {
  if (dtype == DType::kFloat32) return RowReducerOf<float>(op);
  return dtype == DType::kFloat64 ? RowReducerOf<double>(op) : nullptr;
}

// Adds up rows in their order, with the sums in registers. Vectors overlap at the end of a row,
// which must not be shorter than one.
void SumColumns(float* out, const float* in, int64_t stride, int64_t rows, int64_t width) {
  const hn::ScalableTag<float> d;
  const int64_t lanes = Lanes(d);
  for (int64_t first = 0; first < width; first += 4 * lanes) {
    const auto column = [&](int i) { return std::min(first + i * lanes, width - lanes); };
    const int64_t at[] = {column(0), column(1), column(2), column(3)};
    const float* row = in;
    auto w = LoadU(d, row + at[0]), x = LoadU(d, row + at[1]), y = LoadU(d, row + at[2]),
         z = LoadU(d, row + at[3]);
    for (int64_t i = 1; i < rows; ++i) {
      row += stride;
      w = Add(w, LoadU(d, row + at[0]));
      x = Add(x, LoadU(d, row + at[1]));
      y = Add(y, LoadU(d, row + at[2]));
      z = Add(z, LoadU(d, row + at[3]));
    }
    StoreU(w, d, out + at[0]);
    StoreU(x, d, out + at[1]);
    StoreU(y, d, out + at[2]);
    StoreU(z, d, out + at[3]);
  }
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {
namespace {

// How many elements of a row, and how many rows of a column, one pass combines into one.
constexpr int64_t kRowBlock = 16384;
constexpr int64_t kColumnBlock = kRowsSummedInOrder;
constexpr int64_t kTileBytes = 2048;
// The floats in the widest target's vectors.
constexpr int64_t kMostLanes = 16;

int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Reduces a row with an elementwise loop: into one tile, and then by halves.
void FoldRow(Loop loop, int64_t size, char* out, const char* row, int64_t length) {
  alignas(64) char tile[kTileBytes];
  const int64_t width = std::min(length, kTileBytes / size);
  std::memcpy(tile, row, width * size);
  for (int64_t i = width; i < length; i += width) {
    loop(tile, {{tile, row + i * size}}, std::min(width, length - i));
  }
  for (int64_t left = width; left > 1; left -= left / 2) {
    loop(tile, {{tile, tile + (left - left / 2) * size}}, left / 2);
  }
  std::memcpy(out, tile, size);
}

Tensor ReduceRowBlocks(Op op, const Tensor& x, AlongAxis axes, Target target) {
  const auto size = static_cast<int64_t>(SizeOf(x.dtype()));
  const RowReducer reducer = FindRowReducer(op, x.dtype(), target);
  const Loop loop = reducer == nullptr ? FindLoop(op, x.dtype(), target) : nullptr;
  const int64_t blocks = DivideUp(axes.length, kRowBlock);
  Tensor result(x.dtype(), {axes.outer * blocks});
  const int64_t grain = DivideUp(2 * kGrainBytes, std::min(axes.length, kRowBlock) * size + 64);
  ParallelFor(result.size(), grain, [&](int64_t begin, int64_t end) {
    int64_t block = begin % blocks;
    const char* row = x.data<char>() + (begin / blocks * axes.length + block * kRowBlock) * size;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t length = std::min(kRowBlock, axes.length - block * kRowBlock);
      char* out = result.mutable_data<char>() + i * size;
      reducer != nullptr ? reducer(out, row, length) : FoldRow(loop, size, out, row, length);
      row += length * size;
      if (++block == blocks) block = 0;
    }
  });
  return result;
}

Tensor ReduceColumnBlocks(Op op, const Tensor& x, AlongAxis axes, Target target) {
  const auto size = static_cast<int64_t>(SizeOf(x.dtype()));
  const Loop loop = FindLoop(op, x.dtype(), target);
  const bool sums_floats = op == Op::kAdd && x.dtype() == DType::kFloat32;
  const int64_t blocks = DivideUp(axes.length, kColumnBlock);
  const int64_t row_bytes = axes.inner * size;
  const int64_t tiles = DivideUp(row_bytes, kTileBytes);
  Tensor result(x.dtype(), {axes.outer * blocks * axes.inner});
  const int64_t work = std::min(axes.length, kColumnBlock) * (std::min(row_bytes, kTileBytes) + 64);
  ParallelFor(axes.outer * blocks * tiles, DivideUp(2 * kGrainBytes, work),
              [&](int64_t begin, int64_t end) {
                for (int64_t task = begin; task < end; ++task) {
                  const int64_t block = task / tiles;
                  const int64_t offset = task % tiles * kTileBytes;
                  const int64_t first = block % blocks * kColumnBlock;
                  const int64_t rows = std::min(kColumnBlock, axes.length - first);
                  const int64_t width = std::min(kTileBytes, row_bytes - offset) / size;
                  const char* in =
                      x.data<char>() + (block / blocks * axes.length + first) * row_bytes + offset;
                  char* out = result.mutable_data<char>() + block * row_bytes + offset;
                  if (sums_floats) {
                    SumRows(reinterpret_cast<float*>(out), reinterpret_cast<const float*>(in),
                            axes.inner, rows, width, target);
                    continue;
                  }
                  std::memcpy(out, in, width * size);
                  for (int64_t r = 1; r < rows; ++r) loop(out, {{out, in + r * row_bytes}}, width);
                }
              });
  return result;
}

}  // namespace

RowReducer FindRowReducer(Op op, DType dtype, Target target) {
  return SHOAL_FOR_TARGET(target, RowReducerFor)(op, dtype);
}

void SumRows(float* out, const float* in, int64_t stride, int64_t rows, int64_t width,
             Target target) {
  if (width >= kMostLanes)
    return SHOAL_FOR_TARGET(target, SumColumns)(out, in, stride, rows, width);
  for (int64_t column = 0; column < width; ++column) {
    float sum = in[column];
    for (int64_t row = 1; row < rows; ++row) sum += in[row * stride + column];
    out[column] = sum;
  }
}

Tensor Reduce(Op op, const Tensor& x, AlongAxis axes, Target target) {
  Tensor partial = axes.inner == 1 ? ReduceRowBlocks(op, x, axes, target)
                                   : ReduceColumnBlocks(op, x, axes, target);
  axes.length = partial.size() / (axes.outer * axes.inner);
  return axes.length == 1 ? partial : Reduce(op, partial, axes, target);
}

}  // namespace shoal::simd
#endif
