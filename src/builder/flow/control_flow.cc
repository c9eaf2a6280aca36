#include "shoal/control_flow.h"

#include "builder/core/scopes.h"
#include "builder/flow/region.h"
#include "shoal/ops.h"

namespace shoal {
namespace {

using builder::Refuse;
using builder::RefuseType;

void RequirePredicate(const Output& predicate, std::string_view what) {
  if (predicate.dtype() != DType::kBool) {
    RefuseType(what, " must be a bool, but '", predicate.name(), "' is ", predicate.dtype());
  }
  if (!predicate.shape().CouldBe({})) {
    Refuse(what, " must be a scalar, but '", predicate.name(), "' has shape ", predicate.shape());
  }
}

Outputs BuildBranch(builder::BranchRegion& branch, const std::function<Outputs()>& build) {
  const Scope inside = builder::InRegion(*builder::NodeOf(branch.predicate()).graph, &branch);
  Outputs results = build();
  for (Output& result : results) result = builder::Capture(&branch, result);
  return results;
}

Operation CheckCase(const std::vector<CaseBranch>& branches, bool has_default, bool exclusive) {
  std::vector<Input> predicates;
  predicates.reserve(branches.size());
  for (const CaseBranch& branch : branches) predicates.emplace_back(branch.predicate);
  const Output all = ops::Stack(predicates, 0, "preds_c");
  const Output count = ops::Sum(ops::Cast(all, DType::kInt32));
  if (has_default) {
    return ops::Assert(count <= 1,
                       {"at most one of a case's conditions may hold, but they are", all});
  }
  if (exclusive) {
    return ops::Assert(ops::Equal(count, 1),
                       {"exactly one of a case's conditions must hold, but they are", all});
  }
  return ops::Assert(count >= 1, {"a case has no default, and none of its conditions holds:", all});
}

Outputs NestedConds(std::span<const CaseBranch> branches,
                    const std::function<Outputs()>& otherwise) {
  if (branches.empty()) return otherwise();
  return Cond(branches[0].predicate, branches[0].build,
              [&] { return NestedConds(branches.subspan(1), otherwise); });
}

// Whether every tensor of `shape` also has `invariant`.
bool Keeps(const PartialShape& shape, const PartialShape& invariant) {
  return shape.Relax(invariant) == invariant;
}

std::vector<PartialShape> Invariants(const Outputs& initial, std::vector<PartialShape> given) {
  if (given.empty()) {
    for (const Output& value : initial) given.push_back(value.shape());
  }
  if (given.size() != initial.size()) {
    Refuse("a loop of ", initial.size(), " variables was given ", given.size(),
           " shape invariants");
  }
  for (size_t i = 0; i < initial.size(); ++i) {
    if (Keeps(initial[i].shape(), given[i])) continue;
    Refuse("'", initial[i].name(), "' enters the loop with shape ", initial[i].shape(),
           ", which is not compatible with its shape invariant ", given[i]);
  }
  return given;
}

void CheckNext(const builder::LoopVariable& variable, const Output& next) {
  const Output initial = variable.enter.op().input(0);
  if (next.dtype() != initial.dtype()) {
    RefuseType("'", initial.name(), "' enters the loop as ", initial.dtype(),
               ", but the body gives ", next.dtype(), " for it");
  }
  if (!Keeps(next.shape(), variable.merge.shape())) {
    Refuse("'", initial.name(), "' enters the loop with shape ", variable.merge.shape(),
           ", but has shape ", next.shape(),
           " after one iteration. To let it vary, give a less specific shape in shape_invariants");
  }
}

Outputs BuildLoop(const std::function<Output(const Outputs&)>& condition,
                  const std::function<Outputs(const Outputs&)>& body, const Outputs& initial,
                  const std::vector<PartialShape>& invariants, const LoopOptions& options) {
  builder::GraphState& graph = *builder::NodeOf(initial[0]).graph;
  const builder::Construction unfinished(graph);
  builder::LoopRegion& loop = builder::LoopRegion::Make(graph, options.parallel_iterations);
  loop.back_prop = options.back_prop;
  const auto proceeds = [&](const Outputs& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      builder::LoopRegion::SetInvariant(loop.variables[i], invariants[i]);
    }
    const Scope inside = builder::InRegion(graph, &loop);
    const Output proceed = condition(values);
    RequirePredicate(proceed, "a loop's condition");
    return proceed;
  };
  const auto iterate = [&](const Outputs& values) {
    const Scope inside = builder::InRegion(graph, &loop);
    Outputs next = body(values);
    if (next.size() != values.size()) {
      Refuse("a loop's body must give ", values.size(), " values, not ", next.size());
    }
    for (size_t i = 0; i < next.size(); ++i) CheckNext(loop.variables[i], next[i]);
    for (Output& value : next) value = loop.Gate(value);
    return next;
  };
  return loop.Build(initial, proceeds, iterate);
}

}  // namespace

Outputs Cond(const Output& predicate, const std::function<Outputs()>& if_true,
             const std::function<Outputs()>& if_false, std::string_view name) {
  RequirePredicate(predicate, "a cond's predicate");
  const Scope named = predicate.graph().NameScope(name.empty() ? "cond" : name);
  const auto [no, yes] = builder::BranchRegion::MakePair(predicate);
  const Outputs when_true = BuildBranch(*yes, if_true);
  const Outputs when_false = BuildBranch(*no, if_false);
  if (when_true.size() != when_false.size()) {
    Refuse("a cond's branches must give the same number of values, not ", when_true.size(), " and ",
           when_false.size());
  }
  Outputs results;
  for (size_t i = 0; i < when_true.size(); ++i) {
    if (when_true[i].dtype() != when_false[i].dtype()) {
      Refuse("a cond's branches must give the same types, but result ", i, " is ",
             when_true[i].dtype(), " in one and ", when_false[i].dtype(), " in the other");
    }
    results.push_back(yes->Join(when_true[i], when_false[i]));
  }
  return results;
}

Output Cond(const Output& predicate, const std::function<Output()>& if_true,
            const std::function<Output()>& if_false, std::string_view name) {
  return Cond(
      predicate, [&] { return Outputs{if_true()}; }, [&] { return Outputs{if_false()}; }, name)[0];
}

Outputs Case(const std::vector<CaseBranch>& branches, const std::function<Outputs()>& otherwise,
             bool exclusive, std::string_view name) {
  if (branches.empty()) {
    if (!otherwise) Refuse("a case needs a branch or a default");
    return otherwise();
  }
  for (const CaseBranch& branch : branches)
    RequirePredicate(branch.predicate, "a case's condition");
  const Graph graph = branches[0].predicate.graph();
  const Scope named = graph.NameScope(name.empty() ? "case" : name);
  std::vector<Operation> checks;
  if (exclusive || !otherwise) checks.push_back(CheckCase(branches, bool{otherwise}, exclusive));
  const Scope checked = graph.ControlDependencies(checks);
  if (otherwise) return NestedConds(branches, otherwise);
  return NestedConds(std::span(branches).first(branches.size() - 1), branches.back().build);
}

Outputs WhileLoop(const std::function<Output(const Outputs&)>& condition,
                  const std::function<Outputs(const Outputs&)>& body, const Outputs& initial,
                  const WhileOptions& options) {
  if (initial.empty()) Refuse("a loop needs at least one variable");
  if (options.loop.parallel_iterations < 1) {
    RefuseType("parallel_iterations must be positive, not ", options.loop.parallel_iterations);
  }
  std::vector<PartialShape> invariants = Invariants(initial, options.shape_invariants);
  const Graph graph = initial[0].graph();
  const Scope named = graph.NameScope(options.loop.name.empty() ? "while" : options.loop.name);
  if (!options.maximum_iterations) {
    return BuildLoop(condition, body, initial, invariants, options.loop);
  }

  const Output limit =
      ops::Constant(graph, *options.maximum_iterations, DType::kInvalid, "maximum_iterations");
  if (!limit.shape().CouldBe({})) {
    Refuse("maximum_iterations must be a scalar, but has shape ", limit.shape());
  }
  const auto without_counter = [](const Outputs& all) {
    return Outputs(all.begin() + 1, all.end());
  };
  const auto with_counter = [](const Output& counter, Outputs rest) {
    rest.insert(rest.begin(), counter);
    return rest;
  };
  invariants.insert(invariants.begin(), PartialShape());
  return without_counter(BuildLoop(
      [&](const Outputs& all) {
        const Output in_time = all[0] < limit;
        const Output proceed = condition(without_counter(all));
        RequirePredicate(proceed, "a loop's condition");
        return ops::LogicalAnd(in_time, proceed);
      },
      [&](const Outputs& all) {
        const Output count = all[0] + 1;
        return with_counter(count, body(without_counter(all)));
      },
      with_counter(ops::ConstantLike(limit, 0, "iteration_counter"), initial), invariants,
      options.loop));
}

}  // namespace shoal
