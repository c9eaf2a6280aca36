#include "extras/remote/order_queue.h"

#include "base/buffer_pool.h"
#include "base/threads.h"

namespace shoal::remote {
namespace {

using Kind = Order::Kind;

// After this long a thread hands the queue to the pool, so that links and other clients get theirs.
constexpr int64_t kTurnNanos = 1'000'000;
// Copying more than this would keep a link's thread from reading for too long.
constexpr size_t kSlowBytes = size_t{1} << 20;

bool AreLarge(const std::vector<Tensor>& arrays) {
  size_t bytes = 0;
  for (const Tensor& array : arrays) bytes += array.byte_size();
  return bytes > kSlowBytes;
}

}  // namespace

void OrderQueue::Add(uint64_t request, Order order) {
  {
    auto state = state_.Lock();
    if (state->is_closed) return;
    state->waiting.push_back({request, std::move(order)});
    if (std::exchange(state->is_busy, true)) return;
  }
  Work(/*is_in_pool=*/false);
}

void OrderQueue::Close() {
  std::deque<Pending> dropped;
  {
    auto state = state_.Lock();
    state->is_closed = true;
    dropped.swap(state->waiting);
  }
  cancellation_->Cancel(Cancelled("the client has gone"));
}

void OrderQueue::Work(bool is_in_pool) {
  const int64_t deadline = NowNanos() + kTurnNanos;
  bool is_overdue = false;
  while (std::optional<Pending> next = TakeNext(is_in_pool, is_overdue)) {
    if (!CarryOut(*std::move(next))) return;
    is_overdue = NowNanos() > deadline;
  }
}

// Empty if this thread has given up the turn.
std::optional<OrderQueue::Pending> OrderQueue::TakeNext(bool may_be_slow, bool is_overdue) {
  {
    auto state = state_.Lock();
    if (state->waiting.empty()) {
      state->is_busy = false;
      return std::nullopt;
    }
    if (!is_overdue && (may_be_slow || !IsSlow(state->waiting.front().order))) {
      Pending next = std::move(state->waiting.front());
      state->waiting.pop_front();
      return next;
    }
  }
  Schedule([self = shared_from_this()] { self->Work(/*is_in_pool=*/true); });
  return std::nullopt;
}

// An execution is never slow to start: its step sends slow nodes to the pool itself.
bool OrderQueue::IsSlow(const Order& order) const {
  if (order.kind == Kind::kCompile) return true;
  if (client_->link().kind() != LinkKind::kSharedMemory) return false;
  if (order.kind != Kind::kDownload) return AreLarge(order.arrays);
  const Result<std::vector<Tensor>> arrays = holdings_.Arrays(order.handles);
  return arrays.ok() && AreLarge(*arrays);
}

bool OrderQueue::CarryOut(Pending pending) {
  Order& order = pending.order;
  switch (order.kind) {
    case Kind::kUpload:
      holdings_.PutArrays(order.results, std::move(order.arrays));
      break;
    case Kind::kCompile:
      holdings_.PutCompiled(order.results[0], Compile(std::move(order.source), site_));
      break;
    case Kind::kExecute:
      return Execute(std::move(order));
    case Kind::kLackedMemory:
      holdings_.PutArrays(
          order.results,
          ResourceExhausted("the server is out of memory for the upload; ", DescribeMemory()));
      break;
    case Kind::kRelease:
      for (const Handle handle : order.handles) holdings_.Release(handle);
      break;
    case Kind::kAwait:
      client_->Respond(pending.request, Answer{.status = holdings_.Check(order.handles),
                                               .usage = holdings_.server_usage()});
      break;
    case Kind::kDownload: {
      Result<std::vector<Tensor>> arrays = holdings_.Arrays(order.handles);
      client_->Respond(pending.request, arrays.ok() ? Answer{.arrays = *std::move(arrays)}
                                                    : Answer{arrays.status()});
      break;
    }
  }
  return true;
}

bool OrderQueue::Execute(Order order) {
  const auto compiled = holdings_.FindCompiled(order.handles[0]);
  Result<std::vector<Tensor>> arguments =
      compiled.ok() ? holdings_.Arrays(std::span(order.handles).subspan(1)) : compiled.status();
  if (!arguments.ok()) {
    holdings_.PutArrays(order.results, arguments.status());
    return true;
  }

  is_half_over_ = false;
  (*compiled)->Call(*std::move(arguments), cancellation_, Runner::kPassing,
                    [self = shared_from_this(),
                     results = std::move(order.results)](Result<std::vector<Tensor>> arrays) {
                      self->holdings_.PutArrays(results, std::move(arrays));
                      if (self->is_half_over_.exchange(true)) self->Work(/*is_in_pool=*/false);
                    });
  return is_half_over_.exchange(true);
}

}  // namespace shoal::remote
