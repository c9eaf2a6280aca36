// Ops that combine the rows that share a segment id.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "kernel/window.h"
#include "ops/math/families.h"
#include "ops/support/bags.h"
#include "simd/accumulate.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

using simd::Op;

using simd::Divisor;

// Divides rows of one type and length by what their segment's size asks for.
class RowDivider {
 public:
  RowDivider(Divisor divisor, DType dtype, int64_t row_elements)
      : divisor_(divisor),
        row_elements_(row_elements),
        divide_(Op::kDiv, dtype),
        convert_(simd::FindCast(DType::kFloat64, dtype)) {}

  void operator()(char* row, int64_t count) const {
    if (divisor_ == Divisor::kNone || count <= 1) return;
    auto exact = static_cast<double>(count);
    if (divisor_ == Divisor::kRootOfCount) exact = std::sqrt(exact);
    uint64_t converted = 0;
    convert_(&converted, {{&exact}}, 1);
    divide_.WithScalar(row, &converted, row_elements_);
  }

 private:
  Divisor divisor_;
  int64_t row_elements_;
  simd::Accumulator divide_;
  simd::Loop convert_;
};

// What combining any number with leaves that number.
Tensor NeutralElement(Op op, DType dtype) {
  if (op == Op::kAdd || op == Op::kMul) return Converted(Tensor::Scalar(op == Op::kMul), dtype);
  const double sign = op == Op::kMinimum ? 1 : -1;
  return VisitType<kRealTypes, Tensor>(dtype, [&]<typename T>() {
    if constexpr (std::is_arithmetic_v<T>) {
      using Limits = std::numeric_limits<T>;
      return Tensor::Scalar<T>(sign > 0 ? Limits::max() : Limits::lowest());
    } else {
      T largest(static_cast<float>(sign * INFINITY));
      --largest.bits;
      return Tensor::Scalar(largest);
    }
  });
}

// Whether one of `ids`, which are below `limit`, has so many rows that their running sum would lose
// most of its digits in float32.
bool HasLongSegment(std::span<const int64_t> ids, int64_t limit) {
  constexpr int64_t kLong = int64_t{1} << 20;
  if (std::ssize(ids) <= kLong) return false;
  ScratchVector<int32_t> counts(limit);
  return std::any_of(ids.begin(), ids.end(),
                     [&](int64_t id) { return id >= 0 && ++counts[id] > kLong; });
}

// The type in which rows of `dtype` are combined by `ids` into a tensor of `shape`.
DType CombiningType(Op op, DType dtype, std::span<const int64_t> ids, const Shape& shape) {
  if (!IsFloating(dtype) || (op != Op::kAdd && op != Op::kMul)) return dtype;
  if (shape.num_elements() > 0 && HasLongSegment(ids, shape.dim(0))) return DType::kFloat64;
  return kHalfTypes.Has(dtype) ? DType::kFloat32 : dtype;
}

Status UnsortedSegmentShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t count, KnownSize(context, 2, "num_segments"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row,
                         AxesAfter(context.input(0), context.input(1), "data", "segment_ids"));
  context.set_output(0, WithFirstAxis(count, row));
  return OkStatus();
}

int64_t UnsortedSegmentCost(const KernelContext& context) {
  return context.input(0).size() + BoundedProduct(context.input(2));
}

Status CombineUnsorted(KernelContext& context, Op op) {
  const Tensor& data = context.input(0);
  const Shape shape = context.output_shape();
  if (auto sums = op == Op::kAdd ? SumFloatRows(data, context.input(1), shape) : std::nullopt) {
    context.SetOutput(0, *std::move(sums));
    return OkStatus();
  }
  const IndexList ids = ScratchIndices(context.input(1));
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < shape.dim(0)) continue;
    return IndexOutOfRange("segment_ids", context.input(1).shape(), i, ids[i], shape.dim(0));
  }
  const DType wide = CombiningType(op, data.dtype(), ids, shape);
  Tensor out =
      op == Op::kAdd ? Tensor::Zeros(wide, shape) : Filled(NeutralElement(op, wide), shape);
  ScatterRows(op, ConvertElements(data, wide), ids, shape.Product(1, shape.rank()), out);
  context.SetOutput(0, ConvertElements(std::move(out), data.dtype()));
  return OkStatus();
}

// The inputs are data, indices if `is_sparse`, segment_ids, and perhaps the size of the output.
Status SetSortedShape(ShapeContext& context, bool is_sparse) {
  const int ids_input = is_sparse ? 2 : 1;
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row, AxesFrom(context.input(0), 1, "data"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape ids, InputOfRank(context, ids_input, 1, "segment_ids"));
  const PartialShape rows = is_sparse ? context.input(1) : PartialShape{context.input(0).dim(0)};
  SHOAL_RETURN_IF_ERROR(
      MergeShapes(rows, ids,
                  is_sparse ? "indices and segment_ids" : "the first axis of data and segment_ids")
          .status());
  int64_t count = kUnknownDim;
  if (context.num_inputs() > ids_input + 1) {
    SHOAL_ASSIGN_OR_RETURN(count, KnownSize(context, ids_input + 1, "the number of output rows"));
  }
  context.set_output(0, WithFirstAxis(count, row));
  return OkStatus();
}

Status SegmentShape(ShapeContext& context) { return SetSortedShape(context, false); }
Status SparseSegmentShape(ShapeContext& context) { return SetSortedShape(context, true); }

// Where each run of equal ids begins, and then their count. Fails unless they ascend from 0 or
// more.
Result<IndexList> RunStarts(std::span<const int64_t> ids) {
  IndexList starts;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] < 0) return InvalidArgument("segment ids must be >= 0, but one is ", ids[i]);
    if (i > 0 && ids[i] < ids[i - 1]) {
      return InvalidArgument("segment ids are not increasing: ", ids[i], " follows ", ids[i - 1]);
    }
    if (i == 0 || ids[i] != ids[i - 1]) starts.push_back(i);
  }
  starts.push_back(std::ssize(ids));
  return starts;
}

// Row ids[i] of `out` takes in row rows[i] of `data`.
void CombineRuns(Op op, Divisor divisor, const Tensor& data, std::span<const int64_t> rows,
                 std::span<const int64_t> ids, std::span<const int64_t> starts, Tensor& out) {
  const int64_t elements = out.shape().Product(1, out.rank());
  const RowCopier copy(out, elements);
  const int64_t row_bytes = copy.row_bytes();
  const simd::Accumulator combine(op, data.dtype());
  const RowDivider divide(divisor, data.dtype(), elements);
  const int64_t runs = std::ssize(starts) - 1;
  char* const to = MutableBytesOf(out);
  ParallelFor(runs, GrainOf(std::ssize(rows) / runs * row_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run) {
      char* const total = to + ids[starts[run]] * row_bytes;
      for (int64_t i = starts[run]; i < starts[run + 1]; ++i) {
        if (i + kPrefetchDistance < std::ssize(rows)) {
          PrefetchRow(BytesOf(data) + rows[i + kPrefetchDistance] * row_bytes, row_bytes);
        }
        const char* row = BytesOf(data) + rows[i] * row_bytes;
        i == starts[run] ? copy(total, row) : combine(total, row, elements);
      }
      divide(total, starts[run + 1] - starts[run]);
    }
  });
}

// False unless it is the usual case of a SparseSegment op.
bool PoolFloatRows(KernelContext& context, Divisor divisor) {
  const Tensor& data = context.input(0);
  if (data.dtype() != DType::kFloat32 || data.size() == 0) return false;
  const int64_t count = context.num_inputs() == 4 ? context.output_shape().dim(0) : kUnknownDim;
  const std::optional<Bags> bags =
      Bags::Of(context.input(1), data.dim(0), context.input(2), count, /*are_sorted=*/true);
  if (!bags) return false;
  Shape shape = data.shape();
  shape.set_dim(0, bags->num_bags());
  const int64_t width = shape.Product(1, shape.rank());
  bags->Pool(data.data<float>(), divisor,
             {context.Allocate(0, shape).mutable_data<float>(), width, width});
  return true;
}

Status CombineSorted(KernelContext& context, Op op, Divisor divisor) {
  const Tensor& data = context.input(0);
  const bool is_sparse = context.num_inputs() > 2;
  if (is_sparse && PoolFloatRows(context, divisor)) return OkStatus();
  const IndexList ids = ScratchIndices(context.input(is_sparse ? 2 : 1));
  SHOAL_ASSIGN_OR_RETURN(const IndexList starts, RunStarts(ids));
  IndexList rows;
  if (is_sparse) {
    SHOAL_ASSIGN_OR_RETURN(rows, CheckedIndices(context.input(1), data.dim(0)));
  } else {
    rows.resize(ids.size());
    std::iota(rows.begin(), rows.end(), 0);
  }
  const int64_t needed = ids.empty() ? 0 : AddSizes(ids.back(), 1);
  Shape shape = data.shape();
  shape.set_dim(0, context.num_inputs() == 4 ? context.output_shape().dim(0) : needed);
  if (needed > shape.dim(0)) {
    return InvalidArgument("segment id ", ids.back(), " is not below num_segments, ", shape.dim(0));
  }

  DType combining = CombiningType(op, data.dtype(), ids, shape);
  // The sum and the count may not fit an integer type although the mean does.
  if (divisor != Divisor::kNone && IsInteger(combining)) {
    combining = kSignedTypes.Has(combining) ? DType::kInt64 : DType::kUInt64;
  }
  // Only the rows in use are converted.
  const bool widens = combining != data.dtype();
  Tensor wide;
  if (widens) {
    const int64_t elements = shape.Product(1, shape.rank());
    wide = Tensor(data.dtype(), {std::ssize(rows), elements});
    GatherRows(RowCopier(wide, elements), BytesOf(data), rows, MutableBytesOf(wide));
    wide = Converted(wide, combining);
    std::iota(rows.begin(), rows.end(), 0);
  }
  const Tensor& source = widens ? wide : data;
  Tensor out = op == Op::kMul ? Filled(NeutralElement(op, source.dtype()), shape)
                              : Tensor::Zeros(source.dtype(), shape);
  if (!ids.empty() && out.size() > 0) CombineRuns(op, divisor, source, rows, ids, starts, out);
  context.SetOutput(0, widens ? Converted(out, data.dtype()) : std::move(out));
  return OkStatus();
}

Status DistinctRowsShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(SparseSegmentShape(context));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row, AxesFrom(context.input(0), 1, "grad"));
  context.set_output(0, WithFirstAxis(kUnknownDim, row));
  context.set_output(1, {kUnknownDim});
  return OkStatus();
}

// Returns the distinct rows in order, and replaces each by its position among them.
IndexList RankRows(IndexList& rows) {
  IndexList distinct = rows;
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (int64_t& row : rows) row = std::ranges::lower_bound(distinct, row) - distinct.begin();
  return distinct;
}

// An op with a second output gives only the rows that were read, and says there which they are.
Status SpreadGradient(KernelContext& context, Divisor divisor) {
  Tensor grad = WidenElements(context.TakeInput(0));
  Shape shape = grad.shape();
  shape.set_dim(0, IndexAt(context.input(3)));
  const int64_t elements = shape.Product(1, shape.rank());
  if (OutputType(context) == DType::kFloat32 && context.num_outputs() == 1 && grad.size() > 0) {
    if (const std::optional<Bags> bags = Bags::Of(context.input(1), shape.dim(0), context.input(2),
                                                  grad.dim(0), /*are_sorted=*/false)) {
      context.SetOutput(0, bags->Spread({grad.data<float>(), elements, elements}, divisor, shape));
      return OkStatus();
    }
  }
  SHOAL_ASSIGN_OR_RETURN(IndexList rows, CheckedIndices(context.input(1), shape.dim(0)));
  if (context.num_outputs() > 1) {
    const IndexList distinct = RankRows(rows);
    shape.set_dim(0, std::ssize(distinct));
    context.SetOutput(1, IndexVector(OutputType(context, 1), distinct));
  }
  SHOAL_ASSIGN_OR_RETURN(const IndexList ids,
                         CheckedIndices(context.input(2), grad.dim(0), "segment_ids"));
  Tensor shares(grad.dtype(), {std::ssize(ids), elements});
  const RowCopier copy(shares, elements);
  if (divisor != Divisor::kNone && grad.size() > 0) {
    if (!grad.IsExclusive()) grad = grad.Copy();
    IndexList counts(grad.dim(0));
    for (const int64_t id : ids) ++counts[id];
    const RowDivider divide(divisor, grad.dtype(), elements);
    for (int64_t id = 0; id < grad.dim(0); ++id) {
      divide(MutableBytesOf(grad) + id * copy.row_bytes(), counts[id]);
    }
  }
  GatherRows(copy, BytesOf(grad), ids, MutableBytesOf(shares));
  Tensor out = Tensor::Zeros(grad.dtype(), shape);
  ScatterRows(Op::kAdd, shares, rows, elements, out);
  context.SetOutput(0, ConvertElements(std::move(out), OutputType(context)));
  return OkStatus();
}

template <Op kOp, Divisor kDivisor = Divisor::kNone>
Status Sorted(KernelContext& context) {
  return CombineSorted(context, kOp, kDivisor);
}

template <Op kOp>
Status Unsorted(KernelContext& context) {
  return CombineUnsorted(context, kOp);
}

template <Divisor kDivisor>
Status Spread(KernelContext& context) {
  return SpreadGradient(context, kDivisor);
}

OpBuilder OverSegments(OpBuilder op, TypeSet types) {
  return op.In("data", "T")
      .In("segment_ids", "Tindices")
      .Out("output", "T")
      .TypeAttr("T", types)
      .TypeAttr("Tindices", kIndexTypes)
      .Shape(SegmentShape);
}

OpBuilder WithNumSegments(OpBuilder op) {
  return op.In("num_segments", "Tnumsegments").TypeAttr("Tnumsegments", kIndexTypes, DType::kInt32);
}

OpBuilder OverUnsortedSegments(OpBuilder op, TypeSet types) {
  return WithNumSegments(OverSegments(op, types))
      .Shape(UnsortedSegmentShape)
      .Cost(UnsortedSegmentCost);
}

void DefineSparse(OpRegistry& ops, const std::string& name, TypeSet types, KernelFunction forward,
                  KernelFunction backward, std::string_view doc) {
  const auto define = [&](std::string_view suffix, std::string_view text, std::string_view input) {
    return ops.Define(StrCat(name, suffix), text)
        .In(input, "T")
        .In("indices", "Tidx")
        .In("segment_ids", "Tsegmentids")
        .Out("output", "T")
        .TypeAttr("T", types)
        .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
        .TypeAttr("Tsegmentids", kIndexTypes, DType::kInt32)
        .Shape(SparseSegmentShape);
  };
  // `sparse_gradient` matters only to whoever builds the gradient.
  define("", doc, "data").Attr("sparse_gradient", false).Cpu(forward).ReadsVariableInPlace();
  WithNumSegments(define("WithNumSegments", doc, "data"))
      .Attr("sparse_gradient", false)
      .Cpu(forward)
      .ReadsVariableInPlace();
  define("Grad", "Spreads each segment's gradient over the rows that it took in.", "grad")
      .In("output_dim0", DType::kInt32)
      .Cpu(backward);
  define("GradV2", "The same gradient, for only those rows that were read.", "grad")
      .In("dense_output_dim0", DType::kInt32)
      .Out("sorted_unique_indices", "Tidx")
      .Shape(DistinctRowsShape)
      .Cpu(backward);
}

}  // namespace

void DefineSegmentOps(OpRegistry& ops) {
  OverSegments(ops.Define("SegmentSum", "Sums the rows of each sorted segment."), kNumberTypes)
      .Cpu(Sorted<Op::kAdd>);
  OverSegments(ops.Define("SegmentMean", "Averages the rows of each sorted segment."), kNumberTypes)
      .Cpu(Sorted<Op::kAdd, Divisor::kCount>);
  OverSegments(ops.Define("SegmentProd", "Multiplies each sorted segment's rows."), kNumberTypes)
      .Cpu(Sorted<Op::kMul>);
  OverSegments(ops.Define("SegmentMin", "The minimum of each sorted segment, or 0."), kRealTypes)
      .Cpu(Sorted<Op::kMinimum>);
  OverSegments(ops.Define("SegmentMax", "The maximum of each sorted segment, or 0."), kRealTypes)
      .Cpu(Sorted<Op::kMaximum>);

  OverUnsortedSegments(
      ops.Define("UnsortedSegmentSum", "Sums the rows of each id; a negative id drops its row."),
      kNumberTypes)
      .Cpu(Unsorted<Op::kAdd>);
  OverUnsortedSegments(ops.Define("UnsortedSegmentProd", "Multiplies the rows of each id."),
                       kNumberTypes)
      .Cpu(Unsorted<Op::kMul>);
  OverUnsortedSegments(ops.Define("UnsortedSegmentMin", "The minimum of the rows of each id."),
                       kRealTypes)
      .Cpu(Unsorted<Op::kMinimum>);
  OverUnsortedSegments(ops.Define("UnsortedSegmentMax", "The maximum of the rows of each id."),
                       kRealTypes)
      .Cpu(Unsorted<Op::kMaximum>);

  DefineSparse(ops, "SparseSegmentSum", kRealTypes, Sorted<Op::kAdd>, Spread<Divisor::kNone>,
               "Sums the rows of `data` at `indices`, by sorted segment.");
  DefineSparse(ops, "SparseSegmentMean", kFloatTypes, Sorted<Op::kAdd, Divisor::kCount>,
               Spread<Divisor::kCount>,
               "Averages the rows of `data` at `indices`, by sorted segment.");
  DefineSparse(ops, "SparseSegmentSqrtN", kFloatTypes, Sorted<Op::kAdd, Divisor::kRootOfCount>,
               Spread<Divisor::kRootOfCount>,
               "SparseSegmentSum, divided by the square root of each segment's size.");
}

}  // namespace shoal
