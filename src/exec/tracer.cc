#include "exec/tracer.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "kernel/fused_node.h"
#include "state/variable.h"

namespace shoal {
namespace {

void DescribeOutputs(std::span<const Token> outputs, NodeStats& stats) {
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const auto describe = [&](const Tensor& tensor) {
      if (!tensor.has_value()) return;
      stats.outputs.push_back({static_cast<int>(slot), tensor.dtype(), tensor.shape(),
                               static_cast<int64_t>(tensor.byte_size())});
    };
    if (const VariableCell* variable = outputs[slot].variable) {
      describe(VariableCell::ReadLock(*variable).value());
    } else {
      describe(outputs[slot].tensor);
    }
  }
}

// A feed or a Recv goes by the name of the tensor that it stands for.
std::string SourceName(const Dataflow& graph, Endpoint input) {
  const AttrValue* original = graph[input.node].attrs.Find("tensor_name");
  return original != nullptr && original->kind() == AttrKind::kString ? original->AsString()
                                                                      : graph.NameOf(input);
}

// The nodes that a fused one stands for take no time of their own.
void AddMembers(const Node& fused, const std::string& prefix, TraceStart start,
                std::vector<NodeStats>& stats) {
  const std::vector<std::string>& names = fused.attrs[prefix + "names"].AsStrings();
  const std::vector<std::string>& ops = fused.attrs[prefix + "ops"].AsStrings();
  for (size_t i = 0; i < std::min(names.size(), ops.size()); ++i) {
    const bool has_members = fused.attrs.Find(prefix + MemberAttr(i, "ops")) != nullptr;
    if (has_members) AddMembers(fused, prefix + MemberAttr(i, ""), start, stats);
    if (has_members || names[i] == fused.name) continue;
    stats.push_back({.name = names[i],
                     .op = ops[i],
                     .start_nanos = start.nanos,
                     .end_nanos = start.nanos,
                     .thread_id = start.thread_id});
  }
}

}  // namespace

int64_t UnixNanos() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

TraceStart TraceStart::Now() { return {UnixNanos(), static_cast<uint32_t>(gettid())}; }

void Tracer::AddRun(uint32_t instruction, TraceStart start, int64_t end_nanos,
                    std::span<const Token> outputs) {
  const Node& node = program_.graph[static_cast<int>(instruction)];
  if (node.name.starts_with('_')) return;
  if (node.op->origin == OpOrigin::kPlanner && node.op->FindAttr("names") != nullptr) {
    AddMembers(node, "", start, stats_);
  }
  NodeStats& stats = stats_.emplace_back(NodeStats{.name = node.name,
                                                   .op = node.op->name,
                                                   .start_nanos = start.nanos,
                                                   .end_nanos = end_nanos,
                                                   .thread_id = start.thread_id});
  for (const Endpoint input : node.inputs)
    stats.inputs.push_back(SourceName(program_.graph, input));
  DescribeOutputs(outputs, stats);
}

void Tracer::AddTransfer(uint32_t recv, int64_t sent_nanos, const Token& value) {
  const Attrs& attrs = program_.graph[static_cast<int>(recv)].attrs;
  const TraceStart now = TraceStart::Now();
  NodeStats& stats = stats_.emplace_back(NodeStats{
      .name = "RecvTensor",
      .op = "RecvTensor",
      .inputs = {attrs["tensor_name"].AsString()},
      .source_device = attrs["send_device"].AsString(),
      .start_nanos = std::min(sent_nanos, now.nanos),  // The sender's clock may be ahead of ours.
      .end_nanos = now.nanos,
      .thread_id = now.thread_id});
  DescribeOutputs({&value, 1}, stats);
}

}  // namespace shoal
