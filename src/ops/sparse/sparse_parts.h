#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/scratch.h"
#include "kernel/op_registry.h"

// What the ops on sparse tensors share. A sparse tensor is three dense ones: a row of indices for
// each entry, the entries' values, and the shape of the whole.

namespace shoal {

// How many entries and axes a sparse tensor has; either may be kUnknownDim.
struct SparseSizes {
  int64_t count = kUnknownDim;
  int64_t rank = kUnknownDim;
};

// For shape rules. The three parts are at `first`, `first + step` and `first + 2 * step`. An op's
// outputs may end before the dense shape.
Result<SparseSizes> SparseInputSizes(ShapeContext& context, int first = 0, int step = 1);
void SetSparseOutputSizes(ShapeContext& context, SparseSizes sizes, int first = 0, int step = 1);
// The same check for three shapes.
Result<SparseSizes> SizesOfSparse(const PartialShape& indices, const PartialShape& values,
                                  const PartialShape& dense_shape);

// Declares the outputs `output_indices`, `output_values` and `output_shape`.
inline OpBuilder WithSparseOutput(OpBuilder op, ArgType values) {
  return op.Out("output_indices", DType::kInt64)
      .Out("output_values", values)
      .Out("output_shape", DType::kInt64);
}

// The rows of an int64 matrix, which must outlive this.
class IndexRows {
 public:
  explicit IndexRows(const Tensor& indices)
      : data_(indices.data<int64_t>()), count_(indices.dim(0)), rank_(indices.dim(1)) {}

  int64_t count() const { return count_; }
  int64_t rank() const { return rank_; }
  std::span<const int64_t> operator[](int64_t entry) const {
    return {data_ + entry * rank_, static_cast<size_t>(rank_)};
  }

 private:
  const int64_t* data_;
  int64_t count_;
  int64_t rank_;
};

// A sparse tensor whose parts agree in their sizes. Nothing is known of its indices' values.
struct SparseParts {
  // The inputs that SparseInputSizes has checked. Fails if a size is negative.
  static Result<SparseParts> FromInputs(const KernelContext& context, int first = 0, int step = 1);
  // Any three tensors, once their types and sizes are checked.
  static Result<SparseParts> Checked(const Tensor& indices, Tensor values,
                                     const Tensor& dense_shape);

  void MoveToOutputs(KernelContext& context, int first = 0, int step = 1) &&;

  int64_t count() const { return indices.dim(0); }
  int64_t rank() const { return indices.dim(1); }
  IndexRows rows() const { return IndexRows(indices); }
  std::span<const int64_t> dims() const { return dense_shape.values<int64_t>(); }

  Status CheckBounds() const;
  // The entries at those positions, in that order.
  SparseParts Pick(std::span<const int64_t> entries) const;
  // The entries in row-major order, with equal indices in the order that they had. It copies
  // nothing if they already are.
  SparseParts Sorted() const;

  Tensor indices;
  Tensor values;
  Tensor dense_shape;
};

// `tensor` as int64, in memory that no peer can change between a check and a use.
Tensor StableIndices(const Tensor& tensor);

// The error for an entry that lies outside `dims`.
Status EntryOutOfBounds(int64_t entry, std::span<const int64_t> index,
                        std::span<const int64_t> dims);

// The rows of `tensor` at those positions, which are not checked.
Tensor PickRows(const Tensor& tensor, std::span<const int64_t> positions);
// The same for a vector, with the scalar `filler` wherever a position is negative.
Tensor PickOr(const Tensor& values, std::span<const int64_t> positions, const Tensor& filler);
// The same with zeros.
Tensor PickOrZero(const Tensor& values, std::span<const int64_t> positions);

// The entries' positions, stably sorted by their indices.
IndexList RowMajorOrder(const IndexRows& rows);

// For each index that either side has, in row-major order, its position on each side or -1. An
// index that repeats is paired in order of appearance.
struct EntryPairs {
  IndexList left;
  IndexList right;
};
EntryPairs PairEntries(const IndexRows& left, const IndexRows& right);

// For each entry of `wanted`, the value that the entries `given` have at its index, or zero. That
// is how a gradient returns to an op's input. Fails if the three sizes disagree.
Result<Tensor> ValuesAt(const Tensor& wanted, const Tensor& given, const Tensor& values);

}  // namespace shoal
