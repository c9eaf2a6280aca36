// The transformations that call a function. Their ops are those of TensorFlow 1.15, which later
// releases still have, so that an export with a pipeline in it loads in all of them.

#include "builder/data/elements.h"
#include "shoal/ops.h"

namespace shoal::pipeline {
namespace {

// A function of the caller's, and the spec of the elements that it gives.
struct ElementFunction {
  builder::TracedFunction traced;
  ElementSpec gives;
};

ElementFunction TraceMapping(const Dataset& input, const Dataset::Mapping& function) {
  ElementFunction result;
  result.traced = TraceOnElement(input.graph(), "map_fn", input.spec(), [&](const Element& x) {
    const Element mapped = function(x);
    if (mapped.empty()) builder::Refuse("a map's function must give at least one tensor");
    result.gives = SpecOf(mapped);
    return Encode(mapped);
  });
  return result;
}

ElementFunction TraceExpansion(const Dataset& input, const Dataset::Expansion& function) {
  ElementFunction result;
  result.traced = TraceOnElement(input.graph(), "flat_map_fn", input.spec(), [&](const Element& x) {
    const Dataset inner = function(x);
    result.gives = inner.spec();
    return std::vector{inner.handle()};
  });
  return result;
}

ElementFunction TracePredicate(const Dataset& input, const Dataset::Predicate& function) {
  const auto build = [&](const Element& element) {
    const Output verdict = function(element);
    if (verdict.dtype() != DType::kBool || !verdict.shape().CouldBe({})) {
      builder::Refuse("a predicate must give a scalar bool, not ", verdict.dtype(),
                      verdict.shape());
    }
    return std::vector{verdict};
  };
  return {TraceOnElement(input.graph(), "predicate", input.spec(), build), input.spec()};
}

// Adds `op`, which takes the function's captures and then `operands`.
Dataset Calling(const Dataset& input, std::string_view op, const ElementFunction& function,
                const std::vector<Input>& operands = {}, Attrs attrs = {},
                std::string_view attr = "f") {
  std::vector<Input> inputs(function.traced.captures.begin(), function.traced.captures.end());
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  attrs.Set(attr, function.traced.function);
  return Transform(input, op, std::move(inputs), function.gives, std::move(attrs));
}

bool IsSloppy(std::optional<bool> deterministic) { return !deterministic.value_or(true); }

// What ScanDataset and ReduceDataset have in common.
struct Fold {
  std::vector<Input> inputs;
  Attrs attrs;
  ElementSpec state;
  ElementSpec gives;
};

Fold TraceFold(const Dataset& input, const Element& initial, const Dataset::Scanner& function) {
  Fold fold{.inputs = {input.handle()}, .state = SpecOf(initial)};
  builder::TracedFunction traced;
  for (ElementSpec assumed; !traced.function || assumed != fold.state;) {
    assumed = fold.state;
    ElementSpec arguments = assumed;
    arguments.insert(arguments.end(), input.spec().begin(), input.spec().end());
    traced = TraceOnElement(input.graph(), "fold_fn", arguments, [&](const Element& both) {
      const auto middle = both.begin() + std::ssize(initial);
      auto [next, given] = function({both.begin(), middle}, {middle, both.end()});
      if (!HaveSameKinds(assumed, SpecOf(next))) {
        builder::RefuseType("the state starts as ", DescribeSpec(assumed),
                            ", but the function gives ", DescribeSpec(SpecOf(next)));
      }
      fold.state = Relaxed(assumed, SpecOf(next));
      fold.gives = SpecOf(given);
      next.insert(next.end(), given.begin(), given.end());
      return Encode(next);
    });
  }
  const std::vector<Output> state = Encode(initial);
  fold.inputs.insert(fold.inputs.end(), state.begin(), state.end());
  fold.inputs.insert(fold.inputs.end(), traced.captures.begin(), traced.captures.end());
  fold.attrs = {{"f", traced.function}, {"Tstate", WithSpec(fold.state)["output_types"]}};
  return fold;
}

}  // namespace

Dataset Dataset::Map(const Mapping& function, const ParallelOptions& options) const {
  const ElementFunction traced = TraceMapping(*this, function);
  if (!options.num_parallel_calls) return Calling(*this, "MapDataset", traced);
  const Input& given = *options.num_parallel_calls;
  const Output calls = given.output() ? given.output() : ops::Constant(graph(), given);
  return Calling(*this, "ParallelMapDataset", traced, {ops::Cast(calls, DType::kInt32)},
                 {{"sloppy", IsSloppy(options.deterministic)}});
}

Dataset MapAndBatch(const Dataset& input, const Dataset::Mapping& function, const Input& batch_size,
                    const Input& num_parallel_calls, const Input& drop_remainder) {
  ElementFunction traced = TraceMapping(input, function);
  traced.gives = Batched(std::move(traced.gives), batch_size, drop_remainder);
  return Calling(input, "MapAndBatchDataset", traced,
                 {batch_size, num_parallel_calls, drop_remainder},
                 {{"preserve_cardinality", true}});
}

Dataset Dataset::Filter(const Predicate& keeps) const {
  return Calling(*this, "FilterDataset", TracePredicate(*this, keeps), {}, {}, "predicate");
}

Dataset Dataset::TakeWhile(const Predicate& goes_on) const {
  return Calling(*this, "TakeWhileDataset", TracePredicate(*this, goes_on), {}, {}, "predicate");
}

Dataset Dataset::FlatMap(const Expansion& function) const {
  return Calling(*this, "FlatMapDataset", TraceExpansion(*this, function));
}

Dataset Dataset::Interleave(const Expansion& function, const Input& cycle_length,
                            const Input& block_length, const ParallelOptions& options) const {
  const ElementFunction traced = TraceExpansion(*this, function);
  if (!options.num_parallel_calls) {
    return Calling(*this, "InterleaveDataset", traced, {cycle_length, block_length});
  }
  return Calling(*this, "ParallelInterleaveDatasetV2", traced,
                 {cycle_length, block_length, *options.num_parallel_calls},
                 {{"sloppy", IsSloppy(options.deterministic)}});
}

Dataset InterleaveReadingAhead(const Dataset& input, const Dataset::Expansion& function,
                               const Input& cycle_length, const ReadAheadOptions& options) {
  const auto or_twice = [&](const std::optional<Input>& given, const Input& length) {
    return given ? *given : Input(ops::Constant(input.graph(), length, DType::kInt64) * 2);
  };
  return Calling(input, "ParallelInterleaveDataset", TraceExpansion(input, function),
                 {cycle_length, options.block_length, IsSloppy(options.deterministic),
                  or_twice(options.buffer_output_elements, options.block_length),
                  or_twice(options.prefetch_input_elements, cycle_length)});
}

Dataset Dataset::Scan(const Element& initial_state, const Scanner& function) const {
  Fold fold = TraceFold(*this, initial_state, function);
  fold.attrs.Set("preserve_cardinality", true);
  return {ops::Apply("ScanDataset", fold.inputs, WithSpec(fold.gives, fold.attrs)), fold.gives};
}

Element Dataset::Reduce(const Element& initial_state, const Reducer& function) const {
  const Fold fold = TraceFold(*this, initial_state, [&](const Element& state, const Element& x) {
    return std::pair(function(state, x), Element());
  });
  const Operation op = ops::AddOp("ReduceDataset", fold.inputs, WithSpec(fold.state, fold.attrs));
  return Decode(op.outputs(), fold.state);
}

}  // namespace shoal::pipeline
