// FakeParam and ToBool, which version 2 branches need.

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "tensor/variant.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

Status FakeParamShape(ShapeContext& context) {
  context.set_output(0, context.attrs()["shape"].AsShape());
  return OkStatus();
}

Status FakeParam(KernelContext& context) {
  Shape shape;
  for (const int64_t size : context.attrs()["shape"].AsShape().dims()) {
    shape.Append(size == kUnknownDim ? 0 : size);
  }
  context.SetOutput(0, Tensor::Zeros(OutputType(context), std::move(shape)));
  return OkStatus();
}

constexpr TypeSet kConditionTypes = kPlainTypes | TypeSet{DType::kString};

Status ToBool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const auto is_true = [&]<typename T>() {
    const T& value = *x.data<T>();
    if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>) {
      return static_cast<float>(value) != 0;
    } else {
      return value != T();
    }
  };
  const bool truth =
      x.rank() > 0 ? x.size() > 0 : VisitType<kConditionTypes, bool>(x.dtype(), is_true);
  context.SetOutput(0, Tensor::Scalar(truth));
  return OkStatus();
}

}  // namespace

void DefineBranchOps(OpRegistry& ops) {
  ops.Define("FakeParam", "Zeros that nobody reads, for an output that only another branch has.")
      .Out("output", "dtype")
      .TypeAttr("dtype", kEdgeTypes)
      .Attr("shape", AttrKind::kShape)
      .Shape(FakeParamShape)
      .Cpu(FakeParam);
  ops.Define("ToBool", "Whether a scalar is not zero or empty, or another tensor has elements.")
      .In("input", "T")
      .Out("output", DType::kBool)
      .TypeAttr("T", kConditionTypes)
      .Shape(ScalarOutputs)
      .ConstantCost()
      .Cpu(ToBool);
}

}  // namespace shoal
