#include "ops/data/function_op.h"

#include "ops/builtin_ops.h"
#include "state/variable.h"

namespace shoal::data {
namespace {

int StateSize(const Attrs& attrs) {
  const AttrValue* types = attrs.Find("Tstate");
  return types != nullptr ? static_cast<int>(types->list_size()) : 0;
}

}  // namespace

OpBuilder WithCaptures(OpBuilder op, const char* input, const char* types_attr) {
  return op.In(input, TypeList(types_attr))
      .TypeListAttr(types_attr, 0, kEdgeTypes)
      .TakesVariablesUnread(0);
}

FunctionOfNode::FunctionOfNode(const KernelNode& node, std::string_view attr, int first,
                               std::string_view types_attr)
    : function_(node, attr, BuiltinOps()),
      first_(first),
      end_(first + static_cast<int>(node.attrs[types_attr].list_size())) {
  if (end_ > std::ssize(node.types.inputs)) throw Error(InvalidArgument("it has too few inputs"));
}

FunctionOfNode::FunctionOfNode(const KernelNode& node, std::string_view attr)
    : FunctionOfNode(node, attr, 1 + StateSize(node.attrs), "Targuments") {}

CapturedFunction FunctionOfNode::Capture(KernelContext& context) const {
  std::vector<data::Capture> captures;
  for (int i = first_; i < end_; ++i) {
    const DType dtype = context.node().types.inputs[i].dtype;
    VariableCell* variable = context.unread_variable(i);
    if (variable == nullptr || dtype == DType::kResource) {
      captures.push_back({.value = KeepInputs(context, i, 1)[0]});
      continue;
    }
    const auto cell = std::static_pointer_cast<VariableCell>(variable->shared_from_this());
    captures.push_back({.read = [cell, dtype] { return cell->Read(dtype); }});
  }
  return {function_, std::move(captures)};
}

Element InitialState(KernelContext& context) {
  return KeepInputs(context, 1, StateSize(context.attrs()));
}

}  // namespace shoal::data
