// Ops that give a sparse tensor's entries other indices, or another order.

#include <algorithm>
#include <utility>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status SparseReshapeShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes,
                         SizesOfSparse(context.input(0), {kUnknownDim}, context.input(1)));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape wanted, InputOfRank(context, 2, 1, "new_shape"));
  context.set_output(0, {sizes.count, wanted.dim(0)});
  context.set_output(1, wanted);
  return OkStatus();
}

// `new_shape` with its -1, if it has one, replaced by what makes it as large as `from`.
Result<Shape> ResolveReshape(const Shape& from, const Tensor& new_shape) {
  const auto refuse = [&](std::string_view why) {
    return InvalidArgument("a sparse tensor of shape ", from, " cannot be reshaped to [",
                           StrJoin(Indices(new_shape), ","), "]: ", why);
  };
  std::vector<int64_t> wanted = Indices(new_shape);
  if (const auto open = std::ranges::find(wanted, -1); open != wanted.end()) {
    if (std::ranges::count(wanted, -1) > 1) return refuse("only one size may be -1");
    *open = 1;
    const int64_t others = Shape(wanted).num_elements();
    if (others == 0) return refuse("a -1 beside a 0 could be any size");
    *open = from.num_elements() / others;
  }
  Shape to(wanted);
  if (to.num_elements() == from.num_elements()) return to;
  return refuse("the numbers of elements differ");
}

Status SparseReshape(KernelContext& context) {
  const SparseParts input{.indices = StableIndices(context.input(0)),
                          .dense_shape = StableIndices(context.input(1))};
  const Shape from(input.dims());
  SHOAL_ASSIGN_OR_RETURN(const Shape to, ResolveReshape(from, context.input(2)));
  if (to == from) {
    context.SetOutput(0, input.indices);
    context.SetOutput(1, input.dense_shape);
    return OkStatus();
  }
  auto* out = context.Allocate(0).mutable_data<int64_t>();
  SHOAL_RETURN_IF_ERROR(input.CheckBounds());
  const IndexRows rows = input.rows();
  for (int64_t i = 0; to.rank() > 0 && i < rows.count(); ++i, out += to.rank()) {
    int64_t position = 0;
    for (int axis = 0; axis < from.rank(); ++axis) {
      position = position * from.dim(axis) + rows[i][axis];
    }
    for (int axis = to.rank() - 1; axis > 0; --axis) {
      out[axis] = position % to.dim(axis);
      position /= to.dim(axis);
    }
    out[0] = position;
  }
  context.SetOutput(1, Tensor::Vector(to.dims()));
  return OkStatus();
}

Status SparseReorderShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context));
  SetSparseOutputSizes(context, sizes);
  return OkStatus();
}

Status SparseReorder(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  input.Sorted().MoveToOutputs(context);
  return OkStatus();
}

Status SparseConcatShape(ShapeContext& context) {
  const int count = context.num_inputs() / 3;
  SparseSizes total{.count = 0};
  for (int i = 0; i < count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context, i, count));
    total.count = AddSizes(total.count, sizes.count);
    if (!MergeSize(total.rank, sizes.rank)) {
      return InvalidArgument("sparse tensors of ranks ", total.rank, " and ", sizes.rank,
                             " cannot be joined");
    }
  }
  SetSparseOutputSizes(context, total);
  return OkStatus();
}

Status SparseConcat(KernelContext& context) {
  const int count = context.num_inputs() / 3;
  SparseParts joined{Tensor(DType::kInt64, context.output_shape(0)),
                     Tensor(OutputType(context, 1), context.output_shape(1)),
                     StableIndices(context.input(2 * count)).Copy()};
  const int64_t rank = joined.rank();
  SHOAL_ASSIGN_OR_RETURN(
      const int axis, NormalizeAxis(context.attrs()["concat_dim"].AsInt(), static_cast<int>(rank)));
  const std::span<int64_t> dims = joined.dense_shape.mutable_values<int64_t>();
  dims[axis] = 0;
  int64_t filled = 0;
  for (int i = 0; i < count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const SparseParts piece, SparseParts::FromInputs(context, i, count));
    for (int other = 0; other < rank; ++other) {
      if (other == axis || piece.dims()[other] == dims[other]) continue;
      return InvalidArgument("Input shapes must match: axis ", other, " has size ", dims[other],
                             " in the first input, but ", piece.dims()[other], " in input ", i);
    }
    const int64_t offset = std::exchange(dims[axis], AddSizes(dims[axis], piece.dims()[axis]));
    CopyElements(piece.indices, 0, joined.indices, filled * rank, piece.indices.size());
    CopyElements(piece.values, 0, joined.values, filled, piece.count());
    auto* const moved = joined.indices.mutable_data<int64_t>() + axis;
    for (int64_t entry = 0; entry < piece.count(); ++entry, ++filled) {
      int64_t& index = moved[filled * rank];
      // One past its own piece would land in the next.
      if (index < 0 || index >= piece.dims()[axis]) {
        return EntryOutOfBounds(entry, piece.rows()[entry], piece.dims());
      }
      index += offset;
    }
  }
  joined.Sorted().MoveToOutputs(context);
  return OkStatus();
}

}  // namespace

void DefineSparseLayoutOps(OpRegistry& ops) {
  ops.Define("SparseReshape", "The indices of the same entries under another dense shape.")
      .In("input_indices", DType::kInt64)
      .In("input_shape", DType::kInt64)
      .In("new_shape", DType::kInt64)
      .Out("output_indices", DType::kInt64)
      .Out("output_shape", DType::kInt64)
      .Shape(SparseReshapeShape)
      .Cpu(SparseReshape);

  ops.Define("SparseReorder", "Sorts a sparse tensor's entries into row-major order.")
      .In("input_indices", DType::kInt64)
      .In("input_values", "T")
      .In("input_shape", DType::kInt64)
      .Out("output_indices", DType::kInt64)
      .Out("output_values", "T")
      .TypeAttr("T")
      .Shape(SparseReorderShape)
      .Cpu(SparseReorder);

  WithSparseOutput(ops.Define("SparseConcat", "Joins sparse tensors along an axis."), "T")
      .In("indices", Repeated("N", DType::kInt64))
      .In("values", Repeated("N", "T"))
      .In("shapes", Repeated("N", DType::kInt64))
      .Attr("concat_dim", AttrKind::kInt)
      .CountAttr("N", 2)
      .TypeAttr("T")
      .Shape(SparseConcatShape)
      .Cpu(SparseConcat);
}

}  // namespace shoal
