#include <algorithm>
#include <unordered_map>

#include "builder/autodiff/gradient_algebra.h"
#include "builder/autodiff/gradient_paths.h"
#include "builder/autodiff/gradient_registry.h"
#include "builder/autodiff/reverse_loop.h"
#include "builder/core/scopes.h"
#include "tensor/variant.h"

namespace shoal {
namespace builder {
namespace {

[[noreturn]] void RefuseLoop(const LoopRegion& loop, std::string_view reason) {
  throw Error(
      Unimplemented("cannot differentiate through the loop '", loop.frame_name(), "': ", reason));
}

void RequireInReach(const Graph& graph, const Output& tensor) {
  if (tensor.graph() != graph)
    Refuse("'", tensor.name(), "' must be from the same graph as the ys");
  const LoopRegion* loop = LoopOf(NodeOf(tensor).region);
  if (!Encloses(loop, ScopesOf(graph.state()).region)) {
    Refuse("'", tensor.name(), "' is in the while loop '", loop->frame_name(),
           "', so its gradient must be asked for inside that loop");
  }
}

// One call of Gradients. It visits nodes from the youngest to the oldest, so that all of a node's
// consumers come before it; a finished loop counts as one node, and its body is visited in turn.
//
// A tensor's gradient is built in the mirror of the tensor's region. A loop's mirror is its
// ReverseLoop, and a branch within that is mirrored by a new one on the recalled predicate. Any
// other branch is its own mirror.
class Backprop {
 public:
  Backprop(const std::vector<Output>& ys, const std::vector<Output>& xs,
           const GradientOptions& options)
      : graph_(ys[0].graph()),
        options_(options),
        named_(graph_.NameScope(options.name.empty() ? "gradients" : options.name)),
        source_(graph_.UniqueName("source")),
        home_(ScopesOf(graph_.state()).region),
        paths_(ys, xs, options.stop_gradients, home_) {}

  void Seed(const Output& y, const Gradient& given, size_t position) {
    if (given && given.values().dtype() != y.dtype()) {
      RefuseType("'", y.name(), "' is ", y.dtype(), ", but its gradient is ",
                 given.values().dtype());
    }
    if (!given && y.dtype() == DType::kComplex64) {
      RefuseType("'", y.name(), "' is complex, so it needs a gradient in grad_ys");
    }
    if (!paths_.Includes(y)) return;
    const Setting setting = SettingFor(y.op());
    const std::string name = StrCat("grad_ys_", position);
    IndexedSlices parts = given.slices();
    parts.values = given ? ops::Identity(parts.values, name) : ops::OnesLike(y, name);
    Add(y, parts);
  }

  void Run() { VisitNodesIn(nullptr); }

  Gradient Result(const Output& x) {
    const Setting setting = SettingFor(x.op());
    return CaptureGradient(Mirror(NodeOf(x).region), Total(x));
  }

 private:
  // Where the nodes for one forward node go.
  struct Setting {
    Scope region;
    Scope device;
  };

  Setting SettingFor(const Operation& op) { return {In(Mirror(NodeOf(op).region)), PlacedFor(op)}; }

  // Staying in the same region keeps the caller's control dependencies.
  Scope In(Region* region) const {
    return ScopesOf(graph_.state()).region == region ? Scope() : InRegion(graph_.state(), region);
  }

  Scope PlacedFor(const Operation& op) const {
    return options_.colocate_gradients_with_ops ? graph_.ColocateWith(op, true) : Scope();
  }

  Region* Mirror(Region* region) {
    if (Encloses(region, home_)) return home_;
    if (const auto found = mirrors_.find(region); found != mirrors_.end()) return found->second;
    auto* branch = &dynamic_cast<BranchRegion&>(*region);
    Region* parent = Mirror(region->parent());
    if (parent == region->parent()) return region;
    const Scope outside = InRegion(graph_.state(), parent);
    const Scope beside = PlaceLike(branch->predicate().op());
    const Scope named = graph_.NameScope("b_cond");
    const auto [no, yes] = BranchRegion::MakePair(branch->predicate());
    mirrors_[&branch->other()] = branch->when() ? no : yes;
    return mirrors_[branch] = branch->when() ? yes : no;
  }

  void Add(const Output& tensor, const Gradient& gradient) {
    if (gradient && paths_.Includes(tensor)) pending_[tensor].push_back(gradient);
  }

  // All that has arrived at `tensor`, summed in the current region.
  Gradient Total(const Output& tensor) {
    const auto found = pending_.find(tensor);
    if (found == pending_.end()) return {};
    found->second = {SumGradients(found->second)};
    return found->second[0];
  }

  // Whether the node that made `tensor` gets a gradient from it.
  bool Reaches(const Output& tensor) const {
    return pending_.contains(tensor) && paths_.PassesThrough(tensor);
  }

  // What the node that made `tensor` gets.
  Gradient Arrived(const Output& tensor) {
    if (!Reaches(tensor)) return {};
    const Setting setting = SettingFor(tensor.op());
    return Total(tensor);
  }

  void VisitNodesIn(const LoopRegion* loop) {
    // A loop is visited at its oldest Exit, when the consumers of all of them have been.
    const auto loop_left_by = [](const Operation& exit) {
      return LoopOf(NodeOf(exit.input(0)).region);
    };
    std::unordered_map<const LoopRegion*, std::vector<Output>> exits;
    for (const Operation& op : paths_.NodesIn(loop)) {
      if (NodeOf(op).part == FlowPart::kLoopExit) exits[loop_left_by(op)].push_back(op.output());
    }
    const auto reaches = [this](const Output& exit) { return Reaches(exit); };
    for (const Operation& op : paths_.NodesIn(loop)) {
      switch (NodeOf(op).part) {
        case FlowPart::kNone:
          VisitOrdinary(op);
          break;
        case FlowPart::kCapture:
          VisitCapture(op);
          break;
        case FlowPart::kJoin:
          VisitJoin(op);
          break;
        case FlowPart::kLoopVariable:
          VisitLoopVariable(op);
          break;
        case FlowPart::kLoopExit:
          if (const std::vector<Output>& all = exits[loop_left_by(op)];
              op == all.back().op() && std::any_of(all.begin(), all.end(), reaches)) {
            VisitLoop(*loop_left_by(op));
          }
          break;
      }
    }
  }

  void VisitOrdinary(const Operation& op) {
    std::vector<Gradient> arrived;
    for (const Output& output : op.outputs()) arrived.push_back(Arrived(output));
    if (std::none_of(arrived.begin(), arrived.end(), [](auto& g) { return bool{g}; })) return;
    const Setting setting = SettingFor(op);
    const Scope named = graph_.NameScope(op.name() + "_grad");
    const std::vector<Output> inputs = op.inputs();
    std::vector<Gradient> results = CallGradientFunction(op, std::move(arrived));
    if (results.size() > inputs.size()) {
      Refuse(Describe(NodeOf(op)), " has ", inputs.size(), " inputs, but got ", results.size(),
             " gradients");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!paths_.Includes(inputs[i])) results[i] = {};
      if (results[i]) CheckGradient(op, inputs[i], results[i]);
    }
    if (options_.gate_gradients) GateGradients(results);
    for (size_t i = 0; i < results.size(); ++i) Add(inputs[i], results[i]);
  }

  std::vector<Gradient> CallGradientFunction(const Operation& op, std::vector<Gradient> arrived) {
    if (options_.override_gradient) {
      if (auto results = options_.override_gradient(op, arrived)) return *std::move(results);
    }
    const auto& functions = BuiltinGradients().functions();
    const AttrValue* renamed = op.attrs().Find(kGradientNameAttr);
    const std::string& type = renamed != nullptr ? renamed->AsString() : op.type();
    const auto found = functions.find(type);
    if (found == functions.end()) {
      throw Error(Status(
          Code::kNotFound,
          StrCat("No gradient defined for operation '", op.name(), "' (op type: ", type, ")"),
          op.name()));
    }
    if (found->second == nullptr) return {};
    std::vector<bool> needed;
    for (const Output& input : op.inputs()) needed.push_back(paths_.Includes(input));
    return found->second({op, std::move(arrived), std::move(needed), source_});
  }

  static void CheckGradient(const Operation& op, const Output& input, const Gradient& gradient) {
    if (input.dtype() == DType::kResource) return;
    const Output values = gradient.values();
    if (values.dtype() != input.dtype() ||
        (!gradient.is_sparse() && !values.shape().CouldBe(input.shape()))) {
      Refuse("the gradient of ", Describe(NodeOf(op)), " for '", input.name(), "' must be ",
             input.dtype(), input.shape(), ", not ", values.dtype(), values.shape());
    }
    if (!gradient.is_sparse()) values.set_shape(input.shape());
  }

  void VisitJoin(const Operation& merge) {
    const Gradient gradient = Arrived(merge.output());
    if (!gradient) return;
    const Scope named = graph_.NameScope(merge.name() + "_grad");
    for (const Output& input : merge.inputs()) {
      if (!paths_.Includes(input)) continue;
      Add(input, CaptureGradient(Mirror(BranchOf(input, NodeOf(merge).region)), gradient));
    }
  }

  // The branch directly in `parent` that holds `tensor`.
  static Region* BranchOf(const Output& tensor, const Region* parent) {
    Region* region = NodeOf(tensor).region;
    while (region->parent() != parent) region = region->parent();
    return region;
  }

  void VisitCapture(const Operation& capture) {
    const NodeState& node = NodeOf(capture);
    const Output outer = node.repeats;
    const Gradient own = Arrived(node.region->FindAdmitted(outer));
    // The gradient of something in `home_` never leaves it.
    if (Encloses(node.region, home_)) return Add(outer, own);
    auto* branch = dynamic_cast<BranchRegion*>(node.region);
    // A loop's captures are summed by VisitLoop.
    if (branch == nullptr) return;
    // If both branches use the tensor, the older capture stands for both.
    const Output twin = branch->other().FindAdmitted(outer);
    const bool has_twin = twin && paths_.Includes(twin) && !Encloses(&branch->other(), home_);
    if (has_twin && twin.op().id() < capture.id()) return;
    const Gradient others = has_twin ? Arrived(twin) : Gradient();
    if (!own && !others) return;
    auto& mirror = dynamic_cast<BranchRegion&>(*Mirror(branch));
    const Setting setting = {In(mirror.parent()), PlacedFor(capture)};
    const Scope named = graph_.NameScope(capture.name() + "_grad");
    Add(outer, JoinGradients(outer, mirror, own, others));
  }

  void VisitLoopVariable(const Operation& op) {
    if (NodeOf(op).op->role != OpRole::kSwitch) return;
    const Gradient gradient = Arrived(op.output(1));
    if (const LoopRegion* loop = LoopOf(NodeOf(op).region); gradient && Encloses(loop, home_)) {
      RefuseLoop(*loop, "a gradient inside a loop cannot reach back into earlier iterations");
    }
    Add(op.input(0), gradient);
  }

  void VisitLoop(LoopRegion& forward) {
    if (!forward.back_prop) return;
    if (forward.forward != nullptr) RefuseLoop(forward, "it is itself a gradient");
    if (const LoopRegion* outer = LoopOf(forward.parent());
        outer != LoopOf(home_) && Encloses(outer, home_)) {
      RefuseLoop(forward, "the gradient is asked for inside a later loop");
    }

    const Scope outside = In(Mirror(forward.parent()));
    const Scope named = graph_.NameScope(forward.frame_name() + "_grad");
    Scope placed = PlacedFor(forward.condition().op());
    ReverseLoop reverse(forward, home_, [this](Region* region) { return Mirror(region); });
    placed.Exit();
    mirrors_[&forward] = &reverse.region();

    std::vector<std::pair<const LoopVariable*, LoopVariable>> carried;
    for (LoopVariable& variable : forward.variables) {
      if (!paths_.Includes(variable.merge)) continue;
      if (variable.merge.dtype() == DType::kResource || variable.merge.dtype() == kVariantType) {
        RefuseLoop(forward, "one of its variables is a resource handle or a list");
      }
      const Scope beside = PlacedFor(variable.merge.op());
      // An imported loop may have been pruned of these.
      if (!variable.fork) forward.Fork(variable);
      if (!variable.exit) forward.AddExit(variable);
      const Gradient last = Arrived(variable.exit);
      const LoopVariable backward = reverse.Begin(
          last ? last.dense() : ops::ZerosLike(variable.exit), variable.merge.shape());
      Add(variable.next, backward.current);
      carried.emplace_back(&variable, backward);
    }

    {
      const Scope at_top = graph_.NameScope(prefix_);
      VisitNodesIn(&forward);
    }

    for (auto& [variable, backward] : carried) {
      const Gradient earlier = Arrived(variable->merge);
      const Setting setting = SettingFor(variable->merge.op());
      const Output next = earlier ? earlier.dense() : ops::ZerosLike(variable->current);
      Add(variable->enter.op().input(0), reverse.End(backward, next));
    }
    for (const Operation& op : paths_.NodesIn(&forward)) {
      const NodeState& node = NodeOf(op);
      if (node.part != FlowPart::kCapture || node.region != &forward) continue;
      if (const Gradient each = Arrived(op.output())) {
        Add(node.repeats, reverse.Accumulate(node.repeats, each));
      }
    }
  }

  const Graph graph_;
  const GradientOptions& options_;
  const Scope named_;
  const std::string prefix_ = graph_.name_scope();
  const std::string source_;
  // The region of the call.
  Region* const home_;
  GradientPaths paths_;
  std::unordered_map<Output, std::vector<Gradient>> pending_;
  std::unordered_map<const Region*, Region*> mirrors_;
};

}  // namespace
}  // namespace builder

std::vector<Gradient> Gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                const GradientOptions& options) {
  if (!options.grad_ys.empty() && options.grad_ys.size() != ys.size()) {
    builder::Refuse("there are ", ys.size(), " ys, but ", options.grad_ys.size(), " grad_ys");
  }
  if (ys.empty()) return std::vector<Gradient>(xs.size());
  for (const Output& y : ys) builder::RequireInReach(ys[0].graph(), y);
  for (const Output& x : xs) builder::RequireInReach(ys[0].graph(), x);
  builder::Backprop backprop(ys, xs, options);
  for (size_t i = 0; i < ys.size(); ++i) {
    backprop.Seed(ys[i], options.grad_ys.empty() ? Gradient() : options.grad_ys[i], i);
  }
  backprop.Run();
  std::vector<Gradient> results;
  results.reserve(xs.size());
  for (const Output& x : xs) results.push_back(backprop.Result(x));
  return results;
}

}  // namespace shoal
