// Function calls, and the branches and loops whose bodies are functions.

#include <algorithm>

#include "base/errors.h"
#include "graph/flow_builder.h"
#include "tensorflow/lower/rules.h"

namespace shoal {
namespace {

using Types = std::vector<wire::DataType>;

// Lets an expansion add loops and branches.
struct ExpandedNodes {
  struct Value {
    std::string tensor;
    wire::DataType type = wire::DT_INVALID;
    // What a node that takes it must wait for too.
    Names control_inputs;
    // Null unless Add has made it.
    wire::NodeDef* node = nullptr;
  };

  Value Add(std::string_view op, const std::vector<Value>& inputs, const Attrs& attrs) const {
    Names names;
    for (const Value& input : inputs) names.push_back(input.tensor);
    NewNode node = expansion.Add(op, names + inputs[0].control_inputs);
    if (op != "LoopCond") node.Passes(inputs[0].type);
    if (op == "Merge") node.Set("N", inputs.size());
    for (const auto& [name, value] : attrs) node.Set(name, value);
    return {node.name(), inputs[0].type, {}, &node.message()};
  }
  static Value OutputOf(const Value& first, int index) {
    return {NewNode(*first.node).output(index), first.type};
  }
  static void ReplaceInput(const Value& first, int index, const Value& input) {
    first.node->set_input(index, input.tensor);
  }

  Expansion& expansion;
};
using Values = std::vector<ExpandedNodes::Value>;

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
  std::vector<Values> choices(types.size());
  Values ends;
  const ExpandedNodes nodes{expansion};
  for (const Branch& branch : branches) {
    const auto guard = [&](const std::string& tensor, wire::DataType type) {
      return GuardBranch(nodes, {tensor, type}, {branch.condition}, branch.when).tensor;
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
    for (size_t i = 0; i < types.size(); ++i) choices[i].push_back({results.outputs[i], types[i]});
    if (!types.empty()) continue;
    ends.push_back(nodes.Add("Identity", {{pivot, wire::DT_BOOL, results.effects}}, {}));
  }
  Names outputs;
  for (const Values& values : choices) outputs.push_back(JoinBranches(nodes, values).tensor);
  const Names done = ends.empty() ? Names() : Names{After(JoinBranches(nodes, ends).tensor)};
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
  const wire::NameAttrList& test = expansion.Attr("cond").func();
  const wire::NameAttrList& body = expansion.Attr("body").func();
  const wire::AttrValue* limit = expansion.FindAttr("parallel_iterations");
  LoopBuilder loop(ExpandedNodes{expansion}, expansion.NameOf("frame"),
                   limit != nullptr ? limit->i() : kDefaultParallelIterations);
  // What the body only hands on enters as a constant. The first variable always goes round, and its
  // end is the loop's.
  std::vector<bool> is_constant = UnchangedArguments(inliner.FunctionOf(body));
  is_constant.resize(types.size());
  is_constant[0] = false;
  Values initial;
  Names constants(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    ExpandedNodes::Value value = {expansion.inputs()[i], types[i], expansion.control_inputs()};
    if (is_constant[i]) {
      constants[i] = loop.Enter(value).tensor;
    } else {
      initial.push_back(std::move(value));
    }
  }

  const auto call = [&](const wire::NameAttrList& callee, std::string scope, const Values& values) {
    FunctionCall copy{callee, std::move(scope), {}, {After(values[0].tensor)}};
    for (size_t i = 0, next = 0; i < types.size(); ++i) {
      copy.arguments.push_back(is_constant[i] ? Names{constants[i]} + copy.anchors
                                              : Names{values[next++].tensor});
    }
    return inliner.Inline(copy, expansion);
  };
  const auto goes_on = [&](const Values& values) -> ExpandedNodes::Value {
    const CallResults verdict = call(test, "cond", values);
    if (verdict.outputs.size() != 1) {
      throw Error(InvalidArgument("function '", test.name(), "' must return one condition"));
    }
    return {AsCondition(expansion, verdict.outputs, verdict.types[0]), wire::DT_BOOL};
  };
  const auto iterate = [&](const Values& values) {
    const CallResults results = call(body, "body", values);
    RequireResults(results, types, body);
    Values next;
    for (size_t i = 0; i < types.size(); ++i) {
      if (!is_constant[i]) next.push_back({results.outputs[i], types[i]});
    }
    return next;
  };
  const Values last = loop.Build(initial, goes_on, iterate);

  Names outputs;
  for (size_t i = 0, next = 0; i < types.size(); ++i) {
    const Names after_loop = {expansion.inputs()[i], After(last[0].tensor)};
    outputs.push_back(is_constant[i] ? expansion.Add("Identity", after_loop).Passes(types[i]).name()
                                     : last[next++].tensor);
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
        GuardBranch(ExpandedNodes{expansion}, {expansion.inputs()[0], type}, {chosen}, true)
            .tensor);
  }
  expansion.EndWithOutputs(outputs, Types(count, type), {});
}

}  // namespace shoal
