#include "tensorflow/services/worker_stand_in.h"

#include "base/threads.h"
#include "shoal/_interop/worker.pb.h"
#include "tensorflow/services/edge_routes.h"
#include "tensorflow/services/methods.h"
#include "tensorflow/services/protocol.h"
#include "tensorflow/services/stock_partition.h"
#include "wire/messages.h"

namespace shoal::interop {
namespace {

// Stock's trace also has its Sends and Recvs and the nodes that our planner added.
std::vector<NodeStats> UserNodesOf(wire::StepStats& stats) {
  wire::RunMetadata message;
  message.mutable_step_stats()->Swap(&stats);
  Result<RunMetadata> metadata = FromMessage(message);
  std::vector<NodeStats> nodes;
  if (!metadata.ok()) return nodes;
  for (DeviceStats& device : metadata->step_stats) {
    for (NodeStats& node : device.nodes) {
      if (!node.name.starts_with('_')) nodes.push_back(std::move(node));
    }
  }
  return nodes;
}

}  // namespace

bool WorkerStandIn::OnMessage(Connection& master, MessageType type, Decoder& message) {
  // Gives whether the step was running.
  const auto stop = [&](StepId id) {
    return runs_.Cancel(StockStepId(id), Cancelled("the step was stopped"));
  };
  switch (type) {
    case MessageType::kRegisterPlan: {
      const auto request = message.Read<uint64_t>();
      auto registration = message.Read<PlanRegistration>();
      sessions_.Lock()->try_emplace(registration.session);
      Schedule([self = shared_from_this(), master = master.shared_from_this(), request,
                registration = std::move(registration),
                graph = message.Read<GraphDef>()]() mutable {
        self->Register(master, request, registration, std::move(graph));
      });
      return true;
    }
    case MessageType::kStep:
      if (const StepMessage step = StepMessage::Read(message, master); step.order)
        Run(master.shared_from_this(), step.id, *step.order);
      return true;
    case MessageType::kStopWaiting:
      stop(message.Read<StopWaitingMessage>().id);
      return true;
    case MessageType::kAbortStep:
      if (const StepId id = message.Read<AbortStepMessage>().id; !stop(id)) CleanUp(id, nullptr);
      return true;
    case MessageType::kDropPlan: {
      const auto [session, plan] = message.Read<DropPlanMessage>();
      DropPlan(session, plan);
      return true;
    }
    case MessageType::kDropSession:
      DropSession(message.Read<DropSessionMessage>().session);
      return true;
    case MessageType::kClearContainers: {
      const auto request = message.Read<uint64_t>();
      ClearContainers(master.shared_from_this(), request,
                      message.Read<ClearContainersRequest>().containers);
      return true;
    }
    default:
      return false;
  }
}

// Creating a session that exists does nothing, so every registration begins with that.
void WorkerStandIn::Register(const Master& master, uint64_t request,
                             const PlanRegistration& registration, GraphDef graph) {
  const auto answer = [master, request, task = server_.identity.task](const Status& status) {
    master->Respond(request, status.Prefixed(StrCat("on ", task, ": ")));
  };
  const auto partition = std::make_shared<RegisterGraphRequest>();
  partition->set_session_handle(Hex(registration.session));
  partition->set_create_worker_session_called(true);
  // Our planner has done that, and a trace must list the nodes that it was given.
  partition->mutable_graph_options()->mutable_optimizer_options()->set_opt_level(
      wire::OptimizerOptions::L0);
  std::vector<uint64_t> incarnations = {server_.caller.incarnation};
  for (const auto& peer : registration.peers) incarnations.push_back(peer.incarnation);
  const Status written =
      WritePartition(std::move(graph), registration.plan, server_.identity.incarnation,
                     incarnations, server_.dialect, *partition->mutable_graph_def());
  if (!written.ok()) return answer(written);

  CreateWorkerSessionRequest create;
  create.set_session_handle(partition->session_handle());
  create.set_isolate_session_state(registration.is_isolated);
  if (server_.dialect == Dialect::k2) {
    create.set_master_task(server_.caller.task);
    create.set_master_incarnation(static_cast<int64_t>(server_.caller.incarnation));
  }
  if (const SessionCluster& cluster = registration.cluster; !cluster.members.empty()) {
    wire::ServerDef& def = *create.mutable_server_def();
    WriteCluster(cluster, *def.mutable_cluster());
    def.set_job_name(cluster.job);
    def.set_task_index(cluster.index);
    def.set_protocol("grpc");
  }
  const auto on_registered = [self = shared_from_this(), answer, session = registration.session,
                              plan = registration.plan](const Status& status,
                                                        RegisterGraphResponse& response, auto) {
    bool is_open = false;
    if (auto sessions = self->sessions_.Lock(); sessions->contains(session)) {
      is_open = true;
      if (status.ok()) (*sessions)[session][plan] = response.graph_handle();
    }
    if (!is_open) self->DropSession(session);
    answer(status);
  };
  server_.stub->Call<Empty>(method::kCreateWorkerSession, create,
                            [=, stub = server_.stub](const Status& status, Empty&, auto) {
                              if (!status.ok()) return answer(status);
                              stub->Call<RegisterGraphResponse>(method::kRegisterGraph, *partition,
                                                                on_registered);
                            });
}

void WorkerStandIn::Run(const Master& master, StepId id, StepOrder order) {
  const auto report = [master, id, seat = order.seat](Status status, std::vector<NodeStats> stats) {
    StepMessageWriter message;
    message.Begin(id);
    message.Add(StepReport{seat, std::move(status), std::move(stats)});
    master->Send(message.Take());
  };
  RunGraphRequest request;
  if (auto sessions = sessions_.Lock(); sessions->contains(id.session))
    request.set_graph_handle((*sessions)[id.session][order.plan]);
  if (request.graph_handle().empty())
    return report(Aborted(server_.identity.task, " no longer has this session"), {});
  request.set_session_handle(Hex(id.session));
  request.set_create_worker_session_called(true);
  request.set_step_id(StockStepId(id));
  request.set_request_id(NewRequestId());
  request.set_store_errors_in_response_body(true);
  if (order.trace) request.mutable_exec_opts()->set_record_timeline(true);

  const auto on_response = [self = shared_from_this(), id, report](
                               const Status& status, RunGraphResponse& response, auto) {
    // Stock does not answer a cancelled call, but once it has answered the next it has seen that.
    if (const Status cancelled = self->runs_.Remove(StockStepId(id)); !cancelled.ok())
      return self->CleanUp(id, [=] { report(cancelled, {}); });
    if (!status.ok()) return report(status, {});
    report(FromStock(response.status_code(), response.status_error_message())
               .Prefixed(StrCat("on ", self->server_.identity.task, ": ")),
           UserNodesOf(*response.mutable_step_stats()));
  };
  runs_.Expect(request.step_id());
  runs_.Attach(request.step_id(),
               server_.stub->Call<RunGraphResponse>(method::kRunGraph, request, on_response));
}

void WorkerStandIn::CleanUp(StepId id, std::function<void()> done) {
  CleanupGraphRequest request;
  request.set_step_id(StockStepId(id));
  server_.stub->Tell(method::kCleanupGraph, request, std::move(done));
}

void WorkerStandIn::DropPlan(uint64_t session, uint32_t plan) {
  DeregisterGraphRequest request;
  if (auto sessions = sessions_.Lock(); sessions->contains(session)) {
    if (const auto graph = (*sessions)[session].extract(plan))
      request.set_graph_handle(graph.mapped());
  }
  if (request.graph_handle().empty()) return;
  request.set_session_handle(Hex(session));
  request.set_create_worker_session_called(true);
  server_.stub->Tell(method::kDeregisterGraph, request);
}

void WorkerStandIn::DropSession(uint64_t session) {
  sessions_.Lock()->erase(session);
  DeleteWorkerSessionRequest request;
  request.set_session_handle(Hex(session));
  server_.stub->Tell(method::kDeleteWorkerSession, request);
}

void WorkerStandIn::ClearContainers(const Master& master, uint64_t request,
                                    const std::vector<std::string>& containers) {
  CleanupAllRequest cleanup;
  for (const std::string& container : containers) cleanup.add_container(container);
  server_.stub->Call<Empty>(method::kCleanupAll, cleanup, [=](const Status& status, Empty&, auto) {
    master->Respond(request, status);
  });
}

void WorkerStandIn::Close() {
  runs_.CancelAll(Cancelled("the link has closed"));
  const auto sessions = std::exchange(*sessions_.Lock(), {});
  for (const auto& [session, graphs] : sessions) DropSession(session);
}

}  // namespace shoal::interop
