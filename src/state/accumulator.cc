#include "state/accumulator.h"

#include <algorithm>
#include <utility>

#include "kernel/data_movement.h"
#include "kernel/map_elements.h"

namespace shoal {

Status GradientAccumulator::CheckDenseShape(const PartialShape& shape) const {
  const PartialShape& own = spec_.shape;
  const bool is_longer = spec_.is_sparse && own.has_rank() && shape.rank() > own.rank();
  if (own.CouldBe(is_longer ? shape.Slice(0, own.rank()) : shape)) return OkStatus();
  return InvalidArgument("Shape mismatch: the accumulator has shape ", own, ", not ", shape);
}

Status GradientAccumulator::CheckShape(const GradientValue& gradient) const {
  PartialShape shape = gradient.values.shape();
  if (spec_.is_sparse) shape.set_dim(0, kUnknownDim);
  SHOAL_RETURN_IF_ERROR(CheckDenseShape(shape));
  if (gradient.ids.empty() || spec_.takes_any_key) return OkStatus();
  const int64_t limit = spec_.shape.dim(0) == kUnknownDim ? INT64_MAX : spec_.shape.dim(0);
  const size_t good = CountGoodIndices(gradient.ids, limit);
  if (good == gradient.ids.size()) return OkStatus();
  return IndexOutOfRange("gradient_indices", {std::ssize(gradient.ids)}, good, gradient.ids[good],
                         limit);
}

Status GradientAccumulator::Destroyed() const {
  return Cancelled("accumulator '", key().name,
                   "' was destroyed, as by a reset or the end of its session");
}

Status GradientAccumulator::Apply(int64_t local_step, GradientValue gradient) {
  const Status fits = CheckShape(gradient);
  // The sum may not fit a narrow type although the mean does.
  gradient.values = WidenElements(std::move(gradient.values));
  Line ended;
  {
    auto state = state_.Lock();
    if (state->cleared) return Destroyed();
    if (local_step < state->step) return OkStatus();
    SHOAL_RETURN_IF_ERROR(fits);
    SHOAL_RETURN_IF_ERROR(state->sum.Add(std::move(gradient)));
    ServeFirst(*state, ended);
  }
  Resume(ended);
  return OkStatus();
}

Status GradientAccumulator::Take(KernelContext& context, int64_t required) {
  if (required <= 0) return InvalidArgument("num_required must be positive, but is ", required);
  auto state = state_.Lock();
  if (state->cleared) return Destroyed();
  if (!state->takers.empty() || state->sum.count() < required) {
    const uint64_t ticket = ++state->last_ticket;
    Taker& taker = state->takers.emplace_back(Taker{required, ticket});
    taker.resumption =
        context.Suspend([self = std::static_pointer_cast<GradientAccumulator>(shared_from_this()),
                         ticket] { self->Cancel(ticket); });
    return OkStatus();
  }
  GradientSum sum = EndStep(*state);
  state.lock().unlock();
  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, OutputsOf(std::move(sum)));
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, std::move(outputs[i]));
  return OkStatus();
}

void GradientAccumulator::Clear() {
  Line ended;
  {
    auto state = state_.Lock();
    state->cleared = true;
    EndStep(*state);
    ended.swap(state->takers);
  }
  Resume(ended, Destroyed());
}

void GradientAccumulator::Cancel(uint64_t ticket) {
  Line ended;
  {
    auto state = state_.Lock();
    const auto taker = std::find_if(state->takers.begin(), state->takers.end(),
                                    [&](const Taker& each) { return each.ticket == ticket; });
    if (taker == state->takers.end()) return;
    ended.splice(ended.end(), state->takers, taker);
    ServeFirst(*state, ended);
  }
  Resume(ended, Cancelled("the wait for accumulator '", key().name, "' was cancelled"));
}

GradientSum GradientAccumulator::EndStep(State& state) const {
  if (state.step < INT64_MAX) ++state.step;
  return std::exchange(state.sum, GradientSum(spec_.is_sparse));
}

void GradientAccumulator::ServeFirst(State& state, Line& ended) const {
  if (state.takers.empty() || state.sum.count() < state.takers.front().required) return;
  // Its cancellation will serve the next.
  if (state.takers.front().resumption->is_abandoned()) return;
  state.takers.front().sum = EndStep(state);
  ended.splice(ended.end(), state.takers, state.takers.begin());
}

Result<std::vector<Tensor>> GradientAccumulator::OutputsOf(GradientSum sum) const try {
  GradientValue result = std::move(sum).Take(spec_.takes_mean);
  std::vector<Tensor> outputs;
  if (spec_.is_sparse) outputs.push_back(Tensor::Vector<int64_t>(result.ids));
  outputs.push_back(ConvertElements(std::move(result.values), spec_.dtype));
  if (spec_.is_sparse) {
    PartialShape dense = outputs.back().shape();
    dense.set_dim(0, spec_.shape.dim(0));
    outputs.push_back(Tensor::Vector(dense.dims()));
  }
  return outputs;
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

void GradientAccumulator::Resume(Line& ended, const Status& failure) const {
  for (Taker& taker : ended) {
    taker.resumption->Finish(taker.sum ? OutputsOf(*std::move(taker.sum)) : failure);
  }
}

}  // namespace shoal
