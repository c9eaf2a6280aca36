#include "plan/fold.h"

#include <algorithm>

#include "kernel/bound_kernel.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

// In elements. A larger value is cheaper to make in each step, often fused, than to keep and read.
constexpr int64_t kMaxFoldedSize = 4096;

// Empty if the node cannot be folded.
std::vector<Tensor> ConstantInputs(const Dataflow& graph, const Node& node) {
  const auto& op = static_cast<const OpDefinition&>(*node.op);
  if (op.role != OpRole::kOrdinary || op.is_stateful || op.waits_for_files ||
      node.types.outputs.size() != 1 || node.types.outputs[0].dtype == kVariantType)
    return {};
  std::vector<Tensor> values;
  for (const Endpoint input : node.inputs) {
    const Node& source = graph[input.node];
    if (source.role() != OpRole::kConst || source.task != node.task) return {};
    const Tensor& value = source.attrs["value"].AsTensor();
    if (value.dtype() != graph.TypeOf(input).dtype || value.size() > kMaxFoldedSize) return {};
    values.push_back(value);
  }
  return values;
}

bool HasSmallOutput(const Node& node, const std::vector<Tensor>& values) {
  const KernelNode description{node.name, node.attrs, node.types};
  std::vector<Token> inputs;
  inputs.reserve(values.size());
  for (const Tensor& value : values) inputs.push_back({value});
  Token output;
  const PartialShape shape = PredictOutputShape(static_cast<const OpDefinition&>(*node.op),
                                                KernelContext(description, inputs, {&output, 1}));
  double size = 1;
  for (const int64_t dim : shape.dims()) size *= static_cast<double>(dim);
  return shape.IsFullyKnown() && size <= kMaxFoldedSize;
}

}  // namespace

void FoldConstants(Dataflow& graph, const std::vector<int>& order, const OpRegistry& ops) {
  for (const int id : order) {
    Node& node = graph[id];
    std::vector<Tensor> inputs = ConstantInputs(graph, node);
    if (inputs.empty() || !HasSmallOutput(node, inputs)) continue;
    const auto outputs =
        EvaluateOp(static_cast<const OpDefinition&>(*node.op), node.attrs, std::move(inputs));
    if (!outputs.ok()) continue;

    // A constant in a branch or a loop is tied to it by a control edge, which must be kept.
    std::vector<int>& after = node.control_inputs;
    for (const Endpoint input : node.inputs) {
      after.insert(after.end(), graph[input.node].control_inputs.begin(),
                   graph[input.node].control_inputs.end());
    }
    std::sort(after.begin(), after.end());
    after.erase(std::unique(after.begin(), after.end()), after.end());
    node.op = ops.Find("Const");
    node.attrs = {{"dtype", outputs->front().dtype()}, {"value", outputs->front()}};
    node.inputs.clear();
    node.types.inputs.clear();
  }
}

}  // namespace shoal
