// Ops that keep sparse tensors under numbers, so that the numbers can pass through a queue.

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <utility>
#include <vector>

#include "base/guarded.h"
#include "kernel/array_shapes.h"
#include "kernel/resource.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_batches.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

class SparseTensorMap final : public Resource {
 public:
  // The one that a node's attrs name. All sessions share it, as they may share the queue.
  static Result<std::shared_ptr<SparseTensorMap>> Of(const KernelNode& node) {
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs("sparse_tensor_map"));
    return std::static_pointer_cast<SparseTensorMap>(
        node.scope->shared->FindOrCreate(key, [] { return std::make_shared<SparseTensorMap>(); }));
  }

  // Numbers the items in order, and returns the first number.
  Result<int64_t> Add(std::span<SparseParts> items) {
    auto held = held_.Lock();
    SHOAL_RETURN_IF_ERROR(held->charge.Add(items.size() * kBytesPerItem, "queued sparse tensors"));
    const int64_t first = held->next;
    for (SparseParts& item : items) held->items.emplace(held->next++, std::move(item));
    return first;
  }

  // Removes the items and stacks them. If that fails, they all stay.
  Result<SparseParts> Take(const KernelContext& context, std::span<const int64_t> numbers) {
    auto held = held_.Lock();
    ScratchVector<SparseParts> items;
    for (const int64_t number : numbers) {
      const auto found = held->items.find(number);
      if (found == held->items.end()) {
        return InvalidArgument("the map '", key().name, "' has no sparse tensor ", number);
      }
      SHOAL_RETURN_IF_ERROR(CheckSparseType(context, found->second, number));
      items.push_back(found->second);
    }
    SHOAL_ASSIGN_OR_RETURN(SparseParts stacked, StackSparse(items, {std::ssize(items)}));
    for (const int64_t number : numbers) {
      held->charge.Remove(held->items.erase(number) * kBytesPerItem);
    }
    return stacked;
  }

  Facts Describe() const override {
    return {{"size", static_cast<int64_t>(held_.Lock()->items.size())}};
  }

  size_t bytes() const override {
    size_t total = 0;
    const auto held = held_.Lock();
    for (const auto& [number, item] : held->items) {
      total += item.indices.byte_size() + ContentBytes(item.values);
    }
    return total;
  }

 private:
  // The hash table may be half empty.
  static constexpr size_t kBytesPerItem = 2 * sizeof(std::pair<int64_t, SparseParts>);

  struct Held {
    absl::flat_hash_map<int64_t, SparseParts> items;
    int64_t next = 0;
    MemoryCharge charge;
  };

  void Clear() override { *held_.Lock() = Held(); }

  Guarded<Held> held_;
};

// Keeps the items, and numbers them in output 0.
Status AddToMap(KernelContext& context, std::span<SparseParts> items, Shape shape) {
  const std::span<int64_t> numbers =
      context.Allocate(0, std::move(shape)).mutable_values<int64_t>();
  SHOAL_ASSIGN_OR_RETURN(const auto map, SparseTensorMap::Of(context.node()));
  SHOAL_ASSIGN_OR_RETURN(int64_t next, map->Add(items));
  for (int64_t& number : numbers) number = next++;
  return OkStatus();
}

Status AddSparseShape(ShapeContext& context) {
  context.set_output(0, {});
  return SparseInputSizes(context).status();
}

Status AddSparse(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SparseParts item, SparseParts::FromInputs(context));
  for (Tensor* const part : {&item.indices, &item.values, &item.dense_shape}) {
    *part = KeepInput(std::move(*part));
  }
  return AddToMap(context, {&item, 1}, {});
}

Status AddManySparseShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t count, SparseBatchSize(context));
  context.set_output(0, {count});
  return OkStatus();
}

Status AddManySparse(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  // The shape alone says how many items there are, so their memory is asked for first.
  MemoryCharge charge;
  SHOAL_RETURN_IF_ERROR(charge.Add(MultiplySizes(input.dims()[0], sizeof(SparseParts)),
                                   "the rows of a sparse tensor"));
  std::vector<SparseParts> items(input.dims()[0]);
  SHOAL_RETURN_IF_ERROR(
      UnstackSparse(input, [&](int64_t i, SparseParts item) { items[i] = std::move(item); }));
  return AddToMap(context, items, {std::ssize(items)});
}

Status TakeManySparseShape(ShapeContext& context) {
  SetSparseOutputSizes(context, {});
  return InputOfRank(context, 0, 1, "sparse_handles").status();
}

// The items may have any size.
int64_t TakeManySparseCost(const KernelContext& context) { return context.input(0).size() * 1024; }

Status TakeManySparse(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const auto map, SparseTensorMap::Of(context.node()));
  SHOAL_ASSIGN_OR_RETURN(SparseParts stacked, map->Take(context, ScratchIndices(context.input(0))));
  std::move(stacked).MoveToOutputs(context);
  return OkStatus();
}

OpBuilder OnSparseMap(OpBuilder op) {
  return op.Attr("container", "").Attr("shared_name", "").MovesElements();
}

}  // namespace

void DefineSparseMapOps(OpRegistry& ops) {
  OnSparseMap(TakingSparse(ops.Define("AddSparseToTensorsMap",
                                      "Keeps a sparse tensor, and gives its number.")))
      .Out("sparse_handle", DType::kInt64)
      .Shape(AddSparseShape)
      .Cpu(AddSparse);
  OnSparseMap(TakingSparse(ops.Define("AddManySparseToTensorsMap",
                                      "Keeps each row of a sparse tensor, and numbers them.")))
      .Out("sparse_handles", DType::kInt64)
      .Shape(AddManySparseShape)
      .Cost(UnstackSparseCost)
      .Cpu(AddManySparse);
  OnSparseMap(GivingSparse(ops.Define("TakeManySparseFromTensorsMap",
                                      "Removes kept sparse tensors, and stacks them.")))
      .In("sparse_handles", DType::kInt64)
      .Shape(TakeManySparseShape)
      .Cost(TakeManySparseCost)
      .Cpu(TakeManySparse);
}

}  // namespace shoal
