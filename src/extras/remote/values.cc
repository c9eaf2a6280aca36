#include "extras/remote/values.h"

#include "base/errors.h"

namespace shoal::remote {
namespace {

void RequirePlain(DType dtype) {
  if (IsPlain(dtype)) return;
  throw TypeError(InvalidArgument("a computation's arrays hold numbers or bools, not ", dtype));
}

[[noreturn]] void RefuseKind(const Type& type) {
  throw TypeError(InvalidArgument(
      type, type.is_tuple() ? " is a tuple, not an array" : " is an array, not a tuple"));
}

void AppendArrayTypes(const Type& type, std::vector<Type>& arrays) {
  if (!type.is_tuple()) return arrays.push_back(type);
  for (const Type& element : type.elements()) AppendArrayTypes(element, arrays);
}

void AppendArrays(const Value& value, std::vector<Tensor>& arrays) {
  if (!value.is_tuple()) return arrays.push_back(value.array());
  for (const Value& element : value.elements()) AppendArrays(element, arrays);
}

}  // namespace

Type::Type(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  RequirePlain(dtype);
}

Type Type::Tuple(std::vector<Type> elements) {
  Type tuple;
  tuple.elements_ = std::move(elements);
  return tuple;
}

DType Type::dtype() const {
  if (is_tuple()) RefuseKind(*this);
  return dtype_;
}

const Shape& Type::shape() const {
  if (is_tuple()) RefuseKind(*this);
  return shape_;
}

const std::vector<Type>& Type::elements() const {
  if (!is_tuple()) RefuseKind(*this);
  return elements_;
}

// Clang 14 crashes if this is defaulted.
bool Type::operator==(const Type& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && elements_ == other.elements_;
}

std::string ToString(const Type& type) {
  return type.is_tuple() ? StrCat("(", StrJoin(type.elements()), ")")
                         : StrCat(type.dtype(), type.shape());
}

Value::Value(Tensor array) : array_(std::move(array)) { RequirePlain(array_.dtype()); }

Value Value::Tuple(std::vector<Value> elements) {
  Value tuple;
  tuple.elements_ = std::move(elements);
  return tuple;
}

Type Value::type() const {
  if (!is_tuple()) return Type(array_.dtype(), array_.shape());
  std::vector<Type> types;
  types.reserve(elements_.size());
  for (const Value& element : elements_) types.push_back(element.type());
  return Type::Tuple(std::move(types));
}

const Tensor& Value::array() const {
  if (is_tuple()) RefuseKind(type());
  return array_;
}

const std::vector<Value>& Value::elements() const {
  if (!is_tuple()) RefuseKind(type());
  return elements_;
}

size_t CountArrays(const Type& type) {
  if (!type.is_tuple()) return 1;
  size_t count = 0;
  for (const Type& element : type.elements()) count += CountArrays(element);
  return count;
}

std::vector<Type> ArrayTypesOf(const Type& type) {
  std::vector<Type> arrays;
  AppendArrayTypes(type, arrays);
  return arrays;
}

std::vector<Tensor> ArraysOf(const Value& value) {
  std::vector<Tensor> arrays;
  AppendArrays(value, arrays);
  return arrays;
}

Value AssembleValue(const Type& type, std::span<Tensor>& arrays) {
  if (!type.is_tuple()) return std::move(std::exchange(arrays, arrays.subspan(1)).front());
  std::vector<Value> elements;
  elements.reserve(type.elements().size());
  for (const Type& element : type.elements()) elements.push_back(AssembleValue(element, arrays));
  return Value::Tuple(std::move(elements));
}

}  // namespace shoal::remote
