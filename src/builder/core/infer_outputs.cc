#include <algorithm>
#include <forward_list>
#include <limits>

#include "builder/core/inference.h"
#include "tensor/elements.h"

namespace shoal {
namespace builder {
namespace {

// Constants are worked out for the sake of shapes, so only small ones and shallow expressions are.
constexpr int64_t kMaxConstantSize = 1024;
constexpr int kMaxDepth = 100;
// Stands for an unknown element in a partly known vector of integers.
constexpr int32_t kHole = std::numeric_limits<int32_t>::min();

bool HasHoles(const Tensor& value) {
  for (int64_t i = 0; i < value.size(); ++i) {
    if (IndexAt(value, i) == kHole) return true;
  }
  return false;
}

Tensor IndexTensor(DType dtype, Shape shape, std::span<const int64_t> values) {
  Tensor tensor(dtype, std::move(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    if (dtype == DType::kInt64) {
      tensor.mutable_data<int64_t>()[i] = values[i];
    } else {
      const bool fits = values[i] == static_cast<int32_t>(values[i]);
      tensor.mutable_data<int32_t>()[i] = fits ? static_cast<int32_t>(values[i]) : kHole;
    }
  }
  return tensor;
}

bool MeasuresShape(const NodeState& node) {
  const std::string& op = node.op->name;
  return node.op->reads_only_shapes &&
         (op == "Shape" || op == "ShapeN" || op == "Size" || op == "Rank" || op == "VariableShape");
}

// For an op that only moves integers around: how many inputs, from the first, it moves. Else 0.
size_t MovedInputs(const NodeState& node) {
  const std::string& op = node.op->name;
  if (node.outputs.empty() || !kIndexTypes.Has(node.outputs[0].type.dtype)) return 0;
  if (op == "Pack") return node.inputs.size();
  if (op == "ConcatV2") return node.inputs.size() - 1;
  if (op == "Cast") return kIndexTypes.Has(node.inputs[0].dtype()) ? 1 : 0;
  for (const char* mover :
       {"StridedSlice", "Slice", "GatherV2", "Unpack", "Reshape", "ExpandDims", "Squeeze"}) {
    if (op == mover) return 1;
  }
  return 0;
}

// The tensor that `output` merely passes on, or null.
Output Forwarded(const Output& output) {
  const NodeState& node = NodeOf(output);
  if (node.repeats) return node.repeats;
  const bool is_identity =
      node.op->role == OpRole::kIdentity && node.op->name != "PlaceholderWithDefault";
  return is_identity ? node.inputs[0] : Output();
}

// What Shape, Size or Rank gives, with holes; no value if not even its length is known.
Tensor Measure(const Output& output) {
  const NodeState& node = NodeOf(output);
  PartialShape shape = node.inputs[output.index()].shape();
  if (node.op->name == "VariableShape") {
    const std::vector<PartialShape> held = HandleShapes(node.inputs[0]);
    shape = held.empty() ? PartialShape::Unknown() : held[0];
  }
  if (!shape.has_rank()) return {};
  std::vector<int64_t> values(shape.dims().begin(), shape.dims().end());
  const bool is_scalar = node.op->name == "Size" || node.op->name == "Rank";
  if (is_scalar) values = {node.op->name == "Size" ? shape.num_elements() : shape.rank()};
  std::replace(values.begin(), values.end(), kUnknownDim, int64_t{kHole});
  return IndexTensor(output.dtype(), is_scalar ? Shape() : Shape{shape.rank()}, values);
}

// Works out values for one question, visiting each tensor once.
class Evaluator {
 public:
  // No value if any element is unknown.
  Tensor Whole(const Output& output) {
    const Found found = Visit(output);
    return found.has_holes ? Tensor() : found.value;
  }

  // For integers: holes where elements are unknown, and no value if their count is.
  Tensor Partial(const Output& output) {
    if (Found found = Visit(output); found.value.has_value()) return std::move(found.value);
    const PartialShape shape = output.shape();
    if (!shape.IsFullyKnown() || shape.num_elements() > kMaxConstantSize) return {};
    return IndexTensor(output.dtype(), shape.ToShape(),
                       std::vector<int64_t>(shape.num_elements(), kHole));
  }

 private:
  struct Found {
    Tensor value;
    bool has_holes = false;
  };

  Found Visit(const Output& output) {
    const NodeState& node = NodeOf(output);
    if (node.op->role == OpRole::kConst) return {node.attrs["value"].AsTensor()};
    if ((!node.may_be_constant && !node.repeats) || depth_ == kMaxDepth) return {};
    {
      const std::lock_guard lock(node.graph->mutex);
      if (const Tensor& known = StateOf(output).constant; known.has_value()) return {known};
    }
    if (const auto seen = incomplete_.find(output); seen != incomplete_.end()) return seen->second;
    ++depth_;
    Found found = Compute(output);
    --depth_;
    if (found.value.has_value() && !found.has_holes) {
      const std::lock_guard lock(node.graph->mutex);
      StateOf(output).constant = found.value;
    } else {
      incomplete_.emplace(output, found);
    }
    return found;
  }

  Found Compute(const Output& output) {
    const NodeState& node = NodeOf(output);
    if (const Output source = Forwarded(output)) return Visit(source);
    if (MeasuresShape(node)) return WithHoles(Measure(output));
    for (const Output& sibling : output.op().outputs()) {
      if (sibling.shape().num_elements() > kMaxConstantSize) return {};
    }
    const size_t moved = MovedInputs(node);
    std::vector<Tensor> inputs;
    for (const Output& input : node.inputs) {
      inputs.push_back(inputs.size() < moved ? Partial(input) : Whole(input));
      if (!inputs.back().has_value() || inputs.back().size() > kMaxConstantSize) return {};
    }
    // An op that fails here will fail in the step, which is where to report it.
    Result<std::vector<Tensor>> results = EvaluateOp(*node.op, node.attrs, std::move(inputs));
    if (!results.ok()) return {};
    Tensor& result = (*results)[output.index()];
    return moved > 0 ? WithHoles(std::move(result)) : Found{std::move(result)};
  }

  static Found WithHoles(Tensor value) {
    const bool has_holes = value.has_value() && HasHoles(value);
    return {std::move(value), has_holes};
  }

  int depth_ = 0;
  absl::flat_hash_map<Output, Found, std::hash<Output>> incomplete_;
};

Result<PartialShape> ReadAsShape(const Output& output) {
  const PartialShape own = output.shape();
  if (!kIndexTypes.Has(output.dtype()) || (own.has_rank() && own.rank() != 1)) {
    return InvalidArgument("a shape must be a vector of integers, not ", output.dtype(), own);
  }
  const Tensor partial = Evaluator().Partial(output);
  if (!partial.has_value()) return PartialShape::Unknown();
  std::vector<int64_t> dims = Indices(partial);
  std::replace(dims.begin(), dims.end(), int64_t{kHole}, kUnknownDim);
  return PartialShapeFromTensor(Tensor::Of<int64_t>(partial.shape(), dims));
}

class BuildTimeShapes final : public ShapeContext {
 public:
  explicit BuildTimeShapes(NodeState& node) : node_(node) {}

  const Attrs& attrs() const override { return node_.attrs; }
  int num_inputs() const override { return static_cast<int>(node_.inputs.size()); }
  int num_outputs() const override { return static_cast<int>(node_.outputs.size()); }
  PartialShape input(int index) const override { return node_.inputs[index].shape(); }
  const Tensor* value(int index) override {
    std::optional<Tensor> value = ConstantValue(node_.inputs[index]);
    return value ? &values_.emplace_front(*std::move(value)) : nullptr;
  }
  Result<PartialShape> ValueAsShape(int index) override { return ReadAsShape(node_.inputs[index]); }
  void set_output(int index, PartialShape shape) override {
    node_.outputs[index].shape = std::move(shape);
  }
  std::vector<PartialShape> handle_shapes(int input) const override {
    return HandleShapes(node_.inputs[input]);
  }
  void set_handle_shapes(int output, const std::vector<PartialShape>& shapes) override {
    node_.outputs[output].handle_shapes = shapes;
  }

 private:
  NodeState& node_;
  std::forward_list<Tensor> values_;
};

bool MayBeConstant(const NodeState& node) {
  if (node.op->role == OpRole::kConst || MeasuresShape(node) || MovedInputs(node) > 0) return true;
  if (node.op->is_stateful || node.op->waits_for_files || node.inputs.empty()) return false;
  if (node.op->role != OpRole::kOrdinary && node.op->role != OpRole::kIdentity) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [](const Output& input) {
    return NodeOf(input).may_be_constant || NodeOf(input).repeats;
  });
}

}  // namespace

void InferOutputs(NodeState& node) {
  node.may_be_constant = MayBeConstant(node);
  node.follows_variable =
      node.op->is_variable || std::any_of(node.inputs.begin(), node.inputs.end(),
                                          [](auto& x) { return NodeOf(x).follows_variable; });
  if (node.op->shape_rule == nullptr) return;
  BuildTimeShapes context(node);
  const Status status = node.op->shape_rule(context);
  if (status.ok()) return;
  std::vector<PartialShape> shapes;
  for (const Output& input : node.inputs) shapes.push_back(input.shape());
  Refuse(status.message(), shapes.empty() ? "" : StrCat("; input shapes: ", StrJoin(shapes)));
}

}  // namespace builder

std::optional<Tensor> ConstantValue(const Output& output) {
  Tensor value = builder::Evaluator().Whole(output);
  if (!value.has_value()) return std::nullopt;
  return value;
}

PartialShape ConstantValueAsShape(const Output& output) {
  return builder::ReadAsShape(output).ValueOrThrow();
}

}  // namespace shoal
