// Rules for the ops that name axes, each of which is one further on when the rows are stacked.

#include "data/batching/rules.h"
#include "kernel/array_shapes.h"
#include "tensor/elements.h"

namespace shoal::data {
namespace {

// `axis` of a tensor of that rank, in a stack of such tensors.
int64_t StackedAxis(int64_t axis, int rank) { return NormalizeAxis(axis, rank).ValueOrThrow() + 1; }

Tensor StackedAxes(const Tensor& axes, int rank) {
  std::vector<int64_t> values = Indices(axes);
  for (int64_t& axis : values) axis = StackedAxis(axis, rank);
  return IndexTensor(axes.dtype(), axes.shape(), values);
}

Tensor WithFirst(int64_t first, const Tensor& vector) {
  Require(vector.rank() == 1);
  std::vector<int64_t> values = Indices(vector);
  values.insert(values.begin(), first);
  return IndexVector(vector.dtype(), values);
}

Columns OnShapeAlone(const NodeOnRows& node) {
  Require(node.input(0).form() == Column::Form::kStacked);
  return {Column::Same(node.RunOnRow(0)[0])};
}

Columns OnReshape(const NodeOnRows& node) {
  const Tensor rows = node.Stacked(0);
  Shape shape = node.RunKernel(node.InputsWith(0, node.input(0).Row(0)))[0].shape();
  shape.Insert(0, node.rows());
  return {Column::Stacked(rows.Reshaped(std::move(shape)))};
}

Columns OnPack(const NodeOnRows& node) {
  std::vector<Tensor> inputs(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) inputs[i] = node.Stacked(i);
  const int64_t axis = StackedAxis(node.attrs()["axis"].AsInt(), inputs[0].rank());
  return AllStacked(node.RunKernel(std::move(inputs), {{"axis", axis}}));
}

Columns OnUnpack(const NodeOnRows& node) {
  Tensor rows = node.Stacked(0);
  const int64_t axis = StackedAxis(node.attrs()["axis"].AsInt(), rows.rank() - 1);
  return AllStacked(node.RunKernel({std::move(rows)}, {{"axis", axis}}));
}

Columns OnConcat(const NodeOnRows& node) {
  const int last = node.num_inputs() - 1;
  std::vector<Tensor> inputs(node.num_inputs());
  for (int i = 0; i < last; ++i) inputs[i] = node.Stacked(i);
  inputs[last] = StackedAxes(node.Uniform(last), inputs[0].rank() - 1);
  return AllStacked(node.RunKernel(std::move(inputs)));
}

template <int kValues, int kAxes>
Columns OnAxes(const NodeOnRows& node) {
  std::vector<Tensor> inputs = node.InputsWith(kValues, node.Stacked(kValues));
  inputs[kAxes] = StackedAxes(inputs[kAxes], inputs[kValues].rank() - 1);
  return AllStacked(node.RunKernel(std::move(inputs)));
}

Columns OnSlice(const NodeOnRows& node) {
  return AllStacked(node.RunKernel(
      {node.Stacked(0), WithFirst(0, node.Uniform(1)), WithFirst(-1, node.Uniform(2))}));
}

Columns OnStridedSlice(const NodeOnRows& node) {
  constexpr int64_t kMaxMaskedAxes = 30;
  Require(node.Uniform(1).size() < kMaxMaskedAxes);
  const auto shifted = [&](const char* mask, int64_t first) {
    const int64_t bits = node.attrs()[mask].AsInt() & ((1 << kMaxMaskedAxes) - 1);
    return Attrs::Entry(mask, bits << 1 | first);
  };
  return AllStacked(
      node.RunKernel({node.Stacked(0), WithFirst(0, node.Uniform(1)), WithFirst(0, node.Uniform(2)),
                      WithFirst(1, node.Uniform(3))},
                     {shifted("begin_mask", 1), shifted("end_mask", 1), shifted("ellipsis_mask", 0),
                      shifted("new_axis_mask", 0), shifted("shrink_axis_mask", 0)}));
}

Columns OnGather(const NodeOnRows& node) {
  Require(node.attrs()["batch_dims"].AsInt() == 0);
  if (node.input(0).form() != Column::Form::kSame) return OnAxes<0, 2>(node);
  Require(Indices(node.Uniform(2)) == std::vector<int64_t>{0});
  return OnElementsOf(node, 1);
}

constexpr NamedRule kAxisRules[] = {
    {"All", OnAxes<0, 1>},     {"Any", OnAxes<0, 1>},
    {"ArgMax", OnAxes<0, 1>},  {"ArgMin", OnAxes<0, 1>},
    {"ConcatV2", OnConcat},    {"EnsureShape", OnReshape},
    {"ExpandDims", OnReshape}, {"GatherV2", OnGather},
    {"Max", OnAxes<0, 1>},     {"Mean", OnAxes<0, 1>},
    {"Min", OnAxes<0, 1>},     {"Pack", OnPack},
    {"Prod", OnAxes<0, 1>},    {"Rank", OnShapeAlone},
    {"Reshape", OnReshape},    {"Shape", OnShapeAlone},
    {"Size", OnShapeAlone},    {"Slice", OnSlice},
    {"Split", OnAxes<1, 0>},   {"SplitV", OnAxes<0, 2>},
    {"Squeeze", OnReshape},    {"StridedSlice", OnStridedSlice},
    {"Sum", OnAxes<0, 1>},     {"Unpack", OnUnpack},
};

}  // namespace

std::span<const NamedRule> AxisRules() { return kAxisRules; }

}  // namespace shoal::data
