// Rules for the ops that treat each element alone.

#include <algorithm>

#include "data/batching/rules.h"

namespace shoal::data {
namespace {

bool IsRagged(const Column& column) { return column.form() == Column::Form::kRagged; }

bool IsSharedScalar(const Column& column) {
  return column.form() == Column::Form::kSame && column.tensor().rank() == 0;
}

Columns AllRagged(std::vector<Tensor> tensors, const Column::Splits& splits) {
  Columns columns;
  for (Tensor& tensor : tensors) {
    Require(tensor.rank() > 0 && tensor.dim(0) == splits->back());
    columns.push_back(Column::Ragged(std::move(tensor), splits));
  }
  return columns;
}

Columns StackedOutputs(const NodeOnRows& node, std::vector<Tensor> inputs) {
  std::vector<Tensor> outputs = node.RunKernel(std::move(inputs));
  for (const Tensor& output : outputs) Require(output.rank() > 0 && output.dim(0) == node.rows());
  return AllStacked(std::move(outputs));
}

// Each input is a scalar for all rows, or has the shape that the others have in each row.
Columns OnEqualShapes(const NodeOnRows& node) {
  const Column* model = nullptr;
  std::vector<Tensor> inputs;
  Shape shape;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Column& input = node.input(i);
    const bool is_as_is = IsSharedScalar(input) || IsRagged(input);
    inputs.push_back(is_as_is ? input.tensor() : node.Stacked(i));
    if (IsSharedScalar(input)) continue;
    if (model == nullptr) {
      model = &input;
      shape = inputs.back().shape();
    }
    Require(inputs.back().shape() == shape && IsRagged(input) == IsRagged(*model));
    Require(!IsRagged(input) || *input.splits() == *model->splits());
  }
  if (!IsRagged(*model)) return StackedOutputs(node, std::move(inputs));
  return AllRagged(node.RunKernel(std::move(inputs)), model->splits());
}

// A scalar in each row becomes the vector that chooses whole rows.
Columns OnSelect(const NodeOnRows& node) {
  if (IsRagged(node.input(0))) return OnEqualShapes(node);
  std::vector<Tensor> inputs = {node.Stacked(0), node.Stacked(1), node.Stacked(2)};
  return StackedOutputs(node, std::move(inputs));
}

template <int kIndex>
Columns OnElements(const NodeOnRows& node) {
  return OnElementsOf(node, kIndex);
}

// The new axis of an empty row would be as long as that of the others.
Columns OnDecodeRaw(const NodeOnRows& node) {
  return StackedOutputs(node, node.InputsWith(0, node.Stacked(0)));
}

Columns OnOneHot(const NodeOnRows& node) {
  Require(node.attrs()["axis"].AsInt() == -1);
  return OnElementsOf(node, 0);
}

Columns OnAssert(const NodeOnRows& node) {
  const Tensor conditions = node.Stacked(0);
  Require(conditions.rank() == 1 && std::ranges::count(conditions.values<bool>(), false) == 0);
  return {};
}

constexpr NamedRule kElementRules[] = {
    {"Add", OnBroadcastElements},
    {"AddN", OnEqualShapes},
    {"AsString", OnElements<0>},
    {"Assert", OnAssert},
    {"Bucketize", OnElements<0>},
    {"Cast", OnElements<0>},
    {"ClipByValue", OnEqualShapes},
    {"DecodeCSV", OnElements<0>},
    {"DecodeRaw", OnDecodeRaw},
    {"Equal", OnBroadcastElements},
    {"LookupTableFindV2", OnElements<1>},
    {"NotEqual", OnBroadcastElements},
    {"OneHot", OnOneHot},
    {"OnesLike", OnElements<0>},
    {"RegexReplace", OnElements<0>},
    {"Select", OnSelect},
    {"SelectV2", OnBroadcastElements},
    {"StaticRegexFullMatch", OnElements<0>},
    {"StaticRegexReplace", OnElements<0>},
    {"StopGradient", OnElements<0>},
    {"StringJoin", OnEqualShapes},
    {"StringLength", OnElements<0>},
    {"StringLower", OnElements<0>},
    {"StringStrip", OnElements<0>},
    {"StringToHashBucket", OnElements<0>},
    {"StringToHashBucketFast", OnElements<0>},
    {"StringToHashBucketStrong", OnElements<0>},
    {"StringToNumber", OnElements<0>},
    {"StringUpper", OnElements<0>},
    {"Substr", OnEqualShapes},
    {"ZerosLike", OnElements<0>},
};

}  // namespace

std::span<const NamedRule> ElementRules() { return kElementRules; }

Columns OnBroadcastElements(const NodeOnRows& node) {
  int row_rank = 0;
  std::vector<Tensor> inputs;
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (IsRagged(node.input(i))) return OnEqualShapes(node);
    const bool is_shared = node.input(i).form() == Column::Form::kSame;
    inputs.push_back(is_shared ? node.input(i).tensor() : node.Stacked(i));
    row_rank = std::max(row_rank, inputs.back().rank() - (is_shared ? 0 : 1));
  }
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (node.input(i).form() == Column::Form::kSame) continue;
    Shape shape = inputs[i].shape();
    while (shape.rank() <= row_rank) shape.Insert(1, 1);
    inputs[i] = inputs[i].Reshaped(std::move(shape));
  }
  return StackedOutputs(node, std::move(inputs));
}

Columns OnElementsOf(const NodeOnRows& node, int index) {
  const Column& input = node.input(index);
  if (!IsRagged(input)) return StackedOutputs(node, node.InputsWith(index, node.Stacked(index)));
  return AllRagged(node.RunKernel(node.InputsWith(index, input.tensor())), input.splits());
}

}  // namespace shoal::data
