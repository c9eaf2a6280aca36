#include "graph/op_schema.h"

#include "base/errors.h"

namespace shoal {
namespace {

// Far above real use; it keeps a hostile count from exhausting memory.
constexpr int64_t kMaxTensorsPerArg = 1 << 22;

Status CheckType(const AttrSchema& attr, DType dtype) {
  if (DTypeFromNumber(static_cast<int64_t>(dtype)) && attr.allowed_types.Has(dtype))
    return OkStatus();
  return InvalidArgument("attr '", attr.name, "' is ", dtype, ", but must be one of ",
                         attr.allowed_types);
}

Status CheckAttr(const AttrSchema& attr, const AttrValue& value) {
  if (!value.ReadsAs(attr.kind)) {
    return InvalidArgument("attr '", attr.name, "' must be of kind ", attr.kind, ", not ",
                           value.kind());
  }
  if (attr.minimum) {
    const int64_t measure =
        value.is_list() ? static_cast<int64_t>(value.list_size()) : value.AsInt();
    if (measure < *attr.minimum) {
      return InvalidArgument(value.is_list() ? "the length of " : "", "attr '", attr.name, "' is ",
                             measure, ", but must be at least ", *attr.minimum);
    }
  }
  if (attr.kind == AttrKind::kType) return CheckType(attr, value.AsType());
  if (attr.kind == AttrKind::kTypes) {
    for (const DType dtype : value.AsTypes()) SHOAL_RETURN_IF_ERROR(CheckType(attr, dtype));
  }
  return OkStatus();
}

Status Expand(const std::vector<ArgSchema>& args, const Attrs& attrs,
              std::vector<EdgeType>& types) {
  for (const auto& [name, type] : args) {
    if (type.is_type_list) {
      for (const DType dtype : attrs[type.type_attr].AsTypes())
        types.push_back({dtype, type.is_ref});
      continue;
    }
    const int64_t count = type.count_attr.empty() ? 1 : attrs[type.count_attr].AsInt();
    if (count < 0 || count > kMaxTensorsPerArg) {
      return InvalidArgument("'", name, "' cannot hold ", count, " tensors");
    }
    const DType dtype = type.type_attr.empty() ? type.fixed : attrs[type.type_attr].AsType();
    types.insert(types.end(), count, {dtype, type.is_ref});
  }
  return OkStatus();
}

}  // namespace

const AttrSchema* OpSchema::FindAttr(std::string_view attr) const {
  for (const AttrSchema& schema : attrs) {
    if (schema.name == attr) return &schema;
  }
  return nullptr;
}

std::string ToString(EdgeType type) { return StrCat(type.dtype, type.is_ref ? "_ref" : ""); }

Result<Signature> ResolveSignature(const OpSchema& op, Attrs& attrs) {
  for (const AttrSchema& attr : op.attrs) {
    if (const AttrValue* value = attrs.Find(attr.name)) {
      SHOAL_RETURN_IF_ERROR(CheckAttr(attr, *value));
    } else if (attr.default_value) {
      attrs.Set(attr.name, *attr.default_value);
    } else {
      return InvalidArgument("attr '", attr.name, "' is missing");
    }
  }
  Signature signature;
  SHOAL_RETURN_IF_ERROR(Expand(op.inputs, attrs, signature.inputs));
  SHOAL_RETURN_IF_ERROR(Expand(op.outputs, attrs, signature.outputs));
  return signature;
}

}  // namespace shoal
