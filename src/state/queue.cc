#include "state/queue.h"

#include <algorithm>
#include <iterator>

#include "base/threads.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Roughly what a request in a line holds, with its suspended node.
constexpr size_t kWaitingBytes = 1024;
// Stacking more than this would keep the thread that reads the links away for too long.
constexpr size_t kMaxInlineBatchBytes = size_t{1} << 20;

bool AreManyBytes(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    return (bytes += sizeof(Tensor) + ContentBytes(tensor)) > kMaxInlineBatchBytes;
  });
}

// Stacks `count` tensors, padding them with zeros to the largest size along each axis.
Tensor Batch(DType dtype, const PartialShape& declared, int64_t count,
             FunctionRef<const Tensor&(int64_t)> element) {
  Shape shape = {count};
  bool ragged = false;
  for (int axis = 0; axis < declared.rank(); ++axis) {
    int64_t size = std::max<int64_t>(declared.dim(axis), 0);
    for (int64_t i = 0; i < count && declared.dim(axis) == kUnknownDim; ++i) {
      ragged |= element(i).dim(axis) != element(0).dim(axis);
      size = std::max(size, element(i).dim(axis));
    }
    shape.Append(size);
  }
  if (!ragged) {
    Tensor batch(dtype, std::move(shape));
    JoinPieces(count, element, 1, batch);
    return batch;
  }
  Tensor batch = Tensor::Zeros(dtype, shape);
  Window place(shape);
  place.axes[0].size = 1;
  for (int64_t i = 0; i < count; ++i, place.offset += place.axes[0].step) {
    for (int axis = 0; axis < declared.rank(); ++axis) {
      place.axes[axis + 1].size = element(i).dim(axis);
    }
    WriteWindow(element(i), place, batch);
  }
  return batch;
}

}  // namespace

std::string_view ToString(QueueSpec::Kind kind) {
  if (kind == QueueSpec::Kind::kFifo) return "FIFOQueue";
  return kind == QueueSpec::Kind::kPaddingFifo ? "PaddingFIFOQueue" : "RandomShuffleQueue";
}

QueueResource::QueueResource(QueueSpec spec)
    : spec_(std::move(spec)),
      state_(State{simd::PhiloxWords(simd::Philox(spec_.seed, spec_.seed2))}) {}

int64_t QueueResource::size() const { return state_.Lock()->size; }
bool QueueResource::is_closed() const { return state_.Lock()->closed; }
std::string QueueResource::Name() const { return StrCat(spec_.kind, " '", key().name, "'"); }

Resource::Facts QueueResource::Describe() const {
  const auto state = state_.Lock();
  return {{"size", state->size},
          {"capacity", spec_.capacity == INT64_MAX ? Fact() : Fact(spec_.capacity)},
          {"closed", state->closed}};
}

size_t QueueResource::bytes() const {
  const auto state = state_.Lock();
  size_t total = 0;
  for (size_t i = 0; i < state->ring.size(); ++i) total += ContentBytes(state->ring[i]);
  return total;
}

Status QueueResource::Enqueue(KernelContext& context, Elements elements, MemoryCharge charge) {
  const int64_t count = std::ssize(elements) / std::ssize(spec_.dtypes);
  return Submit(context, {Action::kEnqueue, count, 0, std::move(elements), std::move(charge)});
}

Status QueueResource::Dequeue(KernelContext& context, Action action, int64_t count) {
  return Submit(context, {action, count});
}

Status QueueResource::Close(KernelContext& context) { return Submit(context, {Action::kClose}); }

void QueueResource::CloseAndCancelEnqueues() {
  Line ended;
  {
    auto state = state_.Lock();
    state->closed = true;
    Advance(*state, ended);
  }
  Resume(ended);
}

void QueueResource::Clear() {
  Line ended;
  TensorRing contents;
  {
    auto state = state_.Lock();
    state->cleared = true;
    state->size = 0;
    std::swap(contents, state->ring);
    Advance(*state, ended);
  }
  Resume(ended);
}

Status QueueResource::Submit(KernelContext& context, Request request) {
  Line ended;
  bool suspended = false;
  if (request.count > 0 || request.action == Action::kClose) {
    auto state = state_.Lock();
    Line& line = request.action <= Action::kClose ? state->enqueues : state->dequeues;
    if (line.empty() && Serve(*state, request)) {
      Advance(*state, ended);
    } else {
      // Only an enqueue may be refused: the others are how a full task gets memory back.
      if (request.action == Action::kEnqueue && request.moved == 0) {
        SHOAL_RETURN_IF_ERROR(request.charge.Add(kWaitingBytes, "an enqueue that must wait"));
      } else {
        request.charge.AddUnchecked(kWaitingBytes);
      }
      const uint64_t ticket = request.ticket = ++state->last_ticket;
      const auto waiting = line.insert(line.end(), std::move(request));
      Advance(*state, ended);
      // It is the last in its line, so it has ended if and only if the line is empty.
      suspended = !line.empty();
      if (suspended) {
        waiting->resumption =
            context.Suspend([self = std::static_pointer_cast<QueueResource>(shared_from_this()),
                             ticket] { self->Cancel(ticket); });
      } else {
        request = std::move(*waiting);
        ended.erase(waiting);
      }
    }
  }
  Resume(ended);
  if (suspended) return OkStatus();
  // NOLINTNEXTLINE(bugprone-use-after-move): unless suspended, it was moved back.
  SHOAL_ASSIGN_OR_RETURN(Elements outputs, OutputsOf(request));
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, std::move(outputs[i]));
  return OkStatus();
}

void QueueResource::Cancel(uint64_t ticket) {
  Line ended;
  {
    auto state = state_.Lock();
    for (Line* line : {&state->enqueues, &state->dequeues}) {
      const auto request = std::find_if(line->begin(), line->end(),
                                        [&](const Request& each) { return each.ticket == ticket; });
      if (request == line->end()) continue;
      Withdraw(*state, *request);
      ended.splice(ended.end(), *line, request);
    }
    Advance(*state, ended);
  }
  Resume(ended);
}

void QueueResource::Withdraw(State& state, Request& request) const {
  if (request.action >= Action::kDequeue) PutBack(state, request);
  request.status = Cancelled("the wait for ", Name(), " was cancelled");
}

bool QueueResource::Serve(State& state, Request& request) const {
  if (state.cleared) {
    request.status = Cancelled(Name(), " was destroyed, as by a reset or the end of its session");
    return true;
  }
  if (request.resumption != nullptr && request.resumption->is_abandoned()) {
    Withdraw(state, request);
    return true;
  }
  if (request.action == Action::kClose) {
    if (state.closed) request.status = Cancelled(Name(), " is already closed.");
    state.closed = true;
    return true;
  }
  return request.action == Action::kEnqueue ? ServeEnqueue(state, request)
                                            : ServeDequeue(state, request);
}

bool QueueResource::ServeEnqueue(State& state, Request& request) const {
  if (state.closed) {
    request.status = Cancelled(Name(), " is closed.");
    return true;
  }
  const size_t width = spec_.dtypes.size();
  const int64_t fitting = std::min(request.count - request.moved, spec_.capacity - state.size);
  request.status = state.ring.Reserve(std::max<int64_t>(fitting, 0) * width);
  if (!request.status.ok()) return true;
  for (; request.moved < request.count && state.size < spec_.capacity; ++request.moved) {
    for (size_t i = 0; i < width; ++i) {
      state.ring.PushBack(std::move(request.elements[request.moved * width + i]));
    }
    ++state.size;
  }
  return request.moved == request.count;
}

bool QueueResource::ServeDequeue(State& state, Request& request) const {
  if (const int64_t all = request.moved + state.size; state.closed && all < request.count) {
    if (request.action != Action::kDequeueUpTo || all == 0) {
      PutBack(state, request);
      request.status = OutOfRange(Name(), " is closed and has insufficient elements (requested ",
                                  request.count, ", current size ", all, ")");
      return true;
    }
    request.count = all;
  }
  const int64_t held_back = state.closed ? 0 : spec_.min_after_dequeue;
  const int64_t taken =
      std::clamp<int64_t>(state.size - held_back, 0, request.count - request.moved);
  request.status = MakeRoomToTake(request, taken);
  if (!request.status.ok()) {
    PutBack(state, request);
    return true;
  }
  for (int64_t i = 0; i < taken; ++i, ++request.moved) TakeOne(state, request.elements);
  state.ring.Trim();
  return request.moved == request.count;
}

// A batch that waits takes elements as they come, so it can hold any number of them.
Status QueueResource::MakeRoomToTake(Request& request, int64_t count) const try {
  const size_t held = request.elements.capacity();
  const size_t needed = request.elements.size() + count * spec_.dtypes.size();
  if (needed <= held) return OkStatus();
  const size_t wanted = std::max(needed, 2 * held);
  SHOAL_RETURN_IF_ERROR(
      request.charge.AddWithReserve((wanted - held) * sizeof(Tensor), "a batch from a queue"));
  request.elements.reserve(wanted);
  return OkStatus();
} catch (const std::bad_alloc&) {
  return CurrentExceptionStatus();
}

void QueueResource::TakeOne(State& state, Elements& taken) const {
  const size_t width = spec_.dtypes.size();
  if (spec_.kind == QueueSpec::Kind::kRandomShuffle) {
    const size_t chosen = state.random.Next() % static_cast<size_t>(state.size) * width;
    for (size_t i = 0; i < width; ++i) taken.push_back(std::move(state.ring[chosen + i]));
    for (size_t i = width; i-- > 0;) {
      Tensor last = state.ring.PopBack();
      if (last.has_value()) state.ring[chosen + i] = std::move(last);
    }
  } else {
    for (size_t i = 0; i < width; ++i) taken.push_back(state.ring.PopFront());
  }
  --state.size;
}

void QueueResource::PutBack(State& state, Request& request) {
  for (; !request.elements.empty(); request.elements.pop_back()) {
    state.ring.PushFront(std::move(request.elements.back()));
  }
  state.size += std::exchange(request.moved, 0);
}

void QueueResource::Advance(State& state, Line& ended) const {
  const auto serve = [&](Line& line) {
    while (!line.empty() && Serve(state, line.front())) {
      ended.splice(ended.end(), line, line.begin());
    }
  };
  // Only room made by a dequeue can let an enqueue that is stuck go on.
  int64_t size_before_dequeues = 0;
  do {
    serve(state.enqueues);
    size_before_dequeues = state.size;
    serve(state.dequeues);
  } while (state.size < size_before_dequeues && !state.enqueues.empty());
}

Result<QueueResource::Elements> QueueResource::OutputsOf(Request& request) const try {
  SHOAL_RETURN_IF_ERROR(request.status);
  if (request.action == Action::kDequeue) return std::move(request.elements);
  Elements batches;
  if (request.action <= Action::kClose) return batches;
  const size_t width = spec_.dtypes.size();
  for (size_t c = 0; c < width; ++c) {
    batches.push_back(
        Batch(spec_.dtypes[c], spec_.shapes[c], request.count,
              [&](int64_t i) -> const Tensor& { return request.elements[i * width + c]; }));
  }
  return batches;
} catch (const std::exception&) {
  const Status cause = CurrentExceptionStatus();
  Undo(request);
  return cause;
}

void QueueResource::Undo(Request& request) const {
  Line ended;
  if (auto state = state_.Lock(); !state->cleared) {
    PutBack(*state, request);
    Advance(*state, ended);
  }
  Resume(ended);
}

void QueueResource::Resume(Line& ended) const {
  for (Request& request : ended) {
    if (request.action <= Action::kDequeue || !AreManyBytes(request.elements)) {
      Finish(request);
      continue;
    }
    Schedule([self = std::static_pointer_cast<const QueueResource>(shared_from_this()),
              batch = std::make_shared<Request>(std::move(request))] { self->Finish(*batch); });
  }
}

void QueueResource::Finish(Request& request) const {
  Result<Elements> outputs = OutputsOf(request);
  request.elements.clear();
  if (!outputs.ok()) {
    request.resumption->Finish(outputs.status());
  } else {
    request.resumption->Finish(std::vector(std::make_move_iterator(outputs->begin()),
                                           std::make_move_iterator(outputs->end())));
  }
}

}  // namespace shoal
