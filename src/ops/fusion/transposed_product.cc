#include "ops/fusion/transposed_product.h"

#include <algorithm>
#include <numeric>

#include "base/parallel_for.h"
#include "ops/fusion/families.h"
#include "simd/matmul.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Window::Axis& RowsOf(Window& matrices) { return matrices.axes.rbegin()[1]; }
Window::Axis& ColumnsOf(Window& matrices) { return matrices.axes.back(); }
void Flip(Window& matrices) { std::swap(RowsOf(matrices), ColumnsOf(matrices)); }

bool CanBeMultiplied(Window& matrices) {
  return RowsOf(matrices).size > 1 && ColumnsOf(matrices).size > 1 &&
         (RowsOf(matrices).step == 1 || ColumnsOf(matrices).step == 1);
}

// Gives both the same batches, or returns false.
bool BroadcastBatches(Window& a, Window& b) {
  const size_t rank = std::max(a.axes.size(), b.axes.size());
  for (Window* each : {&a, &b}) each->axes.insert(each->axes.begin(), rank - each->axes.size(), {});
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (a.axes[axis].size == 1) a.axes[axis] = {b.axes[axis].size, 0};
    if (b.axes[axis].size == 1) b.axes[axis] = {a.axes[axis].size, 0};
    if (a.axes[axis].size != b.axes[axis].size) return false;
  }
  return true;
}

// Where matrix number `batch` starts, in elements.
int64_t StartOf(const Window& matrices, int64_t batch) {
  int64_t offset = 0;
  for (auto axis = matrices.axes.rbegin() + 2; axis != matrices.axes.rend(); ++axis) {
    offset += batch % axis->size * axis->step;
    batch /= axis->size;
  }
  return offset;
}

void MultiplyWindows(const float* a, Window in_a, const float* b, Window in_b, float* c,
                     Window in_c) {
  // The transpose of a product is the product of the transposes, in the other order.
  if (ColumnsOf(in_c).step != 1) {
    for (Window* each : {&in_a, &in_b, &in_c}) Flip(*each);
    std::swap(a, b);
    std::swap(in_a, in_b);
  }
  const auto stride = [](Window& in) { return std::max(RowsOf(in).step, ColumnsOf(in).step); };
  const simd::RowStrides strides = {stride(in_a), stride(in_b), stride(in_c)};
  const simd::MatrixProduct first = {.a = {a, ColumnsOf(in_a).step != 1},
                                     .b = {b, ColumnsOf(in_b).step != 1},
                                     .m = RowsOf(in_c).size,
                                     .n = ColumnsOf(in_c).size,
                                     .k = ColumnsOf(in_a).size};
  int64_t batches = 1;
  for (size_t axis = 0; axis + 2 < in_c.axes.size(); ++axis) batches *= in_c.axes[axis].size;
  ParallelFor(batches, simd::GrainOfBatches(first), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      simd::MatrixProduct pair = first;
      pair.a.data = a + StartOf(in_a, i);
      pair.b.data = b + StartOf(in_b, i);
      pair.c = c + StartOf(in_c, i);
      simd::Multiply(DType::kFloat32, pair, strides);
    }
  });
}

int64_t TransposedProductCost(const KernelContext& context) {
  int64_t elements = 0;
  int64_t widest = 0;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const Tensor& input = context.input(i);
    elements += input.size();
    if (input.rank() >= 2) widest = std::max(widest, input.dim(input.rank() - 1));
  }
  return elements * std::clamp<int64_t>(widest / 8, 1, 1024);
}

}  // namespace

TransposedProductKernel::TransposedProductKernel(const OpRegistry& ops, const KernelNode& node)
    : CutsOwnRows(ops, node) {
  const auto is_transpose = [](const Member& member) { return member.op() == "Transpose"; };
  const auto product = std::ranges::find_if_not(members(), is_transpose);
  Require(product != members().end() && members().end() - product <= 2);
  broadcasts_ = product->op() == "BatchMatMulV2";
  has_batches_ = broadcasts_ || product->op() == "BatchMatMul";
  Require((has_batches_ || product->op() == "MatMul") &&
          product->attrs()["T"].AsType() == DType::kFloat32 &&
          results() == std::vector{members().back().first_value});
  for (int i = 0; i < 2; ++i) {
    const char* const flips[2][2] = {{"transpose_a", "transpose_b"}, {"adj_x", "adj_y"}};
    const auto source = std::ranges::find(members(), product->operands[i], &Member::first_value);
    operands_[i] = source == members().end() ? Side{InputOf(*product, i)}
                                             : Side{InputOf(*source, 0), InputOf(*source, 1)};
    operands_[i].is_flipped = product->attrs()[flips[has_batches_][i]].AsBool();
  }
  if (const Member& last = members().back(); &last != &*product) {
    Require(is_transpose(last) && last.operands[0] == product->first_value);
    result_.order = InputOf(last, 1);
  }
}

std::optional<std::vector<int>> TransposedProductKernel::OrderOf(const Side& side, int rank,
                                                                 Inputs input) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (side.order == Side::kNone) return order;
  if (input(side.order).shape() != Shape{rank}) return std::nullopt;
  const std::vector<int64_t> given = Indices(input(side.order));
  if (!std::is_permutation(given.begin(), given.end(), order.begin())) return std::nullopt;
  return std::vector<int>(given.begin(), given.end());
}

std::optional<Window> TransposedProductKernel::WindowOf(const Side& side, Inputs input) {
  const Tensor& data = input(side.data);
  const std::optional<std::vector<int>> order = OrderOf(side, data.rank(), input);
  if (!order || data.rank() < 2 || data.size() == 0) return std::nullopt;
  Window window(data.shape());
  window.Permute(*order);
  if (side.is_flipped) Flip(window);
  return CanBeMultiplied(window) ? std::optional(std::move(window)) : std::nullopt;
}

auto TransposedProductKernel::LayOut(Inputs input) const -> std::optional<Layout> {
  std::optional<Window> a = WindowOf(operands_[0], input);
  std::optional<Window> b = WindowOf(operands_[1], input);
  if (!a || !b || ColumnsOf(*a).size != RowsOf(*b).size) return std::nullopt;
  const auto same_size = [](Window::Axis x, Window::Axis y) { return x.size == y.size; };
  const bool fits = broadcasts_ ? BroadcastBatches(*a, *b)
                                : (has_batches_ || a->axes.size() == 2) &&
                                      std::equal(a->axes.begin(), a->axes.end() - 2,
                                                 b->axes.begin(), b->axes.end() - 2, same_size);
  const int rank = static_cast<int>(a->axes.size());
  const std::optional<std::vector<int>> order = OrderOf(result_, rank, input);
  if (!fits || !order) return std::nullopt;

  Shape result;
  for (const int axis : *order) result.Append((axis == rank - 1 ? b : a)->axes[axis].size);
  const Window stored(result);
  Window c = stored;
  for (int axis = 0; axis < rank; ++axis) c.axes[(*order)[axis]] = stored.axes[axis];
  if (!CanBeMultiplied(c)) return std::nullopt;
  return Layout{*std::move(a), *std::move(b), std::move(c), std::move(result)};
}

bool TransposedProductKernel::TakeShortcut(KernelContext& context) const {
  std::optional<Layout> layout = LayOut([&](int i) -> const Tensor& { return context.input(i); });
  if (!layout) return false;
  MultiplyWindows(context.input(operands_[0].data).data<float>(), std::move(layout->a),
                  context.input(operands_[1].data).data<float>(), std::move(layout->b),
                  context.Allocate(0, layout->result).mutable_data<float>(), std::move(layout->c));
  return true;
}

// The first batch axis must be the first as it is stored too, in all three.
RowCut TransposedProductKernel::CutRows(std::span<const Token> inputs) const try {
  const std::optional<Layout> layout =
      LayOut([&](int i) -> const Tensor& { return inputs[i].tensor; });
  const auto leads = [&](const Window& window, const Shape& stored) {
    const Window::Axis first = window.axes[0];
    return first.size == stored.dim(0) && first.size * first.step == stored.num_elements();
  };
  if (!layout || layout->result.rank() < 3 || !leads(layout->c, layout->result) ||
      !leads(layout->a, inputs[operands_[0].data].tensor.shape()) ||
      !leads(layout->b, inputs[operands_[1].data].tensor.shape())) {
    return {};
  }
  RowCut cut = {{layout->result}, std::vector<bool>(inputs.size())};
  for (const Side& side : operands_) cut.cuts[side.data] = true;
  return cut;
} catch (const Error&) {
  return {};  // The result is too large, as the product itself will say.
}

void DefineTransposedProductOps(OpRegistry& ops) {
  DefineComposite<TransposedProductKernel>(ops, kTransposedProductOp,
                                           "A product and the transposes around it.")
      .Cost(TransposedProductCost);
}

}  // namespace shoal
