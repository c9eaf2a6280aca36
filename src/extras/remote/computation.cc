#include "shoal/computation.h"

#include "extras/remote/draft.h"
#include "extras/remote/lower.h"
#include "extras/remote/values.h"
#include "shoal/ops.h"
#include "tensor/storage.h"

namespace shoal::remote {
namespace {

// "%1, %2".
std::string ListArrays(const std::vector<int>& arrays) {
  return arrays.empty() ? "" : "%" + StrJoin(arrays, ", %");
}

}  // namespace

Operand::Operand(const Input& number)
    : state_(std::make_shared<detail::OperandState>(
          detail::OperandState{nullptr, {Type(number.dtype())}, number})) {}

const Type& Operand::type() const { return state_->value.type; }

Builder Operand::builder() const {
  if (state_->body == nullptr) throw Error(InvalidArgument("a plain number has no builder"));
  return Builder(state_->body);
}

const std::string& Computation::name() const { return body_->name; }
const Type& Computation::result_type() const { return body_->result->type; }

std::vector<Type> Computation::parameter_types() const {
  std::vector<Type> types;
  types.reserve(body_->parameters.size());
  for (const auto& [position, parameter] : body_->parameters) types.push_back(parameter.type);
  return types;
}

std::string ToString(const Computation& computation) {
  const detail::Body& body = computation.body();
  std::string text = StrCat(body.name, "(", StrJoin(computation.parameter_types()), ") -> ",
                            computation.result_type(), "\n");
  for (const auto& [position, parameter] : body.parameters) {
    if (!parameter.arrays.empty())
      text += StrCat("  ", ListArrays(parameter.arrays), " = Parameter ", position, "\n");
  }
  for (const detail::Statement& statement : body.statements) {
    std::vector<Type> types;
    types.reserve(statement.outputs.size());
    for (const int array : statement.outputs) types.push_back(body.arrays[array]);
    text += StrCat("  ", ListArrays(statement.outputs), " = ", statement.name, "(",
                   ListArrays(statement.inputs), "): ", StrJoin(types), "\n");
  }
  return StrCat(text, "  return ", ListArrays(body.result->arrays), "\n");
}

Builder::Builder(std::string name)
    : body_(std::make_shared<detail::Body>(detail::Body{std::move(name)})) {}

Operand Builder::Parameter(const Type& type, std::optional<int> position) const {
  const Draft draft("Parameter", *this);
  const int place = position.value_or(static_cast<int>(body_->parameters.size()));
  if (place < 0) draft.Refuse("positions count from 0, so there is no ", place);
  if (body_->parameters.contains(place)) draft.Refuse("position ", place, " is taken");
  detail::Typed parameter = {type};
  for (Type& array : ArrayTypesOf(type)) {
    parameter.arrays.push_back(static_cast<int>(body_->arrays.size()));
    body_->arrays.push_back(std::move(array));
  }
  body_->parameters.emplace(place, parameter);
  return draft.Yield(std::move(parameter));
}

Operand Builder::Constant(const Value& value) const {
  std::vector<Tensor> arrays = ArraysOf(value);
  for (Tensor& array : arrays) array = KeepInput(std::move(array));
  const auto lower = [arrays = std::move(arrays)](const Graph& graph, const Outputs&) {
    Outputs constants;
    constants.reserve(arrays.size());
    for (const Tensor& array : arrays) constants.push_back(ops::Constant(graph, array));
    return constants;
  };
  return Draft("Constant", *this).Emit(value.type(), {}, lower, /*is_elementwise=*/true);
}

Operand Builder::Iota(DType dtype, int64_t size) const {
  const Draft draft("Iota", *this);
  if (!kNumberTypes.Has(dtype)) draft.RefuseType("it gives numbers, not ", dtype);
  if (size < 0) draft.Refuse("the size cannot be ", size);
  return draft.Emit(Type(dtype, {size}), {}, [=](const Graph& graph, const Outputs&) {
    const Output limit = ops::Constant(graph, size);
    return Outputs{ops::Cast(ops::Range(0, limit), dtype)};
  });
}

Operand Builder::Tuple(const std::vector<Operand>& elements) const {
  const Draft draft("Tuple", *this);
  std::vector<Type> types;
  std::vector<int> arrays;
  for (const Operand& element : elements) {
    const detail::Typed value = draft.Take(element).state().value;
    types.push_back(value.type);
    arrays.insert(arrays.end(), value.arrays.begin(), value.arrays.end());
  }
  return draft.Yield({Type::Tuple(std::move(types)), std::move(arrays)});
}

Operand GetElement(const Operand& tuple, int64_t index) {
  const Draft draft("GetElement", {tuple});
  if (!tuple.type().is_tuple()) draft.RefuseType("it takes a tuple, not ", tuple.type());
  const std::vector<Type>& types = tuple.type().elements();
  if (index < 0 || index >= std::ssize(types))
    draft.Refuse(tuple.type(), " has no element ", index);
  std::span<const int> arrays = tuple.state().value.arrays;
  for (int64_t i = 0; i < index; ++i) arrays = arrays.subspan(CountArrays(types[i]));
  arrays = arrays.first(CountArrays(types[index]));
  return draft.Yield({types[index], {arrays.begin(), arrays.end()}});
}

Computation Builder::Build(const std::optional<Operand>& result) const {
  const Draft draft("Build", *this);
  const std::optional<detail::Typed> value =
      result ? draft.Take(*result).state().value : body_->result;
  if (!value) draft.Refuse("it has no operation yet");
  for (int position = 0; position < std::ssize(body_->parameters); ++position) {
    if (!body_->parameters.contains(position)) draft.Refuse("parameter ", position, " is missing");
  }
  const auto finished = std::make_shared<detail::Body>(*body_);
  finished->result = value;
  return Computation(finished);
}

}  // namespace shoal::remote
