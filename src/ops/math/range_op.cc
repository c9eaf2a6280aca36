#include <algorithm>
#include <cmath>

#include "base/parallel_for.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "simd/op_traits.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

constexpr TypeSet kRangeTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32,
                                 DType::kInt64,   DType::kUInt32,  DType::kUInt64};

template <typename T>
Result<int64_t> RangeSize(T start, T limit, T delta) {
  if (delta == 0) return InvalidArgument("delta must not be 0");
  if (delta > 0 ? start > limit : start < limit) {
    return InvalidArgument("steps of ", delta, " lead from ", start, " away from ", limit);
  }
  double size = 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = static_cast<uint64_t>(std::max(start, limit)) -
                          static_cast<uint64_t>(std::min(start, limit));
    const auto step = delta > 0 ? static_cast<uint64_t>(delta) : -static_cast<uint64_t>(delta);
    const uint64_t whole_steps = distance / step;
    size = static_cast<double>(whole_steps) + (distance % step != 0 ? 1 : 0);
  } else {
    size = std::ceil(std::abs((limit - start) / delta));
  }
  if (size < 0x1p53) return static_cast<int64_t>(size);
  return InvalidArgument("the range from ", start, " to ", limit, " by ", delta, " is too long");
}

// The three inputs must be scalars.
Result<int64_t> RangeSize(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  return VisitType<kRangeTypes, Result<int64_t>>(
      simd::WideTypeOf(start.dtype()), [&]<typename T>() {
        return RangeSize(WidenElements(start).scalar<T>(), WidenElements(limit).scalar<T>(),
                         WidenElements(delta).scalar<T>());
      });
}

Status RangeShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 0, "start").status());
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 0, "limit").status());
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 2, 0, "delta").status());
  const Tensor* values[] = {context.value(0), context.value(1), context.value(2)};
  int64_t size = kUnknownDim;
  if (values[0] != nullptr && values[1] != nullptr && values[2] != nullptr) {
    SHOAL_ASSIGN_OR_RETURN(size, RangeSize(*values[0], *values[1], *values[2]));
  }
  context.set_output(0, {size});
  return OkStatus();
}

int64_t RangeCost(const KernelContext& context) {
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (context.input(i).rank() != 0) return 0;
  }
  const Result<int64_t> size = RangeSize(context.input(0), context.input(1), context.input(2));
  return size.ok() ? *size : 0;
}

Status Range(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  Tensor range(simd::WideTypeOf(dtype), context.output_shape());
  VisitType<kRangeTypes>(range.dtype(), [&]<typename T>() {
    // A product may overflow although the sum does not.
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto start = static_cast<Wrapping>(WidenElements(context.input(0)).scalar<T>());
    const auto delta = static_cast<Wrapping>(WidenElements(context.input(2)).scalar<T>());
    T* out = range.mutable_data<T>();
    ParallelFor(range.size(), simd::kGrainBytes / 4, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        out[i] = i == 0 ? start : start + static_cast<Wrapping>(i) * delta;
      }
    });
  });
  context.SetOutput(0, ConvertElements(std::move(range), dtype));
  return OkStatus();
}

}  // namespace

void DefineRangeOps(OpRegistry& ops) {
  ops.Define("Range", "The numbers from `start` up to, but without, `limit`, in steps of `delta`.")
      .In("start", "Tidx")
      .In("limit", "Tidx")
      .In("delta", "Tidx")
      .Out("output", "Tidx")
      .TypeAttr("Tidx", kRealTypes, DType::kInt32)
      .Shape(RangeShape)
      .Cost(RangeCost)
      .Cpu(Range);
}

}  // namespace shoal
