#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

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

}  // namespace

void DefineOneHotOps(OpRegistry& ops) {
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
}

}  // namespace shoal
