#include "client/admin_request.h"

#include "base/errors.h"
#include "base/random.h"
#include "cluster/deadline.h"
#include "cluster/peers.h"

namespace shoal {
namespace {

// Unlike a Barrier, it outlasts failures.
class Round final : public Call, public std::enable_shared_from_this<Round> {
 public:
  using OnEnd = std::function<void(std::vector<AdminRequest>)>;

  Round(const std::vector<AdminRequest>& requests, OnEnd on_end)
      : state_(State{requests, requests.size(), std::move(on_end)}) {
    for (AdminRequest& request : state_.Lock()->requests)
      request.status = DeadlineExceeded("it does not answer");
  }

  void Ask(size_t index, Connection& task, MessageType type) {
    const auto on_response = [self = shared_from_this(), index](Connection& from, Decoder* body) {
      if (body == nullptr) return self->Settle(index, {.status = from.cause()});
      AdminRequest outcome{.link = from.link().kind(), .answer = body->Read<std::string>()};
      if (!body->ok()) outcome.status = Unavailable("it sent a malformed response");
      self->Settle(index, std::move(outcome));
    };
    task.Request(type, task.NewRequestId(), on_response);
  }

  void Settle(size_t index, AdminRequest outcome) {
    {
      auto state = state_.Lock();
      if (state->on_end == nullptr) return;
      AdminRequest& request = state->requests[index];
      request.status = std::move(outcome.status);
      request.link = outcome.link;
      request.answer = std::move(outcome.answer);
      if (--state->missing != 0) return;
    }
    End();
  }

  void Cancel(const Status& /*cause*/) override { End(); }

 private:
  struct State {
    std::vector<AdminRequest> requests;
    size_t missing = 0;
    OnEnd on_end;
  };

  void End() {
    State ended = std::exchange(*state_.Lock(), {});
    if (ended.on_end) ended.on_end(std::move(ended.requests));
  }

  Guarded<State> state_;
};

}  // namespace

std::vector<AdminRequest> SendAdminRequests(std::vector<AdminRequest> requests, MessageType type,
                                            const ClientOptions& options,
                                            std::chrono::milliseconds timeout,
                                            const InterruptCheck& interrupted) {
  if (requests.empty()) return requests;
  const auto peers = std::make_shared<Peers>(PeerIdentity{"", RandomId()}, DialOptions{options},
                                             std::weak_ptr<Connection::Handler>());
  const auto start = [&](Round::OnEnd on_end) {
    auto round = std::make_shared<Round>(requests, std::move(on_end));
    for (size_t i = 0; i < requests.size(); ++i) {
      peers->Connect(requests[i].task, requests[i].address, nullptr,
                     [round, i, type](const Result<std::shared_ptr<Connection>>& task) {
                       if (!task.ok()) return round->Settle(i, {.status = task.status()});
                       round->Ask(i, **task, type);
                     });
    }
    return round;
  };
  Deadline deadline(interrupted);
  deadline.Limit(timeout);
  auto outcomes = AwaitReply<std::vector<AdminRequest>>(start, deadline);
  peers->CloseAll();
  return outcomes;
}

}  // namespace shoal
