#include "tensorflow/lower/unknown_attrs.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace shoal {
namespace {

constexpr std::pair<std::string_view, const char*> kAttrsOfReplacedOps[] = {
    {"AccumulateNV2", "N T shape"},
    {"BatchMatMulV3", "Ta Tb Tout adj_x adj_y grad_x grad_y"},
    {"Case", "Tin Tout branches output_shapes"},
    {"DebugGradientIdentity", "T"},
    {"DeepCopy", "T"},
    {"GuaranteeConst", "T"},
    {"If", "Tcond Tin Tout else_branch output_shapes then_branch"},
    {"Inv", "T"},
    {"PartitionedCall", "Tin Tout config config_proto executor_type f"},
    {"PlaceholderV2", "dtype shape"},
    {"StatefulPartitionedCall", "Tin Tout config config_proto executor_type f"},
    {"StatelessCase", "Tin Tout branches output_shapes"},
    {"StatelessIf", "Tcond Tin Tout else_branch output_shapes then_branch"},
    {"StatelessWhile", "T body cond output_shapes parallel_iterations"},
    {"While", "T body cond output_shapes parallel_iterations"},
    {"_EagerConst", "T"},
    {"_FusedBatchNormEx",
     "T U activation_mode data_format epsilon exponential_avg_factor is_training "
     "num_side_inputs"},
    {"_FusedConv2D",
     "T TArgs data_format dilations epsilon explicit_paddings filter_format fused_ops "
     "leakyrelu_alpha num_args num_host_args padding strides use_cudnn_on_gpu"},
    {"_FusedMatMul", "T epsilon fused_ops leakyrelu_alpha num_args transpose_a transpose_b"},
    {"_HostCast", "DstT SrcT Truncate"},
    {"_HostRecv",
     "client_terminated recv_device send_device send_device_incarnation tensor_name "
     "tensor_type"},
    {"_HostSend",
     "T client_terminated recv_device send_device send_device_incarnation tensor_name"},
    {"_If", "Tcond Tin Tout else_branch output_shapes then_branch"},
    {"_MklFusedBatchMatMulV2", "T adj_x adj_y epsilon fused_ops leakyrelu_alpha num_args"},
    {"_MklFusedInstanceNorm", "T epsilon fused_ops leakyrelu_alpha reduction_axes"},
    {"_MklFusedMish", "T"},
    {"_MklLayerNorm", "T epsilon"},
    {"_MklSwish", "T"},
    {"_ReadVariablesOp", "N dtypes"},
    {"_Recv",
     "client_terminated recv_device send_device send_device_incarnation tensor_name "
     "tensor_type"},
    {"_Send", "T client_terminated recv_device send_device send_device_incarnation tensor_name"},
    {"_SwitchN", "T num_outs"},
    {"_UnaryOpsComposition", "T op_names"},
    {"_VarHandlesOp", "N containers dtypes shapes shared_names"},
    {"_While", "T body cond output_shapes parallel_iterations"},
};

bool IsBlank(const wire::AttrValue& value) {
  switch (value.value_case()) {
    case wire::AttrValue::VALUE_NOT_SET:
      return true;
    case wire::AttrValue::kI:
      return value.i() == 0;
    case wire::AttrValue::kF:
      return value.f() == 0;
    case wire::AttrValue::kB:
      return !value.b();
    case wire::AttrValue::kS:
      return value.s().empty();
    case wire::AttrValue::kType:
      return value.type() == wire::DT_INVALID;
    case wire::AttrValue::kList:
      return value.list().ByteSizeLong() == 0;
    default:
      return false;
  }
}

}  // namespace

Status CheckUnknownAttrs(const wire::NodeDef& node, FunctionRef<bool(std::string_view)> is_known) {
  for (const auto& [name, value] : node.attr()) {
    if (name.starts_with('_') || IsBlank(value) || is_known(name)) continue;
    return Unimplemented("Shoal does not know its attr '", name, "', which may change its result");
  }
  return OkStatus();
}

bool IsAttrOfReplacedOp(std::string_view op, std::string_view attr) {
  for (const auto& [name, listed] : kAttrsOfReplacedOps) {
    if (name != op) continue;
    const std::vector<std::string> attrs = absl::StrSplit(listed, ' ');
    return std::ranges::find(attrs, attr) != attrs.end();
  }
  return false;
}

}  // namespace shoal
