#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "shoal/graph.h"
#include "shoal/tensor.h"

// Pure functions of arrays and tuples, for a server to compile (see shoal/remote.h). Every shape is
// known and is checked as the function is built: a wrong element type throws TypeError, and any
// other mistake Error(kInvalidArgument). The builder is usable afterwards.
namespace shoal::remote {

namespace detail {
struct Body;
struct OperandState;
}  // namespace detail

// An array's element type and shape, or a tuple of types.
class Type {
 public:
  // Throws TypeError unless the elements are numbers or bools.
  explicit Type(DType dtype, Shape shape = {});
  static Type Tuple(std::vector<Type> elements);

  bool is_tuple() const { return dtype_ == DType::kInvalid; }
  // These two throw TypeError for a tuple, and the third for an array.
  DType dtype() const;
  const Shape& shape() const;
  const std::vector<Type>& elements() const;

  bool operator==(const Type& other) const;

 private:
  Type() = default;

  DType dtype_ = DType::kInvalid;
  Shape shape_;
  std::vector<Type> elements_;
};

// "float32[2,3]" or "(int32[], (bool[4]))".
std::string ToString(const Type& type);

// An array in this process, or a tuple of values.
class Value {
 public:
  // Throws TypeError unless the elements are numbers or bools.
  Value(Tensor array);
  static Value Tuple(std::vector<Value> elements);

  Type type() const;
  bool is_tuple() const { return !array_.has_value(); }
  // The first throws TypeError for a tuple, and the second for an array.
  const Tensor& array() const;
  const std::vector<Value>& elements() const;

 private:
  Value() = default;

  Tensor array_;
  std::vector<Value> elements_;
};

class Builder;

// A value inside a computation that is being built. Free to copy.
class Operand {
 public:
  // A plain number takes the element type of the operands beside it; with none, int32 or float32.
  template <typename T>
  requires std::is_arithmetic_v<T> Operand(T number) : Operand(Input(number)) {}
  explicit Operand(std::shared_ptr<const detail::OperandState> state) : state_(std::move(state)) {}

  const Type& type() const;
  // Throws for a plain number.
  Builder builder() const;

  const detail::OperandState& state() const { return *state_; }

 private:
  explicit Operand(const Input& number);

  std::shared_ptr<const detail::OperandState> state_;
};

// A finished function. Immutable, free to copy, and tied to no server.
class Computation {
 public:
  explicit Computation(std::shared_ptr<const detail::Body> body) : body_(std::move(body)) {}

  const std::string& name() const;
  std::vector<Type> parameter_types() const;
  const Type& result_type() const;

  const detail::Body& body() const { return *body_; }

 private:
  std::shared_ptr<const detail::Body> body_;
};

// A listing for people to read, with a line for each operation.
std::string ToString(const Computation& computation);

// Collects the operations of one computation. Copies share it. For one thread at a time.
class Builder {
 public:
  // The name appears in messages.
  explicit Builder(std::string name);
  explicit Builder(std::shared_ptr<detail::Body> body) : body_(std::move(body)) {}

  // Without `position`, parameters are numbered in the order of the calls.
  Operand Parameter(const Type& type, std::optional<int> position = {}) const;
  Operand Constant(const Value& value) const;
  // 0, 1, ... up to `size` - 1.
  Operand Iota(DType dtype, int64_t size) const;
  Operand Tuple(const std::vector<Operand>& elements) const;
  // The result of `callee` for these arguments.
  Operand Call(const Computation& callee, const std::vector<Operand>& arguments) const;

  // The function that gives `result`, or by default the operand that was made last.
  Computation Build(const std::optional<Operand>& result = {}) const;

  const std::shared_ptr<detail::Body>& body() const { return body_; }

 private:
  std::shared_ptr<detail::Body> body_;
};

using Axes = std::vector<int64_t>;

// Element by element. The operands have one element type, and their shapes broadcast as in NumPy.
Operand Neg(const Operand& x);
Operand Abs(const Operand& x);
Operand Sign(const Operand& x);
Operand Sqrt(const Operand& x);
Operand Rsqrt(const Operand& x);
Operand Exp(const Operand& x);
Operand Expm1(const Operand& x);
Operand Log(const Operand& x);
Operand Log1p(const Operand& x);
Operand Sin(const Operand& x);
Operand Cos(const Operand& x);
Operand Tanh(const Operand& x);
Operand Sigmoid(const Operand& x);
Operand Erf(const Operand& x);
Operand Floor(const Operand& x);
Operand Ceil(const Operand& x);
// Ties go to the even neighbour.
Operand Round(const Operand& x);
Operand IsFinite(const Operand& x);
Operand Add(const Operand& x, const Operand& y);
Operand Sub(const Operand& x, const Operand& y);
Operand Mul(const Operand& x, const Operand& y);
// As in C, an integer quotient rounds towards 0 and a remainder has the sign of `x`. An integer
// divisor of 0, or a negative integer exponent, fails the execution.
Operand Div(const Operand& x, const Operand& y);
Operand Rem(const Operand& x, const Operand& y);
Operand Pow(const Operand& x, const Operand& y);
// NaN if either is.
Operand Maximum(const Operand& x, const Operand& y);
Operand Minimum(const Operand& x, const Operand& y);
Operand Equal(const Operand& x, const Operand& y);
Operand NotEqual(const Operand& x, const Operand& y);
Operand Less(const Operand& x, const Operand& y);
Operand LessEqual(const Operand& x, const Operand& y);
Operand Greater(const Operand& x, const Operand& y);
Operand GreaterEqual(const Operand& x, const Operand& y);
// Logical for bools, and bit by bit for integers.
Operand Not(const Operand& x);
Operand And(const Operand& x, const Operand& y);
Operand Or(const Operand& x, const Operand& y);
Operand Xor(const Operand& x, const Operand& y);
Operand Select(const Operand& condition, const Operand& if_true, const Operand& if_false);
Operand Clamp(const Operand& x, const Operand& low, const Operand& high);
// Integers wrap around. A float rounds towards 0, to the nearest integer that fits; NaN gives 0.
Operand Convert(const Operand& x, DType dtype);
// `function`, of scalars and itself made of elementwise operations, applied to arrays of one shape.
Operand Map(const Computation& function, const std::vector<Operand>& arrays);

// Moving elements. Axes count from 0.
Operand Broadcast(const Operand& x, const Shape& shape);
Operand Reshape(const Operand& x, const Shape& shape);
// Axis i of the result is axis permutation[i] of `x`.
Operand Transpose(const Operand& x, const Axes& permutation);
Operand Reverse(const Operand& x, const Axes& axes);
// x[start:limit:stride] along each axis, which must lie inside `x`. Strides are 1 by default.
Operand Slice(const Operand& x, const std::vector<int64_t>& starts,
              const std::vector<int64_t>& limits, std::vector<int64_t> strides = {});
// The block of `x` at `starts`, one integer scalar for each axis, and `x` with that block replaced.
// A block that would stick out is moved inside.
Operand DynamicSlice(const Operand& x, const std::vector<Operand>& starts, const Shape& block);
Operand DynamicUpdateSlice(const Operand& x, const Operand& block,
                           const std::vector<Operand>& starts);
Operand Concatenate(const std::vector<Operand>& arrays, int64_t axis);

// The product of vectors or matrices.
Operand Dot(const Operand& x, const Operand& y);
// Pairs of axes of the two operands. The result has the batch axes, then the other axes of `x` that
// are not summed over, then those of `y`.
struct DotAxes {
  Axes x_summed;
  Axes y_summed;
  Axes x_batch;
  Axes y_batch;
};
Operand DotGeneral(const Operand& x, const Operand& y, const DotAxes& axes);

// Reductions drop `axes`, or by default all axes.
Operand ReduceSum(const Operand& x, const std::optional<Axes>& axes = {});
Operand ReduceProd(const Operand& x, const std::optional<Axes>& axes = {});
Operand ReduceMax(const Operand& x, const std::optional<Axes>& axes = {});
Operand ReduceMin(const Operand& x, const std::optional<Axes>& axes = {});
Operand ReduceAll(const Operand& x, const std::optional<Axes>& axes = {});
Operand ReduceAny(const Operand& x, const std::optional<Axes>& axes = {});
// Folds the scalar `initial`, once, and then the elements in order. `combine` is an associative
// function of two scalars, made of elementwise operations.
Operand Reduce(const Operand& x, const Operand& initial, const Computation& combine,
               const std::optional<Axes>& axes = {});

Operand GetElement(const Operand& tuple, int64_t index);
// if_true(true_argument) or if_false(false_argument), by a bool scalar. Only that one runs.
Operand Conditional(const Operand& predicate, const Computation& if_true,
                    const Operand& true_argument, const Computation& if_false,
                    const Operand& false_argument);
// Replaces the state by body(state) for as long as condition(state) holds, and gives the last.
Operand While(const Computation& condition, const Computation& body, const Operand& initial);

inline Operand operator-(const Operand& x) { return Neg(x); }
inline Operand operator~(const Operand& x) { return Not(x); }
inline Operand operator+(const Operand& x, const Operand& y) { return Add(x, y); }
inline Operand operator-(const Operand& x, const Operand& y) { return Sub(x, y); }
inline Operand operator*(const Operand& x, const Operand& y) { return Mul(x, y); }
inline Operand operator/(const Operand& x, const Operand& y) { return Div(x, y); }
inline Operand operator%(const Operand& x, const Operand& y) { return Rem(x, y); }
inline Operand operator<(const Operand& x, const Operand& y) { return Less(x, y); }
inline Operand operator<=(const Operand& x, const Operand& y) { return LessEqual(x, y); }
inline Operand operator>(const Operand& x, const Operand& y) { return Greater(x, y); }
inline Operand operator>=(const Operand& x, const Operand& y) { return GreaterEqual(x, y); }
inline Operand operator&(const Operand& x, const Operand& y) { return And(x, y); }
inline Operand operator|(const Operand& x, const Operand& y) { return Or(x, y); }
inline Operand operator^(const Operand& x, const Operand& y) { return Xor(x, y); }

}  // namespace shoal::remote
