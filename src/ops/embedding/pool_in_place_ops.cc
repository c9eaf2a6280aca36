// The planner's ops that pool into a concatenation, and spread from its gradient.

#include <algorithm>
#include <numeric>

#include "base/parallel_for.h"
#include "kernel/composite_kernel.h"
#include "kernel/data_movement.h"
#include "ops/embedding/families.h"
#include "ops/support/bags.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

constexpr int kNoInput = -1;

bool IsFloatMatrix(const Tensor& tensor) {
  return tensor.dtype() == DType::kFloat32 && tensor.rank() == 2 && tensor.dim(1) <= INT32_MAX;
}

bool IsSecondOfTwoAxes(const Tensor& axis) {
  return axis.rank() == 0 && (IndexAt(axis) == 1 || IndexAt(axis) == -1);
}

// Its members are some SparseSegment nodes and a ConcatV2.
class PoolAndConcatKernel final : public CompositeKernel {
 public:
  PoolAndConcatKernel(const OpRegistry& ops, const KernelNode& node) : CompositeKernel(ops, node) {
    const Member& concat = members().back();
    Require(concat.op() == "ConcatV2" && results().size() == 1);
    axis_ = InputOf(concat, concat.operands.size() - 1);
    auto pooling = members().begin();
    for (size_t i = 0; i + 1 < concat.operands.size(); ++i) {
      if (concat.operands[i] != pooling->first_value) {
        parts_.push_back({InputOf(concat, i)});
        continue;
      }
      Require(pooling->op().starts_with("SparseSegment"));
      parts_.push_back({InputOf(*pooling, 0), InputOf(*pooling, 1), InputOf(*pooling, 2),
                        pooling->operands.size() == 4 ? InputOf(*pooling, 3) : kNoInput,
                        DivisorOfOp(pooling->op())});
      ++pooling;
    }
  }

 private:
  // The inputs behind one piece of the concatenation, which is `data` itself if it has no `rows`.
  struct Part {
    int data;
    int rows = kNoInput;
    int bags = kNoInput;
    int num_bags = kNoInput;
    simd::Divisor divisor = simd::Divisor::kNone;
  };

  static std::optional<Bags> BagsOf(const KernelContext& context, const Part& part) {
    int64_t count = kUnknownDim;
    if (part.num_bags != kNoInput) {
      if (context.input(part.num_bags).rank() != 0) return std::nullopt;
      count = IndexAt(context.input(part.num_bags));
      if (count < 0) return std::nullopt;
    }
    return Bags::Of(context.input(part.rows), context.input(part.data).dim(0),
                    context.input(part.bags), count, /*are_sorted=*/true);
  }

  bool TakeShortcut(KernelContext& context) const override {
    if (!IsSecondOfTwoAxes(context.input(axis_))) return false;
    std::vector<int64_t> offsets = {0};
    int64_t work = 0;
    for (const Part& part : parts_) {
      const Tensor& data = context.input(part.data);
      if (!IsFloatMatrix(data)) return false;
      offsets.push_back(offsets.back() + data.dim(1));
      work +=
          part.rows == kNoInput ? data.size() : context.input(part.rows).size() * (4 + data.dim(1));
    }
    int64_t rows = context.input(parts_[0].data).dim(0);
    if (parts_[0].rows != kNoInput) {
      const std::optional<Bags> bags = BagsOf(context, parts_[0]);
      if (!bags) return false;
      rows = bags->num_bags();
    }

    Tensor out(DType::kFloat32, {rows, offsets.back()});
    std::atomic<bool> fits = true;
    const int64_t grain = GrainOf(work / std::ssize(parts_) * static_cast<int64_t>(sizeof(float)));
    ParallelFor(std::ssize(parts_), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const simd::Columns<float> to{out.mutable_data<float>() + offsets[i],
                                      offsets[i + 1] - offsets[i], offsets.back()};
        if (!WritePart(context, parts_[i], rows, to, out)) fits = false;
      }
    });
    if (fits) context.SetOutput(0, std::move(out));
    return fits;
  }

  static bool WritePart(const KernelContext& context, const Part& part, int64_t rows,
                        simd::Columns<float> to, Tensor& out) {
    const Tensor& data = context.input(part.data);
    if (part.rows == kNoInput) {
      if (data.dim(0) != rows) return false;
      const RowCopier copy(out, to.width);
      copy.Strided(reinterpret_cast<char*>(to.data),
                   to.stride * static_cast<int64_t>(sizeof(float)), BytesOf(data), copy.row_bytes(),
                   to.width == 0 ? 0 : rows);
      return true;
    }
    const std::optional<Bags> bags = BagsOf(context, part);
    if (!bags || bags->num_bags() != rows) return false;
    if (to.width != 0) bags->Pool(data.data<float>(), part.divisor, to);
    return true;
  }

  std::vector<Part> parts_;
  int axis_ = 0;
};

// Its members are a SplitV or none, and then either a SparseSegment op's gradient or a GatherV2 and
// an UnsortedSegmentSum.
class SpreadKernel final : public CompositeKernel {
 public:
  SpreadKernel(const OpRegistry& ops, const KernelNode& node) : CompositeKernel(ops, node) {
    const Member& first = members().front();
    const Member& last = members().back();
    const bool splits = first.op() == "SplitV";
    Require(members().size() >= 2 && results().size() == 1);
    const Member& reader = members()[splits ? 1 : 0];
    totals_ = InputOf(first, 0);
    if (splits) {
      sizes_ = InputOf(first, 1);
      axis_ = InputOf(first, 2);
      num_parts_ = first.attrs()["num_split"].AsInt();
      part_ = reader.operands.at(0) - first.first_value;
      Require(part_ >= 0 && part_ < num_parts_);
    }
    const bool gathers = last.op() == "UnsortedSegmentSum";
    Require(gathers ? reader.op() == "GatherV2" : last.op().starts_with("SparseSegment"));
    rows_ = InputOf(last, 1);
    bags_ = gathers ? InputOf(reader, 1) : InputOf(last, 2);
    num_rows_ = InputOf(last, gathers ? 2 : 3);
    divisor_ = DivisorOfOp(last.op());
  }

 private:
  std::optional<simd::Columns<const float>> PartOf(const KernelContext& context) const {
    const Tensor& whole = context.input(totals_);
    if (!IsFloatMatrix(whole)) return std::nullopt;
    if (sizes_ == kNoInput) return {{whole.data<float>(), whole.dim(1), whole.dim(1)}};
    if (context.input(sizes_).shape() != Shape{num_parts_} ||
        !IsSecondOfTwoAxes(context.input(axis_))) {
      return std::nullopt;
    }
    const std::vector<int64_t> sizes = Indices(context.input(sizes_));
    if (CountGoodIndices(sizes, whole.dim(1) + 1) != sizes.size() ||
        std::reduce(sizes.begin(), sizes.end()) != whole.dim(1)) {
      return std::nullopt;
    }
    const float* first = whole.data<float>() + std::reduce(sizes.begin(), sizes.begin() + part_);
    return {{first, sizes[part_], whole.dim(1)}};
  }

  bool TakeShortcut(KernelContext& context) const override {
    const std::optional<simd::Columns<const float>> totals = PartOf(context);
    if (!totals || context.input(num_rows_).rank() != 0) return false;
    const int64_t rows = IndexAt(context.input(num_rows_));
    const std::optional<Bags> bags = Bags::Of(context.input(rows_), rows, context.input(bags_),
                                              context.input(totals_).dim(0), /*are_sorted=*/false);
    if (bags) context.SetOutput(0, bags->Spread(*totals, divisor_, {rows, totals->width}));
    return bags.has_value();
  }

  // These are inputs.
  int totals_ = 0;
  int sizes_ = kNoInput;
  int axis_ = kNoInput;
  int rows_ = 0;
  int bags_ = 0;
  int num_rows_ = 0;

  int64_t part_ = 0;
  int64_t num_parts_ = 1;
  simd::Divisor divisor_ = simd::Divisor::kNone;
};

// The longest vector has an element for each id.
int64_t SpreadCost(const KernelContext& context) {
  int64_t ids = 0;
  for (int i = 1; i < context.num_inputs(); ++i) ids = std::max(ids, context.input(i).size());
  const Tensor& whole = context.input(0);
  const bool splits = context.attrs()["ops"].AsStrings()[0] == "SplitV";
  const int64_t parts = splits ? std::max<int64_t>(context.input(1).size(), 1) : 1;
  const int64_t width = whole.size() == 0 || whole.rank() == 0 ? 0 : whole.size() / whole.dim(0);
  return std::min<int64_t>(ids, INT32_MAX) * (1 + std::min<int64_t>(width / parts, INT32_MAX));
}

}  // namespace

void DefinePoolInPlaceOps(OpRegistry& ops) {
  DefineComposite<PoolAndConcatKernel>(
      ops, "_PoolAndConcat", "A ConcatV2, and the SparseSegment nodes that make its inputs.");
  DefineComposite<SpreadKernel>(ops, "_Spread",
                                "A pooling's gradient, from a tensor or one part of its SplitV.")
      .Cost(SpreadCost);
}

}  // namespace shoal
