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
  return ops::AddOp(outer.is_ref() ? "RefSwitch" : "Switch", {outer, predicate_}).output(when_);
}

Output BranchRegion::Join(const Output& own, const Output& others, std::string_view name) {
  std::vector<Input> inputs = {Capture(other_, others), Capture(this, own)};
  if (!when_) std::swap(inputs[0], inputs[1]);
  const Scope outside = InRegion(*NodeOf(own).graph, parent());
  const Operation merge = ops::AddOp("Merge", inputs, {}, name);
  Relabel(merge, parent(), FlowPart::kJoin);
  return merge.output();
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

LoopRegion::LoopRegion(Region* parent, std::string frame_name, int parallel_iterations)
    : Region(parent),
      frame_name_(std::move(frame_name)),
      parallel_iterations_(parallel_iterations) {}

LoopRegion& LoopRegion::Make(GraphState& graph, int parallel_iterations) {
  const ThreadScopes& scopes = ScopesOf(graph);
  return AddRegion<LoopRegion>(
      graph, scopes.region, ClaimName(graph, scopes.name + "while_context"), parallel_iterations);
}

LoopRegion& LoopRegion::Adopt(Region* parent, const Operation& enter, const Output& condition) {
  const NodeState& node = NodeOf(enter);
  auto& loop = AddRegion<LoopRegion>(*node.graph, parent, node.attrs["frame_name"].AsString(),
                                     static_cast<int>(node.attrs["parallel_iterations"].AsInt()));
  loop.condition_ = condition;
  loop.back_prop = NodeOf(condition).attrs.Find(kBackPropAttr) == nullptr;
  return loop;
}

Output LoopRegion::Enter(const Output& outer, bool is_constant) {
  return ops::Apply(is_constant && outer.is_ref() ? "RefEnter" : "Enter", {outer},
                    {{"frame_name", frame_name_},
                     {"is_constant", is_constant},
                     {"parallel_iterations", parallel_iterations_}});
}

Output LoopRegion::MakeCapture(const Output& outer) {
  // All users of the tensor share this node, so the first one's colocation must not bind it.
  Scope at_source;
  if (outer.is_ref() || outer.dtype() == DType::kResource) {
    at_source = outer.graph().ColocateWith({}, true);
  }
  return Enter(outer, true);
}

Operation LoopRegion::AddPart(std::string_view op, const std::vector<Input>& inputs) {
  const Scope inside = InRegion(*NodeOf(inputs[0].output()).graph, this);
  const Operation part = ops::AddOp(op, inputs);
  Relabel(part, this, FlowPart::kLoopVariable);
  return part;
}

LoopVariable LoopRegion::Begin(const Output& initial, const PartialShape& invariant) {
  Scope outside;
  if (GraphState& graph = *NodeOf(initial).graph; ScopesOf(graph).region != parent()) {
    outside = InRegion(graph, parent());
  }
  LoopVariable variable{.enter = Enter(initial, false)};
  Relabel(variable.enter.op(), this, FlowPart::kLoopVariable);
  ReplaceShape(variable.enter, invariant);
  // Close replaces the second input.
  variable.merge = AddPart("Merge", {variable.enter, variable.enter}).output();
  if (!pivot_) pivot_ = variable.merge.op();
  return variable;
}

void LoopRegion::SetCondition(const Output& proceed) {
  condition_ = AddPart("LoopCond", {proceed}).output();
  if (!back_prop) condition_.op().SetAttr(kBackPropAttr, false);
}

void LoopRegion::Fork(LoopVariable& variable) {
  const Graph graph = variable.merge.graph();
  {
    const Scope beside = graph.ColocateWith(variable.merge.op(), true);
    variable.fork = AddPart("Switch", {variable.merge, condition_});
  }
  const Scope inside = InRegion(graph.state(), this);
  variable.current = ops::Identity(variable.fork.output(1));
  if (pivot_ == variable.merge.op()) pivot_ = variable.current.op();
}

Operation LoopRegion::Close(LoopVariable& variable, const Output& next) {
  Output gated = Capture(this, next);
  // The condition's nodes run once more than the body, and must not start another iteration then.
  if (gated.op().id() <= condition_.op().id() && !IsLoopInvariant(NodeOf(gated))) {
    const Scope inside = InRegion(*NodeOf(next).graph, this);
    gated = ops::After({pivot_}, gated);
  }
  const Operation advance = AddPart("NextIteration", {gated});
  variable.next = gated;
  ReplaceInput(variable.merge.op(), 1, advance.output());
  return advance;
}

void LoopRegion::AddExit(LoopVariable& variable) {
  variable.exit = AddPart("Exit", {variable.fork.output(0)}).output();
  Relabel(variable.exit.op(), parent(), FlowPart::kLoopExit);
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
