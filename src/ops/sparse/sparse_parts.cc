#include "ops/sparse/sparse_parts.h"

#include <algorithm>
#include <array>
#include <compare>
#include <numeric>
#include <utility>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"

namespace shoal {
namespace {

std::strong_ordering CompareIndices(std::span<const int64_t> a, std::span<const int64_t> b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) return a[axis] <=> b[axis];
  }
  return std::strong_ordering::equal;
}

bool IsRowMajor(const IndexRows& rows) {
  for (int64_t i = 1; i < rows.count(); ++i) {
    if (CompareIndices(rows[i - 1], rows[i]) > 0) return false;
  }
  return true;
}

Result<SparseParts> WithStableIndices(const Tensor& indices, Tensor values,
                                      const Tensor& dense_shape) {
  SparseParts parts{StableIndices(indices), std::move(values), StableIndices(dense_shape)};
  if (std::ranges::any_of(parts.dims(), [](int64_t size) { return size < 0; })) {
    return InvalidArgument("the shape [", StrJoin(parts.dims(), ","),
                           "] of a sparse tensor has a negative size");
  }
  return parts;
}

}  // namespace

Result<SparseSizes> SizesOfSparse(const PartialShape& indices, const PartialShape& values,
                                  const PartialShape& dense_shape) {
  const auto could_have_rank = [](const PartialShape& shape, int rank) {
    return !shape.has_rank() || shape.rank() == rank;
  };
  if (could_have_rank(indices, 2) && could_have_rank(values, 1) &&
      could_have_rank(dense_shape, 1)) {
    SparseSizes sizes{indices.dim(0), indices.dim(1)};
    if (MergeSize(sizes.count, values.dim(0)) && MergeSize(sizes.rank, dense_shape.dim(0))) {
      if (sizes.rank <= kMaxRank) return sizes;
      return InvalidArgument("a sparse tensor has at most ", kMaxRank, " axes, not ", sizes.rank);
    }
  }
  return InvalidArgument(
      "a sparse tensor's indices, values and dense shape must have the shapes [count,rank], "
      "[count] and [rank], not ",
      indices, ", ", values, " and ", dense_shape);
}

Result<SparseSizes> SparseInputSizes(ShapeContext& context, int first, int step) {
  return SizesOfSparse(context.input(first), context.input(first + step),
                       context.input(first + 2 * step));
}

void SetSparseOutputSizes(ShapeContext& context, SparseSizes sizes, int first, int step) {
  context.set_output(first, {sizes.count, sizes.rank});
  context.set_output(first + step, {sizes.count});
  if (first + 2 * step < context.num_outputs()) context.set_output(first + 2 * step, {sizes.rank});
}

Result<SparseParts> SparseParts::FromInputs(const KernelContext& context, int first, int step) {
  return WithStableIndices(context.input(first), context.input(first + step),
                           context.input(first + 2 * step));
}

Result<SparseParts> SparseParts::Checked(const Tensor& indices, Tensor values,
                                         const Tensor& dense_shape) {
  if (indices.dtype() != DType::kInt64 || dense_shape.dtype() != DType::kInt64) {
    return InvalidArgument("a sparse tensor's indices and dense shape must be int64, not ",
                           indices.dtype(), " and ", dense_shape.dtype());
  }
  SHOAL_RETURN_IF_ERROR(
      SizesOfSparse(indices.shape(), values.shape(), dense_shape.shape()).status());
  return WithStableIndices(indices, std::move(values), dense_shape);
}

void SparseParts::MoveToOutputs(KernelContext& context, int first, int step) && {
  context.SetOutput(first, std::move(indices));
  context.SetOutput(first + step, std::move(values));
  if (first + 2 * step < context.num_outputs()) {
    context.SetOutput(first + 2 * step, std::move(dense_shape));
  }
}

Status SparseParts::CheckBounds() const {
  const IndexRows all = rows();
  const std::span<const int64_t> limits = dims();
  for (int64_t i = 0; i < all.count(); ++i) {
    for (size_t axis = 0; axis < limits.size(); ++axis) {
      if (all[i][axis] < 0 || all[i][axis] >= limits[axis]) {
        return EntryOutOfBounds(i, all[i], limits);
      }
    }
  }
  return OkStatus();
}

SparseParts SparseParts::Pick(std::span<const int64_t> entries) const {
  return {PickRows(indices, entries), PickRows(values, entries), dense_shape};
}

SparseParts SparseParts::Sorted() const {
  return IsRowMajor(rows()) ? *this : Pick(RowMajorOrder(rows()));
}

Tensor StableIndices(const Tensor& tensor) {
  if (tensor.dtype() != DType::kInt64) return Converted(tensor, DType::kInt64);
  return tensor.IsBorrowed() ? tensor.Copy() : tensor;
}

Status EntryOutOfBounds(int64_t entry, std::span<const int64_t> index,
                        std::span<const int64_t> dims) {
  return InvalidArgument("indices[", entry, "] = [", StrJoin(index, ","),
                         "] is out of bounds for shape [", StrJoin(dims, ","), "]");
}

Tensor PickRows(const Tensor& tensor, std::span<const int64_t> positions) {
  Shape shape = tensor.shape();
  shape.set_dim(0, std::ssize(positions));
  Tensor picked(tensor.dtype(), shape);
  if (picked.size() > 0) {
    GatherRows(RowCopier(picked, shape.Product(1, shape.rank())), BytesOf(tensor), positions,
               MutableBytesOf(picked));
  }
  return picked;
}

Tensor PickOr(const Tensor& values, std::span<const int64_t> positions, const Tensor& filler) {
  Tensor picked(values.dtype(), {std::ssize(positions)});
  const RowCopier copy(picked, 1);
  char* to = MutableBytesOf(picked);
  const std::array<const char*, 2> sources = {BytesOf(values), BytesOf(filler)};
  for (const int64_t position : positions) {
    // Gaps cannot be predicted, so no branch depends on them.
    copy(to, sources[position < 0 ? 1 : 0] + std::max<int64_t>(position, 0) * copy.row_bytes());
    to += copy.row_bytes();
  }
  return picked;
}

Tensor PickOrZero(const Tensor& values, std::span<const int64_t> positions) {
  return PickOr(values, positions, Tensor::Zeros(values.dtype(), {}));
}

IndexList RowMajorOrder(const IndexRows& rows) {
  IndexList order(rows.count());
  std::iota(order.begin(), order.end(), 0);
  if (!IsRowMajor(rows)) {
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return CompareIndices(rows[a], rows[b]) < 0; });
  }
  return order;
}

EntryPairs PairEntries(const IndexRows& left, const IndexRows& right) {
  const IndexList lefts = RowMajorOrder(left);
  const IndexList rights = RowMajorOrder(right);
  EntryPairs pairs;
  for (auto l = lefts.begin(), r = rights.begin(); l != lefts.end() || r != rights.end();) {
    const std::strong_ordering order = l == lefts.end()    ? std::strong_ordering::greater
                                       : r == rights.end() ? std::strong_ordering::less
                                                           : CompareIndices(left[*l], right[*r]);
    pairs.left.push_back(order <= 0 ? *l++ : -1);
    pairs.right.push_back(order >= 0 ? *r++ : -1);
  }
  return pairs;
}

Result<Tensor> ValuesAt(const Tensor& wanted, const Tensor& given, const Tensor& values) {
  if (wanted.rank() != 2 || given.rank() != 2 || wanted.dim(1) != given.dim(1) ||
      values.shape() != Shape{given.dim(0)}) {
    return InvalidArgument("indices of shapes ", wanted.shape(), " and ", given.shape(),
                           " do not fit a gradient of shape ", values.shape());
  }
  // The result comes first, as it counts against the memory limit and empty rows cost nothing.
  Tensor found = Tensor::Zeros(values.dtype(), {wanted.dim(0)});
  const Tensor left = StableIndices(wanted);
  const Tensor right = StableIndices(given);
  const EntryPairs pairs = PairEntries(IndexRows(left), IndexRows(right));
  const RowCopier copy(found, 1);
  for (size_t i = 0; i < pairs.left.size(); ++i) {
    if (pairs.left[i] < 0 || pairs.right[i] < 0) continue;
    copy(MutableBytesOf(found) + pairs.left[i] * copy.row_bytes(),
         BytesOf(values) + pairs.right[i] * copy.row_bytes());
  }
  return found;
}

}  // namespace shoal
