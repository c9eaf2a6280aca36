#include "client/session_state.h"

#include "builder/core/export.h"
#include "client/remote_channel.h"
#include "graph/graph_size.h"
#include "link/network.h"
#include "net/settings.h"

namespace shoal::detail {
namespace {

using Kind = ClientRequest::Kind;

Status Closed() { return Cancelled("the session was closed"); }

// Adds one to a count for as long as it lives.
class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

}  // namespace

SessionState::SessionState(Graph graph, const std::string& target, SessionOptions options,
                           std::optional<ClientOptions> client)
    : graph_(std::move(graph)),
      options_(std::move(options)),
      client_(std::move(client)),
      timeout_(options_.operation_timeout) {
  constexpr std::string_view kScheme = "grpc://";
  if (client_) CheckOptions(*client_).ThrowIfError();
  if (target.empty()) return;
  if (!target.starts_with(kScheme)) {
    throw Error(
        NotFound("a session's target must be \"grpc://host:port\" or empty, not \"", target, "\""));
  }
  address_ = Address::Parse(target.substr(kScheme.size())).ValueOrThrow();
}

Deadline SessionState::BeginCall(const InterruptCheck& interrupted,
                                 std::chrono::milliseconds timeout) const {
  CheckProcess();
  Deadline deadline(interrupted);
  deadline.Limit(timeout.count() > 0 ? timeout : timeout_.load(std::memory_order_relaxed));
  return deadline;
}

// A child has neither its parent's connections nor its threads. It does have a copy of a private
// task, which is whole unless a thread was using it.
void SessionState::CheckProcess() const {
  if (fork_generation_.load(std::memory_order_relaxed) == ForkGeneration()) return;
  if (calls_under_way_ != 0 || (address_ && has_been_used_)) {
    throw Error(FailedPrecondition(
        "the session belongs to the process that this one was forked from; make a new session"));
  }
  fork_generation_ = ForkGeneration();
}

void SessionState::FindMaster() {
  std::shared_ptr<MasterChannel> failed_attempt;
  auto ties = ties_.Lock();
  if (is_closed_) throw Error(Closed());
  failed_attempt = std::move(ties->channel);
  if (!address_) {
    if (ties->private_task == nullptr)
      ties->private_task = Task::Start({.job = "localhost"}, PrivateTaskOptionsFromEnvironment());
    ties->channel = ties->private_task->master().NewChannel(Origin());
    return;
  }
  const std::shared_ptr<Task> task = Task::Find(LocalIncarnationAt(*address_));
  ties->local_incarnation = task != nullptr ? task->identity().incarnation : 0;
  if (task != nullptr) {
    ties->channel = task->master().NewChannel(Origin());
    return;
  }
  if (!client_) client_ = ClientOptions::FromEnvironment();
  ties->channel = NewRemoteChannel(ToString(*address_), *client_,
                                   interop::Gateway::Create(*client_)->stock_peers());
}

void SessionState::Open(Deadline& deadline) {
  FindMaster();
  const std::string target = address_ ? ToString(*address_) : "";
  timeout_ = Ask({.kind = Kind::kOpen, .options = options_, .target = target}, deadline).timeout;
  deadline.Limit(timeout_);
  is_open_ = true;
}

void SessionState::Synchronize(Deadline& deadline) {
  const Counted call(calls_under_way_);
  has_been_used_ = true;
  std::unique_lock lock(synchronizing_, std::defer_lock);
  while (!lock.try_lock() &&
         !lock.try_lock_until(std::chrono::system_clock::now() + kInterruptPeriod))
    deadline.Check().ThrowIfError();
  if (!is_open_) Open(deadline);
  const size_t num_nodes = FinishedNodeCount(graph_);
  if (num_nodes <= num_sent_) return;
  CheckGraphSize(num_nodes).ThrowIfError();
  const ClientReply reply = Await(*channel(),
                                  {.kind = Kind::kExtend,
                                   .handle = num_sent_,
                                   .nodes = ExportNodes(graph_, num_sent_, num_nodes)},
                                  deadline);
  num_sent_ = std::max<size_t>(num_sent_, reply.num_nodes);
  if (!reply.status.ok()) Throw(reply.status);
}

std::shared_ptr<MasterChannel> SessionState::channel() const {
  std::shared_ptr<MasterChannel> channel = ties_.Lock()->channel;
  if (channel == nullptr) throw Error(Closed());
  return channel;
}

ClientReply SessionState::Ask(ClientRequest request, Deadline& deadline) {
  const Counted call(calls_under_way_);
  ClientReply reply = Await(*channel(), std::move(request), deadline);
  if (!reply.status.ok()) Throw(reply.status);
  return reply;
}

void SessionState::Throw(const Status& failure) const {
  if (failure.code() != Code::kUnavailable) throw Error(failure);
  if (is_closed_) throw Error(Closed());
  const uint64_t before = ties_.Lock()->local_incarnation;
  const uint64_t now = before != 0 ? LocalIncarnationAt(*address_) : 0;
  if (now != 0 && now != before)
    throw Error(Aborted("the server at ", *address_, " has restarted; make a new session"));
  throw Error(failure);
}

void SessionState::Tell(ClientRequest request) {
  if (fork_generation_ != ForkGeneration()) return;
  const std::shared_ptr<MasterChannel> channel = ties_.Lock()->channel;
  if (channel != nullptr) {
    channel->Submit(std::move(request), Runner::kPassing, [](const ClientReply&) {});
  }
}

void SessionState::Close() {
  constexpr std::chrono::milliseconds kCloseTimeout(500);
  is_closed_ = true;
  if (fork_generation_ != ForkGeneration()) return;
  const Ties ties = std::exchange(*ties_.Lock(), {});
  if (ties.channel == nullptr) return;
  const InterruptCheck never;
  Deadline deadline(never);
  deadline.Limit(kCloseTimeout);
  Await(*ties.channel, {.kind = Kind::kClose}, deadline);
}

}  // namespace shoal::detail
