#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/elementwise_ops.h"
#include "ops/math/reduction_ops.h"
#include "ops/nn/families.h"

namespace shoal {
namespace {

using simd::Op;

Status L2Loss(KernelContext& context) {
  const Tensor squares = MapElements(Op::kSquare, WidenElements(context.TakeInput(0)));
  Tensor sum = ReduceAxes(Op::kAdd, squares, AxisSet().set(), Shape());
  Tensor half = MapElements(Op::kMul, std::move(sum), ScalarOfType(0.5, squares.dtype()));
  context.SetOutput(0, ConvertElements(std::move(half), OutputType(context)));
  return OkStatus();
}

}  // namespace

void DefineL2LossOps(OpRegistry& ops) {
  ops.Define("L2Loss", "Half the sum of the squares.")
      .In("t", "T")
      .Out("output", "T")
      .TypeAttr("T", kFloatTypes)
      .Shape(ScalarOutputs)
      .Cpu(L2Loss);
}

}  // namespace shoal
