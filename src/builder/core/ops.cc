#include "shoal/ops.h"

#include <algorithm>
#include <numeric>

#include "builder/core/state.h"
#include "tensor/elements.h"

namespace shoal::ops {
namespace {

using builder::Refuse;

// Larger filled tensors are made when the step runs, which keeps the graph small.
constexpr int64_t kMaxFilledConstant = 1000;

Name Or(Name name, Name fallback) { return name.empty() ? fallback : name; }

Graph GraphOf(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    if (input.output()) return input.output().graph();
  }
  Refuse("an op needs an Output among its operands, to know its graph");
}

Output Filled(const Graph& graph, const Input& shape, const Tensor& element, Name name) {
  const Scope named = graph.NameScope(name);
  const std::string whole_name = graph.name_scope();
  const std::optional<Tensor> dims =
      shape.output() ? std::nullopt : std::optional(shape.ValueAs(shape.dtype()));
  const PartialShape known =
      dims ? PartialShapeFromTensor(*dims).ValueOrThrow() : PartialShape::Unknown();
  if (known.IsFullyKnown() && known.num_elements() < kMaxFilledConstant) {
    Tensor value(element.dtype(), known.ToShape());
    for (int64_t i = 0; i < value.size(); ++i) CopyElements(element, 0, value, i, 1);
    return Constant(graph, value, value.dtype(), whole_name);
  }
  const Output sizes = Constant(graph, shape, DType::kInvalid, "shape_as_tensor");
  return Fill(sizes, Constant(graph, element), whole_name);
}

Output Slicing(const Output& x, const Input& begin, const Input& end, Attrs masks, Name name) {
  const Graph graph = x.graph();
  const Scope named = graph.NameScope(Or(name, "strided_slice"));
  const DType dtype = end.output() ? end.dtype() : begin.dtype();
  const auto as_vector = [&](const Input& bound) {
    if (bound.output()) return Stack({bound}, 0, "stack");
    return Constant(graph, bound.ValueAs(dtype).Reshaped({1}), dtype, "stack");
  };
  return Apply("StridedSlice", {x, as_vector(begin), as_vector(end), as_vector(1)},
               std::move(masks), graph.name_scope());
}

}  // namespace

Operation AddOp(std::string_view op, const std::vector<Input>& inputs, Attrs attrs, Name name) {
  return GraphOf(inputs).AddOp(op, inputs, std::move(attrs), name);
}

Output Apply(std::string_view op, const std::vector<Input>& inputs, Attrs attrs, Name name) {
  return AddOp(op, inputs, std::move(attrs), name).output();
}

Output Constant(const Graph& graph, const Input& value, DType dtype, Name name) {
  if (dtype == DType::kInvalid) dtype = value.dtype();
  if (!value.output()) {
    return graph.AddOp("Const", {}, {{"dtype", dtype}, {"value", value.ValueAs(dtype)}}, name)
        .output();
  }
  if (value.dtype() != dtype) {
    builder::RefuseType("expected ", dtype, ", but '", value.output().name(), "' is ",
                        value.dtype());
  }
  return value.output();
}

Output ConstantLike(const Output& like, const Input& value, Name name) {
  return Constant(like.graph(), value, like.dtype(), name);
}

Output Placeholder(const Graph& graph, DType dtype, PartialShape shape, Name name) {
  return graph.AddOp("Placeholder", {}, {{"dtype", dtype}, {"shape", std::move(shape)}}, name)
      .output();
}

Output Zeros(const Graph& graph, const Input& shape, DType dtype, Name name) {
  return Filled(graph, shape, Tensor::Zeros(dtype, {}), Or(name, "zeros"));
}

Output Ones(const Graph& graph, const Input& shape, DType dtype, Name name) {
  const Tensor one = dtype == DType::kBool ? Tensor::Scalar(true) : Input(1).ValueAs(dtype);
  return Filled(graph, shape, one, Or(name, "ones"));
}

Output ZerosLike(const Output& x, Name name) {
  const PartialShape shape = x.shape();
  name = Or(name, "zeros_like");
  if (shape.IsFullyKnown()) return Zeros(x.graph(), shape.ToShape(), x.dtype(), name);
  return Zeros(x.graph(), ShapeOf(x), x.dtype(), name);
}

Output OnesLike(const Output& x, Name name) {
  const PartialShape shape = x.shape();
  name = Or(name, "ones_like");
  if (shape.IsFullyKnown()) return Ones(x.graph(), shape.ToShape(), x.dtype(), name);
  return Ones(x.graph(), ShapeOf(x), x.dtype(), name);
}

Output Fill(const Input& shape, const Input& value, Name name) {
  return Apply("Fill", {shape, value}, {}, name);
}

Output Range(const Input& start, const Input& limit, const Input& delta, Name name) {
  return Apply("Range", {start, limit, delta}, {}, Or(name, "range"));
}

Operation NoOp(const Graph& graph, Name name) { return graph.AddOp("NoOp", {}, {}, name); }

Operation Group(const Graph& graph, const std::vector<Operation>& ops, Name name) {
  // If they all ask for one device so does the group, which then involves no other task.
  const bool share_device = !ops.empty() && std::all_of(ops.begin(), ops.end(), [&](auto& op) {
    return op.device() == ops[0].device();
  });
  const Scope beside = share_device ? graph.Device(ops[0].device()) : Scope();
  const Scope after = graph.ControlDependencies(ops);
  return NoOp(graph, Or(name, "group_deps"));
}

Output After(const std::vector<Operation>& ops, const Output& x, Name name) {
  const Graph graph = x.graph();
  const Scope beside = graph.ColocateWith(x.op(), true);
  const Scope after = graph.ControlDependencies(ops);
  return Identity(x, Or(name, "control_dependency"));
}

Operation Assert(const Output& condition, const std::vector<Input>& data, Name name) {
  std::vector<Input> inputs = {condition};
  inputs.insert(inputs.end(), data.begin(), data.end());
  return AddOp("Assert", inputs, {}, name);
}

Output ShapeOf(const Output& x, DType dtype, Name name) {
  const PartialShape shape = x.shape();
  if (shape.IsFullyKnown()) return Constant(x.graph(), shape.ToShape(), dtype, Or(name, "Shape"));
  return Apply("Shape", {x}, {{"out_type", dtype}}, name);
}

Output NumElements(const Output& x, DType dtype, Name name) {
  const PartialShape shape = x.shape();
  if (shape.IsFullyKnown())
    return Constant(x.graph(), shape.num_elements(), dtype, Or(name, "Size"));
  return Apply("Size", {x}, {{"out_type", dtype}}, name);
}

Output RankOf(const Output& x, Name name) {
  const PartialShape shape = x.shape();
  if (shape.has_rank()) return Constant(x.graph(), shape.rank(), DType::kInt32, Or(name, "Rank"));
  return Apply("Rank", {x}, {}, name);
}

Output Squeeze(const Input& x, std::vector<int64_t> axes, Name name) {
  return Apply("Squeeze", {x}, {{"squeeze_dims", std::move(axes)}}, name);
}

Output Concat(std::vector<Input> values, const Input& axis, Name name) {
  name = Or(name, "concat");
  if (values.size() == 1) return Apply("Identity", values, {}, name);
  values.push_back(axis);
  return Apply("ConcatV2", values, {}, name);
}

Output Stack(const std::vector<Input>& values, int axis, Name name) {
  return Apply("Pack", values, {{"axis", axis}}, Or(name, "stack"));
}

std::vector<Output> Unstack(const Output& x, int axis, Name name) {
  const PartialShape shape = x.shape();
  const int64_t count =
      shape.has_rank() ? shape.dim(NormalizeAxis(axis, shape.rank()).ValueOrThrow()) : kUnknownDim;
  if (count == kUnknownDim) Refuse("cannot unstack axis ", axis, " of shape ", shape);
  return AddOp("Unpack", {x}, {{"num", count}, {"axis", axis}}, Or(name, "unstack")).outputs();
}

std::vector<Output> Split(const Input& x, int count, const Input& axis, Name name) {
  return AddOp("Split", {axis, x}, {{"num_split", count}}, Or(name, "split")).outputs();
}

Output Slice(const Input& x, const Input& begin, const Input& size, Name name) {
  return Apply("Slice", {x, begin, size}, {}, name);
}

Output At(const Output& x, const Input& index, Name name) {
  // An axis that is dropped ignores its end.
  return Slicing(x, index, index, {{"shrink_axis_mask", 1}}, name);
}

Output Rows(const Output& x, const Input& begin, const Input& end, Name name) {
  return Slicing(x, begin, end, {}, name);
}

Output RowsFrom(const Output& x, const Input& begin, Name name) {
  return Slicing(x, begin, 0, {{"end_mask", 1}}, name);
}

Output Gather(const Input& params, const Input& indices, const Input& axis, Name name) {
  return Apply("GatherV2", {params, indices, axis}, {}, name);
}

Output Select(const Input& condition, const Input& x, const Input& y, Name name) {
  return Apply("SelectV2", {condition, x, y}, {}, name);
}

Output Cast(const Output& x, DType dtype, Name name) {
  return x.dtype() == dtype ? x : Apply("Cast", {x}, {{"DstT", dtype}}, name);
}

#define SHOAL_DEFINE_UNARY(Op) \
  Output Op(const Output& x, Name name) { return Apply(#Op, {x}, {}, name); }
SHOAL_DEFINE_UNARY(Identity)
SHOAL_DEFINE_UNARY(StopGradient)
SHOAL_DEFINE_UNARY(Neg)
SHOAL_DEFINE_UNARY(Abs)
SHOAL_DEFINE_UNARY(Sign)
SHOAL_DEFINE_UNARY(Square)
SHOAL_DEFINE_UNARY(Sqrt)
SHOAL_DEFINE_UNARY(Rsqrt)
SHOAL_DEFINE_UNARY(Reciprocal)
SHOAL_DEFINE_UNARY(Exp)
SHOAL_DEFINE_UNARY(Log)
SHOAL_DEFINE_UNARY(Floor)
SHOAL_DEFINE_UNARY(Tanh)
SHOAL_DEFINE_UNARY(Sigmoid)
SHOAL_DEFINE_UNARY(Relu)
SHOAL_DEFINE_UNARY(LogicalNot)
SHOAL_DEFINE_UNARY(Softmax)
#undef SHOAL_DEFINE_UNARY

namespace {

Output Binary(std::string_view op, const Input& x, const Input& y, Name name) {
  return Apply(op, {x, y}, {}, name);
}

Output Reduce(std::string_view op, const Output& x, const Input& axes, bool keep_dims, Name name) {
  return Apply(op, {x, axes}, {{"keep_dims", keep_dims}}, name);
}

}  // namespace

#define SHOAL_DEFINE_BINARY(Op) \
  Output Op(const Input& x, const Input& y, Name name) { return Binary(#Op, x, y, name); }
SHOAL_DEFINE_BINARY(Reshape)
SHOAL_DEFINE_BINARY(ExpandDims)
SHOAL_DEFINE_BINARY(Transpose)
SHOAL_DEFINE_BINARY(BroadcastTo)
SHOAL_DEFINE_BINARY(Tile)
SHOAL_DEFINE_BINARY(Sub)
SHOAL_DEFINE_BINARY(Mul)
SHOAL_DEFINE_BINARY(FloorDiv)
SHOAL_DEFINE_BINARY(FloorMod)
SHOAL_DEFINE_BINARY(Pow)
SHOAL_DEFINE_BINARY(Maximum)
SHOAL_DEFINE_BINARY(Minimum)
SHOAL_DEFINE_BINARY(Equal)
SHOAL_DEFINE_BINARY(NotEqual)
SHOAL_DEFINE_BINARY(Less)
SHOAL_DEFINE_BINARY(LessEqual)
SHOAL_DEFINE_BINARY(Greater)
SHOAL_DEFINE_BINARY(GreaterEqual)
SHOAL_DEFINE_BINARY(LogicalAnd)
SHOAL_DEFINE_BINARY(LogicalOr)
SHOAL_DEFINE_BINARY(BiasAdd)
#undef SHOAL_DEFINE_BINARY

Output Add(const Input& x, const Input& y, Name name) {
  const bool joins_text = (x.output() ? x : y).dtype() == DType::kString;
  return Binary(joins_text ? "Add" : "AddV2", x, y, Or(name, "Add"));
}

Output Div(const Input& x, const Input& y, Name name) {
  return Binary(IsInteger((x.output() ? x : y).dtype()) ? "FloorDiv" : "RealDiv", x, y, name);
}

Output AddN(const std::vector<Output>& terms, Name name) {
  if (terms.size() == 1) return name.empty() ? terms[0] : Identity(terms[0], name);
  return Apply("AddN", std::vector<Input>(terms.begin(), terms.end()), {}, name);
}

Output AllAxes(const Output& x) {
  const PartialShape shape = x.shape();
  if (!shape.has_rank()) return Range(0, RankOf(x));
  std::vector<int64_t> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Constant(x.graph(), axes, DType::kInt32);
}

#define SHOAL_DEFINE_REDUCTION(Op)                                           \
  Output Op(const Output& x, const Input& axes, bool keep_dims, Name name) { \
    return Reduce(#Op, x, axes, keep_dims, name);                            \
  }                                                                          \
  Output Op(const Output& x) {                                               \
    const Output scalar = Op(x, AllAxes(x));                                 \
    scalar.set_shape({});                                                    \
    return scalar;                                                           \
  }
SHOAL_DEFINE_REDUCTION(Sum)
SHOAL_DEFINE_REDUCTION(Mean)
SHOAL_DEFINE_REDUCTION(Prod)
SHOAL_DEFINE_REDUCTION(Max)
SHOAL_DEFINE_REDUCTION(Min)
#undef SHOAL_DEFINE_REDUCTION

Output ArgMax(const Output& x, const Input& axis, Name name) {
  return Binary("ArgMax", x, axis, name);
}

Output UnsortedSegmentSum(const Input& data, const Input& segment_ids, const Input& num_segments,
                          Name name) {
  return Apply("UnsortedSegmentSum", {data, segment_ids, num_segments}, {}, name);
}

Output MatMul(const Input& a, const Input& b, bool transpose_a, bool transpose_b, Name name) {
  return Apply("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}},
               name);
}

Output SparseSoftmaxCrossEntropy(const Input& logits, const Input& labels, Name name) {
  return Binary("SparseSoftmaxCrossEntropyWithLogits", logits, labels, name);
}

}  // namespace shoal::ops
