#include "tensorflow/services/stock_session.h"

#include <charconv>

#include "base/threads.h"
#include "net/timer.h"

namespace shoal::interop {
namespace {

using Kind = ClientRequest::Kind;

// A client that names new fetches for every step would otherwise have them all kept.
constexpr size_t kMaxNamedPlans = 1024;

bool IsVerbatim(const StockSession::RunSettings& settings) {
  return (settings.trace || settings.wants_partitions) && !settings.as_optimized;
}

Status CheckFeeds(const std::vector<std::string>& names, const std::vector<DType>& types,
                  const std::vector<Tensor>& feeds) {
  if (feeds.size() != types.size())
    return InvalidArgument("the step takes ", types.size(), " feeds, not ", feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i].dtype() != types[i])
      return Internal("cannot feed ", feeds[i].dtype(), " for '", names[i], "', which is ",
                      types[i]);
  }
  return OkStatus();
}

}  // namespace

void CancelWith(rpc::IncomingCall& call, const std::shared_ptr<Call>& work) {
  if (work != nullptr) call.OnCancel([work] { work->Cancel(Cancelled("the client gave up")); });
}

// For the requests that are answered before Submit returns.
ClientReply StockSession::AskNow(ClientRequest request) {
  ClientReply reply;
  session_->Submit(std::move(request), Runner::kPassing,
                   [&](ClientReply answer) { reply = std::move(answer); });
  return reply;
}

Result<int64_t> StockSession::Extend(const wire::GraphDef& graph, int64_t version) {
  auto known = graph_.Lock();
  if (version != known->version) {
    return Aborted("the session's graph has version ", known->version, ", but the client extends ",
                   "version ", version);
  }
  SHOAL_ASSIGN_OR_RETURN(std::vector<NodeDef> nodes, known->lowering.Lower(graph));
  // After a failure the client sends the same nodes again, and the master skips those that it has.
  const ClientReply reply =
      AskNow({.kind = Kind::kExtend, .handle = known->num_nodes, .nodes = std::move(nodes)});
  SHOAL_RETURN_IF_ERROR(reply.status);
  known->num_nodes = reply.num_nodes;
  return ++known->version;
}

std::shared_ptr<const StockSession::Plan> StockSession::FindPlan(const StepRequest& request) const {
  const auto state = state_.Lock();
  const auto& plans = state->plans[IsVerbatim(request.settings) ? 1 : 0];
  const auto found = plans.find(request.names);
  return found == plans.end() ? nullptr : found->second;
}

Result<std::shared_ptr<const StockSession::Plan>> StockSession::Prepare(
    const StepRequest& request) {
  const StepNames& names = request.names;
  if (names.fetches.empty() && names.targets.empty())
    return InvalidArgument("a step needs at least one fetch or target");
  const auto plan = std::make_shared<Plan>();
  SHOAL_ASSIGN_OR_RETURN(StepSignature signature, session_->Resolve(names, plan->feed_types));
  const std::set<Endpoint> fed(signature.feeds.begin(), signature.feeds.end());
  for (size_t i = 0; i < names.fetches.size(); ++i) {
    if (fed.contains(signature.fetches[i]))
      return InvalidArgument("'", names.fetches[i], "' is both fed and fetched");
  }
  const bool verbatim = IsVerbatim(request.settings);
  plan->step = CanonicalStep(signature);
  const ClientReply reply =
      AskNow({.kind = Kind::kPrepare, .verbatim = verbatim, .signature = plan->step.signature()});
  SHOAL_RETURN_IF_ERROR(reply.status);
  plan->handle = reply.handle;
  auto state = state_.Lock();
  auto& plans = state->plans[verbatim ? 1 : 0];
  if (plans.size() >= kMaxNamedPlans) plans.clear();
  plans[names] = plan;
  return plan;
}

void StockSession::Run(const CallPtr& call, StepRequest request, std::vector<Tensor> feeds,
                       OnReply on_reply) {
  const bool is_stage = !request.partial_run.empty();
  if (std::shared_ptr<const Plan> plan = is_stage ? nullptr : FindPlan(request))
    return RunPlan(call, std::move(plan), std::move(request), std::move(feeds),
                   std::move(on_reply));
  Schedule([=, self = shared_from_this(), request = std::move(request), feeds = std::move(feeds),
            on_reply = std::move(on_reply)]() mutable {
    if (is_stage) return self->RunStage(call, request, std::move(feeds), std::move(on_reply));
    const auto plan = self->Prepare(request);
    if (!plan.ok()) return on_reply({plan.status()});
    self->RunPlan(call, *plan, std::move(request), std::move(feeds), std::move(on_reply));
  });
}

void StockSession::RunPlan(const CallPtr& call, std::shared_ptr<const Plan> plan,
                           StepRequest request, std::vector<Tensor> feeds, OnReply on_reply) {
  if (const Status fit = CheckFeeds(request.names.feeds, plan->feed_types, feeds); !fit.ok())
    return on_reply({fit});
  feeds = plan->step.ToPlanOrder(std::move(feeds));
  RunSorted(call, std::move(plan), std::move(request), std::move(feeds), std::move(on_reply));
}

void StockSession::RunSorted(const CallPtr& call, std::shared_ptr<const Plan> plan,
                             StepRequest request, std::vector<Tensor> feeds, OnReply on_reply) {
  const RunSettings settings = request.settings;
  const uint64_t handle = plan->handle;
  auto conclude = [call, weak = weak_from_this(), plan = std::move(plan),
                   request = std::move(request),
                   on_reply = std::move(on_reply)](ClientReply reply) {
    if (!reply.status.ok()) return on_reply(std::move(reply));
    if (reply.needs_plan) {
      return Schedule([=, feeds = std::move(reply.fetches)] {
        const auto self = weak.lock();
        if (self == nullptr) return on_reply({Cancelled("the session was closed")});
        const auto prepared = self->Prepare(request);
        if (!prepared.ok()) return on_reply({prepared.status()});
        self->RunSorted(call, *prepared, request, feeds, on_reply);
      });
    }
    Result<std::vector<Tensor>> fetches = plan->step.ToCallerOrder(std::move(reply.fetches));
    if (!fetches.ok()) return on_reply({fetches.status()});
    reply.fetches = *std::move(fetches);
    on_reply(std::move(reply));
  };
  Submit(call,
         {.kind = Kind::kRun,
          .handle = handle,
          .feeds = std::move(feeds),
          .trace = settings.trace,
          .wants_partitions = settings.wants_partitions},
         settings.timeout, std::move(conclude));
}

Status StockSession::StartPartialRun(const CallPtr& call, const StepNames& names,
                                     OnReply on_reply) {
  std::vector<DType> feed_types;
  SHOAL_ASSIGN_OR_RETURN(StepSignature signature, session_->Resolve(names, feed_types));
  Submit(call, {.kind = Kind::kStartPartialRun, .signature = CanonicalStep(signature).signature()},
         {}, std::move(on_reply));
  return OkStatus();
}

void StockSession::RunStage(const CallPtr& call, const StepRequest& request,
                            std::vector<Tensor> feeds, OnReply on_reply) {
  const std::string& text = request.partial_run;
  uint64_t handle = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), handle).ptr !=
      text.data() + text.size())
    return on_reply({InvalidArgument("'", text, "' is not the handle of a partial run")});
  std::vector<DType> feed_types;
  Result<StepSignature> stage = session_->Resolve(request.names, feed_types);
  const Status fit =
      stage.ok() ? CheckFeeds(request.names.feeds, feed_types, feeds) : stage.status();
  if (!fit.ok()) return on_reply({fit});
  Submit(call,
         {.kind = Kind::kContinuePartialRun,
          .handle = handle,
          .feeds = std::move(feeds),
          .signature = *std::move(stage)},
         request.settings.timeout, std::move(on_reply));
}

Result<int64_t> StockSession::MakeCallable(StepRequest request) {
  SHOAL_RETURN_IF_ERROR(Prepare(request).status());
  auto state = state_.Lock();
  state->callables[state->num_callables] = std::make_shared<StepRequest>(std::move(request));
  return state->num_callables++;
}

Status StockSession::RunCallable(const CallPtr& call, int64_t handle, std::vector<Tensor> feeds,
                                 OnReply on_reply) {
  std::shared_ptr<const StepRequest> request;
  if (const auto state = state_.Lock(); state->callables.contains(handle))
    request = state->callables[handle];
  if (request == nullptr) return InvalidArgument("the session has no callable ", handle);
  Run(call, *request, std::move(feeds), std::move(on_reply));
  return OkStatus();
}

void StockSession::Submit(const CallPtr& call, ClientRequest request,
                          std::chrono::milliseconds timeout, OnReply on_reply) {
  // Longer than any job, and short enough for nanoseconds.
  constexpr std::chrono::hours kForEver(24 * 365 * 100);
  const std::shared_ptr<Call> work =
      session_->Submit(std::move(request), Runner::kPassing, std::move(on_reply));
  CancelWith(*call, work);
  // A client that knows of a timeout makes it the call's deadline, and then cancels the call
  // itself.
  const std::chrono::milliseconds limit = timeout.count() > 0 ? timeout : timeout_;
  if (work == nullptr || limit.count() == 0 || limit > kForEver || call->has_deadline()) return;
  RunAfter(limit, [weak = std::weak_ptr(work), limit] {
    if (const auto late = weak.lock())
      late->Cancel(DeadlineExceeded("timed out after ", limit.count(), " ms"));
  });
}

}  // namespace shoal::interop
