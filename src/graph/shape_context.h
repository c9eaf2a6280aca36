#pragma once

#include <vector>

#include "shoal/attrs.h"
#include "shoal/status.h"

namespace shoal {

// What an op's shape rule sees. The rule runs when a node is built, on what is known then, and
// again before the kernel, on real shapes and values, so that the kernel needs no checks of its
// own. An output that the rule does not set is unknown.
class ShapeContext {
 public:
  virtual ~ShapeContext() = default;

  virtual const Attrs& attrs() const = 0;
  virtual int num_inputs() const = 0;
  virtual int num_outputs() const = 0;
  // Unknown, at run time, for an input that takes a ref.
  virtual PartialShape input(int index) const = 0;
  // The input's value, or null if it is not known before the step.
  virtual const Tensor* value(int index) = 0;
  // An int32 or int64 vector read as a shape, as far as its elements are known; -1 reads as
  // unknown. Fails if the input is no vector or has an element below -1.
  virtual Result<PartialShape> ValueAsShape(int index) = 0;
  virtual void set_output(int index, PartialShape shape) = 0;

  // The declared shapes of what a resource handle holds: a variable's one, or a queue's components.
  // Empty if unknown, and always at run time.
  virtual std::vector<PartialShape> handle_shapes(int /*input*/) const { return {}; }
  virtual void set_handle_shapes(int /*output*/, const std::vector<PartialShape>& /*shapes*/) {}
};

using ShapeRule = Status (*)(ShapeContext&);

// ValueAsShape for a value that is wholly known.
Result<PartialShape> PartialShapeFromTensor(const Tensor& dims);

// Output 0 is like input 0, handle shapes included.
Status SameAsInput(ShapeContext& context);
// Every output is a scalar.
Status ScalarOutputs(ShapeContext& context);

// The input with its rank made known; fails, calling the input `what`, if it has another.
Result<PartialShape> InputOfRank(ShapeContext& context, int index, int rank, std::string_view what);
// `axis` counted from the front; fails unless it is in [-rank, rank).
Result<int> NormalizeAxis(int64_t axis, int rank);

}  // namespace shoal
