#include "graph/later_attrs.h"

#include <array>

namespace shoal {
namespace {

// The attrs of our ops that 1.14 does not know.
struct LaterAttr {
  std::string_view name;
  // Where 1.14 has an attr of that name on other ops: how the names of these begin.
  std::string_view op;
  // Whether its value changes no result.
  bool is_hint = false;
};
constexpr std::array kLaterAttrs = {
    LaterAttr{"allow_missing_files"},
    LaterAttr{"allowed_devices"},
    LaterAttr{"bad_indices_policy"},
    LaterAttr{"buffer_size_min", "", true},
    LaterAttr{"cardinality_options"},
    LaterAttr{"debug_name", "", true},
    LaterAttr{"explicit_paddings", "MaxPool"},
    LaterAttr{"exponential_avg_factor"},
    LaterAttr{"force_synchronous"},
    LaterAttr{"grad_a", "", true},
    LaterAttr{"grad_b", "", true},
    LaterAttr{"grad_x", "", true},
    LaterAttr{"grad_y", "", true},
    LaterAttr{"incompatible_shape_error"},
    LaterAttr{"index_type", "TopKV2"},
    LaterAttr{"is_files", "", true},
    LaterAttr{"log_warning"},
    LaterAttr{"metadata", "", true},
    LaterAttr{"multiply_linear_by_lr"},
    LaterAttr{"offset", "InitializeTableFromTextFile"},
    LaterAttr{"ram_budget", "", true},
    LaterAttr{"replicate_on_split"},
    LaterAttr{"reshuffle_each_iteration", "ShuffleAndRepeatDataset"},
    LaterAttr{"resize_if_index_out_of_bounds"},
    LaterAttr{"shape_type", "ConcatOffset"},
    LaterAttr{"sparse_gradient", "", true},
    LaterAttr{"Tk"},
    LaterAttr{"Tsegmentids"},
    LaterAttr{"Tshape", "TensorListGetItem"},
    LaterAttr{"use_default_device"},
    LaterAttr{"validate_shape", "AssignVariableOp"},
};

// No attr of the table has a default of any other kind.
bool IsDefault(const AttrValue& value, const AttrValue& fallback) {
  if (!value.ReadsAs(fallback.kind())) return false;
  switch (fallback.kind()) {
    case AttrKind::kBool:
      return value.AsBool() == fallback.AsBool();
    case AttrKind::kInt:
      return value.AsInt() == fallback.AsInt();
    case AttrKind::kFloat:
      return value.AsFloat() == fallback.AsFloat();
    case AttrKind::kType:
      return value.AsType() == fallback.AsType();
    case AttrKind::kString:
      return value.AsString() == fallback.AsString();
    default:
      return value.is_list() && value.list_size() == 0 && fallback.list_size() == 0;
  }
}

}  // namespace

void DropLaterAttrs(NodeDef& node, const OpCatalog& ops) {
  for (const auto& [name, op_prefix, is_hint] : kLaterAttrs) {
    const AttrValue* value = node.op.starts_with(op_prefix) ? node.attrs.Find(name) : nullptr;
    const OpSchema* op = value != nullptr ? ops.FindSchema(node.op) : nullptr;
    const AttrSchema* attr = op != nullptr ? op->FindAttr(name) : nullptr;
    if (attr == nullptr || !attr->default_value) continue;
    if (is_hint || IsDefault(*value, *attr->default_value)) node.attrs.Erase(name);
  }
}

}  // namespace shoal
