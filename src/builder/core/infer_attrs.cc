#include "builder/core/inference.h"

namespace shoal::builder {
namespace {

// The attr that decides how many tensors an argument has; empty if it has one.
std::string_view LengthAttr(const ArgType& type) {
  return type.is_type_list ? type.type_attr : type.count_attr;
}

std::optional<int64_t> KnownLength(const ArgType& type, const Attrs& attrs) {
  if (LengthAttr(type).empty()) return 1;
  const AttrValue* value = attrs.Find(LengthAttr(type));
  if (value == nullptr) return std::nullopt;
  return type.is_type_list ? static_cast<int64_t>(value->list_size()) : value->AsInt();
}

// Lists whose length no attr gives share the inputs that are left over.
std::vector<InputSlot> AssignSlots(const OpSchema& op, int64_t count, Attrs& attrs) {
  int64_t left_over = count;
  int64_t open_lists = 0;
  std::string_view open_attr;
  for (const ArgSchema& arg : op.inputs) {
    if (const std::optional<int64_t> length = KnownLength(arg.type, attrs)) {
      if (*length < 0) Refuse("'", arg.name, "' cannot hold ", *length, " tensors");
      left_over -= std::min(*length, count + 1);
      continue;
    }
    if (open_lists++ > 0 && open_attr != LengthAttr(arg.type)) {
      Refuse("it has several lists of inputs, so attr '", open_attr, "' must be given");
    }
    open_attr = LengthAttr(arg.type);
  }
  if (left_over < 0 || (open_lists == 0 ? left_over : left_over % open_lists) != 0) {
    std::vector<std::string_view> names;
    for (const ArgSchema& arg : op.inputs) names.push_back(arg.name);
    Refuse("it takes (", StrJoin(names), "), which ", count, " inputs do not fit");
  }
  std::vector<InputSlot> slots;
  slots.reserve(count);
  for (const ArgSchema& arg : op.inputs) {
    const std::optional<int64_t> known = KnownLength(arg.type, attrs);
    const int64_t length = known ? *known : left_over / open_lists;
    if (!known && arg.type.is_type_list && length == 0) attrs.Set(open_attr, std::vector<DType>());
    if (!known && !arg.type.is_type_list) attrs.Set(open_attr, length);
    const bool is_list = !LengthAttr(arg.type).empty();
    for (int i = 0; i < length; ++i) slots.push_back({&arg, is_list ? i : -1});
  }
  return slots;
}

// The type of an attr whose inputs, from `first` on, are all plain numbers.
DType TypeOfNumbers(const AttrSchema& attr, const std::vector<Input>& inputs,
                    const std::vector<InputSlot>& slots, size_t first) {
  DType widest = inputs[first].dtype();
  for (size_t i = first + 1; i < inputs.size(); ++i) {
    if (slots[i].arg->type.type_attr != attr.name || IsFloating(widest)) continue;
    if (const DType dtype = inputs[i].dtype(); dtype != DType::kInt32) widest = dtype;
  }
  if (widest != DType::kInt32) return widest;
  if (attr.default_value && IsInteger(attr.default_value->AsType())) {
    return attr.default_value->AsType();
  }
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32}) {
    if (attr.allowed_types.Has(dtype)) return dtype;
  }
  return widest;
}

void RequireAllowed(const AttrSchema& attr, const ArgSchema& arg, DType dtype) {
  if (!attr.allowed_types.Has(dtype)) {
    RefuseType("input '", arg.name, "' has type ", dtype, ", but must be one of ",
               attr.allowed_types);
  }
}

}  // namespace

std::vector<InputSlot> InferAttrs(const OpSchema& op, const std::vector<Input>& inputs,
                                  Attrs& attrs) {
  std::vector<InputSlot> slots = AssignSlots(op, static_cast<int64_t>(inputs.size()), attrs);
  // Inputs with a type of their own decide first.
  for (const bool from_numbers : {false, true}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ArgSchema& arg = *slots[i].arg;
      const std::string_view name = arg.type.type_attr;
      if (name.empty() || attrs.Find(name) != nullptr) continue;
      const AttrSchema& attr = *op.FindAttr(name);
      if (arg.type.is_type_list) {
        std::vector<DType> dtypes;
        for (size_t j = i; j < inputs.size() && slots[j].arg == &arg; ++j) {
          RequireAllowed(attr, arg, dtypes.emplace_back(inputs[j].dtype()));
        }
        attrs.Set(name, std::move(dtypes));
      } else if (from_numbers || !inputs[i].adapts()) {
        const DType dtype =
            from_numbers ? TypeOfNumbers(attr, inputs, slots, i) : inputs[i].dtype();
        RequireAllowed(attr, arg, dtype);
        attrs.Set(name, dtype);
      }
    }
  }
  return slots;
}

}  // namespace shoal::builder
