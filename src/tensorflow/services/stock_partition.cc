#include "tensorflow/services/stock_partition.h"

#include <set>

#include "base/errors.h"
#include "graph/device_name.h"
#include "graph/frames.h"
#include "ops/builtin_ops.h"
#include "wire/messages.h"

namespace shoal::interop {
namespace {

// "v/read" for "edge_5_v/read": what the user knows.
std::string WithoutEdgeNumber(const std::string& name) {
  constexpr std::string_view kPrefix = "edge_";
  const size_t end = name.starts_with(kPrefix) ? name.find('_', kPrefix.size()) : std::string::npos;
  return end == std::string::npos ? name : name.substr(end + 1);
}

StockEnd AdoptEnd(NodeDef& node, bool is_send, size_t port) {
  const Attrs stock = std::move(node.attrs);
  const AttrValue* client_terminated = stock.Find("client_terminated");
  const std::string& name = stock["tensor_name"].AsString();
  StockEnd end{is_send, client_terminated != nullptr && client_terminated->AsBool(),
               stock["send_device"].AsString(),
               static_cast<uint64_t>(stock["send_device_incarnation"].AsInt())};
  end.key_prefix =
      KeyPrefix(end.send_device, end.send_incarnation, stock["recv_device"].AsString(), name);
  node.op = is_send ? "_Send" : "_Recv";
  node.attrs = {{"T", stock[is_send ? "T" : "tensor_type"]},
                {"port", port},
                {"peer", 0},
                {"peer_port", 0},
                {"tensor_name", WithoutEdgeNumber(name)},
                {"send_device", stock["send_device"]},
                {"recv_device", stock["recv_device"]},
                {std::string(kKeyedAttr), true}};
  return end;
}

OpRole RoleOf(const NodeDef& node) { return BuiltinOps().Find(node.op)->role; }

// Stock keeps a stateful node's kernel by its name for the whole session, a Send's and a Recv's
// too.
void NameEndsAfterPlan(GraphDef& graph, uint32_t plan) {
  const std::string suffix = StrCat("/plan_", plan);
  std::set<std::string, std::less<>> ends;
  for (NodeDef& node : graph.nodes) {
    if (RoleOf(node) != OpRole::kSend && RoleOf(node) != OpRole::kRecv) continue;
    ends.insert(node.name);
    node.name += suffix;
  }
  for (NodeDef& node : graph.nodes) {
    for (std::string& input : node.inputs) {
      if (ends.contains(std::string_view(input).substr(input.starts_with('^') ? 1 : 0)))
        input += suffix;
    }
  }
}

// Stock has no edge without a tensor. A signal is an empty constant, and at the far end passes an
// Identity, since a Recv's control edges do not tell whether it was dead.
void WriteEnd(NodeDef end, uint64_t send_incarnation, std::vector<NodeDef>& nodes) {
  const bool is_send = RoleOf(end) == OpRole::kSend;
  const bool is_signal = end.attrs.Find("T") == nullptr;
  const Attrs ours = std::move(end.attrs);
  const AttrValue dtype = is_signal ? DType::kFloat32 : ours["T"];
  end.op = is_send ? "_Send" : "_Recv";
  end.attrs = {{is_send ? "T" : "tensor_type", dtype},
               {"tensor_name", EdgeName(ours, is_send)},
               {"send_device", ours["send_device"]},
               {"send_device_incarnation", static_cast<int64_t>(send_incarnation)},
               {"recv_device", ours["recv_device"]},
               {"client_terminated", false}};
  const std::string signal = end.name + "/signal";
  if (is_signal && is_send) {
    nodes.push_back({signal,
                     "Const",
                     std::exchange(end.inputs, {signal}),
                     end.device,
                     {{"dtype", dtype}, {"value", Tensor(DType::kFloat32, Shape({0}))}}});
  } else if (is_signal) {
    nodes.push_back(
        {std::exchange(end.name, signal), "Identity", {signal}, end.device, {{"T", dtype}}});
  }
  nodes.push_back(std::move(end));
}

}  // namespace

Result<std::vector<StockEnd>> AdoptPartition(std::vector<NodeDef>& nodes,
                                             const std::string& device) {
  SHOAL_ASSIGN_OR_RETURN(const DeviceName own, DeviceName::Parse(device));
  std::vector<StockEnd> ends;
  for (NodeDef& node : nodes) {
    try {
      if (node.device != device && !DeviceName::Parse(node.device).ValueOrThrow().AgreesWith(own))
        throw Error(InvalidArgument("it is placed on ", node.device, ", but this is ", device));
      const bool is_send = node.op == "_Send" || node.op == "_HostSend";
      if (is_send || node.op == "_Recv" || node.op == "_HostRecv")
        ends.push_back(AdoptEnd(node, is_send, ends.size()));
    } catch (const Error& error) {
      return Status(error.code(),
                    StrCat("node '", node.name, "' (", node.op, "): ", error.status().message()),
                    node.name);
    }
  }
  return ends;
}

Status WritePartition(GraphDef graph, uint32_t plan, uint64_t own_incarnation,
                      std::span<const uint64_t> incarnations, Dialect dialect,
                      wire::GraphDef& message) try {
  NameEndsAfterPlan(graph, plan);
  GraphDef stock;
  for (NodeDef& node : graph.nodes) {
    if (RoleOf(node) == OpRole::kSend) {
      WriteEnd(std::move(node), own_incarnation, stock.nodes);
    } else if (RoleOf(node) == OpRole::kRecv) {
      const uint64_t sender = incarnations[node.attrs["peer"].AsInt()];
      WriteEnd(std::move(node), sender, stock.nodes);
    } else {
      node.attrs.Erase("_class");
      node.attrs.Erase(kPacesLoopAttr);
      FitAttrs(node, dialect);
      stock.nodes.push_back(std::move(node));
    }
  }
  ToMessage(stock, message);
  return OkStatus();
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace shoal::interop
