#include "kernel/fused_node.h"

#include "base/str_cat.h"
#include "kernel/op_registry.h"

namespace shoal {

std::string MemberAttr(size_t member, std::string_view attr) { return StrCat(member, "/", attr); }

FusedRole FusedRoleOf(std::string_view op, const Attrs& attrs, const OpRegistry& ops) {
  return ops.Find(kFusedOp)->member_rule(op, attrs);
}

FusedNode DescribeFusedNode(std::span<const FusedMember> members, std::vector<DType> input_types,
                            const OpRegistry& ops) {
  const Node& last = *members.back().node;
  FusedNode fused = {kFusedOp};
  if (FusedRoleOf(last.op->name, last.attrs, ops) == FusedRole::kUpdate) {
    fused.op = last.types.outputs.empty() ? kFusedHandleUpdateOp : kFusedRefUpdateOp;
    input_types.erase(input_types.begin());
  }
  std::vector<std::string> member_ops;
  std::vector<std::string> names;
  std::vector<int64_t> shape_inputs;
  for (const auto& [node, operands] : members) {
    for (const AttrSchema& attr : node->op->attrs) {
      fused.attrs.Set(MemberAttr(member_ops.size(), attr.name), node->attrs[attr.name]);
    }
    fused.attrs.Set(MemberAttr(member_ops.size(), "operands"), operands);
    if (node->op->name == "Fill") shape_inputs.push_back(operands[0]);
    member_ops.push_back(node->op->name);
    names.push_back(node->name);
  }
  fused.attrs.Set(
      "T", (last.types.outputs.empty() ? last.types.inputs : last.types.outputs).back().dtype);
  fused.attrs.Set("Tinputs", std::move(input_types));
  fused.attrs.Set("ops", std::move(member_ops));
  fused.attrs.Set("names", std::move(names));
  fused.attrs.Set("shape_inputs", std::move(shape_inputs));
  return fused;
}

}  // namespace shoal
