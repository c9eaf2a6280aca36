#pragma once

#include <memory>
#include <span>

#include "exec/op_registry.h"

namespace shoal {

// One ordinary node, ready to run: its shape rule, then its kernel. Thread-safe.
class BoundKernel {
 public:
  static Result<std::shared_ptr<BoundKernel>> Create(const OpDefinition& op, KernelNode node);

  const OpDefinition& op() const { return op_; }
  const KernelNode& node() const { return node_; }

  // Inputs that the op takes by value must hold tensors. What the kernel throws is returned.
  Status Run(KernelContext& context) const;

 private:
  BoundKernel(const OpDefinition& op, KernelNode node)
      : op_(op),
        node_(std::move(node)),
        runs_rule_(op.shape_rule != nullptr && !op.kernel_checks_shapes) {}
  Status Compute(KernelContext& context) const {
    return kernel_ != nullptr ? kernel_->Compute(context) : op_.kernel_function(context);
  }
  Status CheckShapesAndCompute(KernelContext& context) const;

  const OpDefinition& op_;
  const KernelNode node_;
  const bool runs_rule_;
  std::unique_ptr<Kernel> kernel_;
};

// The shape of the first output for the inputs in `context`, as far as the shape rule can tell.
PartialShape PredictOutputShape(const OpDefinition& op, const KernelContext& context);

}  // namespace shoal
