// Ops that take the last axis of a dense or sparse tensor as a set.

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"

namespace shoal {
namespace {

constexpr TypeSet kSetTypes = kSignedTypes | TypeSet{DType::kUInt8, DType::kUInt16, DType::kString};

// An array of sets, as its members' values and the flat position of the set that each is in.
struct SetArray {
  Shape shape;
  IndexList sets;
  // Strings, or int64 for any integers.
  Tensor values;
};

Tensor AsSetValues(const Tensor& values) {
  return values.dtype() == DType::kString ? values : ConvertElements(values, DType::kInt64);
}

SetArray DenseSets(const Tensor& dense) {
  SetArray array{dense.shape(), {}, AsSetValues(dense)};
  const int64_t width = dense.dim(dense.rank() - 1);
  array.shape.Erase(dense.rank() - 1);
  array.sets.reserve(dense.size());
  for (int64_t set = 0; std::ssize(array.sets) < dense.size(); ++set) {
    array.sets.insert(array.sets.end(), width, set);
  }
  return array;
}

Result<SetArray> SparseSets(const KernelContext& context, int first) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts sparse, SparseParts::FromInputs(context, first));
  SHOAL_RETURN_IF_ERROR(sparse.CheckBounds());
  const bool must_ascend = context.attrs()["validate_indices"].AsBool();
  const IndexRows rows = sparse.rows();
  SetArray array{Shape(sparse.dims().first(rows.rank() - 1)), IndexList(rows.count()),
                 AsSetValues(sparse.values)};
  for (int64_t i = 0; i < rows.count(); ++i) {
    if (must_ascend && i > 0 && !std::ranges::lexicographical_compare(rows[i - 1], rows[i])) {
      return InvalidArgument("indices[", i, "] = [", StrJoin(rows[i], ","),
                             "] is repeated or out of order");
    }
    for (int axis = 0; axis < array.shape.rank(); ++axis) {
      array.sets[i] = array.sets[i] * array.shape.dim(axis) + rows[i][axis];
    }
  }
  return array;
}

// Distinct pairs of a set's position and a value, in order.
template <typename T>
using SetMembers = ScratchVector<std::pair<int64_t, T>>;

template <typename T>
SetMembers<T> MembersOf(const SetArray& array) {
  using Stored = std::conditional_t<std::is_integral_v<T>, T, TensorString>;
  const std::span<const Stored> values = array.values.values<Stored>();
  SetMembers<T> members;
  members.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) members.emplace_back(array.sets[i], T(values[i]));
  // Sets that already lie one after another are sorted one at a time.
  const bool is_grouped = std::ranges::is_sorted(array.sets);
  for (auto begin = members.begin(); begin != members.end();) {
    const auto end = std::find_if(begin, members.end(), [&](const auto& member) {
      return is_grouped && member.first != begin->first;
    });
    std::sort(std::exchange(begin, end), end);
  }
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return members;
}

template <typename T>
Result<SetMembers<T>> CombineMembers(std::string_view operation, const SetMembers<T>& a,
                                     const SetMembers<T>& b) {
  SetMembers<T> result;
  const auto out = std::back_inserter(result);
  if (operation == "union") {
    std::set_union(a.begin(), a.end(), b.begin(), b.end(), out);
  } else if (operation == "intersection") {
    std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), out);
  } else if (operation == "a-b") {
    std::set_difference(a.begin(), a.end(), b.begin(), b.end(), out);
  } else if (operation == "b-a") {
    std::set_difference(b.begin(), b.end(), a.begin(), a.end(), out);
  } else {
    return InvalidArgument("set_operation must be union, intersection, a-b or b-a, not '",
                           operation, "'");
  }
  return result;
}

template <typename T>
Status OutputCombinedSets(KernelContext& context, const SetArray& a, const SetArray& b) {
  SHOAL_ASSIGN_OR_RETURN(const SetMembers<T> members,
                         CombineMembers<T>(context.attrs()["set_operation"].AsString(),
                                           MembersOf<T>(a), MembersOf<T>(b)));
  const int last = a.shape.rank();
  Tensor values(a.values.dtype(), {std::ssize(members)});
  auto* index = context.Allocate(0, {values.size(), last + 1}).mutable_data<int64_t>();
  std::vector<int64_t> dims(a.shape.dims().begin(), a.shape.dims().end());
  int64_t& widest = dims.emplace_back(0);
  for (int64_t i = 0, column = 0; i < values.size(); ++i, index += last + 1) {
    auto [set, value] = members[i];
    column = i > 0 && members[i - 1].first == set ? column + 1 : 0;
    widest = std::max(widest, column + 1);
    index[last] = column;
    for (int axis = last - 1; axis >= 0; set /= dims[axis--]) index[axis] = set % dims[axis];
    if constexpr (std::is_integral_v<T>) {
      values.mutable_data<T>()[i] = value;
    } else {
      values.SetString(i, value);
    }
  }
  context.SetOutput(1, ConvertElements(std::move(values), OutputType(context, 1)));
  context.SetOutput(2, Tensor::Vector<int64_t>(dims));
  return OkStatus();
}

// An operand is one input if it is dense, and three if it is sparse.
constexpr int kDenseOperand = 1;
constexpr int kSparseOperand = 3;

// The rank of the operand of `inputs` inputs that begins at `first`, if that is known.
Result<int64_t> RankOfSets(ShapeContext& context, int first, int inputs) {
  int64_t rank = context.input(first).rank();
  if (inputs == kSparseOperand) {
    SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context, first));
    rank = sizes.rank;
  }
  if (rank != 0 && rank != 1) return rank;
  return InvalidArgument("an array of sets must have at least two axes, but has ", rank);
}

template <int kFirst, int kSecond>
Status SetOperationShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(int64_t rank, RankOfSets(context, 0, kFirst));
  SHOAL_ASSIGN_OR_RETURN(const int64_t other, RankOfSets(context, kFirst, kSecond));
  if (!MergeSize(rank, other)) {
    return InvalidArgument("the operands' ranks, ", rank, " and ", other, ", differ");
  }
  SetSparseOutputSizes(context, {.rank = rank});
  return OkStatus();
}

Result<SetArray> SetsAt(const KernelContext& context, int first, int inputs) {
  if (inputs == kSparseOperand) return SparseSets(context, first);
  return DenseSets(context.input(first));
}

template <int kFirst, int kSecond>
Status SetOperation(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SetArray a, SetsAt(context, 0, kFirst));
  SHOAL_ASSIGN_OR_RETURN(const SetArray b, SetsAt(context, kFirst, kSecond));
  if (a.shape != b.shape) {
    return InvalidArgument("the operands must agree in all but their last axis, but begin with ",
                           a.shape, " and ", b.shape);
  }
  return a.values.dtype() == DType::kString ? OutputCombinedSets<std::string_view>(context, a, b)
                                            : OutputCombinedSets<int64_t>(context, a, b);
}

Status SetSizeShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(RankOfSets(context, 0, kSparseOperand).status());
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 2, "set_shape"));
  shape.Erase(shape.rank() - 1);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

int64_t SetSizeCost(const KernelContext& context) {
  const Tensor& dims = context.input(2);
  if (dims.rank() != 1 || dims.size() == 0) return 0;
  return context.input(0).size() + BoundedProduct(dims.Rows(0, dims.size() - 1));
}

Status SetSize(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SetArray array, SparseSets(context, 0));
  Tensor sizes = Tensor::Zeros(DType::kInt32, array.shape);
  const auto count = [&](const auto& members) {
    for (const auto& member : members) ++sizes.mutable_data<int32_t>()[member.first];
  };
  array.values.dtype() == DType::kString ? count(MembersOf<std::string_view>(array))
                                         : count(MembersOf<int64_t>(array));
  context.SetOutput(0, std::move(sizes));
  return OkStatus();
}

template <int kFirst, int kSecond>
void DefineSetOperation(OpRegistry& ops, const char* name) {
  OpBuilder op = ops.Define(name, "The union, intersection or difference of each pair of sets.");
  if (kFirst == kDenseOperand) {
    op.In("set1", "T");
  } else {
    op.In("set1_indices", DType::kInt64).In("set1_values", "T").In("set1_shape", DType::kInt64);
  }
  if (kSecond == kDenseOperand) {
    op.In("set2", "T");
  } else {
    op.In("set2_indices", DType::kInt64).In("set2_values", "T").In("set2_shape", DType::kInt64);
  }
  op.Out("result_indices", DType::kInt64)
      .Out("result_values", "T")
      .Out("result_shape", DType::kInt64)
      .Attr("set_operation", AttrKind::kString)
      .Attr("validate_indices", true)
      .TypeAttr("T", kSetTypes)
      .Shape(SetOperationShape<kFirst, kSecond>)
      .Cpu(SetOperation<kFirst, kSecond>);
}

}  // namespace

void DefineSetOps(OpRegistry& ops) {
  DefineSetOperation<kDenseOperand, kDenseOperand>(ops, "DenseToDenseSetOperation");
  DefineSetOperation<kDenseOperand, kSparseOperand>(ops, "DenseToSparseSetOperation");
  DefineSetOperation<kSparseOperand, kSparseOperand>(ops, "SparseToSparseSetOperation");

  ops.Define("SetSize", "How many distinct values each set has.")
      .In("set_indices", DType::kInt64)
      .In("set_values", "T")
      .In("set_shape", DType::kInt64)
      .Out("size", DType::kInt32)
      .Attr("validate_indices", true)
      .TypeAttr("T", kSetTypes)
      .Shape(SetSizeShape)
      .Cost(SetSizeCost)
      .Cpu(SetSize);
}

}  // namespace shoal
