#include "ops/fusion/row_rules.h"

#include <algorithm>
#include <map>

#include "kernel/fused_node.h"
#include "kernel/map_elements.h"
#include "ops/math/elementwise_ops.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// A fused node has no shape rule. If a member does not broadcast, its own kernel will say so.
std::vector<Shape> ShapesOfFused(const Attrs& attrs, std::span<const Token> operands) try {
  if (attrs["shape_inputs"].list_size() != 0) return {};
  PartialShape shape;
  for (const Token& operand : operands) {
    shape = BroadcastTogether(shape, operand.tensor.shape()).ValueOrThrow();
  }
  return {shape.ToShape()};
} catch (const Error&) {
  return {};
}

// Sets `cuts`, unless the node works along the first axis. Its shape rule has checked the operands.
bool CutAlongAxes(const BoundKernel& kernel, std::span<const Token> operands, int rank,
                  std::vector<bool>& cuts) {
  const std::string& op = kernel.op().name;
  const Attrs& attrs = kernel.node().attrs;
  const auto spares_first = [](int64_t axis, int axes) { return axis != 0 && axis != -axes; };
  const auto numbers = [&](size_t i) { return Indices(operands[i].tensor); };
  if (op == "Pack" || op == "ConcatV2") {
    cuts.assign(cuts.size(), true);
    if (op == "Pack") return spares_first(attrs["axis"].AsInt(), rank);
    cuts.back() = false;
    return spares_first(numbers(cuts.size() - 1)[0], rank);
  }
  const size_t data = op == "Split" ? 1 : 0;
  cuts[data] = true;
  rank = operands[data].tensor.rank();
  if (op == "Unpack") return spares_first(attrs["axis"].AsInt(), rank);
  if (op == "GatherV2" && attrs["batch_dims"].AsInt() != 0) return false;
  const std::vector<int64_t> given = numbers(op == "Split" ? 0 : operands.size() - 1);
  if (op == "Transpose") return given[0] == 0;
  if (op == "Tile") return given[0] == 1;
  return std::ranges::all_of(given, [&](int64_t axis) { return spares_first(axis, rank); });
}

bool CutProduct(const Attrs& attrs, std::span<const Token> operands, RowCut& cut) {
  cut.sums = attrs["transpose_a"].AsBool();
  cut.cuts = {true, cut.sums};
  cut.weights = cut.sums ? cut.shapes[0].num_elements() : operands[1].tensor.size();
  cut.rows = operands[0].tensor.dim(0);
  return cut.weights <= kMaxCachedWeights && !(cut.sums && attrs["transpose_b"].AsBool());
}

// For shapes of one rank.
bool StretchesTo(const Shape& from, const Shape& to) {
  return std::ranges::equal(from.dims(), to.dims(),
                            [](int64_t own, int64_t size) { return own == size || own == 1; });
}

}  // namespace

bool TakesUnstretched(std::string_view op, const Attrs& attrs) {
  const auto broadcasts = [](std::string_view name, const Attrs& own) {
    const std::optional<PureFunction> function = PureFunctionOf(name, own);
    return function && function->broadcasts;
  };
  if (op != kFusedOp) return broadcasts(op, attrs);
  const std::vector<std::string>& members = attrs["ops"].AsStrings();
  const std::vector<Attrs> own = AttrsOfMembers(attrs, members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    const bool is_unary = own[i]["operands"].list_size() == 1;
    if (!is_unary && !broadcasts(members[i], own[i])) return false;
  }
  return true;
}

RowRule RowRuleOf(std::string_view op, const Attrs& attrs) {
  using enum RowRule;
  static const auto& rules = *new std::map<std::string_view, RowRule>{
      {kFusedOp, kBroadcasts},
      {"AddN", kBroadcasts},
      {"BatchMatMul", kBroadcasts},
      {"BatchMatMulV2", kBroadcasts},
      {"Cast", kBroadcasts},
      {"Select", kSelects},
      {"AvgPool", kFirstOperand},
      {"BiasAdd", kFirstOperand},
      {"LogSoftmax", kFirstOperand},
      {"MaxPool", kFirstOperand},
      {"Softmax", kFirstOperand},
      {"MaxPoolGrad", kAllOperands},
      {"ConcatV2", kAlongAxes},
      {"GatherV2", kAlongAxes},
      {"Max", kAlongAxes},
      {"Mean", kAlongAxes},
      {"Min", kAlongAxes},
      {"Pack", kAlongAxes},
      {"Split", kAlongAxes},
      {"SplitV", kAlongAxes},
      {"Sum", kAlongAxes},
      {"Tile", kAlongAxes},
      {"Transpose", kAlongAxes},
      {"Unpack", kAlongAxes},
      {"ExpandDims", kReshapes},
      {"Reshape", kReshapes},
      {"Squeeze", kReshapes},
      {"BroadcastTo", kStretches},
      {"Fill", kStretches},
      {kTransposedProductOp, kOwn},
      {kLayerOp, kOwn},
      {"MatMul", kMultiplies},
      {"SoftmaxCrossEntropyWithLogits", kAllOperands},
      {"SparseSoftmaxCrossEntropyWithLogits", kAllOperands},
      {"BiasAddGrad", kSums},
  };
  if (const auto found = rules.find(op); found != rules.end()) return found->second;
  return PureFunctionOf(op, attrs) ? kBroadcasts : kNone;
}

RowCut CutIntoRows(RowRule rule, const BoundKernel& kernel, std::span<Token> operands) {
  if (rule == RowRule::kOwn) {
    return static_cast<const CutsOwnRows*>(kernel.kernel())->CutRows(operands);
  }
  const OpDefinition& op = kernel.op();
  std::vector<Token> outputs(kernel.node().types.outputs.size());
  RowCut cut = {op.name == kFusedOp
                    ? ShapesOfFused(kernel.node().attrs, operands)
                    : PredictOutputShapes(op, KernelContext(kernel.node(), operands, outputs)),
                std::vector<bool>(operands.size(), rule == RowRule::kAllOperands)};
  const bool multiplies = op.name.starts_with("BatchMatMul");
  const int least_rank = multiplies ? 3 : rule == RowRule::kFirstOperand ? 2 : 1;
  const auto has_rows = [&](const Shape& shape) {
    return shape.rank() >= least_rank && shape.num_elements() > 0;
  };
  if (cut.shapes.empty() || !std::ranges::all_of(cut.shapes, has_rows)) return {};
  const Shape& shape = cut.shapes[0];
  const auto cut_if_whole = [&](size_t i) {
    const Tensor& operand = operands[i].tensor;
    cut.cuts[i] = operand.rank() == shape.rank() && operand.dim(0) == shape.dim(0);
  };
  switch (rule) {
    case RowRule::kNone:
    case RowRule::kOwn:
      return {};
    case RowRule::kMultiplies:
      if (!CutProduct(kernel.node().attrs, operands, cut)) return {};
      break;
    case RowRule::kSums:
      cut.cuts[0] = cut.sums = true;
      break;
    case RowRule::kBroadcasts:
    case RowRule::kSelects:
      for (size_t i = 0; i < operands.size(); ++i) cut_if_whole(i);
      if (rule == RowRule::kSelects) cut.cuts[0] = operands[0].tensor.rank() > 0;
      break;
    case RowRule::kFirstOperand:
    case RowRule::kReshapes:
      cut.cuts[0] = true;
      break;
    case RowRule::kAllOperands:
      if (op.name == "SoftmaxCrossEntropyWithLogits" &&
          operands[0].tensor.shape() != operands[1].tensor.shape())
        return {};
      break;
    case RowRule::kAlongAxes:
      if (CutAlongAxes(kernel, operands, shape.rank(), cut.cuts)) break;
      if (op.name != "Sum") return {};
      cut.sums = true;
      break;
    case RowRule::kStretches:
      if (op.name == "BroadcastTo") cut_if_whole(0);
  }
  // Narrower types would be rounded once for each part.
  if (cut.sums && (SizeOf(operands[0].tensor.dtype()) < sizeof(float) ||
                   shape.num_elements() > kMaxCachedWeights)) {
    return {};
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (cut.cuts[i] && (operands[i].tensor.rank() == 0 || operands[i].tensor.size() == 0))
      return {};
  }
  cut.only_stretches = op.name == "BroadcastTo" ||
                       (op.name == "Tile" && StretchesTo(operands[0].tensor.shape(), shape));
  return cut;
}

}  // namespace shoal
