// Ops that read or change shapes, and move no elements.

#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/array/families.h"
#include "tensor/elements.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

Status ShapesOfShapes(ShapeContext& context) {
  for (int i = 0; i < context.num_inputs(); ++i) context.set_output(i, {context.input(i).rank()});
  return OkStatus();
}

Status ShapesOfInputs(KernelContext& context) {
  for (int i = 0; i < context.num_inputs(); ++i) {
    context.SetOutput(i, IndexVector(OutputType(context), context.input(i).shape().dims()));
  }
  return OkStatus();
}

Status Size(KernelContext& context) {
  const int64_t size = context.input(0).size();
  context.SetOutput(0, IndexTensor(OutputType(context), {}, {&size, 1}));
  return OkStatus();
}

Status Rank(KernelContext& context) {
  context.SetOutput(0, Tensor::Scalar<int32_t>(context.input(0).rank()));
  return OkStatus();
}

Status ToOutputShape(KernelContext& context) {
  context.SetOutput(0, context.TakeInput(0).Reshaped(context.output_shape()));
  return OkStatus();
}

Status ReshapeShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, context.ValueAsShape(1));
  const PartialShape input = context.input(0);
  const int64_t count = input.num_elements();
  const auto open_axes = std::count(shape.dims().begin(), shape.dims().end(), kUnknownDim);
  if (open_axes > 1 && context.value(1) != nullptr) {
    return InvalidArgument("only one size of the new shape may be -1, but ", open_axes, " are");
  }
  if (shape.has_rank() && open_axes <= 1 && count != kUnknownDim) {
    int64_t given = 1;
    int open_axis = -1;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape.dim(axis) == kUnknownDim) {
        open_axis = axis;
      } else {
        given = MultiplySizes(given, shape.dim(axis));
      }
    }
    if (open_axis < 0 || given == 0 ? given != count : count % given != 0) {
      return InvalidArgument("cannot reshape a tensor with ", count, " elements (shape ", input,
                             ") to shape ", shape);
    }
    if (open_axis >= 0 && given != 0) {
      shape.set_dim(open_axis, count / given);
    } else if (open_axis >= 0 && context.value(1) != nullptr) {
      // Any size would do. Take the one that fits when the empty axes are left out.
      const auto without_zeros = [](const PartialShape& sizes) {
        int64_t product = 1;
        for (const int64_t size : sizes.dims()) {
          if (size > 0) product = MultiplySizes(product, size);
        }
        return product;
      };
      shape.set_dim(open_axis, without_zeros(input) / without_zeros(shape));
    }
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status SqueezeShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  const std::vector<int64_t>& listed = context.attrs()["squeeze_dims"].AsInts();
  if (listed.empty() && !shape.IsFullyKnown()) return OkStatus();
  std::vector<bool> chosen(shape.rank());
  for (const int64_t each : listed) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(each, shape.rank()));
    if (shape.dim(axis) != 1 && shape.dim(axis) != kUnknownDim) {
      return InvalidArgument("cannot squeeze axis ", axis, " of shape ", shape,
                             ", as its size is not 1");
    }
    chosen[axis] = true;
  }
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (listed.empty() ? shape.dim(axis) == 1 : chosen[axis]) shape.Erase(axis);
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status ExpandDimsShape(ShapeContext& context) {
  if (const PartialShape dim = context.input(1); dim.IsFullyKnown() && dim.num_elements() != 1) {
    return InvalidArgument("dim must hold a single value, but has shape ", dim);
  }
  PartialShape shape = context.input(0);
  const Tensor* dim = context.value(1);
  if (!shape.has_rank() || dim == nullptr) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(IndexAt(*dim), shape.rank() + 1));
  shape.Insert(axis, 1);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status EnsureShapeShape(ShapeContext& context) {
  const PartialShape& wanted = context.attrs()["shape"].AsShape();
  std::optional<PartialShape> shape = context.input(0).Merge(wanted);
  if (!shape) {
    return InvalidArgument("the shape ", context.input(0),
                           " is not compatible with the expected shape ", wanted);
  }
  context.set_output(0, *std::move(shape));
  return OkStatus();
}

Status IdentityNShape(ShapeContext& context) {
  for (int i = 0; i < context.num_inputs(); ++i) {
    context.set_output(i, context.input(i));
    context.set_handle_shapes(i, context.handle_shapes(i));
  }
  return OkStatus();
}

Status IdentityN(KernelContext& context) {
  for (int i = 0; i < context.num_inputs(); ++i) context.SetOutput(i, context.TakeInput(i));
  return OkStatus();
}

// Two shapes, padded in front with ones to the same length.
struct BroadcastPair {
  std::vector<int64_t> x;
  std::vector<int64_t> y;
};

Result<BroadcastPair> BroadcastInputs(const KernelContext& context) {
  BroadcastPair pair = {Indices(context.input(0)), Indices(context.input(1))};
  const size_t rank = std::max(pair.x.size(), pair.y.size());
  pair.x.insert(pair.x.begin(), rank - pair.x.size(), 1);
  pair.y.insert(pair.y.begin(), rank - pair.y.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (pair.x[axis] == pair.y[axis] || pair.x[axis] == 1 || pair.y[axis] == 1) continue;
    return InvalidArgument("Incompatible shapes: [", StrJoin(Indices(context.input(0)), ","),
                           "] vs. [", StrJoin(Indices(context.input(1)), ","), "]");
  }
  return pair;
}

Status BroadcastArgsShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape x, InputOfRank(context, 0, 1, "s0"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape y, InputOfRank(context, 1, 1, "s1"));
  const bool known = x.IsFullyKnown() && y.IsFullyKnown();
  context.set_output(0, {known ? std::max(x.dim(0), y.dim(0)) : kUnknownDim});
  return OkStatus();
}

Status BroadcastArgs(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(BroadcastPair pair, BroadcastInputs(context));
  for (size_t axis = 0; axis < pair.x.size(); ++axis) {
    if (pair.x[axis] == 1) pair.x[axis] = pair.y[axis];
  }
  context.SetOutput(0, IndexVector(OutputType(context), pair.x));
  return OkStatus();
}

Status BroadcastGradientArgsShape(ShapeContext& context) {
  for (int i = 0; i < 2; ++i) {
    SHOAL_RETURN_IF_ERROR(InputOfRank(context, i, 1, i == 0 ? "s0" : "s1").status());
    context.set_output(i, {kUnknownDim});
  }
  return OkStatus();
}

Status BroadcastGradientArgs(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const BroadcastPair pair, BroadcastInputs(context));
  const bool same = pair.x == pair.y && context.input(0).size() == context.input(1).size();
  for (int i = 0; i < 2; ++i) {
    const std::vector<int64_t>& sizes = i == 0 ? pair.x : pair.y;
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(sizes) && !same; ++axis) {
      if (sizes[axis] == 1) axes.push_back(axis);
    }
    context.SetOutput(i, IndexVector(OutputType(context), axes));
  }
  return OkStatus();
}

}  // namespace

void DefineShapeOps(OpRegistry& ops) {
  ops.Define("Shape", "The sizes of the axes of `input`.")
      .In("input", "T")
      .Out("output", "out_type")
      .TypeAttr("T", kEdgeTypes)
      .TypeAttr("out_type", kIndexTypes, DType::kInt32)
      .Shape(ShapesOfShapes)
      .Cpu(ShapesOfInputs)
      .ReadsOnlyShapes()
      .KernelChecksShapes();
  ops.Define("ShapeN", "The shape of each input.")
      .In("input", Repeated("N", "T"))
      .Out("output", Repeated("N", "out_type"))
      .CountAttr("N")
      .TypeAttr("T", kEdgeTypes)
      .TypeAttr("out_type", kIndexTypes, DType::kInt32)
      .Shape(ShapesOfShapes)
      .Cpu(ShapesOfInputs)
      .ReadsOnlyShapes()
      .KernelChecksShapes();
  ops.Define("Size", "The number of elements of `input`.")
      .In("input", "T")
      .Out("output", "out_type")
      .TypeAttr("T", kEdgeTypes)
      .TypeAttr("out_type", kIndexTypes, DType::kInt32)
      .Shape(ScalarOutputs)
      .Cpu(Size)
      .ReadsOnlyShapes()
      .KernelChecksShapes();
  ops.Define("Rank", "The number of axes of `input`.")
      .In("input", "T")
      .Out("output", DType::kInt32)
      .TypeAttr("T", kEdgeTypes)
      .Shape(ScalarOutputs)
      .Cpu(Rank)
      .ReadsOnlyShapes()
      .KernelChecksShapes();

  ops.Define("Reshape", "The same elements under `shape`, in which one size may be -1.")
      .In("tensor", "T")
      .In("shape", "Tshape")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tshape", kIndexTypes, DType::kInt32)
      .Shape(ReshapeShape)
      .Cpu(ToOutputShape)
      .ConstantCost();
  ops.Define("Squeeze", "Drops the listed axes of size 1, or all of them if none is listed.")
      .In("input", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .Attr("squeeze_dims", std::vector<int64_t>())
      .Shape(SqueezeShape)
      .Cpu(ToOutputShape)
      .ConstantCost();
  ops.Define("ExpandDims", "Inserts an axis of size 1 at position `dim`.")
      .In("input", "T")
      .In("dim", "Tdim")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tdim", kIndexTypes, DType::kInt32)
      .Shape(ExpandDimsShape)
      .Cpu(ToOutputShape)
      .ConstantCost();
  ops.Define("EnsureShape", "Passes `input` on, and fails unless it fits `shape`.")
      .In("input", "T")
      .Out("output", "T")
      .Attr("shape", AttrKind::kShape)
      .TypeAttr("T")
      .Shape(EnsureShapeShape)
      .Cpu(IdentityN)
      .ConstantCost();
  ops.Define("IdentityN", "Passes on all its inputs, once all have arrived.")
      .In("input", TypeList("T"))
      .Out("output", TypeList("T"))
      .TypeListAttr("T", 1, kEdgeTypes)
      .Shape(IdentityNShape)
      .Cpu(IdentityN)
      .ConstantCost()
      .KernelChecksShapes();

  ops.Define("BroadcastArgs", "The shape that the shapes `s0` and `s1` broadcast to.")
      .In("s0", "T")
      .In("s1", "T")
      .Out("r0", "T")
      .TypeAttr("T", kIndexTypes, DType::kInt32)
      .Shape(BroadcastArgsShape)
      .Cpu(BroadcastArgs);
  ops.Define("BroadcastGradientArgs", "For two shapes, the axes along which each is broadcast.")
      .In("s0", "T")
      .In("s1", "T")
      .Out("r0", "T")
      .Out("r1", "T")
      .TypeAttr("T", kIndexTypes, DType::kInt32)
      .Shape(BroadcastGradientArgsShape)
      .Cpu(BroadcastGradientArgs);
}

}  // namespace shoal
