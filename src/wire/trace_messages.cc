#include <algorithm>

#include "base/errors.h"
#include "wire/messages.h"

namespace shoal {
namespace {

constexpr int64_t kNanosPerMicro = 1000;
constexpr std::string_view kFrom = " from ";

// "name = Op(a, b)", or for a transfer "[4096B] tensor from DEVICE to DEVICE", as stock has them.
std::string Label(const NodeStats& node, const std::string& device) {
  std::string inputs;
  for (const std::string& input : node.inputs) inputs += (inputs.empty() ? "" : ", ") + input;
  if (node.source_device.empty()) return StrCat(node.name, " = ", node.op, "(", inputs, ")");
  const int64_t bytes = node.outputs.empty() ? 0 : node.outputs[0].bytes;
  return StrCat("[", bytes, "B] ", inputs, kFrom, node.source_device, " to ", device);
}

// Removes and returns what `text` has before `mark`, and removes the mark; all of it if no mark.
std::string_view TakeUntil(std::string_view& text, std::string_view mark) {
  const size_t at = text.find(mark);
  const std::string_view head = text.substr(0, at);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + mark.size());
  return head;
}

void ReadLabel(std::string_view label, NodeStats& node) {
  if (node.name == "RecvTensor" && label.find(kFrom) != std::string_view::npos) {
    std::string_view tensor = TakeUntil(label, kFrom);
    tensor.remove_prefix(tensor.rfind(' ') + 1);
    node.op = node.name;
    node.inputs.emplace_back(tensor);
    node.source_device = TakeUntil(label, " to ");
    return;
  }
  TakeUntil(label, " = ");
  node.op = TakeUntil(label, "(");
  std::string_view inputs = TakeUntil(label, ")");
  while (!inputs.empty()) node.inputs.emplace_back(TakeUntil(inputs, ", "));
}

void NodeToMessage(const NodeStats& node, const std::string& device, wire::NodeExecStats& message) {
  const int64_t start_micros = node.start_nanos / kNanosPerMicro;
  message.set_node_name(node.name);
  message.set_timeline_label(Label(node, device));
  message.set_thread_id(node.thread_id);
  message.set_scheduled_nanos(node.start_nanos);
  message.set_all_start_nanos(node.start_nanos);
  message.set_op_end_rel_nanos(node.end_nanos - node.start_nanos);
  message.set_all_end_rel_nanos(node.end_nanos - node.start_nanos);
  message.set_scheduled_micros(start_micros);
  message.set_all_start_micros(start_micros);
  message.set_op_end_rel_micros(node.end_nanos / kNanosPerMicro - start_micros);
  message.set_all_end_rel_micros(message.op_end_rel_micros());
  for (const OutputStats& output : node.outputs) {
    wire::NodeOutput& out = *message.add_output();
    out.set_slot(output.slot);
    wire::TensorDescription& tensor = *out.mutable_tensor_description();
    tensor.set_dtype(ToMessage(output.dtype));
    ToMessage(output.shape, *tensor.mutable_shape());
    tensor.mutable_allocation_description()->set_requested_bytes(output.bytes);
    tensor.mutable_allocation_description()->set_allocator_name("cpu");
  }
}

// Old releases give times in microseconds only. The clamp keeps sums of two times in range.
int64_t Nanos(int64_t nanos, int64_t micros) {
  constexpr int64_t kLimit = INT64_MAX / 2;
  if (nanos != 0) return std::clamp(nanos, -kLimit, kLimit);
  return std::clamp(micros, -kLimit / kNanosPerMicro, kLimit / kNanosPerMicro) * kNanosPerMicro;
}

Result<NodeStats> NodeFromMessage(const wire::NodeExecStats& message) {
  NodeStats node;
  node.name = message.node_name();
  ReadLabel(message.timeline_label(), node);
  node.thread_id = message.thread_id();
  node.start_nanos = Nanos(message.all_start_nanos(), message.all_start_micros());
  node.end_nanos =
      node.start_nanos + Nanos(message.all_end_rel_nanos(), message.all_end_rel_micros());
  for (const wire::NodeOutput& output : message.output()) {
    const wire::TensorDescription& tensor = output.tensor_description();
    SHOAL_ASSIGN_OR_RETURN(Shape shape, KnownShapeFromMessage(tensor.shape()));
    node.outputs.push_back({output.slot(),
                            DTypeFromNumber(tensor.dtype()).value_or(DType::kInvalid),
                            std::move(shape), tensor.allocation_description().requested_bytes()});
  }
  return node;
}

}  // namespace

void ToMessage(const RunMetadata& metadata, wire::RunMetadata& message) {
  for (const DeviceStats& device : metadata.step_stats) {
    wire::DeviceStepStats& out = *message.mutable_step_stats()->add_dev_stats();
    out.set_device(device.device);
    for (const NodeStats& node : device.nodes) {
      NodeToMessage(node, device.device, *out.add_node_stats());
    }
  }
  for (const GraphDef& graph : metadata.partition_graphs) {
    ToMessage(graph, *message.add_partition_graphs());
  }
}

Result<RunMetadata> FromMessage(const wire::RunMetadata& message) {
  RunMetadata metadata;
  for (const wire::DeviceStepStats& device : message.step_stats().dev_stats()) {
    DeviceStats& out = metadata.step_stats.emplace_back(DeviceStats{device.device()});
    for (const wire::NodeExecStats& node : device.node_stats()) {
      SHOAL_ASSIGN_OR_RETURN(NodeStats stats, NodeFromMessage(node));
      out.nodes.push_back(std::move(stats));
    }
  }
  for (const wire::GraphDef& graph : message.partition_graphs()) {
    SHOAL_ASSIGN_OR_RETURN(GraphDef def, FromMessage(graph));
    metadata.partition_graphs.push_back(std::move(def));
  }
  return metadata;
}

}  // namespace shoal
