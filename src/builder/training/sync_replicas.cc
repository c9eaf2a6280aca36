#include "shoal/sync_replicas.h"

#include <algorithm>

#include "base/errors.h"
#include "builder/autodiff/gradient_registry.h"
#include "builder/core/key_counts.h"
#include "builder/core/widening.h"
#include "shoal/ops.h"

namespace shoal {
namespace {

Queue MakeTokenQueue(const Variable& global_step) {
  if (!global_step) throw Error(InvalidArgument("Synchronous training needs a global step"));
  const Graph graph = global_step.graph();
  const Scope beside = graph.Device(global_step.op().device());
  const Scope top_level = graph.NameScope("");
  return Queue::Fifo(graph, {.dtypes = {global_step.dtype()},
                             .shapes = {PartialShape()},
                             .shared_name = "sync_token_q",
                             .name = "sync_token_q"});
}

// A bare node rather than a Variable: it is no part of the model, to be initialised or saved.
Output MakeLocalStep(const Variable& global_step) {
  const Graph graph = global_step.graph();
  const Scope on_worker = graph.ColocateWith(ops::NoOp(graph));
  return graph
      .AddOp("VariableV2", {}, {{"shape", PartialShape()}, {"dtype", global_step.dtype()}},
             "sync_rep_local_step")
      .output();
}

// An accumulator merges rows by walking two lists of distinct, rising indices.
IndexedSlices SortedDistinctRows(const IndexedSlices& slices) {
  const IndexedSlices distinct = SumRepeatedRows(slices);
  const Output negated = -ops::Cast(distinct.indices, DType::kInt64);
  const Operation sorted = ops::AddOp("TopKV2", {negated, ops::NumElements(negated)});
  return {ops::Gather(distinct.values, sorted.output(1)), -sorted.output(0), slices.dense_shape};
}

// A growing table's rows go into the accumulator with two more columns, the key's count and a 1.
// Their sums give the round's count, and the number of gradients to take the mean over.
IndexedSlices WithCountColumns(const IndexedSlices& slices) {
  const IndexedSlices distinct = SumRepeatedRows({Widened(slices.values), slices.indices});
  const DType dtype = distinct.values.dtype();
  const Output ones = ops::OnesLike(ops::Cast(distinct.indices, dtype));
  const Output counts = builder::CountsOfKeys(distinct.indices);
  const Output columns = ops::Stack({counts ? ops::Cast(counts, dtype) : ones, ones}, 1);
  return {ops::Concat({distinct.values, columns}, 1), ops::Cast(distinct.indices, DType::kInt64)};
}

IndexedSlices MeanByCountColumns(const Output& keys, const Output& sums, const Variable& table) {
  const int64_t dim = table.shape().dim(1);
  const auto columns = [&](int64_t first, int64_t count) {
    return ops::Slice(sums, {int64_t{0}, first}, {int64_t{-1}, count});
  };
  const Output counts = ops::Cast(ops::Reshape(columns(dim, 1), {-1}), DType::kInt32);
  return {ops::Cast(columns(0, dim) / columns(dim + 1, 1), table.dtype()),
          builder::WithCounts(keys, counts), ShapeOfValue(table.handle())};
}

struct Accumulator {
  Output handle;
  Operation hand_in;
  Gradient mean;
  Operation catch_up;  // With the global step.
};

Accumulator Accumulate(const VariableGradient& pair, const Output& local_step,
                       const Variable& global_step, int required) {
  const Variable& variable = pair.variable;
  const Graph graph = variable.graph();
  const bool sparse = pair.gradient.is_sparse();
  // Before the device scope, so that the worker does this and sends each row once.
  const bool grows = sparse && variable.is_growing();
  IndexedSlices rows;
  if (sparse) rows = (grows ? WithCountColumns : SortedDistinctRows)(pair.gradient.slices());

  const Scope beside = graph.Device(variable.op().device());
  const Attrs typed = {{"dtype", grows ? rows.values.dtype() : variable.dtype()}};
  Attrs attrs = typed;
  attrs.Set("shape", grows ? PartialShape::OfRank(2) : variable.shape());
  if (grows) attrs.Set("reduction_type", "SUM");
  attrs.Set("shared_name", variable.name() + ":0/grad_accum");
  const char* const op = grows    ? "ShoalSparseKeyAccumulator"
                         : sparse ? "SparseConditionalAccumulator"
                                  : "ConditionalAccumulator";
  const Output handle = graph.AddOp(op, {}, attrs).output();
  Accumulator made;
  made.handle = handle;
  made.catch_up =
      graph.AddOp("AccumulatorSetGlobalStep", {handle, ops::Cast(global_step, DType::kInt64)});
  if (!sparse) {
    made.hand_in =
        graph.AddOp("AccumulatorApplyGradient", {handle, local_step, pair.gradient.values()});
    const Output mean = ops::Apply("AccumulatorTakeGradient", {handle, required}, typed);
    mean.set_shape(variable.shape());
    made.mean = mean;
    return made;
  }
  made.hand_in =
      graph.AddOp("SparseAccumulatorApplyGradient",
                  {handle, local_step, rows.indices, rows.values, Tensor(DType::kInt64, {0})},
                  {{"has_known_shape", false}});
  const Operation take = graph.AddOp("SparseAccumulatorTakeGradient", {handle, required}, typed);
  made.mean = grows ? MeanByCountColumns(take.output(0), take.output(1), variable)
                    : IndexedSlices{take.output(1), take.output(0), ops::ShapeOf(variable)};
  return made;
}

}  // namespace

SyncReplicas::SyncReplicas(Optimizer& optimizer, const std::vector<VariableGradient>& gradients,
                           const Variable& global_step, const SyncReplicasOptions& options)
    : SyncReplicas(
          [&](const std::vector<VariableGradient>& means) {
            return optimizer.ApplyGradients(means, global_step);
          },
          gradients, global_step, options) {}

SyncReplicas::SyncReplicas(const Apply& apply, const std::vector<VariableGradient>& gradients,
                           const Variable& global_step, const SyncReplicasOptions& options)
    : global_step_(global_step), tokens_(MakeTokenQueue(global_step)) {
  const int required = options.replicas_to_aggregate;
  const int workers = options.total_num_replicas == 0 ? required : options.total_num_replicas;
  if (required < 1 || workers < 1) {
    throw Error(
        InvalidArgument("replicas_to_aggregate and total_num_replicas must be positive, not ",
                        required, " and ", workers));
  }
  fewest_first_tokens_ = std::max(0, required - workers);

  const Graph graph = global_step.graph();
  const Output local_step = options.local_step ? options.local_step : MakeLocalStep(global_step);
  const Scope named = graph.NameScope("sync_replicas");
  start_worker_ = ops::AddOp("Assign", {local_step, global_step});

  const Output step_of_gradients = ops::Cast(ops::Identity(local_step), DType::kInt64);
  std::vector<Operation> starts = {start_worker_};
  std::vector<Operation> hand_ins;
  std::vector<VariableGradient> means;
  for (const VariableGradient& pair : gradients) {
    means.push_back({.variable = pair.variable});
    if (!pair.gradient) continue;
    const Accumulator accumulator = Accumulate(pair, step_of_gradients, global_step, required);
    means.back().gradient = accumulator.mean;
    accumulators_.push_back(accumulator.handle);
    hand_ins.push_back(accumulator.hand_in);
    starts.push_back(accumulator.catch_up);
  }
  start_chief_ = ops::Group(graph, starts, "start_chief");
  leave_ = DealTokens(1);

  const Scope on_ps = graph.Device(global_step.op().device());
  const Scope top_level = graph.NameScope("");  // So that slots are named as in any other job.
  {
    const Scope updated = graph.ControlDependencies({apply(means)});
    aggregate_ = DealTokens(std::max(required, workers));
  }
  const Scope handed_in = graph.ControlDependencies(hand_ins);
  train_ = ops::Apply("Assign", {local_step, tokens_.Dequeue().front()});
}

Operation SyncReplicas::AddFirstTokens(int count) const {
  if (count < fewest_first_tokens_) {
    throw Error(InvalidArgument("Too few tokens to finish the first step: ", count,
                                ", where at least ", fewest_first_tokens_, " are needed"));
  }
  return count == 0 ? ops::NoOp(global_step_.graph(), "no_init_tokens") : DealTokens(count);
}

Operation SyncReplicas::DealTokens(int count) const {
  const Scope beside = global_step_.graph().Device(global_step_.op().device());
  return tokens_.EnqueueMany({ops::Fill({count}, global_step_.Read())});
}

}  // namespace shoal
