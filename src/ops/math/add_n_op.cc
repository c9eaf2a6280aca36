#include <algorithm>

#include "base/parallel_for.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "ops/support/variants.h"
#include "simd/op_traits.h"

namespace shoal {
namespace {

using simd::Op;

Status AddNShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  for (int i = 1; i < context.num_inputs(); ++i) {
    const std::optional<PartialShape> merged = shape.Merge(context.input(i));
    if (!merged) {
      return InvalidArgument("the inputs must have one shape, but input ", i, " has ",
                             context.input(i), " and those before it ", shape);
    }
    shape = *merged;
  }
  context.set_output(0, shape);
  return OkStatus();
}

Status AddVariants(KernelContext& context) {
  Tensor sum = context.TakeInput(0);
  for (int i = 1; i < context.num_inputs(); ++i) sum = AddAny(std::move(sum), context.input(i));
  context.SetOutput(0, std::move(sum));
  return OkStatus();
}

// A running sum of 16-bit floats would soon stop growing, so it is kept in float32.
Status AddHalves(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  Tensor sum = WidenElements(context.input(0));
  for (int i = 1; i < context.num_inputs(); ++i) {
    sum = MapElements(Op::kAdd, std::move(sum), WidenElements(context.input(i)));
  }
  context.SetOutput(0, ConvertElements(std::move(sum), dtype));
  return OkStatus();
}

// Adds from left to right, a tile at a time, so that memory is passed over once.
Status AddN(KernelContext& context) {
  if (context.input(0).dtype() == kVariantType) return AddVariants(context);
  constexpr int64_t kTileBytes = 4096;
  const int terms = context.num_inputs();
  if (terms > 2 && kHalfTypes.Has(context.input(0).dtype())) return AddHalves(context);
  Tensor sum = terms > 1 ? context.PlaceOf(0, context.input(0).shape()) : Tensor();
  int reused = sum.has_value() ? terms : 0;
  while (terms > 1 && reused < terms && !context.input(reused).IsExclusive()) ++reused;
  if (reused < terms) sum = context.TakeInput(reused);
  if (!sum.has_value()) sum = Tensor(context.input(0).dtype(), context.output_shape());
  const simd::Loop add = simd::FindLoop(Op::kAdd, sum.dtype());
  const auto size = static_cast<int64_t>(SizeOf(sum.dtype()));
  const auto term = [&](int i) { return (i == reused ? sum : context.input(i)).data<char>(); };
  const int64_t grain = std::max(kTileBytes, 4 * simd::kGrainBytes / terms / 64 * 64);
  ParallelFor(static_cast<int64_t>(sum.byte_size()), grain, [&](int64_t begin, int64_t end) {
    alignas(64) char tile[kTileBytes];
    for (int64_t at = begin; at < end; at += kTileBytes) {
      for (int i = 1; i < terms; ++i) {
        add(i == terms - 1 ? sum.mutable_data<char>() + at : tile,
            {{i == 1 ? term(0) + at : tile, term(i) + at}}, std::min(kTileBytes, end - at) / size);
      }
    }
  });
  context.SetOutput(0, std::move(sum));
  return OkStatus();
}

}  // namespace

void DefineAddNOps(OpRegistry& ops) {
  ops.Define("AddN", "The sum of tensors of one shape.")
      .In("inputs", Repeated("N", "T"))
      .Out("sum", "T")
      .CountAttr("N")
      .TypeAttr("T", kNumberTypes | TypeSet{kVariantType})
      .Shape(AddNShape)
      .Cpu(AddN);
}

}  // namespace shoal
