// Ops that join strings.

#include <absl/strings/str_format.h>

#include <optional>
#include <vector>

#include "base/counted_allocator.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"

namespace shoal {
namespace {

constexpr int64_t kJoinedPiecesPerGrain = 4096;

Status StringJoinShape(ShapeContext& context) {
  std::optional<PartialShape> shape;
  bool all_scalars = true;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const PartialShape input = context.input(i);
    if (input.rank() == 0) continue;
    all_scalars = false;
    if (!input.has_rank()) continue;
    SHOAL_ASSIGN_OR_RETURN(
        shape, MergeShapes(shape.value_or(input), input, "inputs that are not scalars"));
  }
  context.set_output(0, shape.value_or(all_scalars ? PartialShape() : PartialShape::Unknown()));
  return OkStatus();
}

Status StringJoin(KernelContext& context) {
  const std::string& separator = context.attrs()["separator"].AsString();
  Tensor& result = context.Allocate();
  const int count = context.num_inputs();
  ParallelFor(result.size(), 1 + kJoinedPiecesPerGrain / (count + 1),
              [&](int64_t begin, int64_t end) {
                StringWriter out(result);
                for (int64_t at = begin; at < end; ++at) {
                  WriteJoined(out, at, count, separator, [&](int64_t i) {
                    const Tensor& input = context.input(static_cast<int>(i));
                    return input.data<TensorString>()[input.rank() == 0 ? 0 : at].view();
                  });
                }
              });
  return OkStatus();
}

// The axes to join along, in the order given.
Result<std::vector<int>> JoinedAxes(const Tensor& indices, int rank) {
  std::vector<int> axes;
  for (const int32_t index : indices.values<int32_t>()) {
    SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(index, rank));
    if (std::ranges::count(axes, axis) > 0)
      return InvalidArgument("axis ", axis, " is given twice");
    axes.push_back(axis);
  }
  return axes;
}

Status ReduceJoinShape(ShapeContext& context) {
  const PartialShape input = context.input(0);
  const bool keeps_axes = context.attrs()["keep_dims"].AsBool();
  const Tensor* indices = context.value(1);
  if (!input.has_rank()) return OkStatus();
  if (indices == nullptr) {
    if (keeps_axes) context.set_output(0, PartialShape::OfRank(input.rank()));
    return OkStatus();
  }
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> axes, JoinedAxes(*indices, input.rank()));
  PartialShape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_joined = std::ranges::count(axes, axis) > 0;
    if (!is_joined || keeps_axes) shape.Append(is_joined ? 1 : input.dim(axis));
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

// The flat position of each element along some axes, of which the first varies fastest.
CountedVector<int64_t> PositionsAlong(const Shape& shape, const std::vector<int>& axes) {
  CountedVector<int64_t> positions = {0};
  for (const int axis : axes) {
    const int64_t step = shape.Product(axis + 1, shape.rank());
    const size_t known = positions.size();
    positions.resize(known * shape.dim(axis));
    for (size_t i = known; i < positions.size(); ++i) positions[i] = positions[i - known] + step;
  }
  return positions;
}

Status ReduceJoin(KernelContext& context) {
  const Tensor& input = context.input(0);
  Tensor& result = context.Allocate();
  if (input.size() == 0) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const std::vector<int> joined, JoinedAxes(context.input(1), input.rank()));
  std::vector<int> kept;
  for (int axis = input.rank(); axis-- > 0;) {
    if (std::ranges::count(joined, axis) == 0) kept.push_back(axis);
  }
  const CountedVector<int64_t> firsts = PositionsAlong(input.shape(), kept);
  const CountedVector<int64_t> offsets = PositionsAlong(input.shape(), joined);
  const int64_t count = std::ssize(offsets);
  const std::string& separator = context.attrs()["separator"].AsString();
  ParallelFor(result.size(), 1 + kJoinedPiecesPerGrain / count, [&](int64_t begin, int64_t end) {
    StringWriter out(result);
    for (int64_t at = begin; at < end; ++at) {
      const TensorString* first = input.data<TensorString>() + firsts[at];
      WriteJoined(out, at, count, separator, [&](int64_t i) { return first[offsets[i]].view(); });
    }
  });
  return OkStatus();
}

Status ShardedFilenameShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "basename"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "shard"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "num_shards"));
  return ScalarOutputs(context);
}

Status ShardedFilename(KernelContext& context) {
  const std::string suffix = absl::StrFormat("-%05d-of-%05d", context.input(1).scalar<int32_t>(),
                                             context.input(2).scalar<int32_t>());
  context.SetOutput(0, Tensor::Scalar(context.input(0).scalar<std::string>() + suffix));
  return OkStatus();
}

int64_t CostOfJoinedPiece(const KernelContext& context) {
  constexpr int64_t kSeparatorBytesPerPiece = 32;
  return 1 + std::ssize(context.attrs()["separator"].AsString()) / kSeparatorBytesPerPiece;
}

int64_t StringJoinCost(const KernelContext& context) {
  int64_t count = 0;
  for (int i = 0; i < context.num_inputs(); ++i) count = std::max(count, context.input(i).size());
  return CostOfStrings(count, context.num_inputs() * CostOfJoinedPiece(context));
}

// Joining along an empty axis makes strings out of none.
int64_t ReduceJoinCost(const KernelContext& context) {
  int64_t cost = CostOfJoinedPiece(context);
  for (const int64_t size : context.input(0).shape().dims()) {
    cost = CostOfStrings(cost, std::max<int64_t>(size, 1));
  }
  return cost;
}

}  // namespace

void DefineJoinOps(OpRegistry& ops) {
  ops.Define("StringJoin", "Joins strings element by element; a scalar stands for every element.")
      .In("inputs", Repeated("N", DType::kString))
      .Out("output", DType::kString)
      .CountAttr("N", 0)
      .Attr("separator", "")
      .Shape(StringJoinShape)
      .Cpu(StringJoin)
      .Cost(StringJoinCost);
  ops.Define("ShardedFilename", "A name such as `basename-00001-of-00004`.")
      .In("basename", DType::kString)
      .In("shard", DType::kInt32)
      .In("num_shards", DType::kInt32)
      .Out("filename", DType::kString)
      .Shape(ShardedFilenameShape)
      .Cpu(ShardedFilename);
  ops.Define("ReduceJoin", "Joins strings along some axes, of which the first varies fastest.")
      .In("inputs", DType::kString)
      .In("reduction_indices", DType::kInt32)
      .Out("output", DType::kString)
      .Attr("keep_dims", false)
      .Attr("separator", "")
      .Shape(ReduceJoinShape)
      .Cpu(ReduceJoin)
      .Cost(ReduceJoinCost);
}

}  // namespace shoal
