#include "shoal/embedding_variable.h"

#include <cmath>
#include <numbers>

#include "builder/core/growing.h"
#include "builder/core/initial_value.h"
#include "builder/core/scopes.h"
#include "ops/tables/table_attrs.h"
#include "shoal/ops.h"
#include "tensor/row_batch.h"

namespace shoal {
namespace {

TableSpec SpecOfShards(int64_t dim, const EmbeddingVariableOptions& options) {
  TableSpec spec = {.dtype = options.dtype,
                    .dim = dim,
                    .num_shards = options.num_shards == 0 ? 1 : options.num_shards,
                    .min_count = options.min_count,
                    .unadmitted_value = options.unadmitted_value,
                    .steps_to_live = options.steps_to_live,
                    .l2_threshold = options.l2_threshold,
                    .evicts_oldest = options.evicts_oldest};
  spec.Check().ThrowIfError();
  if (options.max_bytes != 0)
    spec.max_bytes = std::max<int64_t>(options.max_bytes / spec.num_shards, 1);
  if (options.expected_keys != 0) {
    constexpr int64_t kMaxExpectedKeys = int64_t{1} << 40;
    const double rate = options.false_positive_rate;
    if (options.expected_keys < 0 || options.expected_keys > kMaxExpectedKeys ||
        !(rate > 0 && rate < 1)) {
      builder::Refuse("a counting filter needs from 1 to 2^40 keys and a false positive rate ",
                      "between 0 and 1, not ", options.expected_keys, " and ", rate);
    }
    const double hashes = -std::log2(rate);
    spec.filter_hashes = std::llround(std::ceil(hashes));
    spec.filter_counters = std::llround(
        std::ceil(static_cast<double>(options.expected_keys) * hashes / std::numbers::ln2));
  }
  spec.Check().ThrowIfError();
  if (options.num_initial_rows < 1) {
    builder::Refuse("a table needs at least one initial row, not ", options.num_initial_rows);
  }
  return spec;
}

// One tensor serves all the shards, so that a key starts the same however many there are.
Output InitialRows(const Graph& graph, const std::string& first_shard, int64_t dim,
                   const EmbeddingVariableOptions& options) {
  const Scope beside = builder::ColocateWithName(graph.state(), first_shard);
  const Scope under = graph.NameScope("Initializer");
  const Shape shape = {options.num_initial_rows, dim};
  const Output rows = options.initializer({graph, options.dtype, shape, shape, {0, 0}});
  if (rows.dtype() != options.dtype) {
    builder::Refuse("the table '", first_shard, "' is ", options.dtype,
                    ", but its initializer gives ", rows.dtype());
  }
  rows.set_shape(shape);
  return builder::ReadingInitializedValues(rows, first_shard);
}

// One result for each shard, built on that shard's device.
template <typename Build>
auto OnEachShard(const std::vector<Variable>& shards, const Build& build) {
  std::vector<decltype(build(shards[0], 0))> results;
  for (size_t i = 0; i < shards.size(); ++i) {
    const Scope beside = shards[i].graph().ColocateWith(shards[i].op(), true);
    results.push_back(build(shards[i], i));
  }
  return results;
}

std::vector<Output> OutputsAt(const std::vector<Operation>& nodes, int index) {
  std::vector<Output> outputs;
  outputs.reserve(nodes.size());
  for (const Operation& node : nodes) outputs.push_back(node.output(index));
  return outputs;
}

}  // namespace

EmbeddingVariable::EmbeddingVariable(const Graph& graph, int64_t dim,
                                     const EmbeddingVariableOptions& options) {
  TableSpec spec = SpecOfShards(dim, options);
  const Scope outside = graph.InitScope();
  const Scope named = graph.NameScope(options.name);
  const std::string scope = graph.name_scope();
  const auto name_of = [&](int64_t shard) {
    return options.num_shards == 0 ? scope.substr(0, scope.size() - 1)
                                   : StrCat(scope, "part_", shard);
  };
  const Output rows = InitialRows(graph, name_of(0), dim, options);
  for (; spec.shard < spec.num_shards; ++spec.shard) {
    const Scope under = graph.NameScope(name_of(spec.shard) + '/');
    Attrs attrs = AttrsFromSpec(spec);
    attrs.Set("shared_name", name_of(spec.shard));
    attrs.Set("is_partitioned", options.num_shards != 0);
    const Output handle =
        graph.AddOp("ShoalEmbeddingTable", {}, attrs, graph.name_scope()).output();
    const Scope beside = builder::PlaceLike(handle.op());
    const Operation initializer =
        ops::AddOp("ShoalInitializeEmbedding", {handle, rows}, AttrsFromSpec(spec), "Assign");
    shards_.push_back(builder::FinishColumn(handle, initializer, rows, options.trainable));
  }
}

EmbeddingVariable::EmbeddingVariable(std::vector<Variable> shards) : shards_(std::move(shards)) {
  if (shards_.empty()) builder::Refuse("an embedding variable needs at least one shard");
  for (const Variable& shard : shards_) builder::ShardNodeOf(shard);
}

Output EmbeddingVariable::RowCount() const {
  return ops::AddN(OnEachShard(shards_, [](const Variable& shard, size_t) {
    return ops::At(ops::Apply("VariableShape", {shard.handle()}, {{"out_type", DType::kInt64}}), 0);
  }));
}

EmbeddingVariable::Usage EmbeddingVariable::UsageOf(const Output& keys) const {
  builder::RequireAllShards(shards_);
  const builder::DealtKeys dealt(ops::Reshape(keys, {-1}), std::ssize(shards_));
  const auto nodes = OnEachShard(shards_, [&](const Variable& shard, size_t i) {
    return ops::AddOp("ShoalEmbeddingUsage", {shard.handle(), dealt.keys[i]});
  });
  const auto joined = [&](int index) {
    return ops::Reshape(dealt.Stitch(OutputsAt(nodes, index)), ops::ShapeOf(keys));
  };
  return {joined(0), joined(1)};
}

EmbeddingVariable::Contents EmbeddingVariable::Export() const {
  const auto nodes = OnEachShard(shards_, [](const Variable& shard, size_t) {
    return ops::AddOp("ShoalEmbeddingExport", {shard.handle()}, {{"dtype", shard.dtype()}});
  });
  const auto joined = [&](int index) {
    const std::vector<Output> parts = OutputsAt(nodes, index);
    return parts.size() == 1 ? parts[0] : ops::Concat({parts.begin(), parts.end()}, 0);
  };
  return {joined(0), joined(1), {joined(2), joined(3)}};
}

Output EmbeddingVariable::Evict() const {
  return ops::AddN(OnEachShard(shards_, [](const Variable& shard, size_t) {
    return ops::Apply("ShoalEmbeddingEvict", {builder::ShardNodeOf(shard).output()});
  }));
}

Output ShardOfKeys(const Output& keys, int64_t num_shards) {
  return ops::Cast(keys % kNumKeyGroups % num_shards, DType::kInt32);
}

}  // namespace shoal
