#include "builder/core/state.h"
#include "ops/builtin_ops.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Tensor CastValue(const Tensor& value, DType dtype) {
  if (value.dtype() == dtype) return value;
  static const OpDefinition& cast = *BuiltinOps().Find("Cast");
  return EvaluateOp(cast, {{"SrcT", value.dtype()}, {"DstT", dtype}}, {value}).ValueOrThrow()[0];
}

// Whether no element of the integers `value` is changed by a conversion to the integer `dtype`.
bool Fits(const Tensor& value, DType dtype) {
  if (value.dtype() == dtype) return true;
  const Tensor converted = CastValue(value, dtype);
  return Identical(CastValue(converted, value.dtype()), value) &&
         Identical(CastValue(converted, DType::kFloat64), CastValue(value, DType::kFloat64));
}

}  // namespace

Input::Input(const std::vector<int64_t>& numbers)
    : value_(Tensor::Vector<int64_t>(numbers)), adapts_(true) {}
Input::Input(const Shape& dims) : value_(Tensor::Vector(dims.dims())), adapts_(true) {}
Input::Input(const char* text) : Input(std::string(text)) {}
Input::Input(std::string text) : value_(Tensor::Scalar(std::move(text))) {}

DType Input::dtype() const {
  if (!value_.has_value()) return output_.dtype();
  if (!adapts_ || value_.dtype() == DType::kBool) return value_.dtype();
  if (IsFloating(value_.dtype())) return DType::kFloat32;
  return Fits(value_, DType::kInt32) ? DType::kInt32 : DType::kInt64;
}

Tensor Input::ValueAs(DType dtype) const {
  if (!value_.has_value()) builder::Refuse("'", output_.name(), "' has no value before a step");
  const DType own = value_.dtype();
  if (own == dtype) return value_;
  const bool holds_fractions = IsFloating(dtype) || dtype == DType::kComplex64;
  const bool converts =
      adapts_ && own != DType::kBool &&
      (holds_fractions || (IsInteger(own) && IsInteger(dtype) && Fits(value_, dtype)));
  if (!converts) builder::RefuseType("expected ", dtype, ", but got ", value_);
  return CastValue(value_, dtype);
}

}  // namespace shoal
