#include "tensorflow/services/master_stand_in.h"

#include <set>

#include "cluster/master/master_session.h"
#include "shoal/_interop/master.pb.h"
#include "tensorflow/services/methods.h"
#include "tensorflow/services/protocol.h"
#include "wire/messages.h"

namespace shoal::interop {
namespace {

using Kind = ClientRequest::Kind;

Result<StepNames> NamesOf(const StepSignature& signature,
                          const std::vector<std::string>& nodes) try {
  StepNames names;
  for (const auto [node, index] : signature.feeds)
    names.feeds.push_back(StrCat(nodes.at(node), ':', index));
  for (const auto [node, index] : signature.fetches)
    names.fetches.push_back(StrCat(nodes.at(node), ':', index));
  for (const int node : signature.targets) names.targets.push_back(nodes.at(node));
  return names;
} catch (const std::out_of_range&) {
  return NotFound("a feed, fetch or target is not in the session's graph");
}

ClientReply Collect(const std::vector<std::string>& fetches, std::map<std::string, Tensor> values) {
  ClientReply reply;
  for (const std::string& name : fetches) {
    const auto found = values.find(name);
    if (found == values.end()) return {Internal("the master did not return '", name, "'")};
    reply.fetches.push_back(found->second);
  }
  return reply;
}

}  // namespace

bool MasterStandIn::OnMessage(Connection& client, MessageType type, Decoder& message) {
  if (type == MessageType::kCancelRequest) {
    const auto [request, cause] = message.Read<CancelRequestMessage>();
    calls_.Cancel(request, cause);
    return true;
  }
  if (type != MessageType::kClientRequest) return false;
  const Errand errand{client.shared_from_this(), message.Read<uint64_t>()};
  if (const Status refusal = Serve(errand, message.Read<ClientRequest>()); !refusal.ok()) {
    errand.Reply({refusal});
  }
  return true;
}

Status MasterStandIn::Serve(const Errand& errand, ClientRequest request) {
  switch (request.kind) {
    case Kind::kOpen:
      Open(errand, request.options);
      break;
    case Kind::kExtend:
      Extend(errand, request.handle, std::move(request.nodes));
      break;
    case Kind::kPrepare:
      errand.Reply({.handle = Prepare(std::move(request.signature))});
      break;
    case Kind::kRun:
    case Kind::kContinuePartialRun:
      return Run(errand, std::move(request));
    case Kind::kStartPartialRun:
      return StartPartialRun(errand, request.signature);
    case Kind::kDropPartialRun:
      // Stock has no such method, and keeps the run until the session ends.
      state_.Lock()->partial_runs.erase(request.handle);
      errand.Reply({});
      break;
    case Kind::kListDevices:
      ListDevices(errand);
      break;
    case Kind::kReset:
      Reset(errand, request.containers);
      break;
    case Kind::kClose:
      CloseSession([errand] { errand.Reply({}); });
      break;
  }
  return OkStatus();
}

template <typename Response>
void MasterStandIn::Ask(const Errand& errand, const char* method, const Message& request,
                        std::function<ClientReply(Response&, std::vector<NamedValue>)> translate,
                        CallOptions options) {
  auto on_response = [self = shared_from_this(), errand, translate = std::move(translate)](
                         const Status& status, Response& response, std::vector<NamedValue> values) {
    const Status cancelled = self->calls_.Remove(errand.id);
    if (!status.ok()) return errand.Reply({cancelled.ok() ? status : cancelled});
    errand.Reply(translate(response, std::move(values)));
  };
  calls_.Expect(errand.id);
  calls_.Attach(errand.id, server_.stub->Call<Response>(method, request, std::move(on_response),
                                                        std::move(options)));
}

void MasterStandIn::Open(const Errand& errand, const SessionOptions& options) {
  CreateSessionRequest request;
  request.set_target("grpc://" + server_.address);
  ToMessage(GraphDef(), *request.mutable_graph_def());
  wire::ConfigProto& config = *request.mutable_config();
  config.set_allow_soft_placement(options.allow_soft_placement);
  config.set_log_device_placement(options.log_device_placement);
  config.set_isolate_session_state(options.isolate_session_state);
  for (const std::string& filter : options.device_filters) config.add_device_filters(filter);
  for (const auto& [name, tasks] : options.cluster) {
    wire::JobDef& job = *config.mutable_cluster_def()->add_job();
    job.set_name(name);
    job.mutable_tasks()->insert(tasks.begin(), tasks.end());
    config.mutable_experimental()->set_share_session_state_in_clusterspec_propagation(
        !options.isolate_session_state);
  }
  // The client keeps the time, and a step's own timeout may be the longer one.
  Ask<CreateSessionResponse>(errand, method::kCreateSession, request,
                             [this, options](CreateSessionResponse& response, auto) {
                               auto state = state_.Lock();
                               state->handle = response.session_handle();
                               state->graph_version = response.graph_version();
                               state->device_filters = options.device_filters;
                               return ClientReply{.timeout = options.operation_timeout};
                             });
}

void MasterStandIn::Extend(const Errand& errand, uint64_t first, std::vector<NodeDef> nodes) {
  ExtendSessionRequest request;
  GraphDef added;
  std::vector<std::string> names;
  {
    const auto state = state_.Lock();
    request.set_session_handle(state->handle);
    request.set_current_graph_version(state->graph_version);
    for (size_t i = state->node_names.size() - first; i < nodes.size(); ++i) {
      names.push_back(nodes[i].name);
      FitAttrs(added.nodes.emplace_back(std::move(nodes[i])), server_.dialect);
    }
  }
  ToMessage(added, *request.mutable_graph_def());
  Ask<ExtendSessionResponse>(
      errand, method::kExtendSession, request,
      [this, names = std::move(names)](ExtendSessionResponse& response, auto) {
        auto state = state_.Lock();
        std::vector<std::string>& known = state->node_names;
        state->graph_version = response.new_graph_version();
        known.insert(known.end(), names.begin(), names.end());
        return ClientReply{.num_nodes = known.size()};
      });
}

uint64_t MasterStandIn::Prepare(StepSignature signature) {
  auto state = state_.Lock();
  const auto [plan, is_new] = state->plan_handles.try_emplace(signature, state->plans.size());
  if (is_new) state->plans.push_back(std::move(signature));
  return plan->second;
}

Status MasterStandIn::Run(const Errand& errand, ClientRequest request) {
  const bool is_stage = request.kind == Kind::kContinuePartialRun;
  RunStepRequest step;
  StepNames names;
  {
    const auto state = state_.Lock();
    step.set_session_handle(state->handle);
    if (is_stage) step.set_partial_run_handle(state->partial_runs[request.handle]);
    SHOAL_ASSIGN_OR_RETURN(
        names,
        NamesOf(is_stage ? request.signature : state->plans[request.handle], state->node_names));
  }
  // Stock refuses to fetch what is fed, or to run nothing, and gives each tensor once.
  CallOptions options{.sent_in = {RunStepRequest::kFeedFieldNumber, true},
                      .received_in = {RunStepResponse::kTensorFieldNumber, true}};
  std::set<std::string> wanted(names.fetches.begin(), names.fetches.end());
  std::map<std::string, Tensor> values;
  for (size_t i = 0; i < names.feeds.size(); ++i) {
    if (wanted.erase(names.feeds[i]) != 0) values[names.feeds[i]] = request.feeds[i];
    options.sent.push_back({names.feeds[i], std::move(request.feeds[i])});
  }
  if (wanted.empty() && names.targets.empty() && !is_stage) {
    errand.Reply(Collect(names.fetches, std::move(values)));
    return OkStatus();
  }
  for (const std::string& fetch : wanted) step.add_fetch(fetch);
  for (const std::string& target : names.targets) step.add_target(target);
  if (request.trace) step.mutable_options()->set_trace_level(wire::RunOptions::FULL_TRACE);
  if (request.wants_partitions) step.mutable_options()->set_output_partition_graphs(true);
  step.set_store_errors_in_response_body(true);
  step.set_request_id(NewRequestId());

  auto translate = [fetches = std::move(names.fetches), values = std::move(values)](
                       RunStepResponse& response, std::vector<NamedValue> fetched) mutable {
    if (response.status_code() != 0)
      return ClientReply{FromStock(response.status_code(), response.status_error_message())};
    for (auto& [name, tensor] : fetched) values[name] = std::move(tensor);
    ClientReply reply = Collect(fetches, std::move(values));
    Result<RunMetadata> metadata = FromMessage(response.metadata());
    if (!metadata.ok()) return ClientReply{metadata.status().Prefixed("bad metadata: ")};
    reply.metadata = *std::move(metadata);
    return reply;
  };
  Ask<RunStepResponse>(errand, method::kRunStep, step, std::move(translate), std::move(options));
  return OkStatus();
}

Status MasterStandIn::StartPartialRun(const Errand& errand, const StepSignature& signature) {
  PartialRunSetupRequest request;
  {
    const auto state = state_.Lock();
    SHOAL_ASSIGN_OR_RETURN(const StepNames names, NamesOf(signature, state->node_names));
    request.set_session_handle(state->handle);
    for (const std::string& feed : names.feeds) request.add_feed(feed);
    for (const std::string& fetch : names.fetches) request.add_fetch(fetch);
    for (const std::string& target : names.targets) request.add_target(target);
  }
  request.set_request_id(NewRequestId());
  Ask<PartialRunSetupResponse>(errand, method::kPartialRunSetup, request,
                               [this, id = errand.id](PartialRunSetupResponse& response, auto) {
                                 state_.Lock()->partial_runs[id] = response.partial_run_handle();
                                 return ClientReply{.handle = id};
                               });
  return OkStatus();
}

void MasterStandIn::ListDevices(const Errand& errand) {
  ListDevicesRequest request;
  request.set_session_handle(state_.Lock()->handle);
  Ask<ListDevicesResponse>(
      errand, method::kListDevices, request, [this](ListDevicesResponse& response, auto) {
        ClientReply reply;
        for (const auto* devices : {&response.local_device(), &response.remote_device()}) {
          for (const wire::DeviceAttributes& device : *devices) {
            const bool is_own = device.incarnation() == server_.identity.incarnation;
            reply.devices.push_back(
                {device.name(), device.incarnation(), is_own ? "direct" : "grpc"});
          }
        }
        return reply;
      });
}

void MasterStandIn::Reset(const Errand& errand, const std::vector<std::string>& containers) {
  ResetRequest request;
  for (const std::string& container : containers) request.add_container(container);
  {
    const auto state = state_.Lock();
    for (const std::string& filter : state->device_filters) request.add_device_filters(filter);
  }
  Ask<Empty>(errand, method::kReset, request, [](Empty&, auto) { return ClientReply(); });
}

void MasterStandIn::CloseSession(std::function<void()> done) {
  calls_.CancelAll(Cancelled("the session was closed"));
  CloseSessionRequest request;
  request.set_session_handle(std::exchange(state_.Lock()->handle, ""));
  if (request.session_handle().empty()) return done();
  server_.stub->Tell(method::kCloseSession, request, std::move(done));
}

void MasterStandIn::Close() {
  CloseSession([] {});
}

}  // namespace shoal::interop
