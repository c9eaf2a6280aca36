#include "kernel/bound_kernel.h"

#include <algorithm>
#include <array>

#include "tensor/string_arena.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

class RunTimeShapes final : public ShapeContext {
 public:
  explicit RunTimeShapes(const KernelContext& context) : context_(context) {
    const size_t count = context.num_outputs();
    if (count > few_.size()) many_.resize(count);
    outputs_ = count > few_.size() ? std::span(many_) : std::span(few_).first(count);
    for (PartialShape& shape : outputs_) shape = PartialShape::Unknown();
  }

  std::span<const PartialShape> outputs() const { return outputs_; }

  const Attrs& attrs() const override { return context_.attrs(); }
  int num_inputs() const override { return context_.num_inputs(); }
  int num_outputs() const override { return context_.num_outputs(); }
  PartialShape input(int index) const override {
    const Tensor& tensor = context_.input(index);
    return tensor.has_value() ? PartialShape(tensor.shape()) : PartialShape::Unknown();
  }
  const Tensor* value(int index) override {
    const Tensor& tensor = context_.input(index);
    return tensor.has_value() ? &tensor : nullptr;
  }
  Result<PartialShape> ValueAsShape(int index) override {
    return PartialShapeFromTensor(context_.input(index));
  }
  void set_output(int index, PartialShape shape) override { outputs_[index] = std::move(shape); }

 private:
  const KernelContext& context_;
  std::array<PartialShape, 2> few_;
  std::vector<PartialShape> many_;
  std::span<PartialShape> outputs_;
};

// What the costliest string of a tensor weighs in elements, or more. An op may repeat any one.
double WeightOfLongest(const Tensor& strings) {
  constexpr int64_t kMaxScanned = 1024;
  constexpr double kBytesPerElement = 4;
  constexpr double kEmptyWeight = 8;
  size_t longest = StringArena::OutsideBytes(strings);
  if (longest != 0 && strings.size() <= kMaxScanned) {
    longest = 0;
    for (const TensorString& text : strings.strings()) longest = std::max(longest, text.size());
  }
  return kEmptyWeight + static_cast<double>(longest) / kBytesPerElement;
}

bool HasEdgeOf(const std::vector<EdgeType>& edges, TypeSet types) {
  return std::ranges::any_of(edges, [&](EdgeType edge) { return types.Has(edge.dtype); });
}

}  // namespace

bool BoundKernel::HasStrings(const Signature& types) {
  return HasEdgeOf(types.inputs, {DType::kString}) || HasEdgeOf(types.outputs, {DType::kString});
}

int64_t BoundKernel::CostWithStrings(const KernelContext& context) const {
  const bool has_rule = op_.cost_rule != nullptr;
  const int64_t by_rule = has_rule ? CostByRule(context) : 0;
  if (has_rule && by_rule == 0) return 0;
  // Strings that are gathered from a variable, a queue or a list may have any length.
  if (has_rule && HasEdgeOf(node_.types.inputs, {DType::kResource, kVariantType})) {
    return std::max(by_rule, kSlowCost + 1);
  }
  double weight = 1;
  double strings = 0;
  double others = 0;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const Tensor& input = context.input(i);
    const bool is_text = input.dtype() == DType::kString;
    if (is_text) weight = std::max(weight, WeightOfLongest(input));
    (is_text ? strings : others) += static_cast<double>(input.size());
  }
  if (!has_rule && strings > 0 && context.num_outputs() > 0) {
    // Broadcasting and padding make more strings than they are given.
    const PartialShape shape = PredictOutputShape(op_, context);
    double made = 1;
    for (const int64_t size : shape.dims()) made *= static_cast<double>(size);
    if (shape.IsFullyKnown()) strings = std::max(strings, made);
  }
  const double cost = has_rule ? static_cast<double>(by_rule) * weight : others + strings * weight;
  return static_cast<int64_t>(std::min(0x1p62, cost));
}

Result<std::shared_ptr<BoundKernel>> BoundKernel::Create(const OpDefinition& op,
                                                         KernelNode node) try {
  std::shared_ptr<BoundKernel> bound(new BoundKernel(op, std::move(node)));
  if (op.kernel_factory) {
    SHOAL_ASSIGN_OR_RETURN(bound->kernel_, op.kernel_factory(bound->node_));
    // This is all that such a kernel does.
    if (bound->FixedVariable() != nullptr) op.has_run = true;
  } else if (op.kernel_function == nullptr) {
    return Unimplemented("Shoal cannot run ", op.name, " ops");
  }
  return bound;
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

Status BoundKernel::Run(KernelContext& context) const try {
  if (!op_.has_run.load(std::memory_order_relaxed)) op_.has_run = true;
  return runs_rule_ ? CheckShapesAndCompute(context) : Compute(context);
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

Status BoundKernel::CheckShapesAndCompute(KernelContext& context) const {
  RunTimeShapes shapes(context);
  SHOAL_RETURN_IF_ERROR(op_.shape_rule(shapes));
  context.shapes_ = shapes.outputs();
  return Compute(context);
}

int64_t BoundKernel::CostByRule(const KernelContext& context) const try {
  return op_.cost_rule(context);
} catch (const std::exception&) {
  return 0;  // The inputs are malformed, and the shape rule will say how.
}

Status BoundKernel::WrongOutput(size_t index, DType dtype) const {
  return Internal("output ", index, " should be ", node_.types.outputs[index], ", but is ", dtype);
}

std::vector<Shape> PredictOutputShapes(const OpDefinition& op, const KernelContext& context) try {
  RunTimeShapes shapes(context);
  if (op.shape_rule == nullptr || !op.shape_rule(shapes).ok()) return {};
  std::vector<Shape> known;
  for (const PartialShape& shape : shapes.outputs()) {
    if (!shape.IsFullyKnown()) return {};
    known.push_back(shape.ToShape());
  }
  return known;
} catch (const Error&) {
  return {};
}

PartialShape PredictOutputShape(const OpDefinition& op, const KernelContext& context) try {
  RunTimeShapes shapes(context);
  return op.shape_rule != nullptr && op.shape_rule(shapes).ok() ? shapes.outputs()[0]
                                                                : PartialShape::Unknown();
} catch (const Error&) {
  return PartialShape::Unknown();
}

Result<std::vector<Tensor>> EvaluateOp(const OpDefinition& op, Attrs attrs,
                                       std::vector<Tensor> inputs) {
  if (op.is_stateful || op.role != OpRole::kOrdinary)
    return InvalidArgument(op.name, " runs only in a step");
  SHOAL_ASSIGN_OR_RETURN(Signature types, ResolveSignature(op, attrs));
  std::vector<EdgeType> given;
  std::vector<Token> in;
  for (Tensor& input : inputs) {
    if (input.dtype() == DType::kResource) return InvalidArgument("resources exist only in a step");
    given.push_back({input.dtype()});
    in.push_back({std::move(input)});
  }
  if (given != types.inputs) {
    return InvalidArgument(op.name, " takes (", StrJoin(types.inputs), "), not (", StrJoin(given),
                           ")");
  }
  std::vector<Token> out(types.outputs.size());
  SHOAL_ASSIGN_OR_RETURN(const auto kernel,
                         BoundKernel::Create(op, {op.name, std::move(attrs), std::move(types)}));
  KernelContext context(kernel->node(), in, out);
  SHOAL_RETURN_IF_ERROR(kernel->Run(context));
  std::vector<Tensor> outputs;
  outputs.reserve(out.size());
  for (Token& token : out) outputs.push_back(std::move(token.tensor));
  return outputs;
}

}  // namespace shoal
