// Ops that combine a sparse tensor's entries along some axes. What it lacks takes no part.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/scatter_rows.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// An axis of a reduction's result: the input's axis of that number, or a reduced one that was kept.
constexpr int kReducedAxis = -1;

Result<std::vector<int>> AxesLeftBy(const Tensor& reduced, int64_t rank, const Attrs& attrs) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (const int64_t given : Indices(reduced)) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, static_cast<int>(rank)));
    axes[axis] = kReducedAxis;
  }
  if (!attrs["keep_dims"].AsBool()) std::erase(axes, kReducedAxis);
  return axes;
}

std::vector<int64_t> SizesAlongAxes(std::span<const int64_t> dims, std::span<const int> axes) {
  std::vector<int64_t> sizes;
  for (const int axis : axes) sizes.push_back(axis == kReducedAxis ? 1 : dims[axis]);
  return sizes;
}

// The same entries with only those axes, so that the ones to combine have equal indices.
SparseParts ProjectedOnto(const SparseParts& input, std::span<const int> axes) {
  const IndexRows rows = input.rows();
  Tensor indices(DType::kInt64, {rows.count(), std::ssize(axes)});
  auto* out = indices.mutable_data<int64_t>();
  for (int64_t i = 0; i < rows.count(); ++i) {
    for (const int axis : axes) *out++ = axis == kReducedAxis ? 0 : rows[i][axis];
  }
  return {std::move(indices), input.values,
          Tensor::Vector<int64_t>(SizesAlongAxes(input.dims(), axes))};
}

// Entries with equal indices form a group. Groups are numbered in row-major order.
struct EntryGroups {
  explicit EntryGroups(const IndexRows& rows) : of_entry(rows.count()) {
    for (const int64_t entry : RowMajorOrder(rows)) {
      if (firsts.empty() || !std::ranges::equal(rows[firsts.back()], rows[entry])) {
        firsts.push_back(entry);
      }
      of_entry[entry] = std::ssize(firsts) - 1;
    }
  }

  IndexList of_entry;
  IndexList firsts;
};

// A tensor of `shape` that has the sum or the maximum of the values sent to each flat position, and
// zeros where none is.
Tensor CombinedAt(simd::Op op, const Tensor& values, std::span<const int64_t> positions,
                  Shape shape) {
  const Tensor wide = WidenElements(values);
  Tensor out = Tensor::Zeros(wide.dtype(), std::move(shape));
  if (op != simd::Op::kAdd) ScatterRows(simd::Op::kCopy, wide, positions, 1, out);
  ScatterRows(op, wide, positions, 1, out);
  return ConvertElements(std::move(out), values.dtype());
}

// The shape of a reduction's result, as far as it is known.
Result<PartialShape> SparseReducedShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(SparseInputSizes(context).status());
  if (context.input(3).rank() > 1) {
    return InvalidArgument("reduction_axes must be a scalar or a vector, not ", context.input(3));
  }
  SHOAL_ASSIGN_OR_RETURN(const PartialShape dims, KnownSizes(context, 2, "input_shape"));
  const Tensor* const reduced = context.value(3);
  if (!dims.has_rank() || reduced == nullptr) return PartialShape::Unknown();
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> axes,
                         AxesLeftBy(*reduced, dims.rank(), context.attrs()));
  return PartialShape(SizesAlongAxes(dims.dims(), axes));
}

Status ReduceToDenseShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, SparseReducedShape(context));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status ReduceToSparseShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, SparseReducedShape(context));
  SetSparseOutputSizes(context, {.rank = shape.rank()});
  return OkStatus();
}

Result<SparseParts> ProjectedInput(const KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> axes,
                         AxesLeftBy(context.input(3), input.rank(), context.attrs()));
  return ProjectedOnto(input, axes);
}

int64_t ReduceToDenseCost(const KernelContext& context) {
  const Tensor& dims = context.input(2);
  if (dims.size() > kMaxRank) return 0;
  const auto axes = AxesLeftBy(context.input(3), dims.size(), context.attrs());
  if (!axes.ok()) return 0;
  return context.input(0).size() +
         BoundedProduct(Tensor::Vector<int64_t>(SizesAlongAxes(Indices(dims), *axes)));
}

template <simd::Op kOp>
Status ReduceToDense(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts entries, ProjectedInput(context));
  SHOAL_RETURN_IF_ERROR(entries.CheckBounds());
  const Shape shape(entries.dims());
  const IndexRows rows = entries.rows();
  IndexList positions(rows.count());
  for (int64_t i = 0; i < rows.count(); ++i) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      positions[i] = positions[i] * shape.dim(axis) + rows[i][axis];
    }
  }
  context.SetOutput(0, CombinedAt(kOp, entries.values, positions, shape));
  return OkStatus();
}

template <simd::Op kOp>
Status ReduceToSparse(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts entries, ProjectedInput(context));
  const EntryGroups groups(entries.rows());
  SparseParts{PickRows(entries.indices, groups.firsts),
              CombinedAt(kOp, entries.values, groups.of_entry, {std::ssize(groups.firsts)}),
              entries.dense_shape}
      .MoveToOutputs(context);
  return OkStatus();
}

Status SparseSoftmaxShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context));
  if (sizes.rank == 0 || sizes.rank == 1) {
    return InvalidArgument("the input must have at least two axes, but has ", sizes.rank);
  }
  context.set_output(0, {sizes.count});
  return OkStatus();
}

Status SparseSoftmax(KernelContext& context) {
  using simd::Op;
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  std::vector<int> leading(input.rank() - 1);
  std::iota(leading.begin(), leading.end(), 0);
  const SparseParts lines = ProjectedOnto(input, leading);
  const EntryGroups groups(lines.rows());
  const auto over_line = [&](Op op, const Tensor& x) {
    return PickRows(CombinedAt(op, x, groups.of_entry, {std::ssize(groups.firsts)}),
                    groups.of_entry);
  };
  const Tensor logits = WidenElements(input.values);
  const Tensor powers =
      MapElements(Op::kExp, MapElements(Op::kSub, logits, over_line(Op::kMaximum, logits)));
  context.SetOutput(0, ConvertElements(MapElements(Op::kDiv, powers, over_line(Op::kAdd, powers)),
                                       OutputType(context)));
  return OkStatus();
}

OpBuilder OverSparseAxes(OpBuilder op, TypeSet types) {
  return op.In("input_indices", DType::kInt64)
      .In("input_values", "T")
      .In("input_shape", DType::kInt64)
      .In("reduction_axes", DType::kInt32)
      .Attr("keep_dims", false)
      .TypeAttr("T", types);
}

template <simd::Op kOp>
void DefineSparseReduction(OpRegistry& ops, std::string_view name, TypeSet types,
                           std::string_view doc) {
  OverSparseAxes(ops.Define(std::string(name), doc), types)
      .Out("output", "T")
      .Shape(ReduceToDenseShape)
      .Cost(ReduceToDenseCost)
      .Cpu(ReduceToDense<kOp>);
  WithSparseOutput(OverSparseAxes(ops.Define(StrCat(name, "Sparse"), doc), types), "T")
      .Shape(ReduceToSparseShape)
      .Cpu(ReduceToSparse<kOp>);
}

}  // namespace

void DefineSparseReductionOps(OpRegistry& ops) {
  DefineSparseReduction<simd::Op::kAdd>(ops, "SparseReduceSum", kNumberTypes,
                                        "Sums a sparse tensor along some axes.");
  DefineSparseReduction<simd::Op::kMaximum>(ops, "SparseReduceMax", kRealTypes,
                                            "The greatest entry along some axes, if there is one.");

  ops.Define("SparseSoftmax", "The softmax of the entries along the last axis.")
      .In("sp_indices", DType::kInt64)
      .In("sp_values", "T")
      .In("sp_shape", DType::kInt64)
      .Out("output", "T")
      .TypeAttr("T", kFloatTypes)
      .Shape(SparseSoftmaxShape)
      .Cpu(SparseSoftmax);
}

}  // namespace shoal
