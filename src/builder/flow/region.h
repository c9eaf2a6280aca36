#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "builder/core/state.h"

namespace shoal::builder {

// A branch of a cond, a loop or a function: the nodes that run only when, or as often as, it does.
// Regions nest, and belong to their graph. A null Region is the graph's top level.
class Region {
 public:
  explicit Region(Region* parent) : parent_(parent) {}
  virtual ~Region() = default;

  Region* parent() const { return parent_; }
  // A node that runs exactly when the region does. Nodes with nothing else to hold them back wait
  // for it. A function has none.
  const Operation& pivot() const { return pivot_; }

  // The region's own copy of `outer`, a tensor of its parent. It is made once.
  Output Admit(const Output& outer);
  // Null if `outer` has not been admitted.
  Output FindAdmitted(const Output& outer) const;

 protected:
  virtual Output MakeCapture(const Output& outer) = 0;

  Operation pivot_;

 private:
  Region* parent_;
  std::unordered_map<Output, Output> captures_;
};

class BranchRegion final : public Region {
 public:
  // Adds the two branches of a new cond to the current region: {false, true}.
  static std::pair<BranchRegion*, BranchRegion*> MakePair(const Output& predicate);

  BranchRegion(Region* parent, Output predicate, bool when, Operation pivot);

  // As the parent sees it.
  const Output& predicate() const { return predicate_; }
  // The value of the predicate for which it runs.
  bool when() const { return when_; }
  BranchRegion& other() const { return *other_; }
  // In the parent: `own` if this branch ran, and otherwise `others`, from the other one.
  Output Join(const Output& own, const Output& others, std::string_view name = {});
  // A node that runs once `inside`, a node of this branch, has run or has been skipped.
  Operation TriggerAfter(const Operation& inside);

 private:
  Output MakeCapture(const Output& outer) override;

  Output predicate_;
  bool when_;
  BranchRegion* other_ = nullptr;
  std::unordered_map<Operation, Operation> triggers_;
};

// The nodes that carry one value around a loop, in the order in which they are built.
struct LoopVariable {
  Output enter;
  Output merge;
  Operation fork;
  // As the body sees it.
  Output current;
  // What the body gives.
  Output next;
  Output exit;
};

// Set to false on the LoopCond of a loop without `back_prop`, so that an import knows it too.
inline constexpr std::string_view kBackPropAttr = "_back_prop";

class LoopRegion final : public Region {
 public:
  // Adds a loop with no nodes to the current region.
  static LoopRegion& Make(GraphState& graph, int parallel_iterations);

  // Adds a loop whose nodes exist, from one of its Enters and its LoopCond. The caller labels those
  // nodes and fills in `variables`.
  static LoopRegion& Adopt(Region* parent, const Operation& enter, const Output& condition);

  LoopRegion(Region* parent, std::string frame_name, int parallel_iterations);

  const std::string& frame_name() const { return frame_name_; }
  int parallel_iterations() const { return parallel_iterations_; }
  // The LoopCond.
  const Output& condition() const { return condition_; }

  // The stages of a variable's construction, under a Construction. The first variable gives the
  // pivot. Further variables may be added at any time, even to a finished loop.
  LoopVariable Begin(const Output& initial, const PartialShape& invariant);
  void SetCondition(const Output& proceed);
  void Fork(LoopVariable& variable);
  // Returns the NextIteration.
  Operation Close(LoopVariable& variable, const Output& next);
  void AddExit(LoopVariable& variable);

  // A node in the loop that runs after `outside` has.
  Operation StandInFor(const Operation& outside);

  // Those of WhileLoop's caller.
  std::vector<LoopVariable> variables;
  bool back_prop = true;
  // For the gradient of another loop: that loop and, while this one is being built, how to get the
  // value that one of its tensors had in the matching iteration.
  const LoopRegion* forward = nullptr;
  std::function<Output(const Output&)> recall;

 private:
  Output MakeCapture(const Output& outer) override;
  Output Enter(const Output& outer, bool is_constant);
  Operation AddPart(std::string_view op, const std::vector<Input>& inputs);

  std::string frame_name_;
  int parallel_iterations_;
  Output condition_;
  std::unordered_map<Operation, Operation> stand_ins_;
};

template <typename Kind, typename... Args>
Kind& AddRegion(GraphState& graph, Args... args) {
  auto region = std::make_unique<Kind>(std::move(args)...);
  Kind& added = *region;
  const std::lock_guard lock(graph.mutex);
  graph.regions.push_back(std::move(region));
  return added;
}

// Whether `inner` is `outer` or lies within it.
bool Encloses(const Region* outer, const Region* inner);
// The innermost loop that is or encloses `region`; null if there is none.
LoopRegion* LoopOf(const Region* region);
// The loop around `region` that can recall `value`; null if there is none.
LoopRegion* GradientLoopFor(const Output& value, const Region* region);
// The tensor that `value` is a capture of, through any number of regions.
Output Uncaptured(Output value);

// `value` as nodes of `region` may use it. Throws Error(kInvalidArgument) if it is in another loop.
Output Capture(Region* region, const Output& value);
// Makes a node that is not in the graph yet a member of `region`, by rerouting its inputs.
void JoinRegion(Region* region, NodeState& node);

}  // namespace shoal::builder
