#include "graph/graph_size.h"

#include "base/errors.h"

namespace shoal {
namespace {

// What malloc and the tables that find a node add to it.
constexpr size_t kNodeOverhead = 200;

size_t HeldBytes(const AttrValue& value) {
  size_t bytes = 0;
  switch (value.kind()) {
    case AttrKind::kString:
      return sizeof(std::string) + value.AsString().size();
    case AttrKind::kStrings:
      for (const std::string& text : value.AsStrings()) bytes += sizeof(std::string) + text.size();
      return bytes;
    case AttrKind::kShapes:
      for (const PartialShape& shape : value.AsShapes())
        bytes += sizeof(shape) + std::max(shape.rank(), 0) * sizeof(int64_t);
      return bytes;
    case AttrKind::kFunction:
      // A function that it holds in turn is counted when that is compiled.
      return value.AsFunction()->nodes.size() * (sizeof(Node) + kNodeOverhead);
    case AttrKind::kTensors:
      return value.list_size() * sizeof(Tensor);
    default:
      return value.list_size() * sizeof(int64_t);
  }
}

size_t HeldBytes(const std::string& name, const std::string& device, const Attrs& attrs) {
  size_t bytes = sizeof(Node) + kNodeOverhead + 2 * name.size() + device.size();
  for (const Attrs::Entry& attr : attrs)
    bytes += sizeof(attr) + attr.first.size() + HeldBytes(attr.second);
  return bytes;
}

}  // namespace

Status CheckGraphSize(size_t num_nodes) {
  constexpr size_t kMaxNodes = 10'000'000;
  if (num_nodes <= kMaxNodes) return OkStatus();
  return ResourceExhausted("a graph may have ", kMaxNodes, " nodes, not ", num_nodes);
}

size_t HeldBytes(const NodeDef& node) {
  return HeldBytes(node.name, node.device, node.attrs) + node.inputs.size() * 2 * sizeof(Endpoint);
}

size_t HeldBytes(const Dataflow& graph) {
  size_t bytes = 0;
  for (const Node& node : graph.nodes) {
    const size_t edges =
        node.inputs.size() + node.control_inputs.size() + node.types.outputs.size();
    bytes += HeldBytes(node.name, node.device, node.attrs) + edges * 2 * sizeof(Endpoint);
  }
  return bytes;
}

}  // namespace shoal
