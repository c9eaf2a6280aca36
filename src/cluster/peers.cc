#include "cluster/peers.h"

#include <algorithm>

#include "base/errors.h"
#include "base/log.h"
#include "base/threads.h"
#include "cluster/stock_peers.h"
#include "net/timer.h"

namespace shoal {
namespace {

constexpr int64_t kFirstLogNanos = 2'000'000'000;
constexpr int64_t kLaterLogNanos = 15'000'000'000;

std::chrono::milliseconds RetryDelay(int attempts) {
  return std::chrono::milliseconds(std::min(5 * attempts, 200));
}

}  // namespace

std::vector<std::shared_ptr<Connection>> Peers::State::TakeAll(uint64_t incarnation) {
  std::vector<std::shared_ptr<Connection>> taken;
  const auto [first, last] = by_incarnation.equal_range(incarnation);
  for (auto entry = first; entry != last; ++entry) taken.push_back(std::move(entry->second));
  by_incarnation.erase(first, last);
  return taken;
}

Result<std::shared_ptr<Connection>> Peers::Adopt(std::shared_ptr<Link> link,
                                                 const std::string& address, Origin origin) {
  auto connection =
      std::make_shared<Connection>(std::move(link), address, handler_, traffic_, std::move(origin));
  const uint64_t incarnation = connection->peer().incarnation;
  std::vector<std::shared_ptr<Connection>> stale;
  const bool is_closed = [&] {
    auto state = state_.Lock();
    const auto [first, last] = state->by_incarnation.equal_range(incarnation);
    // Left for Forget to find, their loss would close the new connection too.
    if (connection->is_incoming() &&
        std::any_of(first, last, [](const auto& entry) { return entry.second->is_incoming(); }))
      stale = state->TakeAll(incarnation);
    if (!state->is_closed) state->by_incarnation.emplace(incarnation, connection);
    return state->is_closed;
  }();
  for (const auto& old : stale) old->Close(Unavailable("the peer has given up this connection"));
  if (is_closed) {
    connection->Close();
    return Cancelled(DescribePeer(self_.task, ""), " has stopped");
  }
  connection->Start();
  return connection;
}

void Peers::Connect(const std::string& task, const std::string& address, Persist persist,
                    OnConnected done) {
  const Destination destination(task, address);
  std::shared_ptr<Connection> known;
  {
    auto state = state_.Lock();
    Outgoing& outgoing = state->outgoing[destination];
    if (outgoing.connection != nullptr && !outgoing.connection->is_lost()) {
      known = outgoing.connection;
    } else {
      outgoing.waiters.push_back({std::move(persist), std::exchange(done, nullptr)});
      if (std::exchange(outgoing.is_dialing, true)) return;
      outgoing.attempts = 0;
      outgoing.next_log_nanos = NowNanos() + kFirstLogNanos;
    }
  }
  if (known != nullptr) return done(std::move(known));
  Attempt(destination);
}

void Peers::Attempt(const Destination& destination) {
  const Result<Address> address = Address::Parse(destination.second);
  if (!address.ok()) return Conclude(destination, address.status());
  if (address->port == 0)
    return Conclude(destination, InvalidArgument("its port is 0, so it can only call others"));
  const auto adopt = [self = shared_from_this(), destination](Result<std::shared_ptr<Link>> link) {
    const auto& [task, address] = destination;
    if (!link.ok()) return self->Conclude(destination, link.status());
    if (const std::string found = (*link)->peer().task; !task.empty() && found != task) {
      (*link)->Close();
      return self->Conclude(
          destination,
          FailedPrecondition(found, " answers there; give every task the same cluster spec"));
    }
    self->Conclude(destination, self->Adopt(*std::move(link), address));
  };
  Dial(*address, self_, options_,
       [this, adopt, address = *address](Result<std::shared_ptr<Link>> link) {
         // The one place where a caller falls back to gRPC: the server has answered in it.
         if (link.status().code() != Code::kUnimplemented || stock_ == nullptr)
           return adopt(std::move(link));
         if (options_.client.token.empty()) return stock_->Dial(address, self_, adopt);
         adopt(Status(Code::kUnauthenticated,
                      "this process has a token, and the other end is stock TensorFlow, which "
                      "cannot prove that it knows one; unset SHOAL_TOKEN and SHOAL_TOKEN_FILE"));
       });
}

void Peers::Conclude(const Destination& destination,
                     const Result<std::shared_ptr<Connection>>& result) {
  const std::string peer = DescribePeer(destination.first, destination.second);
  const bool may_retry = result.status().code() == Code::kUnavailable;
  std::vector<Waiter> answered;
  int attempts = 0;
  bool logs = false;
  {
    auto state = state_.Lock();
    Outgoing& outgoing = state->outgoing[destination];
    if (result.ok()) outgoing.connection = *result;
    for (Waiter& waiter : std::exchange(outgoing.waiters, {})) {
      const bool stays =
          may_retry && !state->is_closed && waiter.persist && waiter.persist(result.status());
      (stays ? outgoing.waiters : answered).push_back(std::move(waiter));
    }
    outgoing.is_dialing = !outgoing.waiters.empty();
    attempts = outgoing.is_dialing ? ++outgoing.attempts : 0;
    logs = outgoing.is_dialing && NowNanos() > outgoing.next_log_nanos;
    if (logs) outgoing.next_log_nanos = NowNanos() + kLaterLogNanos;
  }
  if (logs)
    Log(LogLevel::kInfo, DescribePeer(self_.task, ""), " is waiting for ", peer,
        " to start: ", result.status().message());
  if (attempts > 0)
    RunAfter(RetryDelay(attempts),
             [self = shared_from_this(), destination] { self->Attempt(destination); });
  for (const Waiter& waiter : answered) {
    waiter.done(result.ok() ? result
                            : result.status().Prefixed(StrCat("cannot reach ", peer, ": ")));
  }
}

std::shared_ptr<Connection> Peers::Find(uint64_t incarnation) const {
  const auto state = state_.Lock();
  const auto [first, last] = state->by_incarnation.equal_range(incarnation);
  const auto found =
      std::find_if(first, last, [](const auto& entry) { return !entry.second->is_lost(); });
  return found == last ? nullptr : found->second;
}

void Peers::Forget(const Connection& lost) {
  std::vector<std::shared_ptr<Connection>> siblings;
  {
    auto state = state_.Lock();
    const auto [first, last] = state->by_incarnation.equal_range(lost.peer().incarnation);
    if (std::none_of(first, last, [&](const auto& entry) { return entry.second.get() == &lost; }))
      return;
    siblings = state->TakeAll(lost.peer().incarnation);
  }
  for (const auto& sibling : siblings) sibling->Close(lost.cause());
}

void Peers::CloseAll() {
  decltype(State::by_incarnation) connections;
  std::vector<Waiter> waiters;
  {
    auto state = state_.Lock();
    state->is_closed = true;
    connections.swap(state->by_incarnation);
    for (auto& [destination, outgoing] : state->outgoing) {
      for (Waiter& waiter : std::exchange(outgoing.waiters, {}))
        waiters.push_back(std::move(waiter));
    }
  }
  for (const Waiter& waiter : waiters)
    waiter.done(Unavailable(DescribePeer(self_.task, ""), " has stopped"));
  for (const auto& [incarnation, connection] : connections) connection->Close();
}

}  // namespace shoal
