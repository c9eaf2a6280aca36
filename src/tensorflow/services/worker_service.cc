#include "tensorflow/services/worker_service.h"

#include "base/log.h"
#include "base/random.h"
#include "graph/device_name.h"
#include "plan/stream_saves.h"
#include "shoal/_interop/worker.pb.h"
#include "tensorflow/lower/lowering.h"
#include "tensorflow/services/stock_graph.h"

namespace shoal::interop {

struct WorkerService::Session {
  struct Graphs {
    std::map<std::string, std::shared_ptr<StockGraph>> by_handle;
    uint64_t num_registered = 0;
  };

  uint64_t id = RandomId();
  std::shared_ptr<TaskSession> state;
  // The cluster, and this task's device, as the session knows them.
  ClusterSpec cluster;
  std::string device;
  std::string master_task;
  int64_t master_incarnation = 0;
  Guarded<Graphs> graphs;
  SessionUsers users;
};

Status WorkerService::GetStatus(const CallPtr& call, const rpc::Received& bytes) {
  Empty request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  GetStatusResponse response;
  const TaskIdentity& identity = worker_->identity();
  DescribeDevice(identity.device, identity.peer.incarnation, *response.add_device_attributes());
  Respond(*call, response);
  return OkStatus();
}

Status WorkerService::Acknowledge(const CallPtr& call, const rpc::Received& bytes) {
  Empty request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  call->Respond({});
  return OkStatus();
}

Status WorkerService::CreateWorkerSession(const CallerPtr& caller, const CallPtr& call,
                                          const rpc::Received& bytes) {
  CreateWorkerSessionRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  if (request.session_handle().empty()) return InvalidArgument("the session's handle is empty");
  SHOAL_RETURN_IF_ERROR(OpenSession(caller, request));

  std::vector<SessionKey> orphans;
  if (const auto state = state_.Lock(); !request.master_task().empty()) {
    for (const auto& [key, session] : state->sessions) {
      if (session->master_task == request.master_task() &&
          session->master_incarnation != request.master_incarnation()) {
        orphans.push_back(key);
      }
    }
  }
  for (const SessionKey& key : orphans)
    DropSession(key, Aborted("the session's master ", request.master_task(), " has restarted"));
  call->Respond({});
  return OkStatus();
}

Status WorkerService::OpenSession(const CallerPtr& caller,
                                  const CreateWorkerSessionRequest& request) {
  SHOAL_ASSIGN_OR_RETURN(SessionCluster cluster, ReadCluster(request.server_def().cluster()));
  const auto session = std::make_shared<Session>();
  session->users.Add(caller);
  session->master_task = request.master_task();
  session->master_incarnation = request.master_incarnation();
  if (cluster.members.empty()) {
    session->cluster = worker_->identity().cluster;
    session->device = worker_->identity().device;
  } else {
    cluster.job = request.server_def().job_name();
    cluster.index = request.server_def().task_index();
    session->cluster = cluster.ToSpec();
    session->device = CpuDeviceName(cluster.job, cluster.index);
    if (session->cluster.FindAddress(cluster.job, cluster.index) == nullptr)
      return InvalidArgument("the session's cluster has no ", TaskName(cluster.job, cluster.index));
  }
  session->state = worker_->OpenSession(session->id, request.isolate_session_state(), nullptr,
                                        cluster, caller->origin);
  const SessionKey key{request.session_handle(), caller->origin.is_guest()};
  const bool is_new = state_.Lock()->sessions.emplace(key, session).second;
  if (!is_new) worker_->DropSession(session->id, Cancelled("the session exists already"));
  return OkStatus();
}

Status WorkerService::DeleteWorkerSession(const CallerPtr& caller, const CallPtr& call,
                                          const rpc::Received& bytes) {
  DeleteWorkerSessionRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  if (!request.session_handle().empty())
    DropSession({request.session_handle(), caller->origin.is_guest()},
                Cancelled("the session was closed"));
  call->Respond({});
  return OkStatus();
}

void WorkerService::DropAbandonedSessions() {
  std::vector<SessionKey> abandoned;
  {
    const auto state = state_.Lock();
    for (const auto& [key, session] : state->sessions) {
      if (session->users.HaveAllLeft()) abandoned.push_back(key);
    }
  }
  for (const SessionKey& key : abandoned) DropSession(key, Aborted("the session's master is gone"));
}

void WorkerService::DropSession(const SessionKey& key, const Status& cause) {
  const auto dropped = state_.Lock()->sessions.extract(key);
  if (dropped.empty()) return;
  worker_->DropSession(dropped.mapped()->id, cause);
  exchange_->EndAllOf(dropped.mapped()->state.get(), cause);
}

Result<std::shared_ptr<WorkerService::Session>> WorkerService::FindSession(
    const CallerPtr& caller, const std::string& handle, bool was_created) {
  const bool is_default = !was_created || handle.empty();
  {
    const auto state = state_.Lock();
    const auto found = state->sessions.find({is_default ? "" : handle, caller->origin.is_guest()});
    if (found != state->sessions.end()) {
      found->second->users.Add(caller);
      return found->second;
    }
  }
  if (!is_default) {
    return Aborted("session ", handle, " is not found on ", worker_->identity().peer.task,
                   ": the task has restarted, or the session was closed. Make a new session.");
  }
  SHOAL_RETURN_IF_ERROR(OpenSession(caller, {}));
  return FindSession(caller, "", false);
}

Status WorkerService::RegisterGraph(const CallerPtr& caller, const CallPtr& call,
                                    const rpc::Received& bytes) {
  RegisterGraphRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session, FindSession(caller, request.session_handle(),
                                                         request.create_worker_session_called()));
  Result<std::shared_ptr<StockGraph>> graph = Compile(*session, request);
  if (!graph.ok())
    return graph.status().Prefixed(StrCat("on ", worker_->identity().peer.task, ": "));
  RegisterGraphResponse response;
  {
    auto graphs = session->graphs.Lock();
    // The default session may be dropped and made again, and must not repeat its handles.
    response.set_graph_handle(Hex(session->id + ++graphs->num_registered));
    graphs->by_handle.emplace(response.graph_handle(), *std::move(graph));
  }
  Respond(*call, response);
  return OkStatus();
}

Result<std::shared_ptr<StockGraph>> WorkerService::Compile(Session& session,
                                                           const RegisterGraphRequest& request) {
  const Dialect dialect = ChooseDialect(options_.stock_dialect,
                                        !session.master_task.empty() || request.has_config_proto());
  SHOAL_ASSIGN_OR_RETURN(const DeviceName device, DeviceName::Parse(session.device));
  const std::string task = TaskName(device.job.value_or(""), device.task.value_or(0));
  SHOAL_ASSIGN_OR_RETURN(std::vector<NodeDef> nodes,
                         LowerPartition(request.graph_def(), worker_->ops(), task));
  SHOAL_ASSIGN_OR_RETURN(const std::vector<StockEnd> ends, AdoptPartition(nodes, session.device));
  ImportedGraph imported(worker_->ops());
  SHOAL_RETURN_IF_ERROR(imported.Extend(std::move(nodes)));
  StreamSaves(imported.dataflow(), worker_->ops());
  SHOAL_ASSIGN_OR_RETURN(auto executable,
                         session.state->Compile(std::move(imported.dataflow()), 0));
  const Program& program = executable->program();
  if (program.ports.size() != ends.size() || !program.fetches.empty())
    return InvalidArgument("a partition's feeds, fetches and edges must be _Recv and _Send nodes");

  std::vector<EdgeRoute> routes;
  for (const StockEnd& end : ends) {
    EdgeRoute& route = routes.emplace_back(EdgeRoute{end.key_prefix, dialect});
    if (end.is_send || end.is_client_terminated || end.send_device == session.device) continue;
    SHOAL_ASSIGN_OR_RETURN(route.source, StubFor(session, end.send_device, end.send_incarnation));
  }
  return std::make_shared<StockGraph>(session.state, std::move(executable), ends, std::move(routes),
                                      exchange_);
}

Result<std::shared_ptr<Stub>> WorkerService::StubFor(const Session& session,
                                                     const std::string& device,
                                                     uint64_t incarnation) {
  SHOAL_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(device));
  const std::string* address =
      name.job && name.task ? session.cluster.FindAddress(*name.job, *name.task) : nullptr;
  if (address == nullptr) {
    return InvalidArgument("it needs a tensor from ", device,
                           ", which is not in its cluster spec; list every task that sends to it");
  }
  auto state = state_.Lock();
  if (auto stub = state->stubs[{*address, incarnation}].lock()) return stub;
  std::erase_if(state->stubs, [](const auto& entry) { return entry.second.expired(); });
  auto stub = std::make_shared<Stub>(runtime_, *address,
                                     DescribePeer(TaskName(*name.job, *name.task), *address),
                                     options_.peer_timeout);
  stub->CountIn(worker_->peers().traffic());
  state->stubs[{*address, incarnation}] = stub;
  return stub;
}

Status WorkerService::DeregisterGraph(const CallerPtr& caller, const CallPtr& call,
                                      const rpc::Received& bytes) {
  DeregisterGraphRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session, FindSession(caller, request.session_handle(),
                                                         request.create_worker_session_called()));
  const auto graph = session->graphs.Lock()->by_handle.extract(request.graph_handle());
  if (graph.empty()) return Aborted("graph ", request.graph_handle(), " is not registered");
  call->Respond({});
  return OkStatus();
}

Status WorkerService::RunGraph(const CallerPtr& caller, const CallPtr& call,
                               const rpc::Received& bytes) {
  RunGraphRequest request;
  auto feeds = ReadMessage(bytes, request, {RunGraphRequest::kSendFieldNumber, true});
  if (feeds.status().code() == Code::kInternal) return feeds.status();
  const Status status = feeds.ok() ? Run(caller, call, request, *std::move(feeds)) : feeds.status();
  if (!status.ok())
    FailInBody<RunGraphResponse>(*call, status, request.store_errors_in_response_body());
  return OkStatus();
}

Status WorkerService::Run(const CallerPtr& caller, const CallPtr& call,
                          const RunGraphRequest& request, std::vector<NamedValue> feeds) {
  SHOAL_RETURN_IF_ERROR(recent_.Admit(request.request_id()));
  SHOAL_ASSIGN_OR_RETURN(const auto session, FindSession(caller, request.session_handle(),
                                                         request.create_worker_session_called()));
  std::shared_ptr<StockGraph> graph;
  {
    const auto graphs = session->graphs.Lock();
    const auto found = graphs->by_handle.find(request.graph_handle());
    if (found != graphs->by_handle.end()) graph = found->second;
  }
  if (graph == nullptr) {
    return Aborted("graph ", request.graph_handle(), " is not registered on ",
                   worker_->identity().peer.task, ", which may have restarted");
  }
  if (static std::atomic<bool> has_warned = false;
      request.exec_opts().record_costs() && !has_warned.exchange(true)) {
    Log(LogLevel::kWarning, "Shoal ignores build_cost_model: its tasks report no costs");
  }
  return graph->Run(call, request, std::move(feeds));
}

Status WorkerService::CleanupGraph(const CallPtr& call, const rpc::Received& bytes) {
  static const Status& cleaned_up = *new Status(Aborted("the step has been cleaned up"));
  CleanupGraphRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  exchange_->End(request.step_id(), cleaned_up);
  call->Respond({});
  return OkStatus();
}

Status WorkerService::CleanupAll(const CallPtr& call, const rpc::Received& bytes) {
  CleanupAllRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  worker_->ClearContainers({request.container().begin(), request.container().end()});
  call->Respond({});
  return OkStatus();
}

Status WorkerService::RecvTensor(const CallPtr& call, const rpc::Received& bytes) {
  RecvTensorRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_RETURN_IF_ERROR(recent_.Admit(request.request_id()));
  const std::string& key = request.rendezvous_key();
  SHOAL_ASSIGN_OR_RETURN(const uint64_t incarnation, SenderIncarnationOf(key));
  if (const PeerIdentity& self = worker_->identity().peer; incarnation != self.incarnation) {
    return Aborted(self.task, " has restarted since the session first used it, and its variables ",
                   "are gone. Make a new session, then restore the latest checkpoint.");
  }
  const auto ticket = exchange_->Take(request.step_id(), key, [call](Result<Tensor> value) {
    if (!value.ok()) return Fail(*call, value.status());
    RecvTensorResponse response;
    response.set_is_dead(!value->has_value());
    response.set_send_start_micros(UnixNanos() / 1000);
    std::vector<NamedValue> values;
    if (value->has_value()) values.push_back({"", *std::move(value)});
    Respond(*call, response, {RecvTensorResponse::kTensorFieldNumber}, std::move(values));
  });
  if (!ticket) return OkStatus();
  call->OnCancel([exchange = exchange_, step_id = request.step_id(), key, ticket = *ticket] {
    exchange->Withdraw(step_id, key, ticket);
  });
  return OkStatus();
}

}  // namespace shoal::interop
