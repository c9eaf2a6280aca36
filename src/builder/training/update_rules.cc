#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "shoal/ops.h"
#include "shoal/optimizers.h"

namespace shoal {
namespace {

void Append(std::vector<Input>& operands, const std::vector<Input>& more) {
  operands.insert(operands.end(), more.begin(), more.end());
}

void CheckFirstAccumulator(double value) {
  if (!(value > 0)) {
    throw Error(InvalidArgument("initial_accumulator_value must be positive, not ", value));
  }
}

}  // namespace

Operation FusedOptimizer::UpdateDense(const Output& gradient, const Variable& variable) {
  Recipe recipe = RecipeFor(variable);
  std::vector<Input> operands = std::move(recipe.before_gradient);
  operands.emplace_back(gradient);
  Append(operands, recipe.after_gradient);
  return variable.Update("Apply" + recipe.rule, std::move(operands), std::move(recipe.attrs));
}

Operation FusedOptimizer::UpdateRows(const IndexedSlices& gradient, const Variable& variable) {
  Recipe recipe = RecipeFor(variable);
  std::vector<Input> operands = std::move(recipe.before_gradient);
  operands.emplace_back(gradient.values);
  operands.emplace_back(gradient.indices);
  Append(operands, recipe.after_gradient);
  return variable.Update("SparseApply" + recipe.rule, std::move(operands), std::move(recipe.attrs));
}

GradientDescentOptimizer::GradientDescentOptimizer(Input learning_rate, std::string name)
    : Optimizer(std::move(name)), learning_rate_(std::move(learning_rate)) {}

Operation GradientDescentOptimizer::Update(const Gradient& gradient, const Variable& variable) {
  return gradient.is_sparse() ? UpdateRows(gradient.slices(), variable)
                              : UpdateDense(gradient.values(), variable);
}

Operation GradientDescentOptimizer::UpdateDense(const Output& gradient, const Variable& variable) {
  return variable.Update("ApplyGradientDescent", {Setting(learning_rate_, variable), gradient});
}

Operation GradientDescentOptimizer::UpdateRows(const IndexedSlices& gradient,
                                               const Variable& variable) {
  return variable.Update("ScatterSub",
                         {gradient.indices, gradient.values * Setting(learning_rate_, variable)});
}

ProximalGradientDescentOptimizer::ProximalGradientDescentOptimizer(Input learning_rate,
                                                                   ProximalOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

FusedOptimizer::Recipe ProximalGradientDescentOptimizer::RecipeFor(const Variable& variable) const {
  return {"ProximalGradientDescent",
          {Setting(learning_rate_, variable), Setting(options_.l1, variable),
           Setting(options_.l2, variable)}};
}

MomentumOptimizer::MomentumOptimizer(Input learning_rate, MomentumOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void MomentumOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) MakeSlot(variable, "momentum");
}

FusedOptimizer::Recipe MomentumOptimizer::RecipeFor(const Variable& variable) const {
  return {"Momentum",
          {Slot(variable, "momentum").handle(), Setting(learning_rate_, variable)},
          {Setting(options_.momentum, variable)},
          {{"use_nesterov", options_.use_nesterov}}};
}

AdagradOptimizer::AdagradOptimizer(Input learning_rate, AdagradOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {
  CheckFirstAccumulator(options_.initial_accumulator_value);
}

void AdagradOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    MakeSlot(variable, "accumulator", initializers::Constant(options_.initial_accumulator_value));
  }
}

FusedOptimizer::Recipe AdagradOptimizer::RecipeFor(const Variable& variable) const {
  return {"Adagrad", {Slot(variable, "accumulator").handle(), Setting(learning_rate_, variable)}};
}

ProximalAdagradOptimizer::ProximalAdagradOptimizer(Input learning_rate,
                                                   ProximalAdagradOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {
  CheckFirstAccumulator(options_.initial_accumulator_value);
}

void ProximalAdagradOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    MakeSlot(variable, "accumulator", initializers::Constant(options_.initial_accumulator_value));
  }
}

FusedOptimizer::Recipe ProximalAdagradOptimizer::RecipeFor(const Variable& variable) const {
  return {"ProximalAdagrad",
          {Slot(variable, "accumulator").handle(), Setting(learning_rate_, variable),
           Setting(options_.l1, variable), Setting(options_.l2, variable)}};
}

AdadeltaOptimizer::AdadeltaOptimizer(Input learning_rate, AdadeltaOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void AdadeltaOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    MakeSlot(variable, "accum");
    MakeSlot(variable, "accum_update");
  }
}

FusedOptimizer::Recipe AdadeltaOptimizer::RecipeFor(const Variable& variable) const {
  return {"Adadelta",
          {Slot(variable, "accum").handle(), Slot(variable, "accum_update").handle(),
           Setting(learning_rate_, variable), Setting(options_.rho, variable),
           Setting(options_.epsilon, variable)}};
}

RMSPropOptimizer::RMSPropOptimizer(Input learning_rate, RMSPropOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void RMSPropOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    MakeSlot(variable, "rms", initializers::Ones());
    if (options_.centered) MakeSlot(variable, "mg");
    MakeSlot(variable, "momentum");
  }
}

FusedOptimizer::Recipe RMSPropOptimizer::RecipeFor(const Variable& variable) const {
  std::vector<Input> operands;
  if (options_.centered) operands.emplace_back(Slot(variable, "mg").handle());
  Append(operands, {Slot(variable, "rms").handle(), Slot(variable, "momentum").handle(),
                    Setting(learning_rate_, variable), Setting(options_.decay, variable),
                    Setting(options_.momentum, variable), Setting(options_.epsilon, variable)});
  return {options_.centered ? "CenteredRMSProp" : "RMSProp", std::move(operands)};
}

AdamOptimizer::AdamOptimizer(Input learning_rate, AdamOptions options)
    : Optimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void AdamOptimizer::CreateState(const std::vector<Variable>& variables) {
  if (variables.empty()) return;
  // By name, so that workers agree on the powers' task whatever their order of variables.
  const Variable first =
      *std::min_element(variables.begin(), variables.end(),
                        [](const Variable& a, const Variable& b) { return a.name() < b.name(); });
  MakeScalar(first, "beta1_power", options_.beta1);
  MakeScalar(first, "beta2_power", options_.beta2);
  for (const Variable& variable : variables) {
    MakeSlot(variable, "m");
    MakeSlot(variable, "v");
  }
}

Operation AdamOptimizer::Update(const Gradient& gradient, const Variable& variable) {
  return gradient.is_sparse() ? UpdateRows(gradient.slices(), variable)
                              : UpdateDense(gradient.values(), variable);
}

std::vector<Input> AdamOptimizer::Operands(const Output& gradient, const Variable& variable) const {
  const Graph graph = variable.graph();
  return {Slot(variable, "m").handle(),
          Slot(variable, "v").handle(),
          Setting(Scalar(graph, "beta1_power"), variable),
          Setting(Scalar(graph, "beta2_power"), variable),
          Setting(learning_rate_, variable),
          Setting(options_.beta1, variable),
          Setting(options_.beta2, variable),
          Setting(options_.epsilon, variable),
          gradient};
}

Operation AdamOptimizer::UpdateDense(const Output& gradient, const Variable& variable) {
  return variable.Update("ApplyAdam", Operands(gradient, variable));
}

Operation AdamOptimizer::UpdateRows(const IndexedSlices& gradient, const Variable& variable) {
  // A growing table has no other rows to move.
  if (variable.is_growing()) return UpdateLazily(SumRepeatedRows(gradient), variable);
  // Spreading the rows out beside the variable keeps the step to one atomic pass over the table.
  const int64_t known_rows = variable.shape().dim(0);
  const Output rows = known_rows == kUnknownDim
                          ? ops::At(ops::ShapeOf(variable, DType::kInt64), 0)
                          : ops::Constant(variable.graph(), known_rows, DType::kInt64);
  return UpdateDense(ops::UnsortedSegmentSum(gradient.values, gradient.indices, rows), variable);
}

Operation AdamOptimizer::Finish(const std::vector<Operation>& updates, const std::string& name) {
  const Graph graph = updates.at(0).graph();
  const auto advance = [&](std::string_view scalar, const Input& beta) {
    const Variable power = Scalar(graph, scalar);
    const Scope after = graph.ControlDependencies(updates);
    const Scope beside = graph.ColocateWith(power.op());
    return power.Update("Assign", {power * Setting(beta, power)});
  };
  return ops::Group(
      graph, {advance("beta1_power", options_.beta1), advance("beta2_power", options_.beta2)},
      name);
}

Operation LazyAdamOptimizer::Update(const Gradient& gradient, const Variable& variable) {
  return gradient.is_sparse() ? UpdateRows(SumRepeatedRows(gradient.slices()), variable)
                              : UpdateDense(gradient.values(), variable);
}

Operation LazyAdamOptimizer::UpdateRows(const IndexedSlices& gradient, const Variable& variable) {
  return UpdateLazily(gradient, variable);
}

Operation AdamOptimizer::UpdateLazily(const IndexedSlices& gradient,
                                      const Variable& variable) const {
  std::vector<Input> operands = Operands(gradient.values, variable);
  operands.emplace_back(gradient.indices);
  return variable.Update("ShoalSparseApplyAdam", std::move(operands));
}

FtrlOptimizer::FtrlOptimizer(Input learning_rate, FtrlOptions options)
    : FusedOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {
  const auto number = [](const Input& value) {
    return value.adapts() ? value.ValueAs(DType::kFloat64).scalar<double>() : 0.0;
  };
  const std::pair<const char*, double> settings[] = {
      {"initial_accumulator_value", options_.initial_accumulator_value},
      {"minus learning_rate_power", -number(options_.learning_rate_power)},
      {"the l1 strength", number(options_.l1)},
      {"the l2 strength", number(options_.l2)},
      {"the l2 shrinkage", options_.l2_shrinkage}};
  for (const auto& [what, value] : settings) {
    if (!(value >= 0)) throw Error(InvalidArgument(what, " must be 0 or more, not ", value));
  }
}

void FtrlOptimizer::CreateState(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    MakeSlot(variable, "accum", initializers::Constant(options_.initial_accumulator_value),
             options_.accum_name);
    MakeSlot(variable, "linear", initializers::Zeros(), options_.linear_name);
  }
}

FusedOptimizer::Recipe FtrlOptimizer::RecipeFor(const Variable& variable) const {
  const bool shrinks = options_.l2_shrinkage > 0;
  std::vector<Input> settings = {Setting(learning_rate_, variable), Setting(options_.l1, variable),
                                 Setting(options_.l2, variable)};
  if (shrinks) settings.emplace_back(Setting(options_.l2_shrinkage, variable));
  settings.emplace_back(Setting(options_.learning_rate_power, variable));
  return {shrinks ? "FtrlV2" : "Ftrl",
          {Slot(variable, "accum").handle(), Slot(variable, "linear").handle()},
          std::move(settings)};
}

}  // namespace shoal
