#include "shoal/sync_replicas.h"

#include <algorithm>

#include "base/errors.h"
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
  const IndexedSlices rows = sparse ? SortedDistinctRows(pair.gradient.slices()) : IndexedSlices();

  const Scope beside = graph.Device(variable.op().device());
  const Attrs typed = {{"dtype", variable.dtype()}};
  Attrs attrs = typed;
  attrs.Set("shape", variable.shape());
  attrs.Set("shared_name", variable.name() + ":0/grad_accum");
  const Output handle =
      graph.AddOp(sparse ? "SparseConditionalAccumulator" : "ConditionalAccumulator", {}, attrs)
          .output();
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
  made.mean = IndexedSlices{
      .values = take.output(1), .indices = take.output(0), .dense_shape = ops::ShapeOf(variable)};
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
