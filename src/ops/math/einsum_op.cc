#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/builtin_ops.h"
#include "ops/math/contraction.h"
#include "ops/math/families.h"

namespace shoal {
namespace {

// Runs each step of a Contraction at once.
struct TensorAlgebra {
  using Value = Tensor;
  using Size = int64_t;

  static Tensor Apply(std::string_view op, std::vector<Tensor> inputs, Attrs attrs) {
    attrs.Set("T", inputs[0].dtype());
    return EvaluateOp(*BuiltinOps().Find(op), std::move(attrs), std::move(inputs))
        .ValueOrThrow()[0];
  }
  static Tensor Along(std::string_view op, const Tensor& x, const std::vector<int64_t>& axes) {
    return Apply(op, {x, IndexVector(DType::kInt32, axes)}, {});
  }
  static bool IsReal(const Tensor& x) { return kRealTypes.Has(x.dtype()); }
  static Size SizeOf(const Tensor& x, int axis) { return x.dim(axis); }
  static Size One() { return 1; }
  static Size Times(Size a, Size b) { return MultiplySizes(a, b); }
  static Size Larger(Size a, Size b) { return std::max(a, b); }
  static Tensor Reshape(const Tensor& x, const std::vector<Size>& sizes) {
    return x.Reshaped(Shape(sizes));
  }
};

Status EinsumShape(ShapeContext& context) {
  std::vector<PartialShape> shapes;
  for (int i = 0; i < context.num_inputs(); ++i) shapes.push_back(context.input(i));
  SHOAL_ASSIGN_OR_RETURN(const std::optional<EinsumEquation> equation,
                         EinsumEquation::Parse(context.attrs()["equation"].AsString(), shapes));
  if (!equation) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, equation->OutputShape(shapes));
  context.set_output(0, shape);
  return OkStatus();
}

Status Einsum(KernelContext& context) {
  std::vector<Tensor> operands;
  std::vector<PartialShape> shapes;
  for (int i = 0; i < context.num_inputs(); ++i) {
    shapes.emplace_back(operands.emplace_back(context.TakeInput(i)).shape());
  }
  SHOAL_ASSIGN_OR_RETURN(const std::optional<EinsumEquation> equation,
                         EinsumEquation::Parse(context.attrs()["equation"].AsString(), shapes));
  SHOAL_CHECK(equation.has_value());
  context.SetOutput(0, Contraction<TensorAlgebra>::Evaluate(*equation, operands));
  return OkStatus();
}

// The most that it can be, which is the cost of an outer product.
int64_t EinsumCost(const KernelContext& context) {
  double cost = 1;
  for (int i = 0; i < context.num_inputs(); ++i) {
    cost = std::min(cost * static_cast<double>(context.input(i).size() + 1), 1e15);
  }
  return static_cast<int64_t>(cost);
}

}  // namespace

void DefineEinsumOps(OpRegistry& ops) {
  ops.Define("Einsum", "Sums products over the subscripts that the equation's output lacks.")
      .In("inputs", Repeated("N", "T"))
      .Out("output", "T")
      .Attr("equation", AttrKind::kString)
      .CountAttr("N")
      .TypeAttr("T", kNumberTypes)
      .Shape(EinsumShape)
      .Cost(EinsumCost)
      .Cpu(Einsum);
}

}  // namespace shoal
