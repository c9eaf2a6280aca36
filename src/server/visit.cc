#include "server/visit.h"

#include "base/errors.h"
#include "base/random.h"
#include "cluster/patience.h"
#include "cluster/peers.h"

namespace shoal {
namespace {

// Unlike a Gathering, it outlasts failures.
class Round final : public Call, public std::enable_shared_from_this<Round> {
 public:
  using OnEnd = std::function<void(std::vector<Visit>)>;

  Round(const std::vector<Visit>& visits, OnEnd on_end)
      : state_(State{visits, visits.size(), std::move(on_end)}) {
    for (Visit& visit : state_.Lock()->visits)
      visit.status = DeadlineExceeded("it does not answer");
  }

  void Ask(size_t index, Connection& task, MessageType request) {
    const auto on_response = [self = shared_from_this(), index](Connection& from, Decoder* body) {
      if (body == nullptr) return self->Settle(index, {.status = from.cause()});
      Visit outcome{.link = from.link().kind(), .answer = body->Read<std::string>()};
      if (!body->ok()) outcome.status = Unavailable("it sent a malformed response");
      self->Settle(index, std::move(outcome));
    };
    task.Request(request, task.NewRequestId(), on_response);
  }

  void Settle(size_t index, Visit outcome) {
    {
      auto state = state_.Lock();
      if (state->on_end == nullptr) return;
      Visit& visit = state->visits[index];
      visit.status = std::move(outcome.status);
      visit.link = outcome.link;
      visit.answer = std::move(outcome.answer);
      if (--state->missing != 0) return;
    }
    End();
  }

  void Cancel(const Status& /*cause*/) override { End(); }

 private:
  struct State {
    std::vector<Visit> visits;
    size_t missing = 0;
    OnEnd on_end;
  };

  void End() {
    State ended = std::exchange(*state_.Lock(), {});
    if (ended.on_end) ended.on_end(std::move(ended.visits));
  }

  Guarded<State> state_;
};

}  // namespace

std::vector<Visit> VisitTasks(std::vector<Visit> visits, MessageType request,
                              const ClientOptions& options, std::chrono::milliseconds timeout,
                              const InterruptCheck& interrupted) {
  if (visits.empty()) return visits;
  const auto peers = std::make_shared<Peers>(PeerIdentity{"", RandomId()}, DialOptions{options},
                                             std::weak_ptr<Connection::Handler>());
  const auto start = [&](Round::OnEnd on_end) {
    auto round = std::make_shared<Round>(visits, std::move(on_end));
    for (size_t i = 0; i < visits.size(); ++i) {
      peers->Connect(visits[i].task, visits[i].address, nullptr,
                     [round, i, request](const Result<std::shared_ptr<Connection>>& task) {
                       if (!task.ok()) return round->Settle(i, {.status = task.status()});
                       round->Ask(i, **task, request);
                     });
    }
    return round;
  };
  Patience patience(interrupted);
  patience.Limit(timeout);
  auto outcomes = AwaitReply<std::vector<Visit>>(start, patience);
  peers->CloseAll();
  return outcomes;
}

}  // namespace shoal
