#include <algorithm>
#include <limits>
#include <unordered_set>

#include "builder/core/scopes.h"
#include "builder/core/state.h"
#include "shoal/ops.h"
#include "shoal/variable.h"

namespace shoal {
namespace {

using builder::Refuse;

int64_t DivideUp(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

int64_t ElementBytes(DType dtype, int64_t bytes_per_string) {
  return IsPlain(dtype) ? static_cast<int64_t>(SizeOf(dtype)) : bytes_per_string;
}

// Cuts `axis` alone, into what `count` gives for its size and the bytes of one index along it.
Partitioner AlongAxis(int axis, int64_t bytes_per_string,
                      std::function<int64_t(int64_t size, int64_t row_bytes)> count) {
  return [=](const Shape& shape, DType dtype) {
    if (axis < -shape.rank() || axis >= shape.rank()) {
      Refuse("a variable of shape ", shape, " cannot be partitioned along axis ", axis);
    }
    const int cut = axis < 0 ? axis + shape.rank() : axis;
    const int64_t row = shape.Product(0, cut) * shape.Product(cut + 1, shape.rank());
    std::vector<int64_t> partitions(shape.rank(), 1);
    partitions[cut] =
        std::max<int64_t>(1, count(shape.dim(cut), row * ElementBytes(dtype, bytes_per_string)));
    return partitions;
  };
}

void RequirePositive(std::string_view what, int64_t value) {
  if (value < 1) Refuse(what, " must be positive, not ", value);
}

// Whether the current control dependencies lead back to a node that may change one of `parts`,
// which are ref variables.
bool ControlsMayChange(const builder::ThreadScopes& scopes, const std::vector<Variable>& parts) {
  std::vector<Operation> pending;
  for (const auto* frame = scopes.controls.get(); frame != nullptr; frame = frame->outer.get()) {
    pending.insert(pending.end(), frame->ops.begin(), frame->ops.end());
  }
  std::unordered_set<Output> handles;
  int first_id = std::numeric_limits<int>::max();
  for (const Variable& part : parts) {
    handles.insert(part.handle());
    first_id = std::min(first_id, part.op().id());
  }
  std::unordered_set<Operation> seen;
  while (!pending.empty()) {
    const Operation op = pending.back();
    pending.pop_back();
    if (op.id() < first_id || !seen.insert(op).second) continue;
    for (const Output& input : op.inputs()) {
      if (handles.contains(input) && op.type() != "Identity") return true;
      pending.push_back(input.op());
    }
    for (const Operation& before : op.control_inputs()) pending.push_back(before);
  }
  return false;
}

}  // namespace

Partitioner FixedSizePartitioner(int64_t num_shards, int axis) {
  RequirePositive("num_shards", num_shards);
  return AlongAxis(axis, 0, [=](int64_t size, int64_t) { return std::min(num_shards, size); });
}

Partitioner VariableAxisSizePartitioner(int64_t max_shard_bytes, int axis, int64_t bytes_per_string,
                                        int64_t max_shards) {
  RequirePositive("max_shard_bytes", max_shard_bytes);
  if (max_shards != 0) RequirePositive("max_shards", max_shards);
  return AlongAxis(axis, bytes_per_string, [=](int64_t size, int64_t row_bytes) {
    const int64_t rows = std::max<int64_t>(1, max_shard_bytes / std::max<int64_t>(1, row_bytes));
    return std::min(DivideUp(size, rows), max_shards == 0 ? size : max_shards);
  });
}

Partitioner MinMaxPartitioner(int64_t max_partitions, int axis, int64_t min_slice_bytes,
                              int64_t bytes_per_string) {
  RequirePositive("min_slice_bytes", min_slice_bytes);
  return AlongAxis(axis, bytes_per_string, [=](int64_t size, int64_t row_bytes) {
    return std::min({size, max_partitions, DivideUp(size * row_bytes, min_slice_bytes)});
  });
}

std::vector<VariableSlice> SliceVariable(const std::string& full_name, const Shape& shape,
                                         const std::vector<int64_t>& partitions) {
  const auto cuts = [](int64_t count) { return count != 1; };
  if (partitions.size() != shape.dims().size() || partitions.empty() ||
      std::count_if(partitions.begin(), partitions.end(), cuts) > 1) {
    Refuse("partitions [", StrJoin(partitions), "] do not cut shape ", shape, " along one axis");
  }
  const auto cut = std::find_if(partitions.begin(), partitions.end(), cuts);
  const int axis = cut == partitions.end() ? 0 : static_cast<int>(cut - partitions.begin());
  const int64_t count = partitions[axis];
  const int64_t size = shape.dim(axis);
  if (count < 1 || count > std::max<int64_t>(size, 1)) {
    Refuse("axis ", axis, " of shape ", shape, " cannot be cut into ", count, " parts");
  }
  std::vector<VariableSlice> slices;
  VariableSlice slice = {full_name, shape, std::vector<int64_t>(shape.rank()), shape};
  for (int64_t part = 0; part < count; ++part) {
    slice.shape.set_dim(axis, size / count + (part < size % count ? 1 : 0));
    slices.push_back(slice);
    slice.offset[axis] += slice.shape.dim(axis);
  }
  return slices;
}

PartitionedVariable::PartitionedVariable(const Graph& graph, const Shape& shape,
                                         const Initializer& initializer,
                                         const Partitioner& partitioner,
                                         const VariableOptions& options) {
  const DType dtype = options.dtype == DType::kInvalid ? DType::kFloat32 : options.dtype;
  const Scope named = graph.NameScope(options.name.empty() ? "Variable" : options.name);
  const std::string prefix = graph.name_scope();
  const std::string full_name = prefix.substr(0, prefix.size() - 1);
  VariableOptions part_options = options;
  for (VariableSlice& slice : SliceVariable(full_name, shape, partitioner(shape, dtype))) {
    part_options.name = StrCat("part_", parts_.size());
    const auto value = [&] {
      return initializer({graph, dtype, slice.shape, shape, slice.offset});
    };
    parts_.emplace_back(graph, value, part_options).set_slice(std::move(slice));
  }
}

PartitionedVariable::PartitionedVariable(std::vector<Variable> parts) : parts_(std::move(parts)) {
  const auto has_slice = [](const Variable& part) { return part.slice() != nullptr; };
  if (parts_.empty() || !std::all_of(parts_.begin(), parts_.end(), has_slice)) {
    Refuse("a partitioned variable needs parts that know their slices");
  }
}

int PartitionedVariable::axis() const {
  const Shape& part = parts_.front().slice()->shape;
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.dim(axis) != shape().dim(axis)) return axis;
  }
  return 0;
}

Output PartitionedVariable::value() const {
  const Graph graph = parts_.front().graph();
  const builder::ThreadScopes& scopes = builder::ScopesOf(graph.state());
  const bool is_ordered =
      !scopes.controls || parts_.front().is_resource() || ControlsMayChange(scopes, parts_);
  const Scope unordered = is_ordered ? Scope() : builder::InRegion(graph.state(), scopes.region);
  Output joined;
  {
    const Scope named = graph.NameScope(name() + "/ConcatPartitions/");
    joined = ops::Concat({parts_.begin(), parts_.end()}, axis());
  }
  const Scope at_root = graph.NameScope("");
  return ops::Identity(joined, name());
}

}  // namespace shoal
