#include "builder/autodiff/reverse_loop.h"

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/scopes.h"
#include "builder/core/widening.h"
#include "shoal/tensor_array.h"

namespace shoal::builder {

ReverseLoop::ReverseLoop(LoopRegion& forward, Region* home, std::function<Region*(Region*)> mirror)
    : graph_(forward.condition().graph()),
      unfinished_(graph_.state()),
      forward_(forward),
      loop_(LoopRegion::Make(graph_.state(), forward.parallel_iterations())),
      home_(home),
      mirror_(std::move(mirror)),
      plain_branches_(forward) {
  loop_.forward = &forward;
  CountForwardIterations();

  const Scope named = graph_.NameScope("b_count");
  const Output one = ops::Constant(graph_, 1);
  LoopVariable remaining = loop_.Begin(count_, {});
  const Scope inside = InRegion(graph_.state(), &loop_);
  loop_.SetCondition(remaining.merge >= one);
  loop_.Fork(remaining);
  index_ = remaining.current - one;
  loop_.Close(remaining, index_);
  loop_.recall = [this](const Output& value) { return Recall(value); };
}

ReverseLoop::~ReverseLoop() { loop_.recall = nullptr; }

void ReverseLoop::CountForwardIterations() {
  const Scope outside = InRegion(graph_.state(), forward_.parent());
  const Scope beside = PlaceLike(forward_.condition().op());
  const Scope named = graph_.NameScope("f_count");
  const Output zero = ops::Constant(graph_, 0);
  const Output one = ops::Constant(graph_, 1);
  // Two variables, so that the counter never waits for a save.
  LoopVariable counter = forward_.Begin(zero, {});
  LoopVariable token = forward_.Begin(zero, {});
  {
    const Scope inside = InRegion(graph_.state(), &forward_);
    for (LoopVariable* variable : {&counter, &token}) {
      forward_.Fork(*variable);
      forward_.AddExit(*variable);
    }
    forward_index_ = counter.current;
    forward_.Close(counter, counter.current + one);
    saved_ = forward_.Close(token, token.current);
  }
  count_ = ops::After({token.exit.op()}, counter.exit);
}

Output ReverseLoop::Recall(const Output& value) {
  if (const auto found = recalled_.find(value); found != recalled_.end()) return found->second;
  const NodeState& source = NodeOf(value);
  Output recalled;
  if (source.op->role == OpRole::kConst) {
    const Scope outside = InRegion(graph_.state(), home_);
    recalled = ops::Constant(graph_, source.attrs["value"].AsTensor());
  } else {
    const Scope beside = PlaceLike(value.op());
    const PlainBranches::Conditions conditions = plain_branches_.Around(value);
    const Output history = Save(value);
    Output no_flow;
    {
      // The order of reads after writes comes from `count_`, through the index.
      const Scope outside = InRegion(graph_.state(), home_);
      no_flow = ops::Constant(graph_, 0.0F);
    }
    const Scope inside = InRegion(graph_.state(), mirror_(source.region));
    // Nothing was saved in the iterations in which the value was dead.
    Output index = index_;
    for (const auto& [predicate, when] : conditions) {
      index = ops::AddOp("Switch", {index, predicate}).output(when ? 1 : 0);
    }
    recalled = ops::Apply("TensorArrayReadV3", {history, index, no_flow},
                          {{"dtype", value.dtype()}}, "f_read");
    const std::lock_guard lock(graph_.state().mutex);
    StateOf(recalled).shape = StateOf(value).shape;
    StateOf(recalled).handle_shapes = StateOf(value).handle_shapes;
    NodeOf(recalled).repeats = value;
  }
  return recalled_[value] = recalled;
}

Output ReverseLoop::Save(const Output& value) {
  Operation history;
  {
    const Scope outside = InRegion(graph_.state(), forward_.parent());
    history = graph_.AddOp("TensorArrayV3", {0}, {{"dtype", value.dtype()}, {"dynamic_size", true}},
                           "f_acc");
  }
  Region* region = NodeOf(value).region;
  const Scope beside_value = InRegion(graph_.state(), region);
  Operation written =
      ops::AddOp("TensorArrayWriteV3",
                 {history.output(0), forward_index_, value, history.output(1)}, {}, "f_write");
  if (region != &forward_ || plain_branches_.were_seen()) {
    // A write in a branch that is not taken must not end the loop.
    const Scope in_body = InRegion(graph_.state(), &forward_);
    const Scope after = graph_.ControlDependencies({written});
    written = graph_.AddOp("ControlTrigger", {}, {}, "f_sync");
  }
  saved_.AddControlInput(written);
  return history.output(0);
}

LoopVariable ReverseLoop::Begin(const Output& initial, const PartialShape& invariant) {
  LoopVariable variable = loop_.Begin(initial, invariant);
  loop_.Fork(variable);
  return variable;
}

Output ReverseLoop::End(LoopVariable& variable, const Output& next) {
  loop_.Close(variable, next);
  loop_.AddExit(variable);
  return variable.exit;
}

Gradient ReverseLoop::Accumulate(const Output& x, const Gradient& gradient) {
  const Scope outside = InRegion(graph_.state(), loop_.parent());
  const Scope named = graph_.NameScope("b_acc");
  Output shape;
  {
    const Scope beside_x = PlaceLike(Uncaptured(x).op());
    shape = ShapeOfValue(x);
  }
  // The sum is kept where its terms are made, and crosses to other tasks only once.
  const Scope beside = PlaceLike(gradient.values().op());
  const DType dtype = gradient.values().dtype();
  if (gradient.is_sparse()) {
    const Output indices = gradient.slices().indices;
    const Output no_rows =
        ops::Zeros(graph_, ops::Concat({{0}, ops::RowsFrom(shape, 1)}, 0), dtype);
    return IndexedSlices{Collect(gradient.values(), no_rows),
                         Collect(indices, ops::Zeros(graph_, {0}, indices.dtype())), shape};
  }
  const Output zeros = ops::Zeros(graph_, shape, SumType(dtype));
  LoopVariable sum = Begin(zeros, zeros.shape());
  Scope inside = InRegion(graph_.state(), &loop_);
  const Output total = End(sum, sum.current + Widened(gradient.values()));
  inside.Exit();
  return ops::Cast(total, dtype);
}

Output ReverseLoop::Collect(const Output& rows, const Output& empty) {
  PartialShape shape = empty.shape();
  shape.set_dim(0, kUnknownDim);
  const TensorArray pieces =
      TensorArray(graph_, rows.dtype(), count_ + 1, {.infer_shape = false, .element_shape = shape})
          .Write(count_, empty);
  LoopVariable flow = Begin(pieces.flow(), {});
  Output next;
  {
    const Scope inside = InRegion(graph_.state(), &loop_);
    next = pieces.WithFlow(flow.current).Write(index_, rows).flow();
  }
  return pieces.WithFlow(End(flow, next)).Concat();
}

}  // namespace shoal::builder
