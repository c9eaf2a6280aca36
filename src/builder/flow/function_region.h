#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "builder/flow/region.h"

namespace shoal::builder {

// The body of a function. It is built in its caller's graph, so that it may use that graph's
// tensors, variables and scopes. Sessions and exports see its nodes only through the function.
class FunctionRegion final : public Region {
 public:
  FunctionRegion(Region* parent, std::string name) : Region(parent), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  // A tensor outside that equals `value`, one of the body. Throws Error(kInvalidArgument) unless
  // that is a constant.
  Output Release(const Output& value) const;

 private:
  Output MakeCapture(const Output& outer) override;

  std::string name_;
};

// The innermost function that is or encloses `region`; null if there is none.
const FunctionRegion* FunctionOf(const Region* region);
inline bool IsInFunction(const NodeState& node) { return FunctionOf(node.region) != nullptr; }

struct TracedFunction {
  Function function;
  // The tensors from outside that it uses. They follow its own arguments.
  std::vector<Output> captures;
};

// Makes a function of the nodes that `build` adds to `graph`. `build` gets a placeholder for each
// of `arguments`, and gives the results. A call also runs the body's asserts, prints, updates and
// callbacks, in the order in which they were built.
TracedFunction TraceFunction(
    const Graph& graph, std::string_view name, const std::vector<DType>& arguments,
    const std::function<std::vector<Output>(const std::vector<Output>&)>& build);

// The nodes that `roots` need, themselves included, in order of creation. It does not look behind
// those for which `is_border` holds.
std::vector<Operation> Ancestors(std::vector<Operation> roots,
                                 const std::function<bool(const Operation&)>& is_border);

}  // namespace shoal::builder
