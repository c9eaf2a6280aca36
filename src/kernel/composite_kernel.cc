#include "kernel/composite_kernel.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "kernel/fused_node.h"

namespace shoal {
namespace {

void RequireFit(bool is_well_formed) {
  if (!is_well_formed) throw Error(InvalidArgument("its members do not fit together"));
}

}  // namespace

// One pass finds them all, as a node with many members has very many attrs.
std::vector<Attrs> AttrsOfMembers(const Attrs& attrs, size_t count) {
  std::vector<Attrs> found(count);
  for (const auto& [name, value] : attrs) {
    size_t member = count;
    const char* const end = name.data() + name.size();
    const char* const slash = std::from_chars(name.data(), end, member).ptr;
    if (member < count && slash != end) found[member].Set({slash + 1, end}, value);
  }
  return found;
}

std::vector<UnpackedMember> UnpackMembers(const Attrs& attrs, const OpRegistry& ops) {
  const std::vector<std::string>& op_names = attrs["ops"].AsStrings();
  const std::vector<std::string>& names = attrs["names"].AsStrings();
  std::span<const int64_t> operands = attrs["operands"].AsInts();
  RequireFit(!op_names.empty() && op_names.size() == names.size());
  std::vector<Attrs> own = AttrsOfMembers(attrs, names.size());
  std::vector<UnpackedMember> members(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    Node& node = members[i].node;
    node = {.name = names[i], .op = ops.Find(op_names[i]), .attrs = std::move(own[i])};
    RequireFit(node.op != nullptr);
    node.types = ResolveSignature(*node.op, node.attrs).ValueOrThrow();
    const size_t count = node.types.inputs.size();
    RequireFit(operands.size() >= count);
    members[i].operands.assign(operands.begin(), operands.begin() + std::ssize(node.types.inputs));
    operands = operands.subspan(count);
  }
  return members;
}

Attrs DescribeComposite(std::span<const CompositeMember> members, std::vector<DType> input_types,
                        std::vector<int64_t> results) {
  Attrs attrs;
  std::vector<std::string> ops;
  std::vector<std::string> names;
  std::vector<int64_t> operands;
  std::vector<DType> types = input_types;
  for (const auto& [node, own] : members) {
    for (const auto& [name, value] : node->attrs) {
      if (!name.starts_with('_')) attrs.Set(MemberAttr(ops.size(), name), value);
    }
    ops.push_back(node->op->name);
    names.push_back(node->name);
    operands.insert(operands.end(), own.begin(), own.end());
    for (const EdgeType output : node->types.outputs) types.push_back(output.dtype);
  }
  std::vector<DType> output_types;
  output_types.reserve(results.size());
  for (const int64_t value : results) output_types.push_back(types[value]);
  attrs.Set("Tinputs", std::move(input_types));
  attrs.Set("Toutputs", std::move(output_types));
  attrs.Set("ops", std::move(ops));
  attrs.Set("names", std::move(names));
  attrs.Set("operands", std::move(operands));
  attrs.Set("results", std::move(results));
  return attrs;
}

OpBuilder AsComposite(OpBuilder op) {
  return op.Origin(OpOrigin::kPlanner)
      .In("inputs", TypeList("Tinputs"))
      .Out("outputs", TypeList("Toutputs"))
      .TypeListAttr("Tinputs", 1, kPlainTypes | TypeSet{DType::kString})
      .TypeListAttr("Toutputs", 0, kPlainTypes | TypeSet{DType::kString})
      .Attr("ops", AttrKind::kStrings)
      .Attr("names", AttrKind::kStrings)
      .Attr("operands", AttrKind::kInts)
      .Attr("results", AttrKind::kInts);
}

CompositeKernel::CompositeKernel(const OpRegistry& ops, const KernelNode& node,
                                 std::initializer_list<std::string_view> nested_ops)
    : num_inputs_(static_cast<int>(node.types.inputs.size())) {
  std::vector<EdgeType> types = node.types.inputs;
  const auto take = [&](std::span<const int64_t> values, const std::vector<EdgeType>& wanted) {
    Require(values.size() >= wanted.size());
    std::vector<int> taken;
    for (size_t i = 0; i < wanted.size(); ++i) {
      Require(values[i] >= 0 && values[i] < std::ssize(types) && types[values[i]] == wanted[i]);
      taken.push_back(static_cast<int>(values[i]));
    }
    return taken;
  };
  for (auto& [own, operands] : UnpackMembers(node.attrs, ops)) {
    const OpDefinition* op = ops.Find(own.op->name);
    Require(op->role == OpRole::kOrdinary && !op->is_stateful && !op->waits_for_files);
    Require(op->FindAttr("results") == nullptr || std::ranges::count(nested_ops, op->name) != 0);
    Member& member = members_.emplace_back();
    const std::vector<int> taken = take(operands, own.types.inputs);
    member.operands.assign(taken.begin(), taken.end());
    member.num_outputs = static_cast<int>(own.types.outputs.size());
    member.first_value = static_cast<int>(types.size());
    types.insert(types.end(), own.types.outputs.begin(), own.types.outputs.end());
    member.kernel = BoundKernel::Create(*op, {std::move(own.name), std::move(own.attrs),
                                              std::move(own.types), node.scope})
                        .ValueOrThrow();
  }
  results_ = take(node.attrs["results"].AsInts(), node.types.outputs);

  last_readers_.assign(types.size(), -1);
  for (int i = 0; i < std::ssize(members_); ++i) {
    for (const int value : members_[i].operands) last_readers_[value] = i;
  }
  for (const int value : results_) last_readers_[value] = static_cast<int>(members_.size());
}

void CompositeKernel::Require(bool is_well_formed) { RequireFit(is_well_formed); }

int CompositeKernel::InputOf(const Member& member, size_t operand) const {
  Require(operand < member.operands.size() && member.operands[operand] < num_inputs_);
  return member.operands[operand];
}

Status CompositeKernel::Member::Run(std::span<Token> values,
                                    FunctionRef<bool(int value)> is_spent) const {
  absl::InlinedVector<Token, 6> inputs(operands.size());
  for (auto value = operands.begin(); value != operands.end(); ++value) {
    Tensor& tensor = values[*value].tensor;
    const bool is_last = std::find(value + 1, operands.end(), *value) == operands.end();
    inputs[value - operands.begin()].tensor =
        is_last && is_spent(*value) ? std::exchange(tensor, {}) : tensor;
  }
  const KernelNode& node = kernel->node();
  KernelContext context(node, inputs, values.subspan(first_value, num_outputs));
  Status status = kernel->Run(context);
  if (status.ok()) status = kernel->CheckOutputs(values.data() + first_value);
  if (status.ok() || !status.node().empty()) return status;
  return BlameNode({.name = node.name, .op = &kernel->op()}, status);
}

bool CompositeKernel::Member::Predict(std::span<Token> values) const {
  absl::InlinedVector<Token, 6> inputs;
  for (const int value : operands) inputs.push_back(values[value]);
  const KernelNode& node = kernel->node();
  const std::span<Token> outputs = values.subspan(first_value, num_outputs);
  std::vector<Shape> shapes =
      PredictOutputShapes(kernel->op(), KernelContext(node, inputs, outputs));
  for (size_t i = 0; i < shapes.size(); ++i) {
    outputs[i].tensor =
        Tensor::Borrow(node.types.outputs[i].dtype, std::move(shapes[i]), nullptr, nullptr);
  }
  return !shapes.empty();
}

Status CompositeKernel::RunMembers(std::span<Token> values) const {
  // A model's members outgrow the cache, and each has less work to do than it takes to fetch it.
  for (const Member& member : members_) member.kernel->Prefetch();
  for (int i = 0; i < std::ssize(members_); ++i) {
    if (i + 1 < std::ssize(members_)) members_[i + 1].kernel->PrefetchNode();
    SHOAL_RETURN_IF_ERROR(
        members_[i].Run(values, [&](int value) { return last_readers_[value] == i; }));
  }
  return OkStatus();
}

Status CompositeKernel::Compute(KernelContext& context) {
  if (TakeShortcut(context)) return OkStatus();
  std::vector<Token> values(last_readers_.size());
  for (int i = 0; i < num_inputs_; ++i) values[i].tensor = context.TakeInput(i);
  SHOAL_RETURN_IF_ERROR(RunMembers(values));
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, values[results_[i]].tensor);
  return OkStatus();
}

}  // namespace shoal
