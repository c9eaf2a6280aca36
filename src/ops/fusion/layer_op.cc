// The planner's op for a product and the nodes around it, which then cost no pass over memory.

#include <algorithm>

#include "kernel/fused_node.h"
#include "ops/fusion/families.h"
#include "ops/fusion/layer_layout.h"
#include "ops/fusion/row_rules.h"
#include "ops/nn/convolution.h"

namespace shoal {
namespace {

class LayerKernel final : public CutsOwnRows {
 public:
  LayerKernel(const OpRegistry& ops, const KernelNode& node)
      : CutsOwnRows(ops, node), layer_(members(), results(), node.types) {
    Require(layer_.is_well_formed());
  }

  RowCut CutRows(std::span<const Token> inputs) const override {
    if (layer_.convolves || layer_.sums != nullptr) return {};
    std::optional<LayerLayout> layout =
        layer_.LayOut([&](int i) -> const Tensor& { return inputs[i].tensor; });
    if (!layout) return {};
    RowCut cut = {.cuts = std::vector<bool>(inputs.size()),
                  .sums = layer_.flips_x,
                  .weights = layer_.flips_x ? layout->m * layout->n : layout->k * layout->n,
                  .rows = layer_.flips_x ? layout->k : layout->m};
    for (const int input : layer_.pieces) cut.cuts[input] = true;
    if (layer_.gate != kNone) cut.cuts[layer_.gate] = true;
    // An input cannot be both cut and whole, and nothing may follow a sum that is made in parts.
    const bool is_cut_twice =
        cut.cuts[layer_.weights] || (layer_.bias != kNone && cut.cuts[layer_.bias]);
    const bool is_plain = !layer_.flips_weights && layer_.product == &members().back();
    if ((layer_.flips_x ? !is_plain : is_cut_twice) || cut.weights > kMaxCachedWeights) return {};
    cut.cuts[layer_.weights] = layer_.flips_x;
    for (const auto& [value, columns] : layout->outputs) {
      const bool is_shape = value.dtype() != DType::kFloat32;
      cut.shapes.push_back(is_shape ? Shape{cut.rows} : value.shape());
      cut.settled.push_back(is_shape ? value : Tensor());
    }
    const auto has_rows = [](const Shape& shape) {
      return shape.rank() > 0 && shape.num_elements() > 0;
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (cut.cuts[i] && !has_rows(inputs[i].tensor.shape())) return {};
    }
    if (!std::ranges::all_of(cut.shapes, has_rows)) return {};
    cut.run_block = [this, whole = *std::move(layout)](KernelContext& block) {
      Multiply(whole, block);
    };
    return cut;
  }

 private:
  static constexpr int kNone = LayerMembers::kNone;

  bool TakeShortcut(KernelContext& context) const override {
    std::optional<LayerLayout> layout =
        layer_.LayOut([&](int i) -> const Tensor& { return context.input(i); });
    if (!layout) return false;
    if (!layer_.convolves) Multiply(*layout, context);
    for (int i = 0; i < context.num_outputs(); ++i) {
      Tensor& value = layout->outputs[i].value;
      if (value.dtype() != DType::kFloat32) {
        context.SetOutput(i, std::move(value));
      } else if (layer_.convolves) {
        context.SetOutput(i, Convolve(layer_.product->attrs(), context.input(layer_.pieces[0]),
                                      context.input(layer_.weights), EpilogueOf(context))
                                 .Reshaped(value.shape()));
      }
    }
    return true;
  }

  simd::Epilogue EpilogueOf(const KernelContext& context) const {
    const auto values_of = [&](int input) {
      return input == kNone ? nullptr : context.input(input).data<float>();
    };
    return {values_of(layer_.bias), layer_.rectifies, values_of(layer_.gate)};
  }

  // Sets the outputs that are no shapes. The inputs may be a block of the rows that were laid out.
  void Multiply(const LayerLayout& layout, KernelContext& context) const {
    absl::InlinedVector<simd::Piece, 8> a;
    int64_t elements = 0;
    int64_t column = 0;
    for (size_t i = 0; i < layer_.pieces.size(); ++i) {
      const Tensor& piece = context.input(layer_.pieces[i]);
      elements += piece.size();
      a.push_back({const_cast<float*>(piece.data<float>()), column, column + layout.widths[i]});
      column += layout.widths[i];
    }
    const int64_t rows = elements / column;
    simd::LayerProduct product = {{.a = {a[0].data, layer_.flips_x},
                                   .b = {context.input(layer_.weights).raw(), layer_.flips_weights},
                                   .m = layer_.flips_x ? layout.m : rows,
                                   .n = layout.n,
                                   .k = layer_.flips_x ? rows : layout.k,
                                   .epilogue = EpilogueOf(context)}};
    if (a.size() > 1) product.a_pieces = a;

    absl::InlinedVector<simd::Piece, 8> c;
    for (int i = 0; i < context.num_outputs(); ++i) {
      const auto& [value, columns] = layout.outputs[i];
      if (value.dtype() != DType::kFloat32) continue;
      Shape shape = value.shape();
      if (product.m != layout.m) shape.set_dim(0, shape.dim(0) * product.m / layout.m);
      float* const data = context.Allocate(i, std::move(shape)).mutable_data<float>();
      if (!columns) {
        product.sums = data;
      } else if (layer_.splits.empty()) {
        product.c = data;
      } else {
        c.push_back({data, columns->begin, columns->end});
      }
    }
    product.c_pieces = c;
    MultiplyPieces(product);
  }

  const LayerMembers layer_;
};

// The product's left operand, or its pieces and their axis, come before its weights. Each element
// of one operand meets up to an axis of the other.
int64_t LayerCost(const KernelContext& context) {
  const int last = context.num_inputs() - 1;
  const auto holds_floats = [&](int i) { return context.input(i).dtype() == DType::kFloat32; };
  int64_t elements = context.input(0).size();
  int next = 1;
  if (context.attrs()["ops"].AsStrings()[0] == "ConcatV2") {
    for (; next < last && holds_floats(next); ++next) elements += context.input(next).size();
    while (next < last && !holds_floats(next)) ++next;
  }
  const Tensor& weights = context.input(std::min(next, last));
  if (weights.rank() < 2) return elements;
  const int64_t widest =
      weights.size() / std::max<int64_t>(1, std::min(weights.dim(weights.rank() - 1),
                                                     weights.dim(weights.rank() - 2)));
  return std::min<int64_t>(elements, INT32_MAX) * std::min<int64_t>(widest, INT32_MAX) / 8 +
         weights.size();
}

}  // namespace

void DefineLayerOps(OpRegistry& ops) {
  DefineComposite<LayerKernel>(ops, kLayerOp, "A product and the nodes around it.").Cost(LayerCost);
}

}  // namespace shoal
