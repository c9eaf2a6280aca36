#pragma once

#include <memory>
#include <span>

#include "kernel/op_registry.h"

namespace shoal {

// In elements: about what handing a node to another thread costs.
inline constexpr int64_t kSlowCost = 64 << 10;

// One ordinary node, ready to run: its shape rule, then its kernel. Thread-safe.
class BoundKernel {
 public:
  static Result<std::shared_ptr<BoundKernel>> Create(const OpDefinition& op, KernelNode node);

  const OpDefinition& op() const { return op_; }
  const KernelNode& node() const { return node_; }
  // Null if the kernel is a plain function.
  const Kernel* kernel() const { return kernel_.get(); }
  VariableCell* FixedVariable() const { return kernel_ ? kernel_->FixedVariable() : nullptr; }

  // These ask the processor for the kernel itself and, once that is there, for what its node holds.
  void Prefetch() const {
    for (size_t at = 0; at < sizeof(*this); at += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(this) + at);
    }
  }
  void PrefetchNode() const {
    __builtin_prefetch(kernel_.get());
    __builtin_prefetch(node_.types.outputs.data());
    for (const Attrs::Entry& attr : node_.attrs) __builtin_prefetch(&attr);
  }

  // Inputs that the op takes by value must hold tensors. What the kernel throws is returned.
  Status Run(KernelContext& context) const;
  // See CostRule. A string counts as several elements, by its length.
  int64_t CostOf(const KernelContext& context) const {
    if (has_strings_) return CostWithStrings(context);
    if (op_.cost_rule != nullptr) return CostByRule(context);
    int64_t cost = 0;
    for (int i = 0; i < context.num_inputs(); ++i) cost += context.input(i).size();
    return cost;
  }
  // Fails unless a run has set each output, with the right type.
  Status CheckOutputs(const Token* outputs) const {
    for (size_t i = 0; i < node_.types.outputs.size(); ++i) {
      const Token& output = outputs[i];
      if (output.variable == nullptr && output.tensor.dtype() != node_.types.outputs[i].dtype)
          [[unlikely]]
        return WrongOutput(i, output.tensor.dtype());
    }
    return OkStatus();
  }

 private:
  BoundKernel(const OpDefinition& op, KernelNode node)
      : op_(op),
        node_(std::move(node)),
        runs_rule_(op.shape_rule != nullptr && !op.kernel_checks_shapes),
        has_strings_(HasStrings(node_.types)) {}
  static bool HasStrings(const Signature& types);
  Status Compute(KernelContext& context) const {
    return kernel_ != nullptr ? kernel_->Compute(context) : op_.kernel_function(context);
  }
  Status CheckShapesAndCompute(KernelContext& context) const;
  int64_t CostByRule(const KernelContext& context) const;
  int64_t CostWithStrings(const KernelContext& context) const;
  Status WrongOutput(size_t index, DType dtype) const;

  const OpDefinition& op_;
  const KernelNode node_;
  const bool runs_rule_;
  const bool has_strings_;
  std::unique_ptr<Kernel> kernel_;
};

// The shapes of all outputs for the inputs in `context`; none unless the shape rule knows them.
std::vector<Shape> PredictOutputShapes(const OpDefinition& op, const KernelContext& context);
// The shape of the first output for the inputs in `context`, as far as the shape rule can tell.
PartialShape PredictOutputShape(const OpDefinition& op, const KernelContext& context);

}  // namespace shoal
