#include <algorithm>
#include <map>

#include "kernel/array_shapes.h"
#include "kernel/fused_node.h"
#include "kernel/map_elements.h"
#include "ops/fusion/families.h"
#include "ops/fusion/row_rules.h"
#include "ops/nn/convolution.h"
#include "simd/matmul.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Its members are a MatMul or a Conv2D, and then those of these that there are: a Reshape, the
// addition of a bias, and a Relu or a ReluGrad. Others may take the Shape of any of them.
class LayerKernel final : public CutsOwnRows {
 public:
  LayerKernel(const OpRegistry& ops, const KernelNode& node)
      : CutsOwnRows(ops, node),
        product_(members()[0]),
        types_(node.types.outputs),
        x_(InputOf(product_, 0)),
        weights_(InputOf(product_, 1)),
        convolves_(product_.op() == "Conv2D") {
    Require(convolves_ || product_.op() == "MatMul");
    std::map<int, Result> kinds;
    int last = product_.first_value;
    for (const Member& member : std::span(members()).subspan(1)) {
      if (member.op() == "Shape") {
        const bool is_of_product = member.operands[0] == product_.first_value;
        kinds[member.first_value] = is_of_product ? Result::kShapeOfProduct : Result::kShape;
        continue;
      }
      last = member.first_value;
      if (member.op() == "Relu") {
        rectifies_ = true;
      } else {
        int& input = member.op() == "Reshape" ? shape_ : member.op() == "ReluGrad" ? gate_ : bias_;
        input = InputOf(member, 1);
        broadcasts_ |= member.op().starts_with("Add");
      }
    }
    kinds[last] = Result::kValues;
    for (const int value : results()) {
      Require(kinds.contains(value));
      kinds_.push_back(kinds[value]);
    }
    for (const int input : {x_, weights_, bias_, gate_}) {
      Require(input == kNone || node.types.inputs[input].dtype == DType::kFloat32);
    }
  }

  RowCut CutRows(std::span<const Token> inputs) const override {
    if (convolves_ || product_.attrs()["transpose_a"].AsBool()) return {};
    const std::optional<Layout> layout =
        LayOut([&](int i) -> const Tensor& { return inputs[i].tensor; });
    const int64_t weights = inputs[weights_].tensor.size();
    // An input cannot be both cut and whole.
    const auto is_whole = [&](int input) { return input == weights_ || input == bias_; };
    if (!layout || weights > kMaxCachedWeights || is_whole(x_) ||
        (gate_ != kNone && is_whole(gate_)))
      return {};
    RowCut cut = {std::vector(kinds_.size(), layout->result), std::vector<bool>(inputs.size())};
    cut.cuts[x_] = true;
    if (gate_ != kNone) cut.cuts[gate_] = true;
    if (shape_ != kNone) cut.shape_operand = shape_;
    cut.weights = weights;
    for (size_t i = 0; i < kinds_.size(); ++i) cut.settled.push_back(ShapeOutput(i, *layout));
    return cut;
  }

 private:
  struct Layout {
    Shape product;
    Shape result;
  };
  enum class Result : uint8_t { kValues, kShape, kShapeOfProduct };

  static constexpr int kNone = -1;

  // The product's shape, if its operands fit.
  std::optional<Shape> ShapeOfProduct(const Tensor& x, const Tensor& weights) const {
    if (convolves_) return ChannelsLastConvolutionShape(product_.attrs(), x, weights);
    const int flip_a = product_.attrs()["transpose_a"].AsBool() ? 1 : 0;
    const int flip_b = product_.attrs()["transpose_b"].AsBool() ? 1 : 0;
    if (x.rank() != 2 || weights.rank() != 2 || x.dim(1 - flip_a) != weights.dim(flip_b)) return {};
    return Shape{x.dim(flip_a), weights.dim(1 - flip_b)};
  }

  // Applies the Reshape, if it leaves the last axis as it is.
  static bool Reshape(const Tensor& given, Shape& shape) {
    if (given.rank() != 1 || given.size() < 2) return false;
    std::vector<int64_t> sizes = Indices(given);
    if (sizes.back() != shape.dim(shape.rank() - 1)) return false;
    int64_t rest = shape.num_elements();
    const auto open = std::ranges::find(sizes, -1);
    for (auto size = sizes.begin(); size != sizes.end(); ++size) {
      if (size == open) continue;
      if (*size <= 0 || rest % *size != 0) return false;
      rest /= *size;
    }
    if (open != sizes.end()) *open = std::exchange(rest, 1);
    if (rest == 1) shape = Shape(sizes);
    return rest == 1;
  }

  bool IsBias(const Shape& bias, const Shape& shape) const {
    const int64_t width = shape.dim(shape.rank() - 1);
    return bias.rank() >= 1 && bias.rank() <= (broadcasts_ ? shape.rank() : 1) &&
           bias.dim(bias.rank() - 1) == width && bias.num_elements() == width;
  }

  // Empty if the members' own kernels must decide.
  std::optional<Layout> LayOut(FunctionRef<const Tensor&(int)> input) const try {
    if (input(x_).size() == 0 || input(weights_).size() == 0) return {};
    const std::optional<Shape> product = ShapeOfProduct(input(x_), input(weights_));
    if (!product || product->num_elements() == 0 || product->num_elements() > INT32_MAX) return {};
    Shape shape = *product;
    if ((shape_ != kNone && !Reshape(input(shape_), shape)) ||
        (bias_ != kNone && !IsBias(input(bias_).shape(), shape)) ||
        (gate_ != kNone && (convolves_ || input(gate_).shape() != shape))) {
      return {};
    }
    return Layout{*product, std::move(shape)};
  } catch (const Error&) {
    return {};  // The result is too large, as the product itself will say.
  }

  // No value for the output that is no shape.
  Tensor ShapeOutput(size_t output, const Layout& layout) const {
    if (kinds_[output] == Result::kValues) return {};
    const Shape& shape = kinds_[output] == Result::kShape ? layout.result : layout.product;
    return ConvertElements(Tensor::Vector<int64_t>(shape.dims()), types_[output].dtype);
  }

  bool TakeShortcut(KernelContext& context) const override {
    const std::optional<Layout> layout =
        LayOut([&](int i) -> const Tensor& { return context.input(i); });
    if (!layout) return false;
    const Tensor& x = context.input(x_);
    const Tensor& weights = context.input(weights_);
    const Shape& shape = layout->result;
    const auto values_of = [&](int input) {
      return input == kNone ? nullptr : context.input(input).data<float>();
    };
    const simd::Epilogue epilogue = {values_of(bias_), rectifies_, values_of(gate_)};
    for (int i = 0; i < context.num_outputs(); ++i) {
      if (kinds_[i] != Result::kValues) {
        context.SetOutput(i, ShapeOutput(i, *layout));
      } else if (convolves_) {
        context.SetOutput(i, Convolve(product_.attrs(), x, weights, epilogue).Reshaped(shape));
      } else {
        Multiply(x, weights, epilogue, context.Allocate(i, shape));
      }
    }
    return true;
  }

  void Multiply(const Tensor& x, const Tensor& weights, const simd::Epilogue& epilogue,
                Tensor& out) const {
    const int64_t width = out.dim(out.rank() - 1);
    const int64_t rows = out.size() / width;
    simd::Multiply(DType::kFloat32, {.a = {x.raw(), product_.attrs()["transpose_a"].AsBool()},
                                     .b = {weights.raw(), product_.attrs()["transpose_b"].AsBool()},
                                     .c = out.mutable_raw(),
                                     .m = rows,
                                     .n = width,
                                     .k = x.size() / rows,
                                     .epilogue = epilogue});
  }

  const Member& product_;
  // These are by output.
  const std::vector<EdgeType> types_;
  std::vector<Result> kinds_;
  // These are inputs.
  const int x_;
  const int weights_;
  int shape_ = kNone;
  int bias_ = kNone;
  int gate_ = kNone;
  const bool convolves_;
  bool rectifies_ = false;
  bool broadcasts_ = false;
};

// The product's operands come first. Each element of one meets up to an axis of the other.
int64_t LayerCost(const KernelContext& context) {
  const Tensor& weights = context.input(std::min(1, context.num_inputs() - 1));
  if (weights.rank() < 2) return 0;
  const int64_t widest =
      weights.size() / std::max<int64_t>(1, std::min(weights.dim(weights.rank() - 1),
                                                     weights.dim(weights.rank() - 2)));
  return std::min<int64_t>(context.input(0).size(), INT32_MAX) *
             std::min<int64_t>(widest, INT32_MAX) / 8 +
         weights.size();
}

}  // namespace

void DefineLayerOps(OpRegistry& ops) {
  DefineComposite<LayerKernel>(ops, kLayerOp,
                               "A product with its bias and its ReLU, or with a ReLU's gradient.")
      .Cost(LayerCost);
}

}  // namespace shoal
