// Ops whose output is one value nearly everywhere.

#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/families.h"
#include "ops/support/variants.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status FillShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "value"));
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 0, "dims"));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Fill(KernelContext& context) {
  context.SetOutput(0, Filled(context.input(1), context.output_shape()));
  return OkStatus();
}

Status ZerosLike(KernelContext& context) {
  context.SetOutput(0, ZerosLikeAny(context.input(0)));
  return OkStatus();
}

Status OnesLike(KernelContext& context) {
  const Tensor one = Converted(Tensor::Scalar(true), OutputType(context));
  context.SetOutput(0, Filled(one, context.output_shape()));
  return OkStatus();
}

Result<int> OneHotAxis(const Attrs& attrs, int indices_rank) {
  const int64_t axis = attrs["axis"].AsInt();
  if (axis >= -1 && axis <= indices_rank) return axis == -1 ? indices_rank : static_cast<int>(axis);
  return InvalidArgument("axis must be -1 or in [0, ", indices_rank, "], but is ", axis);
}

Status OneHotShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t depth, KnownSize(context, 1, "depth"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "on_value"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 3, "off_value"));
  PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const int axis, OneHotAxis(context.attrs(), shape.rank()));
  shape.Insert(axis, depth);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

int64_t OneHotCost(const KernelContext& context) {
  return std::min<int64_t>(context.input(0).size(), INT32_MAX) * BoundedProduct(context.input(1));
}

Status OneHot(KernelContext& context) {
  Tensor out = Filled(context.input(3), context.output_shape());
  if (out.size() > 0) {
    const Tensor indices = Converted(context.input(0), DType::kInt64);
    SHOAL_ASSIGN_OR_RETURN(const int axis, OneHotAxis(context.attrs(), indices.rank()));
    const int64_t depth = out.dim(axis);
    const int64_t inner = indices.shape().Product(axis, indices.rank());
    const RowCopier copy(out, 1);
    const auto* hot = indices.data<int64_t>();
    for (int64_t block = 0; block < out.size(); block += depth * inner) {
      for (int64_t i = 0; i < inner; ++i, ++hot) {
        if (*hot < 0 || *hot >= depth) continue;
        copy(MutableBytesOf(out) + (block + *hot * inner + i) * copy.row_bytes(),
             BytesOf(context.input(2)));
      }
    }
  }
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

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
  const std::vector<int64_t> indices = Indices(context.input(0));
  const int64_t count = context.input(0).rank() > 0 ? context.input(0).dim(0) : 1;
  const Tensor& values = context.input(2);
  const bool must_ascend = context.attrs()["validate_indices"].AsBool();
  int64_t previous = -1;
  for (int64_t i = 0; i < count; ++i) {
    const std::span<const int64_t> index(indices.data() + i * out.rank(), out.rank());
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
    CopyElements(values, values.rank() == 0 ? 0 : i, out, position, 1);
  }
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

}  // namespace

void DefineFillOps(OpRegistry& ops) {
  ops.Define("Fill", "A tensor of shape `dims` that holds `value` everywhere.")
      .In("dims", "index_type")
      .In("value", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("index_type", kIndexTypes, DType::kInt32)
      .Shape(FillShape)
      .Cpu(Fill)
      .Cost(CostOfShapeInput<0>);
  ops.Define("ZerosLike", "Zeros, or empty strings, in the shape of `x`.")
      .In("x", "T")
      .Out("y", "T")
      .TypeAttr("T", kEdgeTypes)
      .Shape(SameAsInput)
      .Cpu(ZerosLike);
  ops.Define("OnesLike", "Ones in the shape of `x`.")
      .In("x", "T")
      .Out("y", "T")
      .TypeAttr("T", kPlainTypes)
      .Shape(SameAsInput)
      .Cpu(OnesLike);
  ops.Define("OneHot", "Adds an axis of size `depth` that holds `on_value` at each index.")
      .In("indices", "TI")
      .In("depth", DType::kInt32)
      .In("on_value", "T")
      .In("off_value", "T")
      .Out("output", "T")
      .Attr("axis", -1)
      .TypeAttr("T")
      .TypeAttr("TI", kIndexTypes | TypeSet{DType::kUInt8, DType::kInt8}, DType::kInt64)
      .Shape(OneHotShape)
      .Cpu(OneHot)
      .Cost(OneHotCost);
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
