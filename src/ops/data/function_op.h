#pragma once

#include "data/captured_function.h"
#include "ops/data/dataset_op.h"

// What the ops that hand a function to a dataset share.

namespace shoal::data {

// Adds the input that holds a function's captures, and the attr for their types.
OpBuilder WithCaptures(OpBuilder op, const char* input, const char* types_attr);

// The function in one of a node's attrs, and where its captures are among the node's inputs.
class FunctionOfNode {
 public:
  // The captures are the inputs from `first` on, of the types in that attr. Throws Error.
  FunctionOfNode(const KernelNode& node, std::string_view attr, int first,
                 std::string_view types_attr);
  // For the usual op, whose captures follow a dataset and perhaps a state.
  FunctionOfNode(const KernelNode& node, std::string_view attr);

  int end_of_captures() const { return end_; }
  // A ref variable among them is read at each call.
  CapturedFunction Capture(KernelContext& context) const;

 private:
  DatasetFunction function_;
  int first_;
  int end_;
};

// The inputs of the types in the attr `Tstate`.
Element InitialState(KernelContext& context);

}  // namespace shoal::data
