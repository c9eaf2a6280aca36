#include "kernel/op_registry.h"

#include "kernel/structural_ops.h"
#include "tensor/variant.h"

namespace shoal {

OpBuilder& OpBuilder::In(std::string_view name, ArgType type) {
  op_.inputs.push_back({name, type});
  return *this;
}

OpBuilder& OpBuilder::Out(std::string_view name, ArgType type) {
  op_.outputs.push_back({name, type});
  return *this;
}

OpBuilder& OpBuilder::Attr(std::string_view name, AttrKind kind) {
  op_.attrs.push_back({.name = name, .kind = kind});
  return *this;
}

OpBuilder& OpBuilder::Attr(std::string_view name, AttrValue default_value) {
  Attr(name, default_value.kind());
  // A list of types that may be empty describes tensors that its op only passes on.
  if (default_value.kind() == AttrKind::kTypes) op_.attrs.back().allowed_types = kEdgeTypes;
  op_.attrs.back().default_value = std::move(default_value);
  return *this;
}

OpBuilder& OpBuilder::TypeAttr(std::string_view name, TypeSet allowed, DType default_type) {
  op_.attrs.push_back({.name = name, .kind = AttrKind::kType, .allowed_types = allowed});
  if (default_type != DType::kInvalid) op_.attrs.back().default_value = default_type;
  return *this;
}

OpBuilder& OpBuilder::TypeListAttr(std::string_view name, int64_t min_length, TypeSet allowed) {
  op_.attrs.push_back(
      {.name = name, .kind = AttrKind::kTypes, .allowed_types = allowed, .minimum = min_length});
  return *this;
}

OpBuilder& OpBuilder::CountAttr(std::string_view name, int64_t minimum) {
  op_.attrs.push_back({.name = name, .kind = AttrKind::kInt, .minimum = minimum});
  return *this;
}

OpBuilder& OpBuilder::FunctionAttr(std::string_view name) {
  return Attr(name, AttrKind::kFunction).Stateful();
}

OpBuilder& OpBuilder::Shape(ShapeRule rule) {
  op_.shape_rule = rule;
  return *this;
}

OpBuilder& OpBuilder::Cpu(KernelFunction function) {
  op_.kernel_function = function;
  return *this;
}

OpBuilder& OpBuilder::CpuFactory(KernelFactory factory) {
  op_.kernel_factory = std::move(factory);
  return *this;
}

OpBuilder& OpBuilder::Role(OpRole role) {
  op_.role = role;
  return *this;
}

OpBuilder& OpBuilder::Origin(OpOrigin origin) {
  op_.origin = origin;
  return *this;
}

OpBuilder& OpBuilder::MovesElements() {
  op_.moves_elements = true;
  return Stateful();
}

OpBuilder& OpBuilder::StandsForFeed() {
  op_.stands_for_feed = true;
  return *this;
}

OpBuilder& OpBuilder::Stateful() {
  op_.is_stateful = true;
  return *this;
}

OpBuilder& OpBuilder::Effects(OpEffects effects) {
  op_.effects_if_stateful = effects;
  return Stateful();
}

OpBuilder& OpBuilder::DeclaresVariable() {
  op_.is_variable = true;
  return Stateful();
}

OpBuilder& OpBuilder::ReadsOnlyShapes() {
  op_.reads_only_shapes = true;
  return ConstantCost().ReadsVariableInPlace();
}

OpBuilder& OpBuilder::StandsFor(MemberRule rule) {
  op_.member_rule = rule;
  return *this;
}

OpBuilder& OpBuilder::Cost(CostRule rule) {
  op_.cost_rule = rule;
  return *this;
}

OpBuilder& OpBuilder::ConstantCost() {
  return Cost([](const KernelContext&) -> int64_t { return 0; });
}

OpBuilder& OpBuilder::KernelChecksShapes() {
  op_.kernel_checks_shapes = true;
  return *this;
}

OpBuilder& OpBuilder::BackedUpAtOnce() {
  op_.is_backed_up_at_once = true;
  return *this;
}

OpBuilder& OpBuilder::WaitsForFiles() {
  op_.waits_for_files = true;
  return *this;
}

OpBuilder& OpBuilder::ReadsVariableInPlace() {
  op_.reads_variable_in_place = true;
  return *this;
}

OpBuilder& OpBuilder::TakesVariablesUnread(size_t first, size_t end) {
  op_.first_unread_input = first;
  op_.end_unread_inputs = end;
  return *this;
}

OpRegistry::OpRegistry() { DefineStructuralOps(*this); }

OpBuilder OpRegistry::Define(std::string name, std::string_view doc) {
  const auto [entry, is_new] = ops_.try_emplace(name);
  SHOAL_CHECK(is_new);
  entry->second.name = std::move(name);
  entry->second.doc = doc;
  return OpBuilder(entry->second);
}

const OpDefinition* OpRegistry::Find(std::string_view op) const {
  const auto found = ops_.find(op);
  return found == ops_.end() ? nullptr : &found->second;
}

std::vector<const OpDefinition*> OpRegistry::All() const {
  std::vector<const OpDefinition*> all;
  all.reserve(ops_.size());
  for (const auto& [name, op] : ops_) all.push_back(&op);
  return all;
}

}  // namespace shoal
