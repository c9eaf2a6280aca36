// Function calls, and the branches and loops whose bodies are functions.

#include <algorithm>

#include "base/errors.h"
#include "tensorflow/lower/rules.h"

namespace shoal {
namespace {

using Types = std::vector<wire::DataType>;

void RequireResults(const CallResults& results, const Types& types,
                    const wire::NameAttrList& callee) {
  if (results.types == types) return;
  throw Error(InvalidArgument("function '", callee.name(), "' does not return the node's types"));
}

CallResults ExpandCallOf(const wire::NameAttrList& callee, Expansion& expansion,
                         const Inliner& inliner) {
  FunctionCall call{callee, "call", {}, expansion.control_inputs()};
  for (const std::string& input : expansion.inputs()) {
    call.arguments.push_back(Names{input} + expansion.control_inputs());
  }
  if (!expansion.inputs().empty()) {
    // Any argument shows the call's branch and loop. A resource may be on another task.
    const auto& args = inliner.FunctionOf(callee).signature().input_arg();
    if (args.size() == expansion.inputs().size()) {
      auto arg = std::ranges::find_if(args, [](auto& a) { return a.type() != wire::DT_RESOURCE; });
      if (arg == args.end()) arg = args.begin();
      NewNode anchor = expansion.Add("Identity", call.arguments[arg - args.begin()]);
      const auto open = callee.attr().find(arg->type_attr());
      anchor.Passes(open == callee.attr().end() ? arg->type() : open->second.type());
      call.anchors = {After(anchor.name())};
    }
  }
  CallResults results = inliner.Inline(call, expansion);
  expansion.EndWithOutputs(results.outputs, results.types, results.effects + call.anchors);
  return results;
}

void ExpandCall(Expansion& expansion, const Inliner& inliner) {
  const wire::NameAttrList& callee = expansion.Attr("f").func();
  RequireResults(ExpandCallOf(callee, expansion, inliner), expansion.Types("Tout"), callee);
}

// TensorFlow's truth of any tensor, as a scalar bool.
std::string AsCondition(Expansion& expansion, const Names& inputs, wire::DataType type) {
  return expansion.Add(type == wire::DT_BOOL ? "Identity" : "ToBool", inputs).Passes(type).name();
}

// One condition for each of `count` choices, of which the last takes any index out of range.
Names ConditionsOfChoices(Expansion& expansion, const std::string& index, int64_t count) {
  const std::string checked = expansion.Add("Identity", Names{index} + expansion.control_inputs())
                                  .Passes(wire::DT_INT32)
                                  .name();
  const auto compare = [&](std::string_view op, int64_t value) {
    const Tensor constant = Tensor::Scalar(static_cast<int32_t>(value));
    return expansion.Add(op, {checked, expansion.AddConstant(constant, checked)})
        .Passes(wire::DT_INT32)
        .name();
  };
  Names conditions;
  for (int64_t i = 0; i + 1 < count; ++i) conditions.push_back(compare("Equal", i));
  const Names beyond = {compare("Less", 0), compare("GreaterEqual", count - 1)};
  conditions.push_back(expansion.Add("LogicalOr", beyond).name());
  return conditions;
}

struct Branch {
  const wire::NameAttrList& callee;
  std::string scope;
  // It runs if `condition` has this value.
  std::string condition;
  bool when = true;
};

// Input 0 chooses the branch, and the others are its arguments.
void ExpandBranches(const std::vector<Branch>& branches, Expansion& expansion,
                    const Inliner& inliner) {
  const Types argument_types = expansion.Types("Tin");
  const Types types = expansion.Types("Tout");
  // For each output, what each branch gives.
  std::vector<Names> choices(types.size());
  Names ends;
  for (const Branch& branch : branches) {
    const auto guard = [&](const std::string& tensor, wire::DataType type) {
      return expansion.Add("Switch", {tensor, branch.condition})
          .Passes(type)
          .output(branch.when ? 1 : 0);
    };
    const std::string pivot = expansion.Add("Identity", {guard(branch.condition, wire::DT_BOOL)})
                                  .Passes(wire::DT_BOOL)
                                  .name();
    FunctionCall call{branch.callee, branch.scope, {}, {After(pivot)}};
    for (size_t i = 0; i < argument_types.size(); ++i) {
      call.arguments.push_back({guard(expansion.inputs()[i + 1], argument_types[i])});
    }
    const CallResults results = inliner.Inline(call, expansion);
    RequireResults(results, types, branch.callee);
    for (size_t i = 0; i < types.size(); ++i) choices[i].push_back(results.outputs[i]);
    if (!types.empty()) continue;
    ends.push_back(
        expansion.Add("Identity", Names{pivot} + results.effects).Passes(wire::DT_BOOL).name());
  }
  const auto merge = [&](const Names& inputs, wire::DataType type) {
    return expansion.Add("Merge", inputs).Passes(type).Set("N", inputs.size()).name();
  };
  Names outputs;
  for (size_t i = 0; i < types.size(); ++i) outputs.push_back(merge(choices[i], types[i]));
  const Names done = ends.empty() ? Names() : Names{After(merge(ends, wire::DT_BOOL))};
  expansion.EndWithOutputs(outputs, types, done);
}

void ExpandIf(Expansion& expansion, const Inliner& inliner) {
  expansion.RequireInputs(1 + expansion.Types("Tin").size());
  const std::string condition =
      AsCondition(expansion, Names{expansion.inputs()[0]} + expansion.control_inputs(),
                  expansion.Attr("Tcond").type());
  ExpandBranches({{expansion.Attr("else_branch").func(), "else", condition, false},
                  {expansion.Attr("then_branch").func(), "then", condition, true}},
                 expansion, inliner);
}

void ExpandCase(Expansion& expansion, const Inliner& inliner) {
  expansion.RequireInputs(1 + expansion.Types("Tin").size());
  const auto& callees = expansion.Attr("branches").list().func();
  if (callees.empty()) throw Error(InvalidArgument("it has no branches"));
  const Names conditions = ConditionsOfChoices(expansion, expansion.inputs()[0], callees.size());
  std::vector<Branch> branches;
  branches.reserve(conditions.size());
  for (int i = 0; i < callees.size(); ++i) {
    branches.push_back({callees[i], StrCat("branch_", i), conditions[i]});
  }
  ExpandBranches(branches, expansion, inliner);
}

void ExpandWhile(Expansion& expansion, const Inliner& inliner) {
  const Types types = expansion.Types("T");
  expansion.RequireInputs(types.size());
  if (types.empty()) throw Error(Unimplemented("the loop has no variables"));
  FunctionCall test{expansion.Attr("cond").func(), "cond"};
  FunctionCall body{expansion.Attr("body").func(), "body"};
  // What the body only hands on enters as a constant. The first variable always goes round, and its
  // end is the loop's.
  std::vector<bool> is_constant = UnchangedArguments(inliner.FunctionOf(body.callee));
  is_constant.resize(types.size());
  is_constant[0] = false;

  Names values;
  Names back_edges(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    std::string value =
        expansion.Add("Enter", Names{expansion.inputs()[i]} + expansion.control_inputs())
            .Passes(types[i])
            .Set("frame_name", expansion.NameOf("frame"))
            .Set("is_constant", static_cast<bool>(is_constant[i]))
            .Copy(expansion.node(), {"parallel_iterations"})
            .name();
    if (!is_constant[i]) {
      back_edges[i] = expansion.NewName("NextIteration");
      value = expansion.Add("Merge", {value, back_edges[i]}).Passes(types[i]).Set("N", 2).name();
    }
    values.push_back(value);
    test.arguments.push_back(is_constant[i] ? Names{value, After(values[0])} : Names{value});
  }
  test.anchors = {After(values[0])};
  const CallResults verdict = inliner.Inline(test, expansion);
  if (verdict.outputs.size() != 1) {
    throw Error(InvalidArgument("function '", test.callee.name(), "' must return one condition"));
  }
  const std::string goes_on =
      expansion.Add("LoopCond", {AsCondition(expansion, verdict.outputs, verdict.types[0])}).name();

  Names outputs;
  for (size_t i = 0; i < types.size(); ++i) {
    if (is_constant[i]) {
      body.arguments.push_back(Names{values[i]} + body.anchors);
      const Names inputs = {expansion.inputs()[i], After(outputs[0])};
      outputs.push_back(expansion.Add("Identity", inputs).Passes(types[i]).name());
      continue;
    }
    const NewNode fork = expansion.Add("Switch", {values[i], goes_on}).Passes(types[i]);
    body.arguments.push_back({fork.output(1)});
    outputs.push_back(expansion.Add("Exit", {fork.name()}).Passes(types[i]).name());
    if (i == 0) {
      body.anchors = {After(expansion.Add("Identity", {fork.output(1)}).Passes(types[0]).name())};
    }
  }
  const CallResults next = inliner.Inline(body, expansion);
  RequireResults(next, types, body.callee);
  for (size_t i = 0; i < types.size(); ++i) {
    if (is_constant[i]) continue;
    expansion.Add(back_edges[i], "NextIteration", {next.outputs[i]}).Passes(types[i]);
  }
  expansion.EndWithOutputs(outputs, types, {});
}

}  // namespace

CallRule FindCallRule(std::string_view op) {
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall") return ExpandCall;
  if (op == "If" || op == "StatelessIf" || op == "_If") return ExpandIf;
  if (op == "Case" || op == "StatelessCase") return ExpandCase;
  if (op == "While" || op == "StatelessWhile" || op == "_While") return ExpandWhile;
  return nullptr;
}

void ExpandDirectCall(Expansion& expansion, const Inliner& inliner) {
  wire::NameAttrList callee;
  callee.set_name(expansion.node().op());
  *callee.mutable_attr() = expansion.node().attr();
  ExpandCallOf(callee, expansion, inliner);
}

void ExpandSwitchN(Expansion& expansion) {
  constexpr int64_t kMostOutputs = 1 << 16;
  expansion.RequireInputs(2);
  const int64_t count = expansion.Attr("num_outs").i();
  if (count < 1 || count > kMostOutputs) throw Error(InvalidArgument("num_outs is ", count));
  const wire::DataType type = expansion.Attr("T").type();
  Names outputs;
  for (const std::string& chosen : ConditionsOfChoices(expansion, expansion.inputs()[1], count)) {
    outputs.push_back(
        expansion.Add("Switch", {expansion.inputs()[0], chosen}).Passes(type).output(1));
  }
  expansion.EndWithOutputs(outputs, Types(count, type), {});
}

}  // namespace shoal
