// The ops that work along axes: sums and their kin, ArgMax and ArgMin, running totals.

#include "ops/math/reduction_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel_for.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/elementwise_ops.h"
#include "ops/math/families.h"
#include "simd/reduce.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

using simd::AlongAxis;
using simd::Op;

// What reducing no elements gives.
Tensor IdentityOf(Op op, DType dtype, const Shape& shape) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double value = op == Op::kMaximum                        ? -kInfinity
                       : op == Op::kMinimum                      ? kInfinity
                       : op == Op::kMul || op == Op::kLogicalAnd ? 1
                                                                 : 0;
  Tensor result(dtype, shape);
  simd::FindLoop(Op::kCopy, dtype)(result.mutable_raw(), {{ScalarOfType(value, dtype).raw()}, 1},
                                   result.size());
  return result;
}

Result<AxisSet> ToAxisSet(const Tensor& axes, int rank) {
  AxisSet set;
  for (int64_t i = 0; i < axes.size(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(IndexAt(axes, i), rank));
    set.set(axis);
  }
  return set;
}

Status ReductionShape(ShapeContext& context) {
  if (context.input(1).rank() > 1) {
    return InvalidArgument("the axes must be a scalar or a vector, not ", context.input(1));
  }
  PartialShape shape = context.input(0);
  const bool keep_dims = context.attrs()["keep_dims"].AsBool();
  const Tensor* axes = context.value(1);
  if (!shape.has_rank()) return OkStatus();
  if (axes == nullptr) {
    if (keep_dims) context.set_output(0, PartialShape::OfRank(shape.rank()));
    return OkStatus();
  }
  SHOAL_ASSIGN_OR_RETURN(const AxisSet set, ToAxisSet(*axes, shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (set[axis]) keep_dims ? shape.set_dim(axis, 1) : shape.Erase(axis);
  }
  context.set_output(0, shape);
  return OkStatus();
}

Tensor ReduceAsAsked(Op op, Tensor x, const KernelContext& context) {
  const AxisSet axes = *ToAxisSet(context.input(1), x.rank());
  return ReduceAxes(op, std::move(x), axes, context.output_shape());
}

template <Op kOp>
Status Reduction(KernelContext& context) {
  context.SetOutput(0, ReduceAsAsked(kOp, context.TakeInput(0), context));
  return OkStatus();
}

Status Mean(KernelContext& context) {
  Tensor x = context.TakeInput(0);
  const DType dtype = x.dtype();
  const int64_t count = x.size() / std::max<int64_t>(context.output_shape().num_elements(), 1);
  // The sum may not fit the type although the mean does.
  if (IsInteger(dtype)) {
    x = ConvertElements(std::move(x), kSignedTypes.Has(dtype) ? DType::kInt64 : DType::kUInt64);
  }
  Tensor sum = ReduceAsAsked(Op::kAdd, WidenElements(std::move(x)), context);
  Tensor divisor = ConvertElements(Tensor::Scalar(count), sum.dtype());
  context.SetOutput(
      0, ConvertElements(MapElements(Op::kDiv, std::move(sum), std::move(divisor)), dtype));
  return OkStatus();
}

// The axis that input 1 names, or -1 if that or the rank is not known.
Result<int> AxisInput(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 0, "the axis").status());
  const Tensor* axis = context.value(1);
  if (axis == nullptr || !context.input(0).has_rank()) return -1;
  return NormalizeAxis(IndexAt(*axis), context.input(0).rank());
}

AlongAxis AlongAxisInput(const KernelContext& context, const Shape& shape) {
  return AlongAxis::Of(shape, *NormalizeAxis(IndexAt(context.input(1)), shape.rank()));
}

Status ArgShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const int axis, AxisInput(context));
  if (axis >= 0) {
    shape.Erase(axis);
    context.set_output(0, shape);
  } else if (shape.rank() > 0) {
    context.set_output(0, PartialShape::OfRank(shape.rank() - 1));
  }
  return OkStatus();
}

// The first of the best; NaN is chosen only if there is nothing else.
template <bool kGreatest, typename T>
int64_t FindBest(const T* x, int64_t length, int64_t stride) {
  int64_t best = 0;
  while (best < length && std::isnan(x[best * stride])) ++best;
  if (best == length) return 0;
  T best_value = x[best * stride];
  for (int64_t i = best + 1; i < length; ++i) {
    if (kGreatest ? x[i * stride] > best_value : x[i * stride] < best_value) {
      best = i;
      best_value = x[i * stride];
    }
  }
  return best;
}

template <bool kGreatest>
Status ArgBest(KernelContext& context) {
  constexpr TypeSet kTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                              DType::kUInt32,  DType::kUInt64,  DType::kBool};
  const Tensor x = WidenElements(context.TakeInput(0));
  const AlongAxis axes = AlongAxisInput(context, x.shape());
  if (axes.length == 0) return InvalidArgument("that axis of shape ", x.shape(), " is empty");
  Tensor indices(DType::kInt64, context.output_shape());
  VisitType<kTypes>(x.dtype(), [&]<typename T>() {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    ParallelFor(indices.size(), 1 + 16384 / axes.length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / axes.inner * axes.length * axes.inner + i % axes.inner;
        indices.mutable_data<int64_t>()[i] =
            FindBest<kGreatest>(x.data<Stored>() + first, axes.length, axes.inner);
      }
    });
  });
  context.SetOutput(0, ConvertElements(std::move(indices), context.node().types.outputs[0].dtype));
  return OkStatus();
}

Status ScanShape(ShapeContext& context) {
  context.set_output(0, context.input(0));
  return AxisInput(context).status();
}

// Scans one [length, inner] slab in place.
template <Op kOp, typename T>
void ScanSlab(T* x, AlongAxis axes, bool exclusive, bool reverse) {
  constexpr int64_t kWidth = 64;
  for (int64_t first = 0; first < axes.inner; first += kWidth) {
    const int64_t width = std::min(kWidth, axes.inner - first);
    T totals[kWidth];
    std::fill_n(totals, width, T(kOp == Op::kMul ? 1 : 0));
    for (int64_t step = 0; step < axes.length; ++step) {
      T* row = x + (reverse ? axes.length - 1 - step : step) * axes.inner + first;
      for (int64_t i = 0; i < width; ++i) {
        const T before = totals[i];
        totals[i] = kOp == Op::kMul ? before * row[i] : before + row[i];
        row[i] = exclusive ? before : totals[i];
      }
    }
  }
}

template <Op kOp>
Status Scan(KernelContext& context) {
  constexpr TypeSet kTypes = {DType::kFloat32, DType::kFloat64, DType::kComplex64, DType::kUInt32,
                              DType::kUInt64};
  const DType dtype = context.input(0).dtype();
  Tensor x = WidenElements(context.TakeInput(0));
  if (!x.IsExclusive()) x = x.Copy();
  const AlongAxis axes = AlongAxisInput(context, x.shape());
  const bool exclusive = context.attrs()["exclusive"].AsBool();
  const bool reverse = context.attrs()["reverse"].AsBool();
  // Unsigned arithmetic gives the same bits, and may overflow.
  const DType wrapping = SizeOf(x.dtype()) == 4 ? DType::kUInt32 : DType::kUInt64;
  VisitType<kTypes>(IsInteger(dtype) ? wrapping : x.dtype(), [&]<typename T>() {
    if (x.size() == 0) return;
    const int64_t slab = axes.length * axes.inner;
    ParallelFor(axes.outer, 1 + 16384 / slab, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        ScanSlab<kOp>(x.mutable_data<T>() + i * slab, axes, exclusive, reverse);
      }
    });
  });
  context.SetOutput(0, ConvertElements(std::move(x), dtype));
  return OkStatus();
}

OpBuilder DefineReduction(OpRegistry& ops, const char* name, std::string_view doc, ArgType type) {
  return ops.Define(name, doc)
      .In("input", type)
      .In("reduction_indices", "Tidx")
      .Out("output", type)
      .Attr("keep_dims", false)
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .Shape(ReductionShape);
}

OpBuilder DefineArgBest(OpRegistry& ops, const char* name, std::string_view doc) {
  return ops.Define(name, doc)
      .In("input", "T")
      .In("dimension", "Tidx")
      .Out("output", "output_type")
      .TypeAttr("T", kRealTypes | TypeSet{DType::kBool})
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .TypeAttr("output_type", kIndexTypes, DType::kInt64)
      .Shape(ArgShape);
}

OpBuilder DefineScan(OpRegistry& ops, const char* name, std::string_view doc) {
  return ops.Define(name, doc)
      .In("x", "T")
      .In("axis", "Tidx")
      .Out("out", "T")
      .Attr("exclusive", false)
      .Attr("reverse", false)
      .TypeAttr("T", kNumberTypes)
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .Shape(ScanShape);
}

}  // namespace

Tensor ReduceAxes(Op op, Tensor x, const AxisSet& axes, const Shape& result) {
  const DType dtype = x.dtype();
  if (x.size() == 0) return IdentityOf(op, dtype, result);
  if (x.size() == result.num_elements()) return x.Reshaped(result);
  const Shape shape = x.shape();
  if (IsFloating(dtype)) x = WidenElements(std::move(x));
  // One pass for each run of neighbouring axes, from the front, where the rows are longest.
  int64_t outer = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int64_t length = 1;
    for (; axis < shape.rank() && (axes[axis] || shape.dim(axis) == 1); ++axis) {
      length *= shape.dim(axis);
    }
    if (length > 1) x = simd::Reduce(op, x, {outer, length, x.size() / (outer * length)});
    if (axis < shape.rank()) outer *= shape.dim(axis);
  }
  return ConvertElements(x.Reshaped(result), dtype);
}

void DefineReductionOps(OpRegistry& ops) {
  DefineReduction(ops, "Sum", "Adds along axes, pairwise.", "T")
      .TypeAttr("T", kNumberTypes)
      .Cpu(Reduction<Op::kAdd>);
  DefineReduction(ops, "Prod", "Multiplies along axes.", "T")
      .TypeAttr("T", kNumberTypes)
      .Cpu(Reduction<Op::kMul>);
  DefineReduction(ops, "Mean", "Averages along axes; integers round towards 0.", "T")
      .TypeAttr("T", kNumberTypes)
      .Cpu(Mean);
  DefineReduction(ops, "Max", "The greatest element along axes, or NaN if there is one.", "T")
      .TypeAttr("T", kRealTypes)
      .Cpu(Reduction<Op::kMaximum>);
  DefineReduction(ops, "Min", "The least element along axes, or NaN if there is one.", "T")
      .TypeAttr("T", kRealTypes)
      .Cpu(Reduction<Op::kMinimum>);
  DefineReduction(ops, "All", "Whether all are true along axes.", DType::kBool)
      .Cpu(Reduction<Op::kLogicalAnd>);
  DefineReduction(ops, "Any", "Whether any is true along axes.", DType::kBool)
      .Cpu(Reduction<Op::kLogicalOr>);
  DefineArgBest(ops, "ArgMax", "The index of the first greatest element along an axis.")
      .Cpu(ArgBest<true>);
  DefineArgBest(ops, "ArgMin", "The index of the first least element along an axis.")
      .Cpu(ArgBest<false>);
  DefineScan(ops, "Cumsum", "Running sums along an axis.").Cpu(Scan<Op::kAdd>);
  DefineScan(ops, "Cumprod", "Running products along an axis.").Cpu(Scan<Op::kMul>);
}

}  // namespace shoal
