#include "tensorflow/services/stock_graph.h"

#include <atomic>

#include "shoal/_interop/worker.pb.h"
#include "wire/messages.h"

namespace shoal::interop {
namespace {

// A master may run several graphs under one step id, so a session's steps are numbered apart.
uint64_t NewRunNumber() {
  static constinit std::atomic<uint64_t> next = 0;
  return next.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

class StockGraph::GraphStep final : public TaskStep {
 public:
  using OnEnd = std::function<void(StepOutcome)>;

  GraphStep(const StockGraph& graph, int64_t step_id, bool trace)
      : TaskStep({.step = NewRunNumber()}, graph.plan_, {.trace = trace}),
        session_(graph.session_),
        routes_(graph.routes_),
        exchange_(graph.exchange_),
        step_id_(step_id) {}

  // Call it once.
  void WhenEnded(OnEnd on_end) {
    std::optional<StepOutcome> outcome;
    if (auto end = end_.Lock(); end->outcome) {
      outcome = std::move(end->outcome);
    } else {
      return end->on_end.swap(on_end);
    }
    on_end(*std::move(outcome));
  }

 private:
  struct End {
    std::optional<StepOutcome> outcome;
    OnEnd on_end;
  };

  std::shared_ptr<KeyedEdges> OpenKeyedEdges() override {
    return routes_->Open(shared_from_this(), step_id_);
  }

  // The master hears of a failure before the tasks that wait for this one's tensors do.
  void OnEnded(StepOutcome outcome) override {
    const Status status = outcome.status;
    session_->Retire(id().step, false);
    OnEnd on_end;
    if (auto end = end_.Lock(); end->on_end) {
      on_end.swap(end->on_end);
    } else {
      end->outcome = std::exchange(outcome, {});
    }
    if (on_end) on_end(std::move(outcome));
    if (!status.ok()) exchange_->End(step_id_, status);
  }

  const std::shared_ptr<TaskSession> session_;
  const std::shared_ptr<const EdgeRoutes> routes_;
  const std::shared_ptr<Exchange> exchange_;
  const int64_t step_id_;
  Guarded<End> end_;
};

// The response to one RunGraph. It is sent when the last of those who add to it lets go.
class StockGraph::Answer {
 public:
  Answer(CallPtr call, const RunGraphRequest& request)
      : call_(std::move(call)), errors_in_body_(request.store_errors_in_response_body()) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() {
    auto state = state_.Lock();
    if (state->has_failed) return;
    Respond(*call_, state->response, {RunGraphResponse::kRecvFieldNumber, true},
            std::move(state->fetches));
  }

  void Fail(const Status& cause) {
    if (!std::exchange(state_.Lock()->has_failed, true))
      FailInBody<RunGraphResponse>(*call_, cause, errors_in_body_);
  }

  void AddFetch(const std::string& key, Result<Tensor> value) {
    if (!value.ok()) return Fail(value.status());
    if (!value->has_value())
      return Fail(InvalidArgument("'", key, "' is in a branch that was not taken"));
    state_.Lock()->fetches.push_back({key, *std::move(value)});
  }

  void AddOutcome(StepOutcome outcome, const std::string& device) {
    if (!outcome.status.ok()) return Fail(outcome.status);
    if (outcome.stats.empty()) return;
    wire::RunMetadata metadata;
    ToMessage(RunMetadata{.step_stats = {{device, std::move(outcome.stats)}}}, metadata);
    state_.Lock()->response.mutable_step_stats()->Swap(metadata.mutable_step_stats());
  }

  void AddGraph(const Dataflow& graph) {
    ToMessage(ToGraphDef(graph), *state_.Lock()->response.add_partition_graph());
  }

 private:
  struct State {
    RunGraphResponse response;
    std::vector<NamedValue> fetches;
    bool has_failed = false;
  };

  const CallPtr call_;
  const bool errors_in_body_;
  Guarded<State> state_;
};

StockGraph::StockGraph(std::shared_ptr<TaskSession> session, std::shared_ptr<Executable> executable,
                       const std::vector<StockEnd>& ends, std::vector<EdgeRoute> routes,
                       std::shared_ptr<Exchange> exchange)
    : session_(std::move(session)),
      plan_(std::make_shared<InstalledPlan>(InstalledPlan{executable})),
      routes_(std::make_shared<EdgeRoutes>(std::move(executable), std::move(routes), exchange,
                                           Cleanup::kByMaster)),
      exchange_(std::move(exchange)) {
  for (size_t port = 0; port < ends.size(); ++port) {
    const StockEnd& end = ends[port];
    if (!end.is_client_terminated || plan_->executable->program().ports[port].in_loop) continue;
    (end.is_send ? keys_.fetches : keys_.feeds).insert(EdgeKey(end.key_prefix, {}, Dialect::k2));
  }
}

// Stock would wait for ever for a feed that is missing, or a fetch that nothing makes.
Status StockGraph::Claim(Keys& keys, const RunGraphRequest& request,
                         const std::vector<NamedValue>& feeds) {
  for (const NamedValue& feed : feeds) {
    SHOAL_RETURN_IF_ERROR(SenderIncarnationOf(feed.name).status());
    keys.feeds.erase(feed.name);
  }
  for (const std::string& key : request.recv_key()) {
    if (keys.fetches.erase(key) == 0)
      return InvalidArgument("the graph has no fetch '", key, "', or it has been taken");
  }
  if (!keys.feeds.empty() && (!request.is_partial() || request.is_last_partial_run()))
    return InvalidArgument("the graph's feed '", *keys.feeds.begin(), "' is missing");
  return OkStatus();
}

Status StockGraph::Admit(const RunGraphRequest& request, const std::vector<NamedValue>& feeds,
                         std::shared_ptr<GraphStep>& step, bool& is_new) {
  auto runs = partial_runs_.Lock();
  const auto found = request.is_partial() ? runs->find(request.step_id()) : runs->end();
  is_new = found == runs->end();
  Keys keys = is_new ? keys_ : found->second.keys;
  SHOAL_RETURN_IF_ERROR(Claim(keys, request, feeds));
  step = is_new ? std::make_shared<GraphStep>(*this, request.step_id(),
                                              request.exec_opts().record_timeline())
                : found->second.step;
  if (!request.is_partial()) return OkStatus();
  if (request.is_last_partial_run()) {
    runs->erase(request.step_id());
  } else {
    (*runs)[request.step_id()] = {step, std::move(keys)};
  }
  return OkStatus();
}

Status StockGraph::Run(const CallPtr& call, const RunGraphRequest& request,
                       std::vector<NamedValue> feeds) {
  std::shared_ptr<GraphStep> step;
  bool is_new = false;
  SHOAL_RETURN_IF_ERROR(Admit(request, feeds, step, is_new));
  const int64_t step_id = request.step_id();
  if (is_new) exchange_->Begin(step_id, session_.get(), step);
  call->OnCancel([exchange = exchange_, step_id] {
    exchange->End(step_id, Cancelled("the step was cancelled by its master"));
  });

  const auto answer = std::make_shared<Answer>(call, request);
  const Program& program = plan_->executable->program();
  if (request.exec_opts().record_partition_graphs()) answer->AddGraph(program.graph);
  for (auto& [key, tensor] : feeds) exchange_->Put(step_id, std::move(key), {std::move(tensor)});
  for (const std::string& key : request.recv_key()) {
    exchange_->Take(step_id, key, [answer, key](Result<Tensor> value) {
      answer->AddFetch(key, std::move(value));
    });
  }
  if (!request.is_partial() || request.is_last_partial_run()) {
    step->WhenEnded([answer, scope = program.scope](StepOutcome outcome) {
      answer->AddOutcome(std::move(outcome), scope->device);
    });
  }
  if (is_new) session_->Launch(step, {}, Runner::kPassing);
  return OkStatus();
}

}  // namespace shoal::interop
