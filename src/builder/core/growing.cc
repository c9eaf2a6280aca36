#include "builder/core/growing.h"

#include "builder/core/key_counts.h"
#include "builder/core/scopes.h"
#include "builder/flow/region.h"
#include "shoal/embedding_variable.h"
#include "shoal/ops.h"
#include "tensor/row_batch.h"

namespace shoal::builder {
namespace {

constexpr std::string_view kShardOp = "ShoalEmbeddingTable";
constexpr std::string_view kSlotOp = "ShoalEmbeddingSlot";

bool RemoveSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace

bool IsGrowing(const Output& handle) {
  const Operation op = Uncaptured(handle).op();
  return op.type() == kShardOp || op.type() == kSlotOp;
}

Operation ShardNodeOf(const Variable& column) {
  if (!column.is_growing()) Refuse("'", column.name(), "' is not an embedding variable");
  return column.op().type() == kSlotOp ? column.op().input(0).op() : column.op();
}

std::optional<int64_t> PartNumberOf(const Variable& column) {
  const Attrs attrs = ShardNodeOf(column).attrs();
  return attrs["is_partitioned"].AsBool() ? std::optional(attrs["shard"].AsInt()) : std::nullopt;
}

void RequireAllShards(const std::vector<Variable>& shards) {
  const auto stem = [](const Variable& shard) { return ColumnNameOf(shard, shard.name()).stem; };
  for (int64_t i = 0; i < std::ssize(shards); ++i) {
    const Attrs attrs = ShardNodeOf(shards[i]).attrs();
    if (attrs["shard"].AsInt() == i && attrs["num_shards"].AsInt() == std::ssize(shards) &&
        stem(shards[i]) == stem(shards[0])) {
      continue;
    }
    Refuse("an embedding variable is read through all its shards, in order, but '",
           shards[i].name(), "' is number ", attrs["shard"].AsInt(), " of ",
           attrs["num_shards"].AsInt(), " and was given as number ", i, " of ", shards.size());
  }
}

ColumnName ColumnNameOf(const Variable& column, std::string_view key) {
  std::string tail;
  if (column.op().type() == kSlotOp) {
    tail = StrCat('/', column.op().attrs()["slot"].AsString());
    if (!RemoveSuffix(key, tail)) tail.clear();
  }
  if (const auto part = PartNumberOf(column)) RemoveSuffix(key, StrCat("/part_", *part));
  return {std::string(key), tail};
}

Variable FinishColumn(const Output& handle, const Operation& initializer, const Output& first,
                      bool trainable) {
  // Nothing runs this read. It gives the variable its type and shape, here and after an import.
  const Output read =
      ops::Apply("ReadVariableOp", {handle}, {{"dtype", first.dtype()}}, "Read/ReadVariableOp");
  return Variable::FromNodes(handle, initializer, read, first, trainable);
}

Variable AddSlotToRows(const Variable& shard, std::string_view name,
                       const Initializer& initializer) {
  if (shard.op().type() != kShardOp) Refuse("the slot '", shard.name(), "' cannot have a slot");
  const Graph graph = shard.graph();
  const Scope outside = graph.InitScope();
  const Scope under_shard = graph.NameScope(shard.name() + '/');
  const Scope named = graph.NameScope(name);
  const Scope beside = graph.ColocateWith(shard.op(), true);
  const std::string scope = graph.name_scope();
  const std::string slot =
      scope.substr(shard.name().size() + 1, scope.size() - shard.name().size() - 2);
  const Output handle = ops::Apply(kSlotOp, {shard.handle()}, {{"slot", slot}}, scope);
  const Shape row = {shard.shape().dim(1)};
  const Output first = ops::BroadcastTo(initializer({graph, shard.dtype(), row, row, {0}}), row);
  const Variable made = FinishColumn(
      handle, ops::AddOp("ShoalInitializeEmbeddingSlot", {handle, first}, {}, "Assign"), first,
      /*trainable=*/false);
  std::unique_lock lock(graph.state().mutex);
  const auto observer = graph.state().slot_observer;
  lock.unlock();
  if (observer != nullptr) (*observer)(made);
  return made;
}

Output HandleForUpdate(const Variable& column, const Output& keys) {
  if (column.op().type() == kSlotOp) return column.handle();
  const Output counts = CountsOfKeys(keys);
  const Output step = NodeOf(column.op()).update_step;
  if (!counts && !step) return column.handle();
  const Scope beside = column.graph().ColocateWith(column.op());
  return ops::Apply("ShoalEmbeddingForUpdate",
                    {column.handle(), counts ? Input(counts) : Tensor(DType::kInt32, {0}),
                     step ? Input(step) : Tensor::Scalar(kNoStep)});
}

DealtKeys::DealtKeys(const Output& all, int64_t num_shards) {
  const Output shards = ShardOfKeys(all, num_shards);
  const auto deal = [&](const Output& values) {
    return ops::AddOp("DynamicPartition", {values, shards}, {{"num_partitions", num_shards}})
        .outputs();
  };
  keys = deal(all);
  positions = deal(ops::Range(0, ops::NumElements(all)));
}

Output DealtKeys::Stitch(const std::vector<Output>& results) const {
  std::vector<Input> pieces(positions.begin(), positions.end());
  pieces.insert(pieces.end(), results.begin(), results.end());
  return ops::Apply("ParallelDynamicStitch", pieces);
}

}  // namespace shoal::builder
