// AddN, Cast, Conj, CheckNumerics and Range.

#include <algorithm>
#include <cmath>

#include "base/parallel_for.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/families.h"
#include "ops/support/variants.h"
#include "simd/op_traits.h"
#include "simd/reduce.h"
#include "tensor/visit.h"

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
  int reused = 0;
  while (terms > 1 && reused < terms && !context.input(reused).IsExclusive()) ++reused;
  Tensor sum = reused < terms ? context.TakeInput(reused)
                              : Tensor(context.input(0).dtype(), context.output_shape());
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

class CastKernel final : public Kernel {
 public:
  explicit CastKernel(const KernelNode& node)
      : from_(node.attrs["SrcT"].AsType()), to_(node.attrs["DstT"].AsType()) {
    if (from_ == to_) return;
    if (!IsPlain(from_) || !IsPlain(to_)) {
      throw Error(Unimplemented("Cast ", from_, " to ", to_, " is not supported"));
    }
    if (node.attrs["Truncate"].AsBool() && IsFloating(to_) && !IsInteger(from_)) {
      throw Error(Unimplemented("Shoal rounds floats to the nearest; it has no Truncate=true"));
    }
    function_ = ElementFunction::Conversion(from_, to_);
  }

  Status Compute(KernelContext& context) override {
    const Tensor& x = context.input(0);
    if (from_ == to_) {
      context.SetOutput(0, context.TakeInput(0));
    } else if (x.size() <= function_.grain) {
      function_.loop(context.Allocate(0, x.shape()).mutable_raw(), {{x.raw()}}, x.size());
    } else {
      context.SetOutput(0, ConvertElements(x, to_));
    }
    return OkStatus();
  }

 private:
  const DType from_;
  const DType to_;
  ElementFunction function_ = {};
};

Status Conj(KernelContext& context) {
  context.SetOutput(0, Conjugated(context.input(0)));
  return OkStatus();
}

bool HasAny(Op test, const Tensor& x) {
  return simd::Reduce(Op::kLogicalOr, MapElements(test, x), {1, x.size(), 1}).scalar<bool>();
}

Status CheckNumerics(KernelContext& context) {
  const Tensor& x = context.input(0);
  // A finite sum has only finite terms, which settles the usual case in one pass.
  const bool is_suspect =
      x.size() > 0 &&
      !MapElements(Op::kIsFinite, simd::Reduce(Op::kAdd, x, {1, x.size(), 1})).scalar<bool>();
  const bool has_inf = is_suspect && HasAny(Op::kIsInf, x);
  const bool has_nan = is_suspect && HasAny(Op::kIsNan, x);
  if (has_inf || has_nan) {
    return InvalidArgument(context.attrs()["message"].AsString(), " : Tensor had ",
                           has_inf ? "Inf" : "", has_inf && has_nan ? " and " : "",
                           has_nan ? "NaN" : "", " values");
  }
  context.SetOutput(0, context.TakeInput(0));
  return OkStatus();
}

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

void DefineNumericOps(OpRegistry& ops) {
  ops.Define("AddN", "The sum of tensors of one shape.")
      .In("inputs", Repeated("N", "T"))
      .Out("sum", "T")
      .CountAttr("N")
      .TypeAttr("T", kNumberTypes | TypeSet{kVariantType})
      .Shape(AddNShape)
      .Cpu(AddN);
  ops.Define("Cast", "Converts each element. Floats are cut towards 0, and saturate, as integers.")
      .In("x", "SrcT")
      .Out("y", "DstT")
      .TypeAttr("SrcT")
      .TypeAttr("DstT")
      .Attr("Truncate", false)
      .Shape(SameAsInput)
      .KernelChecksShapes()
      .Cpu<CastKernel>();
  ops.Define("Conj", "The conjugate of each complex number.")
      .In("input", "T")
      .Out("output", "T")
      .TypeAttr("T", kComplexTypes, DType::kComplex64)
      .Shape(SameAsInput)
      .Cpu(Conj);
  ops.Define("CheckNumerics", "Passes a tensor on, or fails with `message` if it has Inf or NaN.")
      .In("tensor", "T")
      .Out("output", "T")
      .TypeAttr("T", kFloatTypes)
      .Attr("message", AttrKind::kString)
      .Stateful()
      .Shape(SameAsInput)
      .Cpu(CheckNumerics);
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
