#include <span>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"

namespace shoal {
namespace {

Status SparseToDenseShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 1, "output_shape"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 3, "default_value"));
  const PartialShape indices = context.input(0);
  const PartialShape values = context.input(2);
  if (indices.rank() > 2) {
    return InvalidArgument("sparse_indices must be a scalar, a vector or a matrix, but has shape ",
                           indices);
  }
  if (indices.has_rank()) {
    const int64_t count = indices.rank() > 0 ? indices.dim(0) : 1;
    if (values.rank() != 0 && !values.CouldBe({count})) {
      return InvalidArgument("sparse_values must be a scalar or have shape ", PartialShape{count},
                             ", but has shape ", values);
    }
    if (int64_t rank = indices.rank() > 1 ? indices.dim(1) : 1; !MergeSize(rank, shape.rank())) {
      return InvalidArgument("sparse_indices of shape ", indices, " cannot index shape ", shape);
    }
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status SparseToDense(KernelContext& context) {
  Tensor out = Filled(context.input(3), context.output_shape());
  const Tensor indices = StableIndices(context.input(0));
  const int64_t count = context.input(0).rank() > 0 ? context.input(0).dim(0) : 1;
  const Tensor& values = context.input(2);
  const bool must_ascend = context.attrs()["validate_indices"].AsBool();
  const RowCopier copy(out, 1);
  const int64_t value_step = values.rank() == 0 ? 0 : copy.row_bytes();
  int64_t previous = -1;
  for (int64_t i = 0; i < count; ++i) {
    const std::span<const int64_t> index(indices.data<int64_t>() + i * out.rank(), out.rank());
    const auto refuse = [&](std::string_view why) {
      return InvalidArgument("indices[", i, "] = [", StrJoin(index, ","), "] is ", why);
    };
    int64_t position = 0;
    for (int axis = 0; axis < out.rank(); ++axis) {
      if (out.size() == 0 || index[axis] < 0 || index[axis] >= out.dim(axis)) {
        return refuse(StrCat("out of bounds for shape ", out.shape()));
      }
      position = position * out.dim(axis) + index[axis];
    }
    if (must_ascend && position <= previous) {
      return refuse(position == previous ? "repeated" : "out of order");
    }
    previous = position;
    copy(MutableBytesOf(out) + position * copy.row_bytes(), BytesOf(values) + i * value_step);
  }
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

}  // namespace

void DefineSparseToDenseOps(OpRegistry& ops) {
  ops.Define("SparseToDense", "`sparse_values` at `sparse_indices`, and the default elsewhere.")
      .In("sparse_indices", "Tindices")
      .In("output_shape", "Tindices")
      .In("sparse_values", "T")
      .In("default_value", "T")
      .Out("dense", "T")
      .Attr("validate_indices", true)
      .TypeAttr("T")
      .TypeAttr("Tindices", kIndexTypes)
      .Shape(SparseToDenseShape)
      .Cpu(SparseToDense)
      .Cost(CostOfShapeInput<1>);
}

}  // namespace shoal
