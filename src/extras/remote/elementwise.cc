// The operations that work element by element.

#include "extras/remote/draft.h"
#include "kernel/map_elements.h"
#include "shoal/ops.h"

namespace shoal::remote {
namespace {

constexpr TypeSet kAnalyticTypes = kFloatTypes | kComplexTypes;
constexpr TypeSet kBitTypes = kIntegerTypes | TypeSet{DType::kBool};

Shape CommonShape(const Draft& draft, const std::vector<Operand>& arrays) {
  PartialShape shape;
  for (const Operand& array : arrays) {
    const Result<PartialShape> common = BroadcastTogether(shape, array.type().shape());
    if (!common.ok())
      draft.Refuse("the shapes ", shape, " and ", array.type().shape(), " do not broadcast");
    shape = *common;
  }
  return shape.ToShape();
}

// Applies the graph's `op` to arrays that have been taken.
Operand EmitOp(const Draft& draft, const char* op, const std::vector<Operand>& arrays,
               DType result) {
  return draft.EmitArray(
      Type(result, CommonShape(draft, arrays)), arrays,
      [op](const Outputs& in) {
        return ops::Apply(op, {in.begin(), in.end()});
      },
      /*is_elementwise=*/true);
}

// `op` is the graph's name for it, if that is another.
Operand Arithmetic(const char* name, TypeSet allowed, const std::vector<Operand>& operands,
                   const char* op = nullptr) {
  const Draft draft(name, operands);
  const std::vector<Operand> arrays = draft.TakeArrays(operands, allowed);
  return EmitOp(draft, op != nullptr ? op : name, arrays, arrays[0].type().dtype());
}

Operand Predicate(const char* name, TypeSet allowed, const std::vector<Operand>& operands) {
  const Draft draft(name, operands);
  return EmitOp(draft, name, draft.TakeArrays(operands, allowed), DType::kBool);
}

Operand Bitwise(const char* name, const char* on_bools, const char* on_integers,
                const std::vector<Operand>& operands) {
  const Draft draft(name, operands);
  const std::vector<Operand> arrays = draft.TakeArrays(operands, kBitTypes);
  const DType dtype = arrays[0].type().dtype();
  return EmitOp(draft, dtype == DType::kBool ? on_bools : on_integers, arrays, dtype);
}

}  // namespace

Operand Neg(const Operand& x) { return Arithmetic("Neg", kNumberTypes, {x}); }
Operand Abs(const Operand& x) { return Arithmetic("Abs", kRealTypes, {x}); }
Operand Sign(const Operand& x) { return Arithmetic("Sign", kNumberTypes, {x}); }
Operand Sqrt(const Operand& x) { return Arithmetic("Sqrt", kAnalyticTypes, {x}); }
Operand Rsqrt(const Operand& x) { return Arithmetic("Rsqrt", kAnalyticTypes, {x}); }
Operand Exp(const Operand& x) { return Arithmetic("Exp", kAnalyticTypes, {x}); }
Operand Expm1(const Operand& x) { return Arithmetic("Expm1", kAnalyticTypes, {x}); }
Operand Log(const Operand& x) { return Arithmetic("Log", kAnalyticTypes, {x}); }
Operand Log1p(const Operand& x) { return Arithmetic("Log1p", kAnalyticTypes, {x}); }
Operand Sin(const Operand& x) { return Arithmetic("Sin", kAnalyticTypes, {x}); }
Operand Cos(const Operand& x) { return Arithmetic("Cos", kAnalyticTypes, {x}); }
Operand Tanh(const Operand& x) { return Arithmetic("Tanh", kAnalyticTypes, {x}); }
Operand Sigmoid(const Operand& x) { return Arithmetic("Sigmoid", kAnalyticTypes, {x}); }
Operand Erf(const Operand& x) { return Arithmetic("Erf", kFloatTypes, {x}); }
Operand Floor(const Operand& x) { return Arithmetic("Floor", kFloatTypes, {x}); }
Operand Ceil(const Operand& x) { return Arithmetic("Ceil", kFloatTypes, {x}); }
Operand Round(const Operand& x) { return Arithmetic("Round", kFloatTypes, {x}); }
Operand IsFinite(const Operand& x) { return Predicate("IsFinite", kFloatTypes, {x}); }

Operand Add(const Operand& x, const Operand& y) { return Arithmetic("Add", kNumberTypes, {x, y}); }
Operand Sub(const Operand& x, const Operand& y) { return Arithmetic("Sub", kNumberTypes, {x, y}); }
Operand Mul(const Operand& x, const Operand& y) { return Arithmetic("Mul", kNumberTypes, {x, y}); }
Operand Div(const Operand& x, const Operand& y) { return Arithmetic("Div", kNumberTypes, {x, y}); }
Operand Pow(const Operand& x, const Operand& y) { return Arithmetic("Pow", kNumberTypes, {x, y}); }
Operand Rem(const Operand& x, const Operand& y) {
  return Arithmetic("Rem", kRealTypes, {x, y}, "TruncateMod");
}
Operand Maximum(const Operand& x, const Operand& y) {
  return Arithmetic("Maximum", kRealTypes, {x, y});
}
Operand Minimum(const Operand& x, const Operand& y) {
  return Arithmetic("Minimum", kRealTypes, {x, y});
}

Operand Equal(const Operand& x, const Operand& y) {
  return Predicate("Equal", kPlainTypes, {x, y});
}
Operand NotEqual(const Operand& x, const Operand& y) {
  return Predicate("NotEqual", kPlainTypes, {x, y});
}
Operand Less(const Operand& x, const Operand& y) { return Predicate("Less", kRealTypes, {x, y}); }
Operand LessEqual(const Operand& x, const Operand& y) {
  return Predicate("LessEqual", kRealTypes, {x, y});
}
Operand Greater(const Operand& x, const Operand& y) {
  return Predicate("Greater", kRealTypes, {x, y});
}
Operand GreaterEqual(const Operand& x, const Operand& y) {
  return Predicate("GreaterEqual", kRealTypes, {x, y});
}

Operand Not(const Operand& x) { return Bitwise("Not", "LogicalNot", "Invert", {x}); }
Operand And(const Operand& x, const Operand& y) {
  return Bitwise("And", "LogicalAnd", "BitwiseAnd", {x, y});
}
Operand Or(const Operand& x, const Operand& y) {
  return Bitwise("Or", "LogicalOr", "BitwiseOr", {x, y});
}
Operand Xor(const Operand& x, const Operand& y) {
  return Bitwise("Xor", "NotEqual", "BitwiseXor", {x, y});
}

Operand Select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const Draft draft("Select", {condition, if_true, if_false});
  if (condition.type().is_tuple() || condition.type().dtype() != DType::kBool)
    draft.RefuseType("the condition must be an array of bools, not ", condition.type());
  const std::vector<Operand> choices = draft.TakeArrays({if_true, if_false});
  return EmitOp(draft, "SelectV2", {draft.Take(condition), choices[0], choices[1]},
                choices[0].type().dtype());
}

Operand Clamp(const Operand& x, const Operand& low, const Operand& high) {
  const Draft draft("Clamp", {x, low, high});
  const std::vector<Operand> arrays = draft.TakeArrays({x, low, high}, kRealTypes);
  return draft.EmitArray(
      Type(arrays[0].type().dtype(), CommonShape(draft, arrays)), arrays,
      [](const Outputs& in) { return ops::Minimum(ops::Maximum(in[0], in[1]), in[2]); },
      /*is_elementwise=*/true);
}

Operand Convert(const Operand& x, DType dtype) {
  const Draft draft("Convert", {x});
  const Operand array = draft.TakeArray(x);
  return draft.EmitArray(
      Type(dtype, array.type().shape()), {array},
      [dtype](const Outputs& in) { return ops::Cast(in[0], dtype); }, /*is_elementwise=*/true);
}

}  // namespace shoal::remote
