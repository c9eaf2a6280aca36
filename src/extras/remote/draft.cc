#include "extras/remote/draft.h"

#include <algorithm>

#include "extras/remote/values.h"

namespace shoal::remote {
namespace {

bool IsNumber(const Operand& operand) { return operand.state().number.has_value(); }

Builder BuilderOf(std::string_view name, const std::vector<Operand>& operands) {
  const auto found = std::find_if_not(operands.begin(), operands.end(), IsNumber);
  if (found != operands.end()) return found->builder();
  throw Error(InvalidArgument(name, " needs at least one operand that comes from a builder"));
}

// The type that the plain numbers among `operands` take.
DType CommonType(const std::vector<Operand>& operands) {
  DType common = DType::kInvalid;
  for (const Operand& operand : operands) {
    const DType dtype = operand.type().dtype();
    if (!IsNumber(operand)) return dtype;
    if (common == DType::kInvalid || IsFloating(dtype)) common = dtype;
  }
  return common;
}

std::string Signature(const std::vector<Type>& parameters, const Type& result) {
  return StrCat("(", StrJoin(parameters), ") -> ", result);
}

// Whether the two differ in more than their shapes.
bool DifferInKind(const Type& x, const Type& y) {
  if (!x.is_tuple() && !y.is_tuple()) return x.dtype() != y.dtype();
  return x.is_tuple() != y.is_tuple() ||
         !std::equal(x.elements().begin(), x.elements().end(), y.elements().begin(),
                     y.elements().end(), std::not_fn(DifferInKind));
}

}  // namespace

Draft::Draft(std::string_view name, const std::vector<Operand>& operands)
    : Draft(name, BuilderOf(name, operands)) {}

std::string Draft::Where() const { return StrCat(name_, " in '", builder_.body()->name, "': "); }

Operand Draft::Take(const Operand& operand, DType number_type) const {
  const detail::OperandState& state = operand.state();
  if (state.body == builder_.body()) return operand;
  if (!state.number) Refuse("an operand comes from another builder, '", state.body->name, "'");
  if (number_type == DType::kInvalid) number_type = operand.type().dtype();
  try {
    return builder_.Constant(state.number->ValueAs(number_type));
  } catch (const TypeError& error) {
    RefuseType(error.status().message());
  }
}

Operand Draft::TakeAs(const Operand& operand, const Type& type, std::string_view role) const {
  Operand taken = Take(operand, type.is_tuple() ? DType::kInvalid : type.dtype());
  if (taken.type() == type) return taken;
  const std::string complaint = StrCat(role, " must be ", type, ", but is ", taken.type());
  if (DifferInKind(taken.type(), type)) RefuseType(complaint);
  Refuse(complaint);
}

std::vector<Operand> Draft::TakeArrays(const std::vector<Operand>& operands,
                                       TypeSet allowed) const {
  for (const Operand& operand : operands) {
    if (operand.type().is_tuple()) RefuseType("it takes arrays, not the tuple ", operand.type());
  }
  const DType dtype = CommonType(operands);
  if (!allowed.Has(dtype)) RefuseType("it takes ", allowed, ", not ", dtype);
  std::vector<Operand> taken;
  for (const Operand& operand : operands) {
    if (taken.emplace_back(Take(operand, dtype)).type().dtype() == dtype) continue;
    RefuseType("the operands must have one element type, not ", dtype, " and ",
               operand.type().dtype(), "; convert one of them");
  }
  return taken;
}

std::vector<bool> Draft::MarkAxes(const Operand& x, const Axes& axes) const {
  std::vector<bool> marked(x.type().shape().rank());
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(marked)) Refuse(x.type(), " has no axis ", axis);
    if (marked[axis]) Refuse("axis ", axis, " is listed twice");
    marked[axis] = true;
  }
  return marked;
}

void Draft::RequireSignature(const Computation& callee, const std::vector<Type>& parameters,
                             const Type& result) const {
  const Type wanted = Type::Tuple({Type::Tuple(parameters), result});
  const Type found = Type::Tuple({Type::Tuple(callee.parameter_types()), callee.result_type()});
  if (found == wanted) return;
  const std::string complaint =
      StrCat("'", callee.name(), "' must be ", Signature(parameters, result), ", but is ",
             Signature(callee.parameter_types(), callee.result_type()));
  if (DifferInKind(found, wanted)) RefuseType(complaint);
  Refuse(complaint);
}

void Draft::RequireScalarFunction(const Computation& callee) const {
  if (IsScalarFunction(callee) && !callee.result_type().is_tuple()) return;
  Refuse("'", callee.name(), "' must give a scalar, by elementwise operations on scalars alone");
}

Operand Draft::Emit(const Type& type, const std::vector<Operand>& inputs, Lowering lower,
                    bool is_elementwise) const {
  detail::Body& body = *builder_.body();
  detail::Statement statement = {name_, std::move(lower), is_elementwise};
  for (const Operand& input : inputs) {
    const std::vector<int>& arrays = input.state().value.arrays;
    statement.inputs.insert(statement.inputs.end(), arrays.begin(), arrays.end());
  }
  for (Type& array : ArrayTypesOf(type)) {
    statement.outputs.push_back(static_cast<int>(body.arrays.size()));
    body.arrays.push_back(std::move(array));
  }
  if (statement.outputs.empty()) return Yield({type});
  return Yield({type, body.statements.emplace_back(std::move(statement)).outputs});
}

Operand Draft::EmitArray(const Type& type, const std::vector<Operand>& inputs, ArrayLowering lower,
                         bool is_elementwise) const {
  return Emit(
      type, inputs,
      [lower = std::move(lower)](const Graph&, const Outputs& in) { return Outputs{lower(in)}; },
      is_elementwise);
}

Operand Draft::Yield(detail::Typed value) const {
  builder_.body()->result = value;
  return Operand(std::make_shared<detail::OperandState>(
      detail::OperandState{builder_.body(), std::move(value)}));
}

bool IsScalarFunction(const Computation& computation) {
  const detail::Body& body = computation.body();
  return std::all_of(body.arrays.begin(), body.arrays.end(),
                     [](const Type& array) { return array.shape().rank() == 0; }) &&
         std::all_of(body.statements.begin(), body.statements.end(),
                     [](const detail::Statement& statement) { return statement.is_elementwise; });
}

}  // namespace shoal::remote
