// Softmax, its logarithm and the cross entropies.

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/families.h"
#include "ops/nn/scores.h"
#include "simd/reduce.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

using simd::Op;

constexpr TypeSet kWideFloats = {DType::kFloat32, DType::kFloat64};

// The rows of a softmax, finished one at a time while they are in the cache.
template <typename T>
class SoftmaxRows {
 public:
  struct Row {
    int64_t index;
    const T* logits;
    // Holds exp(logits - peak), whose sum is `total`.
    T* out;
    T peak;
    T total;
  };

  // `out` has the shape of `logits`.
  SoftmaxRows(const Tensor& logits, Tensor& out)
      : logits_(logits), out_(out), width_(logits.dim(logits.rank() - 1)) {}

  template <typename Finish>
  void ForEach(const Finish& finish) const {
    if (logits_.size() == 0) return;
    // Short rows are exponentiated together, to fill whole vectors.
    constexpr int64_t kMaxBlock = 128;
    const int64_t block = std::clamp<int64_t>(2048 / width_, 1, kMaxBlock);
    ParallelFor(logits_.size() / width_, 1 + 16384 / (width_ + 32),
                [&](int64_t begin, int64_t end) {
                  Row rows[kMaxBlock];
                  for (; begin < end; begin += block) {
                    const int64_t count = std::min(block, end - begin);
                    for (int64_t i = 0; i < count; ++i) rows[i] = Shifted(begin + i);
                    exp_(rows[0].out, {{rows[0].out}}, count * width_);
                    for (Row& row : std::span(rows, count)) {
                      sum_(&row.total, row.out, width_);
                      finish(row);
                    }
                  }
                });
  }

  void WriteProbabilities(const Row& row) const {
    divide_(row.out, {{row.out, &row.total}, 0b10}, width_);
  }
  void WriteLogProbabilities(const Row& row, T* out) const {
    const T log_total = std::log(row.total);
    subtract_(out, {{row.logits, &row.peak}, 0b10}, width_);
    subtract_(out, {{out, &log_total}, 0b10}, width_);
  }
  // Returns the row's loss, and leaves its gradient in `out`.
  T WriteCrossEntropy(const Row& row, const T* labels, T* scratch) const {
    WriteLogProbabilities(row, scratch);
    multiply_(scratch, {{scratch, labels}}, width_);
    T likelihood = 0;
    sum_(&likelihood, scratch, width_);
    WriteProbabilities(row);
    subtract_(row.out, {{row.out, labels}}, width_);
    return 0 - likelihood;
  }

 private:
  Row Shifted(int64_t index) const {
    Row row = {index, logits_.data<T>() + index * width_, out_.mutable_data<T>() + index * width_};
    max_(&row.peak, row.logits, width_);
    subtract_(row.out, {{row.logits, &row.peak}, 0b10}, width_);
    return row;
  }

  const Tensor& logits_;
  Tensor& out_;
  const int64_t width_;
  const simd::RowReducer max_ = simd::FindRowReducer(Op::kMaximum, DTypeOf<T>());
  const simd::RowReducer sum_ = simd::FindRowReducer(Op::kAdd, DTypeOf<T>());
  const simd::Loop exp_ = simd::FindLoop(Op::kExp, DTypeOf<T>());
  const simd::Loop subtract_ = simd::FindLoop(Op::kSub, DTypeOf<T>());
  const simd::Loop multiply_ = simd::FindLoop(Op::kMul, DTypeOf<T>());
  const simd::Loop divide_ = simd::FindLoop(Op::kDiv, DTypeOf<T>());
};

Status SoftmaxShape(ShapeContext& context) {
  if (context.input(0).rank() == 0) return InvalidArgument("logits must not be a scalar");
  return SameAsInput(context);
}

template <bool kIsLog>
Status Softmax(KernelContext& context) {
  const Tensor logits = WidenElements(context.input(0));
  Tensor out = context.PlaceOf(0, logits.shape());
  if (out.dtype() != logits.dtype()) out = Tensor(logits.dtype(), logits.shape());
  VisitType<kWideFloats>(logits.dtype(), [&]<typename T>() {
    const SoftmaxRows<T> rows(logits, out);
    rows.ForEach([&](const auto& row) {
      kIsLog ? rows.WriteLogProbabilities(row, row.out) : rows.WriteProbabilities(row);
    });
  });
  context.SetOutput(0, ConvertElements(std::move(out), OutputType(context)));
  return OkStatus();
}

Status CrossEntropyShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, BroadcastTogether(context.input(0), context.input(1)));
  SHOAL_ASSIGN_OR_RETURN(shape, MergeShapes(shape, PartialShape::OfRank(2),
                                            "the broadcast logits and labels, and a matrix"));
  context.set_output(0, {shape.dim(0)});
  context.set_output(1, shape);
  return OkStatus();
}

void SetLossAndGradient(KernelContext& context, Tensor loss, Tensor gradient) {
  context.SetOutput(0, ConvertElements(std::move(loss), OutputType(context)));
  context.SetOutput(1, ConvertElements(std::move(gradient), OutputType(context)));
}

Status CrossEntropy(KernelContext& context) {
  const Shape shape = context.output_shape(1);
  SHOAL_ASSIGN_OR_RETURN(const Tensor logits, Broadcast(WidenElements(context.input(0)), shape));
  SHOAL_ASSIGN_OR_RETURN(const Tensor labels, Broadcast(WidenElements(context.input(1)), shape));
  Tensor loss = Tensor::Zeros(logits.dtype(), context.output_shape(0));
  Tensor gradient(logits.dtype(), shape);
  Tensor scratch(logits.dtype(), shape);
  VisitType<kWideFloats>(logits.dtype(), [&]<typename T>() {
    const SoftmaxRows<T> rows(logits, gradient);
    rows.ForEach([&](const auto& row) {
      const int64_t first = row.index * shape.dim(1);
      loss.mutable_data<T>()[row.index] =
          rows.WriteCrossEntropy(row, labels.data<T>() + first, scratch.mutable_data<T>() + first);
    });
  });
  SetLossAndGradient(context, std::move(loss), std::move(gradient));
  return OkStatus();
}

Status SparseCrossEntropyShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape scores, ScoresShape(context));
  context.set_output(1, scores);
  return scores.dim(1) == 0 ? InvalidArgument("there must be at least one class") : OkStatus();
}

Status SparseCrossEntropy(KernelContext& context) {
  const Tensor logits = WidenElements(context.input(0));
  SHOAL_ASSIGN_OR_RETURN(const IndexList labels,
                         CheckedIndices(context.input(1), logits.dim(1), "labels"));
  Tensor loss(logits.dtype(), context.output_shape(0));
  Tensor gradient(logits.dtype(), logits.shape());
  VisitType<kWideFloats>(logits.dtype(), [&]<typename T>() {
    const SoftmaxRows<T> rows(logits, gradient);
    rows.ForEach([&](const auto& row) {
      const int64_t label = labels[row.index];
      loss.mutable_data<T>()[row.index] = std::log(row.total) - (row.logits[label] - row.peak);
      rows.WriteProbabilities(row);
      row.out[label] -= 1;
    });
  });
  SetLossAndGradient(context, std::move(loss), std::move(gradient));
  return OkStatus();
}

OpBuilder OfLogits(OpBuilder op, std::string_view output) {
  return op.In("logits", "T").Out(output, "T").TypeAttr("T", kFloatTypes).Shape(SoftmaxShape);
}

OpBuilder OfLabels(OpBuilder op, ArgType labels) {
  return op.In("features", "T")
      .In("labels", labels)
      .Out("loss", "T")
      .Out("backprop", "T")
      .TypeAttr("T", kFloatTypes);
}

}  // namespace

void DefineSoftmaxOps(OpRegistry& ops) {
  OfLogits(ops.Define("Softmax", "exp(logits), scaled to sum to 1 along the last axis."), "softmax")
      .Cpu(Softmax<false>);
  OfLogits(ops.Define("LogSoftmax", "The logarithm of Softmax, without its underflow."),
           "logsoftmax")
      .Cpu(Softmax<true>);
  OfLabels(ops.Define("SoftmaxCrossEntropyWithLogits",
                      "Each row's cross-entropy against a distribution, and its gradient."),
           "T")
      .Shape(CrossEntropyShape)
      .Cpu(CrossEntropy);
  OfLabels(ops.Define("SparseSoftmaxCrossEntropyWithLogits",
                      "Each row's cross-entropy against one class, and its gradient."),
           "Tlabels")
      .TypeAttr("Tlabels", kIndexTypes, DType::kInt64)
      .Shape(SparseCrossEntropyShape)
      .Cpu(SparseCrossEntropy);
}

}  // namespace shoal
