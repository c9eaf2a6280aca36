// The planner's ops that pool into a concatenation, and spread from its gradient. Whatever is
// unusual, every fault included, they leave to the ops that they stand for.

#include <algorithm>
#include <numeric>

#include "base/parallel_for.h"
#include "kernel/data_movement.h"
#include "ops/builtin_ops.h"
#include "ops/embedding/families.h"
#include "ops/support/bags.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

bool IsFloatMatrix(const Tensor& tensor) {
  return tensor.dtype() == DType::kFloat32 && tensor.rank() == 2;
}

bool IsSecondOfTwoAxes(const Tensor& axis) {
  return axis.rank() == 0 && kIndexTypes.Has(axis.dtype()) && std::abs(IndexAt(axis) % 2) == 1 &&
         IndexAt(axis) / 2 == 0;
}

Result<std::vector<Tensor>> RunFloatOp(std::string_view op, Attrs attrs,
                                       std::vector<Tensor> inputs) {
  const OpDefinition* definition = BuiltinOps().Find(op);
  if (definition == nullptr) return InvalidArgument("there is no op '", op, "'");
  attrs.Set("T", DType::kFloat32);
  return EvaluateOp(*definition, std::move(attrs), std::move(inputs));
}

// For a SparseSegment op or its gradient.
Result<Tensor> RunSegmentOp(std::string_view op, std::vector<Tensor> inputs) {
  if (!op.starts_with("SparseSegment")) return InvalidArgument("'", op, "' pools nothing");
  Attrs types = {{"Tidx", inputs[1].dtype()}, {"Tsegmentids", inputs[2].dtype()}};
  if (op.ends_with("WithNumSegments")) types.Set("Tnumsegments", inputs.back().dtype());
  SHOAL_ASSIGN_OR_RETURN(auto outputs, RunFloatOp(op, std::move(types), std::move(inputs)));
  return std::move(outputs[0]);
}

class PoolAndConcatKernel final : public Kernel {
 public:
  explicit PoolAndConcatKernel(const KernelNode& node) {
    const std::vector<std::string>& ops = node.attrs["ops"].AsStrings();
    int first = 0;
    for (size_t i = 0; i < ops.size(); ++i) {
      const int count = ops[i].empty() ? 1 : (ops[i].ends_with("WithNumSegments") ? 4 : 3);
      parts_.push_back(
          {ops[i], node.attrs["names"].AsStrings().at(i), DivisorOfOp(ops[i]), first, count});
      first += count;
    }
    if (parts_.empty() || first + 1 != std::ssize(node.types.inputs)) {
      throw Error(InvalidArgument("its inputs do not fit its ops"));
    }
  }

  Status Compute(KernelContext& context) override {
    return ComputeInPlace(context) ? OkStatus() : ComputeApart(context);
  }

 private:
  // One input of the concatenation. Its op is empty if it is given as it is.
  struct Part {
    std::string op;
    std::string name;
    simd::Divisor divisor;
    int first_input;
    int num_inputs;
  };

  static std::optional<Bags> BagsOf(const KernelContext& context, const Part& part) {
    const auto input = [&](int i) -> const Tensor& { return context.input(part.first_input + i); };
    int64_t count = kUnknownDim;
    if (part.num_inputs == 4) {
      if (input(3).rank() != 0 || !kIndexTypes.Has(input(3).dtype())) return std::nullopt;
      count = IndexAt(input(3));
      if (count < 0) return std::nullopt;
    }
    return Bags::Of(input(1), input(0).dim(0), input(2), count, /*are_sorted=*/true);
  }

  bool ComputeInPlace(KernelContext& context) const {
    if (!IsSecondOfTwoAxes(context.input(context.num_inputs() - 1))) return false;
    std::vector<int64_t> offsets = {0};
    int64_t work = 0;
    for (const Part& part : parts_) {
      const Tensor& first = context.input(part.first_input);
      if (!IsFloatMatrix(first) || first.dim(1) > INT32_MAX) return false;
      offsets.push_back(offsets.back() + first.dim(1));
      work += part.op.empty() ? first.size()
                              : context.input(part.first_input + 1).size() * (4 + first.dim(1));
    }
    const Part& leader = parts_[0];
    const std::optional<Bags> leaders = leader.op.empty() ? std::nullopt : BagsOf(context, leader);
    if (!leader.op.empty() && !leaders) return false;
    const int64_t rows = leaders ? leaders->num_bags() : context.input(0).dim(0);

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
    const Tensor& first = context.input(part.first_input);
    if (part.op.empty()) {
      if (first.dim(0) != rows) return false;
      const RowCopier copy(out, to.width);
      copy.Strided(reinterpret_cast<char*>(to.data),
                   to.stride * static_cast<int64_t>(sizeof(float)), BytesOf(first),
                   copy.row_bytes(), to.width == 0 ? 0 : rows);
      return true;
    }
    const std::optional<Bags> bags = BagsOf(context, part);
    if (!bags || bags->num_bags() != rows) return false;
    if (to.width != 0) bags->Pool(first.data<float>(), part.divisor, to);
    return true;
  }

  Status ComputeApart(KernelContext& context) const {
    std::vector<Tensor> pieces;
    for (const Part& part : parts_) {
      std::vector<Tensor> inputs(part.num_inputs);
      for (int i = 0; i < part.num_inputs; ++i) inputs[i] = context.input(part.first_input + i);
      Result<Tensor> piece = part.op.empty() ? inputs[0] : RunSegmentOp(part.op, std::move(inputs));
      if (const Status& cause = piece.status(); !cause.ok()) {
        return {cause.code(), StrCat("node '", part.name, "' (", part.op, "): ", cause.message()),
                part.name};
      }
      pieces.push_back(*std::move(piece));
    }
    const Tensor& axis = pieces.emplace_back(context.input(context.num_inputs() - 1));
    const Attrs attrs = {{"N", parts_.size()}, {"Tidx", axis.dtype()}};
    SHOAL_ASSIGN_OR_RETURN(auto joined, RunFloatOp("ConcatV2", attrs, std::move(pieces)));
    context.SetOutput(0, std::move(joined[0]));
    return OkStatus();
  }

  std::vector<Part> parts_;
};

class SplitAndSpreadKernel final : public Kernel {
 public:
  explicit SplitAndSpreadKernel(const KernelNode& node)
      : op_(node.attrs["op"].AsString()),
        divisor_(DivisorOfOp(op_)),
        part_(node.attrs["part"].AsInt()),
        num_parts_(node.attrs["num_split"].AsInt()) {
    if (part_ < 0 || part_ >= num_parts_) throw Error(InvalidArgument("there is no such part"));
  }

  Status Compute(KernelContext& context) override {
    if (ComputeInPlace(context)) return OkStatus();
    const Attrs attrs = {{"num_split", num_parts_}, {"Tlen", context.input(1).dtype()}};
    SHOAL_ASSIGN_OR_RETURN(
        const auto parts,
        RunFloatOp("SplitV", attrs, {context.input(0), context.input(1), context.input(2)}));
    SHOAL_ASSIGN_OR_RETURN(Tensor spread, RunSegmentOp(op_, {parts[part_], context.input(3),
                                                             context.input(4), context.input(5)}));
    context.SetOutput(0, std::move(spread));
    return OkStatus();
  }

 private:
  bool ComputeInPlace(KernelContext& context) const {
    const Tensor& whole = context.input(0);
    if (!IsFloatMatrix(whole) || context.input(1).shape() != Shape{num_parts_} ||
        !IsSecondOfTwoAxes(context.input(2)) || context.input(5).rank() != 0) {
      return false;
    }
    const std::vector<int64_t> sizes = Indices(context.input(1));
    if (CountGoodIndices(sizes, std::min<int64_t>(whole.dim(1), INT32_MAX) + 1) != sizes.size() ||
        std::reduce(sizes.begin(), sizes.end()) != whole.dim(1)) {
      return false;
    }
    const int64_t rows = IndexAt(context.input(5));
    const std::optional<Bags> bags =
        Bags::Of(context.input(3), rows, context.input(4), whole.dim(0), /*are_sorted=*/false);
    if (!bags) return false;
    const float* first = whole.data<float>() + std::reduce(sizes.begin(), sizes.begin() + part_);
    context.SetOutput(
        0, bags->Spread({first, sizes[part_], whole.dim(1)}, divisor_, {rows, sizes[part_]}));
    return true;
  }

  const std::string op_;
  const simd::Divisor divisor_;
  const int64_t part_;
  const int64_t num_parts_;
};

int64_t SplitAndSpreadCost(const KernelContext& context) {
  const Tensor& whole = context.input(0);
  const int64_t parts = std::max<int64_t>(context.input(1).size(), 1);
  const int64_t width = whole.rank() == 2 ? std::min<int64_t>(whole.dim(1), INT32_MAX) / parts : 1;
  return std::min<int64_t>(context.input(3).size(), INT32_MAX) * (1 + width);
}

}  // namespace

void DefinePoolInPlaceOps(OpRegistry& ops) {
  ops.Define("_PoolAndConcat", "A ConcatV2, and the SparseSegment nodes that make its inputs.")
      .Origin(OpOrigin::kPlanner)
      .In("inputs", TypeList("Tinputs"))
      .Out("output", DType::kFloat32)
      .TypeListAttr("Tinputs", 1, kIndexTypes | TypeSet{DType::kFloat32})
      .Attr("ops", AttrKind::kStrings)
      .Attr("names", AttrKind::kStrings)
      .Cpu<PoolAndConcatKernel>();
  ops.Define("_SplitAndSpread", "A SparseSegment op's gradient, from one part of a SplitV.")
      .Origin(OpOrigin::kPlanner)
      .In("value", DType::kFloat32)
      .In("size_splits", "Tlen")
      .In("split_dim", DType::kInt32)
      .In("indices", "Tidx")
      .In("segment_ids", "Tsegmentids")
      .In("output_dim0", DType::kInt32)
      .Out("output", DType::kFloat32)
      .Attr("op", AttrKind::kString)
      .Attr("part", AttrKind::kInt)
      .CountAttr("num_split")
      .TypeAttr("Tlen", kIndexTypes)
      .TypeAttr("Tidx", kIndexTypes)
      .TypeAttr("Tsegmentids", kIndexTypes)
      .Cost(SplitAndSpreadCost)
      .Cpu<SplitAndSpreadKernel>();
}

}  // namespace shoal
