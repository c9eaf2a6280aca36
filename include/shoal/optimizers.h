#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/gradients.h"
#include "shoal/graph.h"
#include "shoal/variable.h"

namespace shoal {

namespace detail {
struct OptimizerState;
}  // namespace detail

struct VariableGradient {
  Gradient gradient;
  Variable variable;
};

// The gradient of `loss` for each of `variables`, by default the graph's trainable ones.
std::vector<VariableGradient> ComputeGradients(const Output& loss,
                                               std::vector<Variable> variables = {});

// The same tensor with each row named once.
IndexedSlices SumRepeatedRows(const IndexedSlices& slices);

// Builds the updates that train variables. Each runs on its variable's device, so that only the
// gradient travels, and is atomic. A rule of your own overrides UpdateDense, and whichever other
// steps it needs.
class Optimizer {
 public:
  // `name` is that of its nodes and slots.
  explicit Optimizer(std::string name);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  // One step down the gradient of `loss`, for every trainable variable.
  Operation Minimize(const Output& loss, const Variable& global_step = {});
  // Updates the variables that have a gradient, and then adds 1 to `global_step` unless that is
  // null. Throws Error(kInvalidArgument) if none has.
  Operation ApplyGradients(const std::vector<VariableGradient>& gradients,
                           const Variable& global_step = {}, std::string_view name = {});

  // The steps of ApplyGradients, in order. CreateState is called outside any branch or loop, and
  // must keep what exists already. The Update steps are called in the variable's colocation scope.
  virtual void CreateState(const std::vector<Variable>& variables);
  virtual void Prepare();
  // Calls UpdateDense, or UpdateRows once repeated rows have been summed.
  virtual Operation Update(const Gradient& gradient, const Variable& variable);
  virtual Operation UpdateDense(const Output& gradient, const Variable& variable);
  virtual Operation UpdateRows(const IndexedSlices& gradient, const Variable& variable);
  // Returns a node named `name` that runs after `updates`, of which there is at least one.
  virtual Operation Finish(const std::vector<Operation>& updates, const std::string& name);

  const std::string& name() const { return name_; }

  // A slot is state that goes with one variable, and a scalar is state for a whole graph. These two
  // return null if there is none.
  Variable FindSlot(const Variable& variable, std::string_view slot) const;
  Variable FindScalar(const Graph& graph, std::string_view scalar) const;
  // Finds the slot, or creates it as "<variable>/<node_name>", by default after the optimizer.
  Variable MakeSlot(const Variable& variable, std::string_view slot,
                    const Initializer& initializer = initializers::Zeros(),
                    std::string_view node_name = {}, DType dtype = DType::kInvalid);
  // Finds the scalar, or creates it, float32 unless `first_value` has a type, on the device of
  // `beside`.
  Variable MakeScalar(const Variable& beside, std::string_view scalar, const Input& first_value);
  // These two take on a variable that was made some other way.
  void AddSlot(const Variable& variable, std::string_view slot, const Variable& state);
  void AddScalar(std::string_view scalar, const Variable& state);
  // Sorted.
  std::vector<std::string> SlotNames() const;
  // The slots and scalars that are in `graph`, by name.
  std::vector<Variable> StateVariables(const Graph& graph) const;
  // From now on uses the slots and scalars of `other`.
  void ShareStateWith(const Optimizer& other) { state_ = other.state_; }

 protected:
  // These two throw Error(kFailedPrecondition) if there is none.
  Variable Slot(const Variable& variable, std::string_view slot) const;
  Variable Scalar(const Graph& graph, std::string_view scalar) const;
  // A number or a tensor as an operand of the variable's type.
  static Output Setting(const Input& value, const Variable& variable);

 private:
  std::string name_;
  std::shared_ptr<detail::OptimizerState> state_;
};

// An optimizer whose step is one fused op, "Apply<Rule>" or "SparseApply<Rule>". A sparse step
// touches only the gradient's rows. Whatever has the type Input may be a tensor that changes from
// step to step, such as a decaying rate.
class FusedOptimizer : public Optimizer {
 public:
  using Optimizer::Optimizer;

  Operation UpdateDense(const Output& gradient, const Variable& variable) override;
  Operation UpdateRows(const IndexedSlices& gradient, const Variable& variable) override;

 protected:
  // The op, and its operands other than the variable and the gradient.
  struct Recipe {
    std::string rule;
    std::vector<Input> before_gradient;
    std::vector<Input> after_gradient;
    Attrs attrs;
  };
  virtual Recipe RecipeFor(const Variable& variable) const = 0;
};

// variable -= rate * gradient.
class GradientDescentOptimizer : public Optimizer {
 public:
  explicit GradientDescentOptimizer(Input learning_rate, std::string name = "GradientDescent");

  Operation Update(const Gradient& gradient, const Variable& variable) override;
  Operation UpdateDense(const Output& gradient, const Variable& variable) override;
  // Rows may repeat.
  Operation UpdateRows(const IndexedSlices& gradient, const Variable& variable) override;

 private:
  Input learning_rate_;
};

struct ProximalOptions {
  // After each step a weight moves towards 0 by rate * l1, and is divided by 1 + rate * l2.
  Input l1 = 0.0;
  Input l2 = 0.0;
  std::string name = "ProximalGradientDescent";
};

class ProximalGradientDescentOptimizer : public FusedOptimizer {
 public:
  explicit ProximalGradientDescentOptimizer(Input learning_rate, ProximalOptions options = {});

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  ProximalOptions options_;
};

struct MomentumOptions {
  Input momentum = 0.9;
  bool use_nesterov = false;
  std::string name = "Momentum";
};

// Slot "momentum".
class MomentumOptimizer : public FusedOptimizer {
 public:
  explicit MomentumOptimizer(Input learning_rate, MomentumOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  MomentumOptions options_;
};

struct AdagradOptions {
  double initial_accumulator_value = 0.1;
  std::string name = "Adagrad";
};

// Slot "accumulator".
class AdagradOptimizer : public FusedOptimizer {
 public:
  explicit AdagradOptimizer(Input learning_rate, AdagradOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  AdagradOptions options_;
};

struct ProximalAdagradOptions {
  double initial_accumulator_value = 0.1;
  // As in ProximalOptions, with each weight's own rate.
  Input l1 = 0.0;
  Input l2 = 0.0;
  std::string name = "ProximalAdagrad";
};

// Slot "accumulator".
class ProximalAdagradOptimizer : public FusedOptimizer {
 public:
  explicit ProximalAdagradOptimizer(Input learning_rate, ProximalAdagradOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  ProximalAdagradOptions options_;
};

struct AdadeltaOptions {
  // How much of the two mean squares is kept.
  Input rho = 0.95;
  Input epsilon = 1e-8;
  std::string name = "Adadelta";
};

// Slots "accum" and "accum_update".
class AdadeltaOptimizer : public FusedOptimizer {
 public:
  explicit AdadeltaOptimizer(Input learning_rate = 0.001, AdadeltaOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  AdadeltaOptions options_;
};

struct RMSPropOptions {
  Input decay = 0.9;
  Input momentum = 0.0;
  Input epsilon = 1e-10;
  // Divides by the gradient's deviation rather than by its root mean square.
  bool centered = false;
  std::string name = "RMSProp";
};

// Slots "rms", "momentum" and, if centered, "mg".
class RMSPropOptimizer : public FusedOptimizer {
 public:
  explicit RMSPropOptimizer(Input learning_rate, RMSPropOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  RMSPropOptions options_;
};

struct AdamOptions {
  Input beta1 = 0.9;
  Input beta2 = 0.999;
  Input epsilon = 1e-8;
  std::string name = "Adam";
};

// Slots "m" and "v", and the scalars "beta1_power" and "beta2_power". By Adam's definition every
// row moves at every step, so a sparse step costs as much on the variable's task as a dense one.
class AdamOptimizer : public Optimizer {
 public:
  explicit AdamOptimizer(Input learning_rate = 0.001, AdamOptions options = {});

  void CreateState(const std::vector<Variable>& variables) override;
  Operation Update(const Gradient& gradient, const Variable& variable) override;
  Operation UpdateDense(const Output& gradient, const Variable& variable) override;
  // Rows may repeat.
  Operation UpdateRows(const IndexedSlices& gradient, const Variable& variable) override;
  Operation Finish(const std::vector<Operation>& updates, const std::string& name) override;

 protected:
  // The operands of a step, from the first slot to the gradient.
  std::vector<Input> Operands(const Output& gradient, const Variable& variable) const;
  // Moves only the gradient's rows, of which none may repeat.
  Operation UpdateLazily(const IndexedSlices& gradient, const Variable& variable) const;

 private:
  Input learning_rate_;
  AdamOptions options_;
};

// Adam with the same state, whose sparse step moves only the gradient's rows and their slots, and
// so costs the same however large the table is. That step is an op that TensorFlow does not have.
class LazyAdamOptimizer : public AdamOptimizer {
 public:
  using AdamOptimizer::AdamOptimizer;

  Operation Update(const Gradient& gradient, const Variable& variable) override;
  // Rows must not repeat.
  Operation UpdateRows(const IndexedSlices& gradient, const Variable& variable) override;
};

struct FtrlOptions {
  Input learning_rate_power = -0.5;
  double initial_accumulator_value = 0.1;
  Input l1 = 0.0;
  Input l2 = 0.0;
  // A penalty on the weights' size that, unlike `l2`, enters the gradient.
  double l2_shrinkage = 0;
  std::string name = "Ftrl";
  // The slots' node names, by default `name`.
  std::string accum_name;
  std::string linear_name;
};

// Follow-the-regularised-leader. Slots "accum" and "linear".
class FtrlOptimizer : public FusedOptimizer {
 public:
  explicit FtrlOptimizer(Input learning_rate, FtrlOptions options = {});
  void CreateState(const std::vector<Variable>& variables) override;

 private:
  Recipe RecipeFor(const Variable& variable) const override;

  Input learning_rate_;
  FtrlOptions options_;
};

}  // namespace shoal
