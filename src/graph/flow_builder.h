#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "shoal/attrs.h"

// How loops and branches are wired. The graph builder, the lowering of TensorFlow's graphs and the
// planner all build them here, so that each finds the same nodes in what another has built.
//
// `Nodes` adapts this to the form in which a graph is held. It has:
//
//   Value                          An output of a node.
//   Add(op, inputs, attrs)         The first output of a new node, of the type of its first input.
//   OutputOf(first, index)         Another output of the same node.
//   ReplaceInput(first, index, v)  Gives that node another input. Only loops need it.
namespace shoal {

inline constexpr int64_t kDefaultParallelIterations = 10;

// `value` where `predicate` is `when`, and dead otherwise.
template <typename Nodes, typename Value = typename Nodes::Value>
Value GuardBranch(Nodes nodes, const Value& value, const Value& predicate, bool when) {
  return nodes.OutputOf(nodes.Add("Switch", {value, predicate}, {}), when ? 1 : 0);
}

// The one of `values` that is live.
template <typename Nodes, typename Value = typename Nodes::Value>
Value JoinBranches(Nodes nodes, const std::vector<Value>& values) {
  return nodes.Add("Merge", values, {});
}

template <typename Nodes>
class LoopBuilder {
 public:
  using Value = typename Nodes::Value;
  using Values = std::vector<Value>;
  using Condition = FunctionRef<Value(const Values&)>;
  using Body = FunctionRef<Values(const Values&)>;

  // The first outputs of the nodes that carry one value around the loop, in the order in which they
  // are built.
  struct Variable {
    Value enter;
    Value merge;
    Value fork;
    // As the body sees it.
    Value current;
    // What the body gives.
    Value next;
    Value exit;
  };

  LoopBuilder(Nodes nodes, std::string frame_name,
              int64_t parallel_iterations = kDefaultParallelIterations)
      : nodes_(std::move(nodes)),
        frame_name_(std::move(frame_name)),
        parallel_iterations_(parallel_iterations) {}

  const std::string& frame_name() const { return frame_name_; }
  int64_t parallel_iterations() const { return parallel_iterations_; }
  // The LoopCond.
  const Value& condition() const { return condition_; }

  // Builds a whole loop, and returns the last values of its variables. Each function is called
  // once.
  Values Build(const Values& initial, Condition condition, Body body) {
    Values values;
    for (const Value& value : initial) values.push_back(variables.emplace_back(Begin(value)).merge);
    SetCondition(condition(values));
    for (size_t i = 0; i < values.size(); ++i) values[i] = Fork(variables[i]);
    const Values next = body(values);
    for (size_t i = 0; i < values.size(); ++i) Close(variables[i], next[i]);
    for (size_t i = 0; i < values.size(); ++i) values[i] = AddExit(variables[i]);
    return values;
  }

  // `outer` in every iteration or, unless `is_constant`, in the first.
  Value Enter(const Value& outer, bool is_constant = true) {
    return nodes_.Add("Enter", {outer},
                      {{"frame_name", frame_name_},
                       {"is_constant", is_constant},
                       {"parallel_iterations", parallel_iterations_}});
  }

  // The stages of Build. They may add further variables at any time, even to a finished loop.
  Variable Begin(const Value& initial) {
    Variable variable{.enter = Enter(initial, false)};
    // Close replaces the second input.
    variable.merge = nodes_.Add("Merge", {variable.enter, variable.enter}, {});
    return variable;
  }
  void SetCondition(const Value& proceed) { condition_ = nodes_.Add("LoopCond", {proceed}, {}); }
  Value Fork(Variable& variable) {
    return variable.current = nodes_.Add("Identity", {AddSwitch(variable)}, {});
  }
  // Returns the NextIteration.
  Value Close(Variable& variable, const Value& next) {
    const Value advance = nodes_.Add("NextIteration", {next}, {});
    nodes_.ReplaceInput(variable.merge, 1, advance);
    variable.next = next;
    return advance;
  }
  Value AddExit(Variable& variable) {
    return variable.exit = nodes_.Add("Exit", {variable.fork}, {});
  }

  // For a loop whose LoopCond exists.
  void UseCondition(Value condition) { condition_ = std::move(condition); }
  // In place of Fork and Close, for a variable that only marks each iteration.
  Value Repeat(Variable& variable) { return Close(variable, AddSwitch(variable)); }

  // Those of Build.
  std::vector<Variable> variables;

 private:
  Value AddSwitch(Variable& variable) {
    variable.fork = nodes_.Add("Switch", {variable.merge, condition_}, {});
    return nodes_.OutputOf(variable.fork, 1);
  }

  Nodes nodes_;
  std::string frame_name_;
  int64_t parallel_iterations_;
  Value condition_;
};

}  // namespace shoal
