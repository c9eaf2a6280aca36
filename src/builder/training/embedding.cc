#include "shoal/embedding.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "builder/core/growing.h"
#include "builder/core/scopes.h"
#include "builder/core/widening.h"
#include "builder/training/row_moves.h"
#include "shoal/ops.h"

namespace shoal {
namespace {

using Shard = EmbeddingTable::Shard;

PartialShape KnownShape(const Shard& shard) {
  return shard.variable ? shard.variable.shape() : shard.tensor.shape();
}

Operation HomeOf(const Shard& shard) {
  return shard.variable ? shard.variable.op() : shard.tensor.op();
}

// Throws if the shards disagree.
PartialShape RowShape(const std::vector<Shard>& shards) {
  PartialShape row = PartialShape::Unknown();
  for (const Shard& shard : shards) {
    const PartialShape shape = KnownShape(shard);
    if (!shape.has_rank()) continue;
    const std::optional<PartialShape> merged =
        shape.rank() == 0 ? std::nullopt : row.Merge(shape.Slice(1, shape.rank()));
    if (!merged) {
      throw Error(InvalidArgument("embedding shard '", HomeOf(shard).name(), "' of shape ", shape,
                                  " does not hold rows of shape ", row));
    }
    row = *merged;
  }
  return row;
}

std::vector<Shard> ShardsOf(const std::vector<Variable>& parts) {
  std::vector<Shard> shards;
  shards.reserve(parts.size());
  for (const Variable& part : parts) shards.push_back({.variable = part});
  return shards;
}

std::vector<Shard> ShardsOf(const PartitionedVariable& variable) {
  if (variable.parts().size() > 1 && variable.axis() != 0) {
    throw Error(InvalidArgument("embedding table '", variable.name(),
                                "' must be partitioned along axis 0, not ", variable.axis()));
  }
  return ShardsOf(variable.parts());
}

bool Grows(const std::vector<Shard>& shards) {
  return std::ranges::any_of(
      shards, [](const Shard& shard) { return shard.variable && shard.variable.is_growing(); });
}

void CheckGrowingShards(const std::vector<Shard>& shards) {
  std::vector<Variable> variables;
  for (const Shard& shard : shards) {
    if (!shard.variable) builder::Refuse("a tensor cannot be a shard of an embedding variable");
    variables.push_back(shard.variable);
  }
  builder::RequireAllShards(variables);
}

Output ReadRows(const Shard& shard, const Output& rows, const EmbeddingOptions& options) {
  const Scope beside = rows.graph().ColocateWith(HomeOf(shard));
  const Output found =
      shard.variable ? shard.variable.SparseRead(rows) : ops::Gather(shard.tensor, rows);
  if (!options.max_norm) return found;
  return ClipByNorm(found, *options.max_norm, ops::Range(ops::RankOf(rows), ops::RankOf(found)));
}

// `numbers` as int32. One that does not fit becomes -1, which the op that takes it refuses.
Output NarrowedIndices(const Output& numbers) {
  if (numbers.dtype() == DType::kInt32) return numbers;
  return ops::Cast(ops::Select(numbers > INT32_MAX, -1, ops::Maximum(numbers, -1)), DType::kInt32);
}

// For each id, its shard and its row there.
struct Locations {
  Output shard;
  Output row;
};

// The first `extra` shards have one row more than `size`.
Locations LocateInRuns(const Output& ids, const Output& size, const Output& extra) {
  const Output shard =
      ops::Maximum(ops::FloorDiv(ids, size + 1), ops::FloorDiv(ids - extra, ops::Maximum(size, 1)));
  return {shard, ids - shard * size - ops::Minimum(shard, extra)};
}

Locations LocateByDiv(const std::vector<Shard>& shards, Output ids) {
  const auto count = static_cast<int64_t>(shards.size());
  int64_t known_rows = 0;
  std::vector<Output> other_rows;
  for (const Shard& shard : shards) {
    if (const int64_t rows = KnownShape(shard).dim(0); rows != kUnknownDim) {
      known_rows += rows;
      continue;
    }
    const Scope beside = ids.graph().ColocateWith(HomeOf(shard));
    const Output value = shard.variable ? shard.variable.value() : shard.tensor;
    other_rows.push_back(ops::At(ops::ShapeOf(value, DType::kInt64), 0));
  }
  if (!other_rows.empty() || known_rows >= INT32_MAX) ids = ops::Cast(ids, DType::kInt64);
  if (!other_rows.empty()) {
    const Output rows = ops::AddN(other_rows) + known_rows;
    return LocateInRuns(ids, ops::FloorDiv(rows, count), rows % count);
  }
  const Output size = ops::ConstantLike(ids, known_rows / count);
  if (known_rows > 0 && known_rows % count == 0) return {ops::FloorDiv(ids, size), ids % size};
  return LocateInRuns(ids, size, ops::ConstantLike(ids, known_rows % count));
}

Output LookUpKeys(const std::vector<Shard>& shards, const Output& keys,
                  const EmbeddingOptions& options) {
  const builder::DealtKeys dealt(keys, std::ssize(shards));
  std::vector<Output> rows(shards.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = ReadRows(shards[i], dealt.keys[i], options);
  return dealt.Stitch(rows);
}

Output LookUpVector(const std::vector<Shard>& shards, const Output& ids,
                    const EmbeddingOptions& options) {
  if (Grows(shards)) return LookUpKeys(shards, ids, options);
  const auto count = static_cast<int64_t>(shards.size());
  const bool by_mod = options.strategy == PartitionStrategy::kMod;
  const Locations where =
      by_mod ? Locations{ids % count, ops::FloorDiv(ids, count)} : LocateByDiv(shards, ids);
  const Output shard_numbers =
      by_mod ? ops::Cast(where.shard, DType::kInt32) : NarrowedIndices(where.shard);
  const auto deal = [&](const Output& values) {
    return ops::AddOp("DynamicPartition", {values, shard_numbers}, {{"num_partitions", count}})
        .outputs();
  };
  const std::vector<Output> rows = deal(where.row);
  const std::vector<Output> positions = deal(ops::Range(0, ops::NumElements(ids)));

  std::vector<Input> pieces(positions.begin(), positions.end());
  for (size_t i = 0; i < shards.size(); ++i) {
    pieces.emplace_back(ReadRows(shards[i], rows[i], options));
  }
  return ops::Apply("ParallelDynamicStitch", pieces, {{"N", count}});
}

// The root of `squares`, whose gradient is zero rather than infinite where they are zero.
Output RootOf(const Output& squares) {
  const Output is_zero = ops::Equal(squares, 0);
  return ops::Select(is_zero, 0, ops::Sqrt(ops::Select(is_zero, 1, squares)));
}

// `values`, a vector, in a shape that broadcasts along the first axis of `rows`.
Output AsColumn(const Output& values, const Output& rows) {
  const Output ones = ops::Fill(ops::ExpandDims(ops::RankOf(rows) - 1, 0), 1);
  return ops::Reshape(values, ops::Concat({Input({-1}), ones}, 0));
}

// The reshaping fails unless there is a weight for each id, where a product would stretch one.
Output WeightOfEach(const IdBags& bags) {
  return ops::Reshape(bags.weights, ops::ShapeOf(bags.ids));
}

Output CombineWeighted(const Output& rows, const IdBags& bags, const Output& bag_numbers,
                       Combiner combiner) {
  const auto sum_by_bag = [&](const Output& x) {
    if (!bags.count) return ops::Apply("SegmentSum", {x, bag_numbers});
    const Output each = ops::Range(0, ops::NumElements(bag_numbers));
    return ops::Apply("SparseSegmentSumWithNumSegments", {x, each, bag_numbers, bags.count});
  };
  const Output weights = AsColumn(ops::Cast(WeightOfEach(bags), rows.dtype()), rows);
  const Output sums = sum_by_bag(rows * weights);
  if (combiner == Combiner::kSum) return sums;
  return ops::Apply("DivNoNan",
                    {sums, combiner == Combiner::kMean ? sum_by_bag(weights)
                                                       : RootOf(sum_by_bag(ops::Square(weights)))});
}

std::string_view ReductionOp(Combiner combiner) {
  if (combiner == Combiner::kSum) return "SparseSegmentSum";
  return combiner == Combiner::kMean ? "SparseSegmentMean" : "SparseSegmentSqrtN";
}

Output CombineUnweighted(const Output& rows, const Output& places, const Output& bag_numbers,
                         const Output& count, Combiner combiner) {
  if (!count) return ops::Apply(ReductionOp(combiner), {rows, places, bag_numbers});
  return ops::Apply(StrCat(ReductionOp(combiner), "WithNumSegments"),
                    {rows, places, bag_numbers, count});
}

// The usable ids of `bags`, in the order of their bags, with `default_id` in each empty one.
IdBags Tidied(const IdBags& bags, Combiner combiner, std::optional<int64_t> default_id,
              bool keeps_negative_ids) {
  const Output weights = bags.weights ? WeightOfEach(bags) : Output();
  Output is_usable = keeps_negative_ids ? ops::NotEqual(bags.ids, -1) : bags.ids >= 0;
  if (weights && combiner != Combiner::kSum) is_usable = is_usable & (weights > 0);
  const Output kept = ops::Apply("Where", {is_usable});
  Output positions = ops::Squeeze(kept, {1});
  // The weights' gradient stays sparse if they are gathered as they were given.
  if (weights) positions = ops::After({weights.op()}, positions);
  // The bags are the indices of a sparse vector, which has several entries for one index.
  const Output indices = ops::Gather(ops::Cast(bags.bags, DType::kInt64), kept);
  const Output size = ops::ExpandDims(ops::Cast(bags.count, DType::kInt64), 0);
  const auto arrange = [&](const Output& all, int64_t filler) {
    const Output values = ops::Gather(all, positions);
    if (!default_id) return ops::AddOp("SparseReorder", {indices, values, size});
    return ops::AddOp("SparseFillEmptyRows", {indices, values, size, filler});
  };
  const Operation ids = arrange(bags.ids, default_id.value_or(0));
  return {ids.output(1), ops::Squeeze(ids.output(0), {1}),
          weights ? arrange(bags.weights, 1).output(1) : Output(), bags.count};
}

}  // namespace

EmbeddingTable::EmbeddingTable(const PartitionedVariable& variable)
    : EmbeddingTable(ShardsOf(variable)) {}

EmbeddingTable::EmbeddingTable(const EmbeddingVariable& variable)
    : EmbeddingTable(ShardsOf(variable.shards())) {}

EmbeddingTable::EmbeddingTable(std::vector<Shard> shards) : shards_(std::move(shards)) {
  if (shards_.empty()) throw Error(InvalidArgument("an embedding table needs at least one shard"));
  RowShape(shards_);
}

Output EmbeddingLookup(const EmbeddingTable& table, const Output& ids,
                       const EmbeddingOptions& options) {
  if (ids.dtype() != DType::kInt32 && ids.dtype() != DType::kInt64) {
    throw TypeError(InvalidArgument("embedding ids must be int32 or int64, not ", ids.dtype()));
  }
  const Graph graph = ids.graph();
  const Scope named = graph.NameScope(options.name.empty() ? "embedding_lookup" : options.name);
  const std::vector<Shard>& shards = table.shards();
  const PartialShape row_shape = RowShape(shards);
  if (Grows(shards)) CheckGrowingShards(shards);

  Output found;
  if (shards.size() == 1) {
    found = ReadRows(shards.front(), ids, options);
  } else if (ids.shape().rank() == 1) {
    found = LookUpVector(shards, ids, options);
  } else {
    const Output flat = LookUpVector(shards, ops::Reshape(ids, {-1}), options);
    const Input row_dims = row_shape.IsFullyKnown() ? Input(row_shape.ToShape())
                                                    : Input(ops::RowsFrom(ops::ShapeOf(flat), 1));
    found = ops::Reshape(flat, ops::Concat({ops::ShapeOf(ids), row_dims}, 0));
  }
  for (const Shard& shard : shards) {
    const Operation variable = builder::VariableBehind(HomeOf(shard).output());
    if (variable) builder::NoteLookup(variable);
  }
  found = ops::Identity(found, graph.name_scope());
  found.set_shape(ids.shape().Concat(row_shape));
  return found;
}

Output EmbeddingLookupSparse(const EmbeddingTable& table, const IdBags& bags, Combiner combiner,
                             const EmbeddingOptions& options) {
  const Graph graph = bags.ids.graph();
  const Scope named =
      graph.NameScope(options.name.empty() ? "embedding_lookup_sparse" : options.name);
  const Output bag_numbers = NarrowedIndices(bags.bags);
  // The counts of a growing table's keys cannot be traced into a branch or a loop, so its gradient
  // keeps the repeats there.
  const bool keeps_repeats =
      Grows(table.shards()) && builder::ScopesOf(graph.state()).region != nullptr;
  const Operation unique = keeps_repeats ? Operation() : ops::AddOp("Unique", {bags.ids});
  const Output rows =
      Widened(EmbeddingLookup(table, unique ? unique.output(0) : bags.ids,
                              {.strategy = options.strategy, .max_norm = options.max_norm}));
  const Output places = unique ? unique.output(1) : ops::Range(0, ops::NumElements(bags.ids));
  const Output combined = ops::Identity(
      bags.weights ? CombineWeighted(ops::Gather(rows, places), bags, bag_numbers, combiner)
                   : CombineUnweighted(rows, places, bag_numbers, bags.count, combiner),
      graph.name_scope());
  combined.set_shape(PartialShape{kUnknownDim}.Concat(RowShape(table.shards())));
  return combined;
}

Output SafeEmbeddingLookupSparse(const EmbeddingTable& table, const IdBags& bags, Combiner combiner,
                                 std::optional<int64_t> default_id,
                                 const EmbeddingOptions& options) {
  if (!bags.count) throw Error(InvalidArgument("a safe look-up needs the number of bags"));
  const Scope named =
      bags.ids.graph().NameScope(options.name.empty() ? "embedding_lookup" : options.name);
  return EmbeddingLookupSparse(
      table, Tidied(bags, combiner, default_id, options.keeps_negative_ids), combiner,
      {.strategy = options.strategy, .max_norm = options.max_norm});
}

Output ClipByNorm(const Output& x, const Input& max_norm, const Input& axes) {
  const Output wide = Widened(x);
  const Output limit = Widened(ops::Constant(x.graph(), max_norm, x.dtype()));
  const Output squares = ops::Sum(ops::Square(wide), axes, /*keep_dims=*/true);
  // What is within the limit takes no part in the root or the quotient, whose gradients may be
  // infinite there.
  const Output is_within = (ops::Sqrt(squares) < limit) | ops::Equal(squares, 0);
  const Output factor =
      ops::Select(is_within, 1, limit) / ops::Sqrt(ops::Select(is_within, 1, squares));
  const Output clipped = ops::Cast(wide * factor, x.dtype());
  if (!clipped.shape().CouldBe(x.shape())) {
    throw Error(InvalidArgument("a limit of shape ", limit.shape(),
                                " would stretch a tensor of shape ", x.shape()));
  }
  return clipped;
}

}  // namespace shoal
