#include <bitset>

#include "kernel/array_shapes.h"
#include "kernel/fused_node.h"
#include "ops/fusion/families.h"
#include "ops/fusion/fused_chain.h"
#include "ops/math/elementwise_ops.h"

namespace shoal {
namespace {

FusedRole RoleAsMember(std::string_view op, const Attrs& attrs) {
  if (op == "AssignAdd" || op == "AssignSub" || op == "AssignAddVariableOp" ||
      op == "AssignSubVariableOp") {
    return FusedRole::kUpdate;
  }
  if (op == "Fill") return IsPlain(attrs["T"].AsType()) ? FusedRole::kFill : FusedRole::kNone;
  const bool is_plain_cast = op == "Cast" && IsPlain(attrs["SrcT"].AsType()) &&
                             IsPlain(attrs["DstT"].AsType()) && !attrs["Truncate"].AsBool();
  return is_plain_cast || PureFunctionOf(op, attrs) ? FusedRole::kMap : FusedRole::kNone;
}

Status Malformed(std::string_view what) { return InvalidArgument("a fused node has ", what); }

Result<std::shared_ptr<BoundKernel>> BindMember(const OpDefinition& op, const KernelNode& fused,
                                                size_t member) {
  KernelNode node = {.name = fused.attrs["names"].AsStrings()[member], .scope = fused.scope};
  for (const AttrSchema& attr : op.attrs) {
    if (const AttrValue* value = fused.attrs.Find(MemberAttr(member, attr.name))) {
      node.attrs.Set(attr.name, *value);
    }
  }
  SHOAL_ASSIGN_OR_RETURN(node.types, ResolveSignature(op, node.attrs));
  if (RoleAsMember(op.name, node.attrs) == FusedRole::kNone) return Malformed("an unfit member");
  return BoundKernel::Create(op, std::move(node));
}

void ChooseLoop(FusedLink& link) {
  const std::string& op = link.kernel->op().name;
  const KernelNode& node = link.kernel->node();
  const DType dtype = node.types.inputs.back().dtype;
  if (link.role == FusedRole::kUpdate) {
    link.loop =
        simd::FindLoop(op.starts_with("AssignAdd") ? simd::Op::kAdd : simd::Op::kSub, dtype);
  } else if (op == "Cast") {
    link.loop = simd::FindCast(dtype, node.types.outputs[0].dtype);
  } else if (link.role == FusedRole::kMap) {
    const PureFunction pure = *PureFunctionOf(op, node.attrs);
    link.loop = simd::FindLoop(pure.function, dtype);
    link.broadcasts = pure.broadcasts;
    link.check_domain = pure.check_domain;
  }
}

// The attrs may have come from a peer, so nothing about them is taken on trust.
Result<std::unique_ptr<Kernel>> MakeKernel(const OpRegistry& ops, const KernelNode& fused) {
  const std::vector<std::string>& op_names = fused.attrs["ops"].AsStrings();
  if (op_names.empty() || op_names.size() > kMaxFusedMembers ||
      op_names.size() != fused.attrs["names"].list_size() ||
      fused.types.inputs.size() > kMaxFusedInputs) {
    return Malformed("a wrong number of members or inputs");
  }
  std::vector<EdgeType> values = fused.types.inputs;
  std::vector<FusedLink> links;
  std::bitset<kMaxFusedValues> used;
  for (size_t member = 0; member < op_names.size(); ++member) {
    const OpDefinition* op = ops.Find(op_names[member]);
    if (op == nullptr) return Malformed("an unknown member");
    FusedLink& link = links.emplace_back();
    SHOAL_ASSIGN_OR_RETURN(link.kernel, BindMember(*op, fused, member));
    const KernelNode& node = link.kernel->node();
    link.role = RoleAsMember(op->name, node.attrs);
    std::vector<EdgeType> given;
    for (const int64_t value : fused.attrs[MemberAttr(member, "operands")].AsInts()) {
      if (value < 0 || value >= std::ssize(values)) return Malformed("an operand out of range");
      link.operands.push_back(static_cast<int>(value));
      used.set(value);
      given.push_back(values[value]);
    }
    if (given != node.types.inputs) return Malformed("operands of the wrong types");
    const bool is_last = member + 1 == op_names.size();
    if ((link.role == FusedRole::kUpdate && (!is_last || link.operands[0] != 0)) ||
        (link.role == FusedRole::kFill && link.operands[0] >= std::ssize(fused.types.inputs)) ||
        (is_last && node.types.outputs != fused.types.outputs)) {
      return Malformed("a member out of place");
    }
    ChooseLoop(link);
    if (!is_last) values.push_back(node.types.outputs[0]);
  }
  if (used.count() != values.size()) return Malformed("an unused value");
  return MakeChainKernel(fused.types, std::move(links));
}

int64_t FusedCost(const KernelContext& context) {
  int64_t cost = 0;
  bool may_fill = false;
  for (int i = 0; i < context.num_inputs(); ++i) {
    cost += context.input(i).size();
    may_fill |= context.input(i).rank() == 1;
  }
  if (!may_fill) return cost;
  for (const int64_t i : context.attrs()["shape_inputs"].AsInts()) {
    if (i < 0 || i >= context.num_inputs()) continue;
    const Tensor& shape = context.input(static_cast<int>(i));
    if (kIndexTypes.Has(shape.dtype())) cost += BoundedProduct(shape);
  }
  return cost;
}

OpBuilder Fused(OpBuilder op, const OpRegistry& ops) {
  return op.Origin(OpOrigin::kPlanner)
      .In("inputs", TypeList("Tinputs"))
      .TypeListAttr("Tinputs", 1, kPlainTypes)
      .TypeAttr("T", kPlainTypes)
      .Attr("ops", AttrKind::kStrings)
      .Attr("names", AttrKind::kStrings)
      .Attr("shape_inputs", AttrKind::kInts)
      .Cost(FusedCost)
      .StandsFor(RoleAsMember)
      .CpuFactory([&ops](const KernelNode& node) { return MakeKernel(ops, node); });
}

}  // namespace

void DefineFusedOps(OpRegistry& ops) {
  Fused(ops.Define(std::string(kFusedOp), "Several elementwise nodes, run as one."), ops)
      .Out("output", "T");
  Fused(ops.Define(std::string(kFusedRefUpdateOp),
                   "The same, ending in the update of a ref variable.")
            .In("ref", Ref("T")),
        ops)
      .Out("output_ref", Ref("T"));
  Fused(
      ops.Define(std::string(kFusedHandleUpdateOp), "The same, ending in the update of a variable.")
          .In("resource", DType::kResource),
      ops);
}

}  // namespace shoal
