// The ops that apply one function to each element of their inputs.

#include "ops/math/elementwise_ops.h"

#include <algorithm>

#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "simd/op_traits.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

using simd::Op;
using enum simd::Op;

// The names of the inputs and of the output.
struct ArgNames {
  const char* inputs[simd::kMaxOperands];
  const char* output;
  // Whether inputs of different shapes stretch to fit.
  bool broadcasts = false;
};
constexpr ArgNames kUnary = {{"x"}, "y"};
constexpr ArgNames kBinary = {{"x", "y"}, "z", true};
constexpr ArgNames kFromResult = {{"y", "dy"}, "z"};
constexpr ArgNames kActivation = {{"features"}, "activations"};
constexpr ArgNames kFromFeatures = {{"gradients", "features"}, "backprops"};
constexpr ArgNames kFromOutputs = {{"gradients", "outputs"}, "backprops"};
constexpr ArgNames kChoice = {{"condition", "t", "e"}, "output", true};

struct ElementwiseOp {
  std::string_view name;
  Op function;
  const ArgNames& args;
  std::string_view doc;
};

constexpr ElementwiseOp kOps[] = {
    {"Neg", kNeg, kUnary, "Negates each element."},
    {"Abs", kAbs, kUnary, "The magnitude of each element."},
    {"Sign", kSign, kUnary, "-1, 0 or 1 by the sign of each element; NaN stays NaN."},
    {"Square", kSquare, kUnary, "Each element times itself."},
    {"Sqrt", kSqrt, kUnary, "The square root of each element."},
    {"Rsqrt", kRsqrt, kUnary, "1 over the square root of each element."},
    {"Reciprocal", kReciprocal, kUnary, "1 over each element."},
    {"Exp", kExp, kUnary, "e to the power of each element."},
    {"Expm1", kExpm1, kUnary, "exp(x) - 1, accurate near 0."},
    {"Log", kLog, kUnary, "The natural logarithm of each element."},
    {"Log1p", kLog1p, kUnary, "log(1 + x), accurate near 0."},
    {"Sin", kSin, kUnary, "The sine of each element, in radians."},
    {"Cos", kCos, kUnary, "The cosine of each element, in radians."},
    {"Tanh", kTanh, kUnary, "The hyperbolic tangent of each element."},
    {"Sigmoid", kSigmoid, kUnary, "1 / (1 + exp(-x))."},
    {"Erf", kErf, kUnary, "The error function of each element."},
    {"Floor", kFloor, kUnary, "Rounds each element down."},
    {"Ceil", kCeil, kUnary, "Rounds each element up."},
    {"Round", kRound, kUnary, "Rounds each element to the nearest integer, ties to even."},
    {"Rint", kRound, kUnary, "The same as Round."},
    {"IsFinite", kIsFinite, kUnary, "Whether each element is neither infinite nor NaN."},
    {"IsNan", kIsNan, kUnary, "Whether each element is NaN."},
    {"IsInf", kIsInf, kUnary, "Whether each element is infinite."},
    {"LogicalNot", kLogicalNot, kUnary, "Inverts each bool."},
    {"Invert", kInvert, kUnary, "Flips every bit of each integer."},
    {"Add", kAdd, kBinary, "x + y; strings are joined."},
    {"AddV2", kAdd, kBinary, "x + y."},
    {"Sub", kSub, kBinary, "x - y."},
    {"Mul", kMul, kBinary, "x * y."},
    {"Div", kDiv, kBinary, "x / y; integers round towards 0."},
    {"RealDiv", kDiv, kBinary, "The same as Div."},
    {"DivNoNan", kDivNoNan, kBinary, "x / y, or 0 where y is 0."},
    {"FloorDiv", kFloorDiv, kBinary, "x / y, rounded down."},
    {"FloorMod", kFloorMod, kBinary, "What FloorDiv leaves over, with the sign of y."},
    {"TruncateDiv", kTruncateDiv, kBinary, "x / y, rounded towards 0."},
    {"TruncateMod", kTruncateMod, kBinary, "What TruncateDiv leaves over, with the sign of x."},
    {"Mod", kTruncateMod, kBinary, "The same as TruncateMod."},
    {"Pow", kPow, kBinary, "x to the power y."},
    {"Maximum", kMaximum, kBinary, "The greater of x and y, or NaN if either is."},
    {"Minimum", kMinimum, kBinary, "The lesser of x and y, or NaN if either is."},
    {"SquaredDifference", kSquaredDifference, kBinary, "The squared magnitude of x - y."},
    {"Equal", kEqual, kBinary, "x == y."},
    {"NotEqual", kNotEqual, kBinary, "x != y."},
    {"Less", kLess, kBinary, "x < y."},
    {"LessEqual", kLessEqual, kBinary, "x <= y."},
    {"Greater", kGreater, kBinary, "x > y."},
    {"GreaterEqual", kGreaterEqual, kBinary, "x >= y."},
    {"LogicalAnd", kLogicalAnd, kBinary, "Whether both are true."},
    {"LogicalOr", kLogicalOr, kBinary, "Whether either is true."},
    {"BitwiseAnd", kBitwiseAnd, kBinary, "The bits that are set in both."},
    {"BitwiseOr", kBitwiseOr, kBinary, "The bits that are set in either."},
    {"BitwiseXor", kBitwiseXor, kBinary, "The bits that are set in exactly one."},
    {"SelectV2", kSelect, kChoice, "`t` where `condition` holds, and `e` elsewhere."},
    {"SqrtGrad", kSqrtGrad, kFromResult, "The gradient of Sqrt, from its result."},
    {"RsqrtGrad", kRsqrtGrad, kFromResult, "The gradient of Rsqrt, from its result."},
    {"ReciprocalGrad", kReciprocalGrad, kFromResult,
     "The gradient of Reciprocal, from its result."},
    {"TanhGrad", kTanhGrad, kFromResult, "The gradient of Tanh, from its result."},
    {"SigmoidGrad", kSigmoidGrad, kFromResult, "The gradient of Sigmoid, from its result."},
    {"Relu", kRelu, kActivation, "max(x, 0)."},
    {"Relu6", kRelu6, kActivation, "x, kept within [0, 6]."},
    {"Elu", kElu, kActivation, "x, or exp(x) - 1 where x is negative."},
    {"Selu", kSelu, kActivation, "Elu, scaled so that it keeps mean 0 and variance 1."},
    {"Softsign", kSoftsign, kActivation, "x / (1 + |x|)."},
    {"Softplus", kSoftplus, kActivation, "log(1 + exp(x))."},
    {"LeakyRelu", kLeakyRelu, kActivation, "x, times `alpha` where x is negative."},
    {"ReluGrad", kReluGrad, kFromFeatures, "The gradient of Relu."},
    {"Relu6Grad", kRelu6Grad, kFromFeatures, "The gradient of Relu6."},
    {"EluGrad", kEluGrad, kFromOutputs, "The gradient of Elu, from its result."},
    {"SeluGrad", kSeluGrad, kFromOutputs, "The gradient of Selu, from its result."},
    {"SoftsignGrad", kSoftsignGrad, kFromFeatures, "The gradient of Softsign."},
    {"SoftplusGrad", kSoftplusGrad, kFromFeatures, "The gradient of Softplus."},
    {"LeakyReluGrad", kLeakyReluGrad, kFromFeatures, "The gradient of LeakyRelu."},
};

constexpr std::string_view kShapeErrorAttr = "incompatible_shape_error";

bool TakesAlpha(Op function) { return function == kLeakyRelu || function == kLeakyReluGrad; }
bool IsEquality(Op function) { return function == kEqual || function == kNotEqual; }
bool Divides(Op function) { return function >= kDiv && function <= kTruncateMod; }
bool ForgivesShapes(const Attrs& attrs) {
  const AttrValue* is_error = attrs.Find(kShapeErrorAttr);
  return is_error != nullptr && is_error->kind() == AttrKind::kBool && !is_error->AsBool();
}
bool IsLogical(Op function) {
  return function == kLogicalNot || function == kLogicalAnd || function == kLogicalOr;
}
DType OperandType(Op function, const Attrs& attrs) {
  return IsLogical(function) ? DType::kBool : attrs["T"].AsType();
}

template <typename T>
Status CheckDivisors(const void* elements, int64_t count) {
  bool has_zero = false;
  for (int64_t i = 0; i < count; ++i) has_zero |= static_cast<const T*>(elements)[i] == 0;
  return has_zero ? InvalidArgument("Integer division by zero") : OkStatus();
}

template <typename T>
Status CheckExponents(const void* elements, int64_t count) {
  T signs = 0;
  for (int64_t i = 0; i < count; ++i) signs |= static_cast<const T*>(elements)[i];
  return signs < 0 ? InvalidArgument("Integers to negative integer powers are not allowed")
                   : OkStatus();
}

DomainCheck FindDomainCheck(Op function, DType dtype) {
  if (IsInteger(dtype) && Divides(function)) {
    return VisitType<kIntegerTypes, DomainCheck>(dtype,
                                                 []<typename T>() { return &CheckDivisors<T>; });
  }
  if (!kSignedTypes.Has(dtype) || function != kPow) return nullptr;
  return VisitType<kSignedTypes, DomainCheck>(dtype,
                                              []<typename T>() { return &CheckExponents<T>; });
}

// The loop for strings and resource handles.
template <Op kOp, typename T>
void RunOnObjects(void* out, const simd::Operands& in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [&](int operand) { return ((in.repeated >> operand) & 1U) != 0 ? 0 : i; };
    const auto element = [&](int operand) -> const T& {
      return static_cast<const T*>(in.data[operand])[at(operand)];
    };
    if constexpr (kOp == kSelect) {
      static_cast<T*>(out)[i] = element(static_cast<const char*>(in.data[0])[at(0)] != 0 ? 1 : 2);
    } else {
      static_cast<bool*>(out)[i] = (element(0) == element(1)) == (kOp == kEqual);
    }
  }
}

ElementFunction FunctionOnAnyType(Op function, DType dtype) {
  constexpr int64_t kGrain = 1024;
  if (IsPlain(dtype)) return ElementFunction::Of(function, dtype);
  if (dtype == DType::kResource) return {RunOnObjects<kSelect, ResourceHandle>, dtype, kGrain};
  if (function == kEqual) return {RunOnObjects<kEqual, TensorString>, DType::kBool, kGrain};
  if (function == kNotEqual) return {RunOnObjects<kNotEqual, TensorString>, DType::kBool, kGrain};
  // A loop cannot make strings, so MapAnyType leaves them to MapStrings.
  return {nullptr, dtype, kGrain};
}

Result<Tensor> MapAnyType(Op op, const ElementFunction& function, std::span<Tensor> operands,
                          Tensor place) {
  return function.loop != nullptr ? MapElements(function, operands, std::move(place))
                                  : MapStrings(op, operands);
}

Status BroadcastShape(ShapeContext& context) {
  Result<PartialShape> shape = context.input(0);
  for (int i = 1; i < context.num_inputs() && shape.ok(); ++i) {
    shape = BroadcastTogether(*shape, context.input(i));
  }
  if (ForgivesShapes(context.attrs())) {
    // Sizes that are not known may yet turn out to disagree.
    const bool is_sure = context.input(0).IsFullyKnown() && context.input(1).IsFullyKnown();
    if (!shape.ok() || is_sure) context.set_output(0, shape.ok() ? *shape : PartialShape());
    return OkStatus();
  }
  if (shape.ok()) context.set_output(0, *shape);
  return shape.status();
}

Status UnequalShapes(const PartialShape& x, const PartialShape& y) {
  return InvalidArgument("the inputs must have one shape, not ", x, " and ", y);
}

Status EqualShapes(ShapeContext& context) {
  const PartialShape last = context.input(context.num_inputs() - 1);
  const std::optional<PartialShape> shape = context.input(0).Merge(last);
  if (!shape) return UnequalShapes(context.input(0), last);
  context.set_output(0, *shape);
  return OkStatus();
}

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(const ElementwiseOp& op, const KernelNode& node)
      : op_(op),
        dtype_(OperandType(op.function, node.attrs)),
        function_(FunctionOnAnyType(op.function, dtype_)),
        check_domain_(FindDomainCheck(op.function, dtype_)),
        forgives_shapes_(IsEquality(op.function) && ForgivesShapes(node.attrs)),
        has_scalar_path_(function_.loop != nullptr && check_domain_ == nullptr &&
                         !TakesAlpha(op.function)) {
    if (TakesAlpha(op.function)) alpha_ = ScalarOfType(node.attrs["alpha"].AsFloat(), dtype_);
  }

  Status Compute(KernelContext& context) override {
    if (!has_scalar_path_) return ComputeTensors(context);
    simd::Operands in;
    for (int i = 0; i < context.num_inputs(); ++i) {
      if (context.input(i).rank() != 0) return ComputeTensors(context);
      in.data[i] = context.input(i).raw();
    }
    function_.loop(context.Allocate(0, Shape()).mutable_raw(), in, 1);
    return OkStatus();
  }

 private:
  [[gnu::noinline]] Status ComputeTensors(KernelContext& context) const {
    Tensor operands[simd::kMaxOperands];
    size_t count = context.num_inputs();
    for (size_t i = 0; i < count; ++i) operands[i] = context.TakeInput(static_cast<int>(i));
    if (!op_.args.broadcasts && operands[0].shape() != operands[count - 1].shape()) {
      return UnequalShapes(operands[0].shape(), operands[count - 1].shape());
    }
    if (check_domain_ != nullptr && operands[0].size() > 0)
      SHOAL_RETURN_IF_ERROR(check_domain_(operands[1].raw(), operands[1].size()));
    if (alpha_.has_value()) operands[count++] = alpha_;
    Result<Tensor> result =
        MapAnyType(op_.function, function_, std::span(operands, count), context.PlaceOf(0));
    if (!result.ok() && !forgives_shapes_) return result.status();
    context.SetOutput(0, result.ok() ? *std::move(result) : Tensor::Scalar(op_.function != kEqual));
    return OkStatus();
  }

  const ElementwiseOp& op_;
  const DType dtype_;
  const ElementFunction function_;
  const DomainCheck check_domain_;
  const bool forgives_shapes_;
  const bool has_scalar_path_;
  Tensor alpha_;
};

void Define(OpRegistry& ops, const ElementwiseOp& op) {
  OpBuilder builder = ops.Define(std::string(op.name), op.doc);
  TypeSet types = simd::TypesOf(op.function);
  if (op.name == "Add" || IsEquality(op.function)) types = types | TypeSet{DType::kString};
  if (op.function == kSelect) types = kAllTypes;
  const bool is_logical = IsLogical(op.function);
  const ArgType type = is_logical ? ArgType(DType::kBool) : ArgType("T");
  for (const char* input : op.args.inputs) {
    const bool is_condition = input == kChoice.inputs[0];
    if (input != nullptr) builder.In(input, is_condition ? ArgType(DType::kBool) : type);
  }
  builder.Out(op.args.output, simd::IsPredicate(op.function) ? ArgType(DType::kBool) : type);
  if (TakesAlpha(op.function)) {
    builder.Attr("alpha", 0.2F).TypeAttr("T", types, DType::kFloat32);
  } else if (!is_logical) {
    builder.TypeAttr("T", types);
  }
  if (IsEquality(op.function)) builder.Attr(kShapeErrorAttr, true);
  builder.Shape(op.args.broadcasts ? BroadcastShape : EqualShapes)
      .KernelChecksShapes()
      .CpuFactory([&op](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
        return std::make_unique<ElementwiseKernel>(op, node);
      });
}

// Select's condition is a scalar, a vector that chooses whole rows, or has the shape of the values.
Status SelectShape(ShapeContext& context) {
  const PartialShape condition = context.input(0);
  std::optional<PartialShape> shape = context.input(1).Merge(context.input(2));
  if (!shape) return UnequalShapes(context.input(1), context.input(2));
  if (condition.rank() == 1 && shape->rank() >= 1) {
    const auto rows = shape->Slice(0, 1).Merge(condition);
    shape = rows ? std::optional(rows->Concat(shape->Slice(1, shape->rank()))) : std::nullopt;
  } else if (condition.rank() > 1 || (condition.rank() == 1 && shape->has_rank())) {
    shape = shape->Merge(condition);
  }
  if (!shape) {
    return InvalidArgument("a condition of shape ", condition,
                           " fits neither the values nor their rows: they have shape ",
                           context.input(1));
  }
  context.set_output(0, *shape);
  return OkStatus();
}

Status Select(KernelContext& context) {
  Tensor operands[] = {context.TakeInput(0), context.TakeInput(1), context.TakeInput(2)};
  if (operands[0].rank() == 0) {
    context.SetOutput(0, std::move(operands[*operands[0].data<char>() != 0 ? 1 : 2]));
    return OkStatus();
  }
  Shape stretchable = operands[0].shape();
  while (stretchable.rank() < operands[1].rank()) stretchable.Append(1);
  operands[0] = operands[0].Reshaped(std::move(stretchable));
  SHOAL_ASSIGN_OR_RETURN(
      Tensor result, MapAnyType(kSelect, FunctionOnAnyType(kSelect, operands[1].dtype()), operands,
                                context.PlaceOf(0)));
  context.SetOutput(0, std::move(result));
  return OkStatus();
}

}  // namespace

std::optional<PureFunction> PureFunctionOf(std::string_view op, const Attrs& attrs) {
  if (op == "Select" && IsPlain(attrs["T"].AsType())) return PureFunction{kSelect, false};
  const auto* found = std::find_if(std::begin(kOps), std::end(kOps),
                                   [&](const ElementwiseOp& entry) { return entry.name == op; });
  if (found == std::end(kOps)) return std::nullopt;
  const Op function = found->function;
  const DType dtype = OperandType(function, attrs);
  if (!IsPlain(dtype) || TakesAlpha(function) || ForgivesShapes(attrs)) return std::nullopt;
  return PureFunction{function, found->args.broadcasts, FindDomainCheck(function, dtype)};
}

Tensor ScalarOfType(double value, DType dtype) {
  return ConvertElements(Tensor::Scalar(value), dtype);
}

void DefineElementwiseOps(OpRegistry& ops) {
  for (const ElementwiseOp& op : kOps) Define(ops, op);
  ops.Define("Select", "`t` where `condition` holds, and `e` elsewhere; a vector chooses rows.")
      .In("condition", DType::kBool)
      .In("t", "T")
      .In("e", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .Shape(SelectShape)
      .Cpu(Select);
}

}  // namespace shoal
