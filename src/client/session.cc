#include "shoal/session.h"

#include <array>

#include "builder/core/export.h"
#include "client/feed_loans.h"
#include "client/session_state.h"
#include "cluster/canonical_step.h"
#include "tensor/storage.h"

namespace shoal {
namespace detail {

// What a fed tensor must be.
struct FeedRule {
  Output tensor;
  DType dtype;
  PartialShape shape;
};

struct CallableState {
  static constexpr uint64_t kUnprepared = UINT64_MAX;

  std::shared_ptr<SessionState> session;
  CanonicalStep step;
  std::vector<FeedRule> feeds;
  // The handles of its plans: the fast one, and the one that keeps every node for a trace.
  std::array<std::atomic<uint64_t>, 2> plans = {kUnprepared, kUnprepared};
};

struct PartialRunState {
  ~PartialRunState() {
    session->Tell({.kind = ClientRequest::Kind::kDropPartialRun, .handle = handle});
  }

  std::shared_ptr<SessionState> session;
  uint64_t handle = 0;
};

}  // namespace detail

namespace {

using Kind = ClientRequest::Kind;

int IdIn(const Graph& graph, const Operation& op) {
  if (!op) throw Error(InvalidArgument("a feed, fetch or target is null"));
  if (op.graph() != graph)
    throw Error(InvalidArgument("node '", op.name(), "' is not in the session's graph"));
  AwaitFinished(op).ThrowIfError();
  return op.id();
}

StepSignature SignatureOf(const Graph& graph, const std::vector<Output>& fetches,
                          const std::vector<Output>& feeds, const std::vector<Operation>& targets) {
  StepSignature signature;
  for (const Output& feed : feeds) {
    signature.feeds.push_back({IdIn(graph, feed.op()), feed.index()});
    CheckFeedable(feed).ThrowIfError();
  }
  for (const Output& fetch : fetches) {
    signature.fetches.push_back({IdIn(graph, fetch.op()), fetch.index()});
    CheckFetchable(fetch.op()).ThrowIfError();
  }
  for (const Operation& target : targets) {
    signature.targets.push_back(IdIn(graph, target));
    CheckFetchable(target).ThrowIfError();
  }
  return signature;
}

detail::FeedRule RuleFor(const Output& feed) { return {feed, feed.dtype(), feed.shape()}; }

void CheckFeed(const detail::FeedRule& rule, const Tensor& value) {
  if (value.dtype() == rule.dtype && rule.shape.CouldBe(value.shape())) return;
  throw Error(Status(Code::kInvalidArgument,
                     StrCat("cannot feed ", value.dtype(), value.shape(), " for '",
                            rule.tensor.name(), "', which is ", rule.dtype, rule.shape),
                     rule.tensor.op().name()));
}

std::pair<std::vector<Output>, std::vector<Tensor>> Unzip(const Feeds& feeds) {
  std::pair<std::vector<Output>, std::vector<Tensor>> lists;
  for (const auto& [output, value] : feeds) {
    lists.first.push_back(output);
    lists.second.push_back(value);
  }
  return lists;
}

std::vector<Tensor> TakeFetches(ClientReply& reply, size_t count) {
  if (reply.fetches.size() != count)
    throw Error(Internal("the master returned ", reply.fetches.size(), " tensors, not ", count));
  for (Tensor& fetch : reply.fetches) fetch = KeepInput(std::move(fetch));
  return std::move(reply.fetches);
}

}  // namespace

std::vector<Tensor> Callable::Run(std::vector<Tensor> feeds, const RunOptions& options,
                                  RunMetadata* metadata) const {
  detail::CallableState& state = *state_;
  if (feeds.size() != state.feeds.size())
    throw Error(
        InvalidArgument("the step takes ", state.feeds.size(), " feeds, not ", feeds.size()));
  for (size_t i = 0; i < feeds.size(); ++i) CheckFeed(state.feeds[i], feeds[i]);
  const bool trace = options.trace && metadata != nullptr;
  const bool wants_partitions = options.output_partition_graphs && metadata != nullptr;
  const bool verbatim = (trace || wants_partitions) && !options.as_optimized;

  detail::SessionState& session = *state.session;
  Deadline deadline = session.BeginCall(options.interrupted, options.timeout);
  std::atomic<uint64_t>& plan = state.plans[verbatim ? 1 : 0];
  const StepSignature& signature = state.step.signature();
  const auto prepare = [&] {
    session.Synchronize(deadline);
    plan =
        session
            .Ask({.kind = Kind::kPrepare, .verbatim = verbatim, .signature = signature}, deadline)
            .handle;
  };
  const auto run = [&](std::vector<Tensor> values) {
    return session.Ask({.kind = Kind::kRun,
                        .handle = plan,
                        .feeds = std::move(values),
                        .trace = trace,
                        .wants_partitions = wants_partitions},
                       deadline);
  };
  if (plan == detail::CallableState::kUnprepared) prepare();
  FeedLoans loans(feeds, deadline.is_set());
  ClientReply reply = run(state.step.ToPlanOrder(std::move(feeds)));
  while (reply.needs_plan) {
    deadline.Check().ThrowIfError();
    prepare();
    reply = run(std::move(reply.fetches));
  }
  loans.Release();
  if (metadata != nullptr) *metadata = std::move(reply.metadata);
  return state.step.ToCallerOrder(TakeFetches(reply, signature.fetches.size())).ValueOrThrow();
}

std::vector<Tensor> PartialRun::Run(const std::vector<Output>& fetches, const Feeds& feeds,
                                    const InterruptCheck& interrupted) const {
  detail::SessionState& session = *state_->session;
  auto [fed, values] = Unzip(feeds);
  StepSignature stage = SignatureOf(session.graph(), fetches, fed, {});
  for (size_t i = 0; i < fed.size(); ++i) {
    CheckFeed(RuleFor(fed[i]), values[i]);
    // The step outlives this call, and the caller may then change what it lent.
    values[i] = KeepInput(std::move(values[i]));
  }
  Deadline deadline = session.BeginCall(interrupted);
  session.Synchronize(deadline);
  ClientReply reply = session.Ask({.kind = Kind::kContinuePartialRun,
                                   .handle = state_->handle,
                                   .feeds = std::move(values),
                                   .signature = std::move(stage)},
                                  deadline);
  return TakeFetches(reply, fetches.size());
}

Session::Session(Graph graph, const std::string& target, SessionOptions options,
                 std::optional<ClientOptions> client)
    : state_(std::make_shared<detail::SessionState>(std::move(graph), target, std::move(options),
                                                    std::move(client))) {}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  if (this != &other) {
    Close();
    state_ = std::move(other.state_);
  }
  return *this;
}

Session::~Session() { Close(); }

void Session::Close() {
  if (state_ != nullptr) state_->Close();
}

std::vector<Tensor> Session::Run(const std::vector<Output>& fetches, const Feeds& feeds,
                                 const std::vector<Operation>& targets, const RunOptions& options,
                                 RunMetadata* metadata) {
  auto [fed, values] = Unzip(feeds);
  return MakeCallable(fetches, fed, targets).Run(std::move(values), options, metadata);
}

Tensor Session::Eval(const Output& fetch, const Feeds& feeds) {
  return std::move(Run(std::vector{fetch}, feeds)[0]);
}

void Session::Run(const Operation& target, const Feeds& feeds) {
  Run(std::vector<Output>(), feeds, {target});
}

Callable Session::MakeCallable(const std::vector<Output>& fetches, const std::vector<Output>& feeds,
                               const std::vector<Operation>& targets) {
  Callable callable;
  callable.state_ = std::make_shared<detail::CallableState>();
  callable.state_->session = state_;
  callable.state_->step = CanonicalStep(SignatureOf(state_->graph(), fetches, feeds, targets));
  for (const Output& feed : feeds) callable.state_->feeds.push_back(RuleFor(feed));
  return callable;
}

PartialRun Session::StartPartialRun(const std::vector<Output>& fetches,
                                    const std::vector<Output>& feeds,
                                    const std::vector<Operation>& targets,
                                    const InterruptCheck& interrupted) {
  const CanonicalStep step(SignatureOf(state_->graph(), fetches, feeds, targets));
  Deadline deadline = state_->BeginCall(interrupted);
  state_->Synchronize(deadline);
  const uint64_t handle =
      state_->Ask({.kind = Kind::kStartPartialRun, .signature = step.signature()}, deadline).handle;
  PartialRun run;
  run.state_ = std::make_shared<detail::PartialRunState>();
  run.state_->session = state_;
  run.state_->handle = handle;
  return run;
}

std::vector<DeviceInfo> Session::ListDevices(const InterruptCheck& interrupted) {
  Deadline deadline = state_->BeginCall(interrupted);
  state_->Synchronize(deadline);
  return state_->Ask({.kind = Kind::kListDevices}, deadline).devices;
}

void Session::Reset(const std::string& target, const std::vector<std::string>& containers,
                    const SessionOptions& options, const InterruptCheck& interrupted,
                    std::optional<ClientOptions> client) {
  const Session session(Graph(), target, options, std::move(client));
  Deadline deadline = session.state_->BeginCall(interrupted);
  session.state_->Synchronize(deadline);
  session.state_->Ask({.kind = Kind::kReset, .containers = containers}, deadline);
}

}  // namespace shoal
