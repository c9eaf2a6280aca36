#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/op_schema.h"
#include "kernel/kernel.h"

namespace shoal {

enum class FusedRole : uint8_t;
using MemberRule = FusedRole (*)(std::string_view op, const Attrs& attrs);

// An op's schema, and how to run it.
struct OpDefinition : OpSchema {
  KernelFunction kernel_function = nullptr;
  KernelFactory kernel_factory;
  // Null means the total size of the inputs.
  CostRule cost_rule = nullptr;
  // Only the fused ops have one; see kernel/fused_node.h.
  MemberRule member_rule = nullptr;
  // See the OpBuilder methods of the same names.
  bool kernel_checks_shapes = false;
  bool waits_for_files = false;
  bool is_backed_up_at_once = false;
  bool reads_variable_in_place = false;
  size_t first_unread_input = 0;
  size_t end_unread_inputs = 0;
  // Whether its kernel has run in this process, from which the tests learn what they cover.
  mutable std::atomic<bool> has_run = false;

  bool TakesUnread(size_t input) const {
    return input >= first_unread_input && input < end_unread_inputs;
  }
};

// Fills in one OpDefinition. Every string but the op's name must be a literal.
class OpBuilder {
 public:
  explicit OpBuilder(OpDefinition& op) : op_(op) {}

  OpBuilder& In(std::string_view name, ArgType type);
  OpBuilder& Out(std::string_view name, ArgType type);

  OpBuilder& Attr(std::string_view name, AttrKind kind);
  OpBuilder& Attr(std::string_view name, AttrValue default_value);
  OpBuilder& TypeAttr(std::string_view name, TypeSet allowed = kAllTypes,
                      DType default_type = DType::kInvalid);
  OpBuilder& TypeListAttr(std::string_view name, int64_t min_length = 1,
                          TypeSet allowed = kAllTypes);
  OpBuilder& CountAttr(std::string_view name, int64_t minimum = 1);
  // Also implies Stateful, since the function may be.
  OpBuilder& FunctionAttr(std::string_view name);

  OpBuilder& Shape(ShapeRule rule);
  OpBuilder& Cpu(KernelFunction function);
  OpBuilder& CpuFactory(KernelFactory factory);
  // K is constructed from a KernelNode, and may throw Error.
  template <typename K>
  OpBuilder& Cpu() {
    return CpuFactory([](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
      return std::unique_ptr<Kernel>(new K(node));
    });
  }

  OpBuilder& Role(OpRole role);
  OpBuilder& Origin(OpOrigin origin);
  OpBuilder& Stateful();
  // For a stateful op that changes nothing. It also implies Stateful.
  OpBuilder& Effects(OpEffects effects);
  // Also implies Stateful.
  OpBuilder& MovesElements();
  OpBuilder& StandsForFeed();
  OpBuilder& DeclaresVariable();
  // Also implies ConstantCost and ReadsVariableInPlace.
  OpBuilder& ReadsOnlyShapes();
  OpBuilder& StandsFor(MemberRule rule);
  OpBuilder& Cost(CostRule rule);
  // A run takes no longer for larger inputs.
  OpBuilder& ConstantCost();
  // The shape rule is not run before the kernel, which has no output_shape(). For the hottest ops.
  OpBuilder& KernelChecksShapes();
  // The kernel runs outside the compute pool.
  OpBuilder& WaitsForFiles();
  // Its step returns only when the task's backup has its changes, whatever the mode.
  OpBuilder& BackedUpAtOnce();
  // If input 0 comes from a ref variable, the kernel runs under that variable's ReadLock.
  OpBuilder& ReadsVariableInPlace();
  // If one of inputs [first, end) comes from a variable, the kernel gets that and reads it itself.
  OpBuilder& TakesVariablesUnread(size_t first, size_t end = SIZE_MAX);

 private:
  OpDefinition& op_;
};

// All the ops that a graph may use. Filled once, then read from any thread.
class OpRegistry final : public OpCatalog {
 public:
  // Starts with the ops that the executor runs itself: those with a role other than kOrdinary.
  OpRegistry();

  OpBuilder Define(std::string name, std::string_view doc);

  // Null if there is no such op.
  const OpDefinition* Find(std::string_view op) const;
  const OpSchema* FindSchema(std::string_view op) const override { return Find(op); }
  // In name order.
  std::vector<const OpDefinition*> All() const;

 private:
  std::map<std::string, OpDefinition, std::less<>> ops_;
};

// Runs a stateless, ordinary op at once, outside any step. `attrs` need not have their defaults.
Result<std::vector<Tensor>> EvaluateOp(const OpDefinition& op, Attrs attrs,
                                       std::vector<Tensor> inputs);

}  // namespace shoal
