#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/gradients.h"
#include "shoal/ops.h"

namespace shoal {

// What a gradient function sees: a node, and the gradients that arrived at its outputs, of which
// there is at least one. Names, devices, branches and loops are already taken care of: the function
// just builds ordinary nodes from the node's inputs and outputs.
class GradientContext {
 public:
  GradientContext(Operation op, std::vector<Gradient> arrived, std::vector<bool> needed,
                  std::string_view source)
      : op_(op), arrived_(std::move(arrived)), needed_(std::move(needed)), source_(source) {}

  const Operation& op() const { return op_; }
  Graph graph() const { return op_.graph(); }
  const AttrValue& attr(std::string_view name) const { return op_.attrs()[name]; }
  Output input(int index) const { return op_.input(index); }
  Output output(int index = 0) const { return op_.output(index); }

  // The gradient at an output, as a dense tensor: zeros if none arrived.
  Output grad(int output = 0) const;
  // The same as it arrived: dense, sparse or nothing.
  const Gradient& arrived(int output = 0) const { return arrived_[output]; }
  // Whether that input's gradient will be used. Building it anyway only wastes nodes.
  bool needs(int input) const { return needed_[input]; }
  // Tells this call of Gradients from all others on the graph.
  std::string_view source() const { return source_; }

 private:
  Operation op_;
  std::vector<Gradient> arrived_;
  std::vector<bool> needed_;
  std::string_view source_;
};

// One entry for each input, `{}` where there is none; those at the end may be left out.
using InputGradients = std::vector<Gradient>;
using GradientFunction = InputGradients (*)(const GradientContext&);

// The gradient of each op. Gradients flow only along floating, complex and resource edges, so an op
// with no such input or no such output needs no entry.
class GradientRegistry {
 public:
  void Define(std::string_view op, GradientFunction function);
  // These ops' outputs count as constants.
  void DefineNone(std::initializer_list<std::string_view> ops);

  // By op name; null for those of DefineNone.
  const std::map<std::string, GradientFunction, std::less<>>& functions() const {
    return functions_;
  }

 private:
  std::map<std::string, GradientFunction, std::less<>> functions_;
};

const GradientRegistry& BuiltinGradients();

// `gradient` with other values: the same rows if it is sparse.
Gradient WithValues(const Gradient& gradient, const Output& values);

// The shape of a tensor or, for a resource handle, of its variable. Constant if it is known.
Output ShapeOfValue(const Output& x, DType dtype = DType::kInt32);

}  // namespace shoal
