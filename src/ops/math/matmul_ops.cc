#include <algorithm>
#include <array>

#include "base/parallel_for.h"
#include "kernel/broadcast_walk.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "simd/matmul.h"

namespace shoal {
namespace {

// How the three ops differ.
struct Form {
  const char* flip_a;
  const char* flip_b;
  bool has_batches;
  bool broadcasts;
};
constexpr Form kSingle = {"transpose_a", "transpose_b", false, false};
constexpr Form kBatched = {"adj_x", "adj_y", true, false};
constexpr Form kBroadcast = {"adj_x", "adj_y", true, true};

Result<PartialShape> BatchShape(const Form& form, const PartialShape& a, const PartialShape& b) {
  if (!form.has_batches) return PartialShape();
  const auto batch = [](const PartialShape& x) {
    return x.has_rank() ? x.Slice(0, x.rank() - 2) : x;
  };
  if (form.broadcasts) return BroadcastTogether(batch(a), batch(b));
  if (const std::optional<PartialShape> merged = batch(a).Merge(batch(b))) return *merged;
  return InvalidArgument("the batches of ", a, " and ", b, " differ");
}

template <const Form& kForm>
Status ProductShape(ShapeContext& context) {
  const PartialShape a = context.input(0);
  const PartialShape b = context.input(1);
  for (const PartialShape* shape : {&a, &b}) {
    if (shape->has_rank() && (kForm.has_batches ? shape->rank() < 2 : shape->rank() != 2)) {
      return InvalidArgument("both operands must be matrices, but their shapes are ", a, " and ",
                             b);
    }
  }
  const bool flip_a = context.attrs()[kForm.flip_a].AsBool();
  const bool flip_b = context.attrs()[kForm.flip_b].AsBool();
  if (!PartialShape{a.dim(flip_a ? -2 : -1)}.CouldBe({b.dim(flip_b ? -1 : -2)})) {
    return InvalidArgument("Matrix size-incompatible: ", a, flip_a ? " transposed" : "", " times ",
                           b, flip_b ? " transposed" : "");
  }
  SHOAL_ASSIGN_OR_RETURN(const PartialShape batch, BatchShape(kForm, a, b));
  context.set_output(0, batch.Concat({a.dim(flip_a ? -1 : -2), b.dim(flip_b ? -2 : -1)}));
  return OkStatus();
}

// A multiplication takes about an eighth of the time that an elementwise op spends on an element.
int64_t ProductCost(const KernelContext& context) {
  const Tensor& a = context.input(0);
  const Tensor& b = context.input(1);
  if (a.rank() < 2 || b.rank() < 2) return 0;
  const double widest = static_cast<double>(std::max(b.dim(b.rank() - 1), b.dim(b.rank() - 2)));
  return static_cast<int64_t>(std::min(static_cast<double>(a.size()) * widest / 8, 1e15)) +
         b.size();
}

// Multiplies the matrices of `a` and `b` pair by pair; `product` describes the first pair.
void MultiplyBatches(const simd::MatrixProduct& product, const Tensor& a, const Tensor& b,
                     const Tensor& c) {
  const auto batch_of = [](const Tensor& x) { return Shape(x.shape().dims().first(x.rank() - 2)); };
  const Shape batches[] = {batch_of(a), batch_of(b), batch_of(c)};
  const BroadcastWalk walk(batches[2], std::array{&batches[0], &batches[1]});
  const auto size = static_cast<int64_t>(SizeOf(c.dtype()));
  ParallelFor(batches[2].num_elements(), simd::GrainOfBatches(product),
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) {
                  walk.ForEachRun(i, i + 1, [&](int64_t, const int64_t* offsets, int64_t) {
                    simd::MatrixProduct pair = product;
                    pair.a.data = a.data<char>() + offsets[0] * product.m * product.k * size;
                    pair.b.data = b.data<char>() + offsets[1] * product.k * product.n * size;
                    pair.c = static_cast<char*>(product.c) + i * product.m * product.n * size;
                    simd::Multiply(c.dtype(), pair);
                  });
                }
              });
}

template <const Form& kForm>
Status Product(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  const bool flip_a = context.attrs()[kForm.flip_a].AsBool();
  const bool flip_b = context.attrs()[kForm.flip_b].AsBool();
  const bool conjugates = kForm.has_batches && dtype == DType::kComplex64;
  const Tensor a =
      conjugates && flip_a ? Conjugated(context.input(0)) : WidenElements(context.input(0));
  const Tensor b =
      conjugates && flip_b ? Conjugated(context.input(1)) : WidenElements(context.input(1));
  Tensor c = context.PlaceOf(0, context.output_shape());
  if (c.dtype() != a.dtype()) c = Tensor(a.dtype(), context.output_shape());
  const simd::MatrixProduct product = {.a = {a.raw(), flip_a},
                                       .b = {b.raw(), flip_b},
                                       .c = c.mutable_raw(),
                                       .m = c.dim(c.rank() - 2),
                                       .n = c.dim(c.rank() - 1),
                                       .k = a.dim(a.rank() - (flip_a ? 2 : 1))};
  if (c.rank() == 2) {
    simd::Multiply(c.dtype(), product);
  } else if (c.size() > 0) {
    MultiplyBatches(product, a, b, c);
  }
  context.SetOutput(0, ConvertElements(std::move(c), dtype));
  return OkStatus();
}

template <const Form& kForm>
OpBuilder DefineProduct(OpRegistry& ops, const char* name, std::string_view doc) {
  return ops.Define(name, doc)
      .In(kForm.has_batches ? "x" : "a", "T")
      .In(kForm.has_batches ? "y" : "b", "T")
      .Out(kForm.has_batches ? "output" : "product", "T")
      .Attr(kForm.flip_a, false)
      .Attr(kForm.flip_b, false)
      .TypeAttr("T", kNumberTypes)
      // These two only mark the products that a gradient made.
      .Attr(kForm.has_batches ? "grad_x" : "grad_a", false)
      .Attr(kForm.has_batches ? "grad_y" : "grad_b", false)
      .Shape(ProductShape<kForm>)
      .Cost(ProductCost)
      .Cpu(Product<kForm>);
}

}  // namespace

void DefineMatMulOps(OpRegistry& ops) {
  DefineProduct<kSingle>(ops, "MatMul", "The product of two matrices.");
  DefineProduct<kBatched>(ops, "BatchMatMul", "The products of two equal batches of matrices.");
  DefineProduct<kBroadcast>(ops, "BatchMatMulV2", "The same, broadcasting the batches.");
}

}  // namespace shoal
