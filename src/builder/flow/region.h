#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "builder/core/state.h"
#include "graph/flow_builder.h"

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

// Set to false on the LoopCond of a loop without `back_prop`, so that an import knows it too.
inline constexpr std::string_view kBackPropAttr = "_back_prop";

class LoopRegion;

// Lets branches be added to a graph, in the current region.
struct GraphNodes {
  using Value = Output;

  Output Add(std::string_view op, const std::vector<Output>& inputs, const Attrs& attrs) const;
  static Output OutputOf(const Output& first, int index) { return first.op().output(index); }

  // Of the next node; by default its op's.
  std::string_view name;
};

// Adds each part of a loop on its side of the loop's border, and labels it.
struct LoopNodes : GraphNodes {
  Output Add(std::string_view op, const std::vector<Output>& inputs, const Attrs& attrs) const;
  static void ReplaceInput(const Output& first, int index, const Output& input);

  LoopRegion& loop;
};

// Use its stages under a Construction. The first variable gives the pivot.
class LoopRegion final : public Region, public LoopBuilder<LoopNodes> {
 public:
  // Adds a loop with no nodes to the current region.
  static LoopRegion& Make(GraphState& graph, int64_t parallel_iterations);

  // Adds a loop whose nodes exist, from one of its Enters and its LoopCond. The caller labels those
  // nodes and fills in `variables`.
  static LoopRegion& Adopt(Region* parent, const Operation& enter, const Output& condition);

  LoopRegion(Region* parent, std::string frame_name, int64_t parallel_iterations);

  // `invariant` is what holds of the variable's shape in every iteration.
  Variable Begin(const Output& initial, const PartialShape& invariant);
  static void SetInvariant(const Variable& variable, const PartialShape& invariant);
  // `next` as a variable may be closed with it: in this loop, and made only when the body runs.
  Output Gate(const Output& next);
  // Gates `next`, and returns the NextIteration.
  Operation Close(Variable& variable, const Output& next);

  // A node in the loop that runs after `outside` has.
  Operation StandInFor(const Operation& outside);

  bool back_prop = true;
  // For the gradient of another loop: that loop and, while this one is being built, how to get the
  // value that one of its tensors had in the matching iteration.
  const LoopRegion* forward = nullptr;
  std::function<Output(const Output&)> recall;

 private:
  friend LoopNodes;

  Output MakeCapture(const Output& outer) override;

  std::unordered_map<Operation, Operation> stand_ins_;
};
using LoopVariable = LoopRegion::Variable;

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
