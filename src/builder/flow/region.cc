#include "builder/flow/region.h"

#include <algorithm>

#include "builder/core/scopes.h"
#include "builder/flow/function_region.h"
#include "shoal/ops.h"

namespace shoal::builder {
namespace {

// For the nodes on a region's border, which are built on one side of it and give to the other.
void Relabel(const Operation& op, Region* region, FlowPart part) {
  NodeState& node = NodeOf(op);
  const std::lock_guard lock(node.graph->mutex);
  node.region = region;
  node.part = part;
}

bool IsLoopInvariant(const NodeState& node) {
  return node.op->role == OpRole::kEnter && node.attrs["is_constant"].AsBool();
}

// Whether the node would run when its region does not: in an untaken branch, or once more than the
// loop's body.
bool NeedsPivot(const Region& region, const NodeState& node) {
  if (IsLoopInvariant(node) || !region.pivot()) return false;
  const auto holds_back = [&](const NodeState& source) {
    return Encloses(&region, source.region) && !IsLoopInvariant(source);
  };
  for (const Output& input : node.inputs) {
    if (holds_back(NodeOf(input))) return false;
  }
  // A control edge from a Switch is live whichever way that goes, and one from a trigger always is.
  return std::none_of(node.control_inputs.begin(), node.control_inputs.end(), [&](auto& before) {
    const OpRole role = NodeOf(before).op->role;
    return holds_back(NodeOf(before)) && role != OpRole::kSwitch && role != OpRole::kControlTrigger;
  });
}

[[noreturn]] void RefuseToLeave(const LoopRegion& loop, const std::string& name) {
  Refuse("'", name, "' is in the while loop '", loop.frame_name(),
         "' and cannot be used outside it; return it as a loop variable instead");
}

}  // namespace

Output Region::FindAdmitted(const Output& outer) const {
  const std::lock_guard lock(NodeOf(outer).graph->mutex);
  const auto found = captures_.find(outer);
  return found == captures_.end() ? Output() : found->second;
}

Output Region::Admit(const Output& outer) {
  if (const Output known = FindAdmitted(outer)) return known;
  GraphState& graph = *NodeOf(outer).graph;
  const Scope outside = InRegion(graph, parent_);
  const Output capture = MakeCapture(outer);
  Relabel(capture.op(), this, FlowPart::kCapture);
  const std::lock_guard lock(graph.mutex);
  NodeOf(capture).repeats = outer;
  return captures_.emplace(outer, capture).first->second;
}

// A ref passes as such into a branch, and into a loop as a constant.
Output GraphNodes::Add(std::string_view op, const std::vector<Output>& inputs,
                       const Attrs& attrs) const {
  const bool passes_ref = op == "Switch" || (op == "Enter" && attrs["is_constant"].AsBool());
  return ops::AddOp(StrCat(passes_ref && inputs[0].is_ref() ? "Ref" : "", op),
                    std::vector<Input>(inputs.begin(), inputs.end()), attrs, name)
      .output(0);
}

BranchRegion::BranchRegion(Region* parent, Output predicate, bool when, Operation pivot)
    : Region(parent), predicate_(predicate), when_(when) {
  pivot_ = pivot;
}

std::pair<BranchRegion*, BranchRegion*> BranchRegion::MakePair(const Output& predicate) {
  GraphState& graph = *NodeOf(predicate).graph;
  Region* parent = ScopesOf(graph).region;
  const Operation fork = ops::AddOp("Switch", {predicate, predicate});
  const Operation if_true = ops::Identity(fork.output(1), "switch_t").op();
  const Operation if_false = ops::Identity(fork.output(0), "switch_f").op();
  // Every capture goes through this node, and so waits for the caller's control dependencies.
  const Output gated = ops::Identity(predicate, "pred_id");
  auto& no = AddRegion<BranchRegion>(graph, parent, gated, false, if_false);
  auto& yes = AddRegion<BranchRegion>(graph, parent, gated, true, if_true);
  Relabel(if_false, &no, FlowPart::kNone);
  Relabel(if_true, &yes, FlowPart::kNone);
  no.other_ = &yes;
  yes.other_ = &no;
  return {&no, &yes};
}

Output BranchRegion::MakeCapture(const Output& outer) {
  const Scope at_source = outer.graph().ColocateWith(outer.op(), true);
  return GuardBranch(GraphNodes(), outer, predicate_, when_);
}

Output BranchRegion::Join(const Output& own, const Output& others, std::string_view name) {
  std::vector<Output> inputs = {Capture(other_, others), Capture(this, own)};
  if (!when_) std::swap(inputs[0], inputs[1]);
  const Scope outside = InRegion(*NodeOf(own).graph, parent());
  const Output joined = JoinBranches(GraphNodes{name}, inputs);
  Relabel(joined.op(), parent(), FlowPart::kJoin);
  return joined;
}

Operation BranchRegion::TriggerAfter(const Operation& inside) {
  const Graph graph = inside.graph();
  {
    const std::lock_guard lock(graph.state().mutex);
    if (const auto found = triggers_.find(inside); found != triggers_.end()) return found->second;
  }
  const Scope here = InRegion(graph.state(), this);
  const Scope beside = PlaceLike(inside);
  const Scope after = graph.ControlDependencies({inside});
  const Operation trigger = graph.AddOp("ControlTrigger");
  const std::lock_guard lock(graph.state().mutex);
  return triggers_.emplace(inside, trigger).first->second;
}

Output LoopNodes::Add(std::string_view op, const std::vector<Output>& inputs,
                      const Attrs& attrs) const {
  // Admit chooses the region of a constant, and labels it.
  if (op == "Enter" && attrs["is_constant"].AsBool()) return GraphNodes::Add(op, inputs, attrs);
  GraphState& graph = *NodeOf(inputs[0]).graph;
  Scope beside;
  if (op == "Switch") beside = inputs[0].graph().ColocateWith(inputs[0].op(), true);
  // An Enter waits for the control dependencies of whoever builds the loop in its parent.
  Scope there;
  if (op != "Enter" || ScopesOf(graph).region != loop.parent()) {
    there = InRegion(graph, op == "Enter" ? loop.parent() : &loop);
  }
  const Output part = GraphNodes::Add(op, inputs, attrs);
  if (op == "Identity") {
    if (loop.pivot_ && NodeOf(loop.pivot_).op->role == OpRole::kMerge) loop.pivot_ = part.op();
  } else if (op == "Exit") {
    Relabel(part.op(), loop.parent(), FlowPart::kLoopExit);
  } else {
    Relabel(part.op(), &loop, FlowPart::kLoopVariable);
  }
  if (op == "Merge" && !loop.pivot_) loop.pivot_ = part.op();
  if (op == "LoopCond" && !loop.back_prop) part.op().SetAttr(kBackPropAttr, false);
  return part;
}

void LoopNodes::ReplaceInput(const Output& first, int index, const Output& input) {
  builder::ReplaceInput(first.op(), index, input);
}

LoopRegion::LoopRegion(Region* parent, std::string frame_name, int64_t parallel_iterations)
    : Region(parent), LoopBuilder({{}, *this}, std::move(frame_name), parallel_iterations) {}

LoopRegion& LoopRegion::Make(GraphState& graph, int64_t parallel_iterations) {
  const ThreadScopes& scopes = ScopesOf(graph);
  return AddRegion<LoopRegion>(
      graph, scopes.region, ClaimName(graph, scopes.name + "while_context"), parallel_iterations);
}

LoopRegion& LoopRegion::Adopt(Region* parent, const Operation& enter, const Output& condition) {
  const NodeState& node = NodeOf(enter);
  auto& loop = AddRegion<LoopRegion>(*node.graph, parent, node.attrs["frame_name"].AsString(),
                                     node.attrs["parallel_iterations"].AsInt());
  loop.UseCondition(condition);
  loop.back_prop = NodeOf(condition).attrs.Find(kBackPropAttr) == nullptr;
  return loop;
}

Output LoopRegion::MakeCapture(const Output& outer) {
  // All users of the tensor share this node, so the first one's colocation must not bind it.
  Scope at_source;
  if (outer.is_ref() || outer.dtype() == DType::kResource) {
    at_source = outer.graph().ColocateWith({}, true);
  }
  return Enter(outer);
}

LoopVariable LoopRegion::Begin(const Output& initial, const PartialShape& invariant) {
  const Variable variable = LoopBuilder::Begin(initial);
  SetInvariant(variable, invariant);
  return variable;
}

void LoopRegion::SetInvariant(const Variable& variable, const PartialShape& invariant) {
  ReplaceShape(variable.enter, invariant);
  ReplaceShape(variable.merge, invariant);
}

Output LoopRegion::Gate(const Output& next) {
  const Output inner = Capture(this, next);
  // The condition's nodes run once more than the body, and must not start another iteration then.
  if (inner.op().id() > condition().op().id() || IsLoopInvariant(NodeOf(inner))) return inner;
  const Scope inside = InRegion(*NodeOf(next).graph, this);
  return ops::After({pivot_}, inner);
}

Operation LoopRegion::Close(Variable& variable, const Output& next) {
  return LoopBuilder::Close(variable, Gate(next)).op();
}

Operation LoopRegion::StandInFor(const Operation& outside) {
  const Graph graph = outside.graph();
  {
    const std::lock_guard lock(graph.state().mutex);
    if (const auto found = stand_ins_.find(outside); found != stand_ins_.end())
      return found->second;
  }
  Scope in_parent = InRegion(graph.state(), parent());
  const Scope after = graph.ControlDependencies({outside});
  const Operation stand_in = Admit(ops::Constant(graph, true, DType::kBool, "done")).op();
  const std::lock_guard lock(graph.state().mutex);
  return stand_ins_.emplace(outside, stand_in).first->second;
}

bool Encloses(const Region* outer, const Region* inner) {
  while (inner != outer && inner != nullptr) inner = inner->parent();
  return inner == outer;
}

LoopRegion* LoopOf(const Region* region) {
  for (; region != nullptr; region = region->parent()) {
    if (const auto* loop = dynamic_cast<const LoopRegion*>(region)) {
      return const_cast<LoopRegion*>(loop);
    }
  }
  return nullptr;
}

LoopRegion* GradientLoopFor(const Output& value, const Region* region) {
  const LoopRegion* home = LoopOf(NodeOf(value).region);
  if (home == nullptr) return nullptr;
  LoopRegion* loop = LoopOf(region);
  while (loop != nullptr && (loop->forward != home || !loop->recall)) loop = LoopOf(loop->parent());
  return loop;
}

Output Uncaptured(Output value) {
  while (NodeOf(value).part == FlowPart::kCapture) value = NodeOf(value).repeats;
  return value;
}

Output Capture(Region* region, const Output& value) {
  const Region* home = NodeOf(value).region;
  if (home == region) return value;
  if (const FunctionRegion* function = FunctionOf(home); !Encloses(function, region)) {
    return Capture(region, function->Release(value));
  }
  if (const LoopRegion* loop = LoopOf(home); loop != nullptr && !Encloses(loop, region)) {
    const LoopRegion* gradient = GradientLoopFor(value, region);
    if (gradient == nullptr) RefuseToLeave(*loop, value.name());
    const bool is_capture = NodeOf(value).part == FlowPart::kCapture;
    return Capture(region, is_capture ? Uncaptured(value) : gradient->recall(value));
  }
  // A tensor may leave a branch. It is dead when that is not taken.
  if (Encloses(region, home)) return value;
  return region->Admit(Capture(region->parent(), value));
}

void JoinRegion(Region* region, NodeState& node) {
  node.region = region;
  Scope under_node;
  bool named = false;
  const auto name_after_node = [&] {
    if (std::exchange(named, true)) return;
    under_node = Graph(node.graph->shared_from_this()).NameScope(node.name + '/');
  };
  for (Output& input : node.inputs) {
    if (NodeOf(input).region == region) continue;
    name_after_node();
    input = Capture(region, input);
  }
  LoopRegion* loop = LoopOf(region);
  for (Operation& before : node.control_inputs) {
    if (const FunctionRegion* owner = FunctionOf(NodeOf(before).region); !Encloses(owner, region)) {
      Refuse("'", before.name(), "' belongs to the function '", owner->name(),
             "', so nothing outside it can wait for it");
    }
    const LoopRegion* home = LoopOf(NodeOf(before).region);
    if (home == loop) {
      // A plain edge from a branch that is not taken would silently skip this node too.
      auto* branch = dynamic_cast<BranchRegion*>(NodeOf(before).region);
      if (branch != nullptr && !Encloses(branch, region) &&
          node.op->role != OpRole::kControlTrigger) {
        name_after_node();
        before = branch->TriggerAfter(before);
      }
      continue;
    }
    if (!Encloses(home, region)) RefuseToLeave(*home, before.name());
    name_after_node();
    before = loop->StandInFor(before);
  }
  if (region != nullptr && NeedsPivot(*region, node))
    node.control_inputs.push_back(region->pivot());
}

}  // namespace shoal::builder
