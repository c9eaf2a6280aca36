#pragma once

#include <string_view>
#include <vector>

#include "base/errors.h"
#include "extras/remote/body.h"
#include "tensor/type_set.h"

namespace shoal::remote {

// One operation on its way into a builder: it checks the operands, words the errors and records
// the statement.
class Draft {
 public:
  using Lowering = detail::Statement::Lowering;
  using ArrayLowering = std::function<Output(const Outputs& inputs)>;

  Draft(std::string_view name, Builder builder) : name_(name), builder_(std::move(builder)) {}
  // In the builder of the first operand that has one.
  Draft(std::string_view name, const std::vector<Operand>& operands);

  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    throw Error(InvalidArgument(Where(), pieces...));
  }
  template <typename... Pieces>
  [[noreturn]] void RefuseType(const Pieces&... pieces) const {
    throw TypeError(InvalidArgument(Where(), pieces...));
  }

  // `operand`, which must be of this builder. A plain number becomes a constant, by default of its
  // own type.
  Operand Take(const Operand& operand, DType number_type = DType::kInvalid) const;
  // The same for one that must have exactly that type. `role` names it in the message.
  Operand TakeAs(const Operand& operand, const Type& type, std::string_view role) const;
  // The same for arrays that must have one element type, among `allowed`.
  std::vector<Operand> TakeArrays(const std::vector<Operand>& operands,
                                  TypeSet allowed = kPlainTypes) const;
  Operand TakeArray(const Operand& x, TypeSet allowed = kPlainTypes) const {
    return TakeArrays({x}, allowed)[0];
  }

  // Which axes of `x` are listed. None may be listed twice.
  std::vector<bool> MarkAxes(const Operand& x, const Axes& axes) const;
  // `callee` must take and give these types.
  void RequireSignature(const Computation& callee, const std::vector<Type>& parameters,
                        const Type& result) const;
  // `callee` must be one that can be applied to whole arrays in place of scalars.
  void RequireScalarFunction(const Computation& callee) const;

  // `inputs` must have been taken.
  Operand Emit(const Type& type, const std::vector<Operand>& inputs, Lowering lower,
               bool is_elementwise = false) const;
  Operand EmitArray(const Type& type, const std::vector<Operand>& inputs, ArrayLowering lower,
                    bool is_elementwise = false) const;
  // An operand made of arrays that exist already.
  Operand Yield(detail::Typed value) const;

 private:
  std::string Where() const;

  std::string name_;
  Builder builder_;
};

// Whether it is made of elementwise operations on scalars alone.
bool IsScalarFunction(const Computation& computation);

// A list of sizes or axes, as a graph's op takes it.
inline Input Indices(std::span<const int64_t> values) { return Tensor::Vector(values); }

}  // namespace shoal::remote
