#include "tensorflow/services/master_service.h"

#include "base/log.h"
#include "base/random.h"
#include "shoal/_interop/master.pb.h"
#include "tensorflow/services/dialect.h"
#include "tensorflow/services/stock_session.h"

namespace shoal::interop {
namespace {

using Kind = ClientRequest::Kind;

template <typename List>
std::vector<std::string> ToVector(const List& list) {
  return {list.begin(), list.end()};
}

Status NoSuchSession(const std::string& handle) {
  return Aborted(
      "session ", handle,
      " is not found: its master has restarted, or it was closed or reset, or lost its connection. "
      "Make a new session.");
}

// Refuses the options that would change a result, and warns of those whose absence a program could
// notice. The rest only tune TensorFlow's own runtime.
Status CheckConfig(const wire::ConfigProto& config) {
  const wire::GraphOptions& graph = config.graph_options();
  const wire::RewriterConfig& rewrites = graph.rewrite_options();
  if (graph.enable_bfloat16_sendrecv() || rewrites.auto_parallel().enable() ||
      rewrites.custom_optimizers_size() != 0) {
    return Unimplemented(
        "Shoal lacks enable_bfloat16_sendrecv, auto_parallel and custom_optimizers");
  }
  const std::initializer_list<std::pair<bool, const char*>> options = {
      {graph.build_cost_model() != 0, "build_cost_model"},
      {graph.timeline_step() != 0, "timeline_step"},
      {rewrites.debug_stripper() == wire::RewriterConfig::ON, "debug_stripper"},
      {rewrites.auto_mixed_precision() == wire::RewriterConfig::ON, "auto_mixed_precision"}};
  for (const auto& [is_set, name] : options) {
    if (is_set) Log(LogLevel::kWarning, "Shoal ignores ", name, " in a client's ConfigProto");
  }
  return OkStatus();
}

Result<SessionCluster> ClusterOf(const CreateSessionRequest& request) {
  SHOAL_ASSIGN_OR_RETURN(const SessionCluster listed, ReadCluster(request.config().cluster_def()));
  return SessionCluster::ForMasterAt(listed.ToSpec().jobs(), request.target());
}

Result<StockSession::RunSettings> SettingsOf(const wire::RunOptions& options) {
  constexpr int kDebugOptions = 6;
  const auto& unknown = wire::RunOptions::GetReflection()->GetUnknownFields(options);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const google::protobuf::UnknownField& field = unknown.field(i);
    if (field.number() == kDebugOptions && field.type() == field.TYPE_LENGTH_DELIMITED &&
        !field.length_delimited().empty()) {
      return Unimplemented("Shoal has no debugger, so RunOptions.debug_options cannot be set");
    }
  }
  return StockSession::RunSettings{
      .trace = options.trace_level() != wire::RunOptions::NO_TRACE,
      .as_optimized = options.trace_level() == wire::RunOptions::HARDWARE_TRACE,
      .wants_partitions = options.output_partition_graphs(),
      .timeout = std::chrono::milliseconds(options.timeout_in_ms())};
}

template <typename Response>
void RespondWithFetches(rpc::IncomingCall& call, TensorField field,
                        const std::vector<std::string>& names, ClientReply reply) {
  Response response;
  if (!reply.metadata.step_stats.empty() || !reply.metadata.partition_graphs.empty())
    ToMessage(reply.metadata, *response.mutable_metadata());
  std::vector<NamedValue> values;
  for (size_t i = 0; i < reply.fetches.size(); ++i)
    values.push_back({field.is_named ? names[i] : "", std::move(reply.fetches[i])});
  Respond(call, response, field, std::move(values));
}

// Without a session, the first device is the master's own and the others count as remote.
OnReply AnswerWithDevices(const CallPtr& call, bool has_session) {
  return [=](const ClientReply& reply) {
    if (!reply.status.ok()) return Fail(*call, reply.status);
    ListDevicesResponse response;
    for (const DeviceInfo& device : reply.devices) {
      const bool is_local = has_session || response.local_device().empty();
      DescribeDevice(device.name, device.incarnation,
                     is_local ? *response.add_local_device() : *response.add_remote_device());
    }
    Respond(*call, response);
  };
}

}  // namespace

Result<std::shared_ptr<StockSession>> MasterService::FindSession(const CallerPtr& caller,
                                                                 const std::string& handle,
                                                                 int64_t request_id) {
  SHOAL_RETURN_IF_ERROR(recent_.Admit(request_id));
  const auto sessions = sessions_.Lock();
  const auto found = sessions->find(handle);
  // A guest that has learnt the handle of the owner's session must not gain the owner's files.
  if (found == sessions->end() || (caller->origin.is_guest() && !found->second.is_guests))
    return NoSuchSession(handle);
  found->second.users.Add(caller);
  return found->second.session;
}

void MasterService::DropAbandonedSessions() {
  std::vector<std::shared_ptr<StockSession>> abandoned;
  std::erase_if(*sessions_.Lock(), [&](const auto& entry) {
    if (!entry.second.users.HaveAllLeft()) return false;
    abandoned.push_back(entry.second.session);
    return true;
  });
  for (const auto& session : abandoned) session->Close();
}

Status MasterService::CreateSession(const CallerPtr& caller, const CallPtr& call,
                                    const rpc::Received& bytes) {
  CreateSessionRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  const wire::ConfigProto& config = request.config();
  SHOAL_RETURN_IF_ERROR(CheckConfig(config));
  SessionSetup setup{.origin = caller->origin};
  SHOAL_ASSIGN_OR_RETURN(setup.cluster, ClusterOf(request));
  const Dialect dialect = DialectOfProducer(dialect_, request.graph_def().versions().producer());
  setup.placement =
      dialect == Dialect::k2 ? DefaultPlacement::kOwnTask : DefaultPlacement::kFirstTask;
  const bool hides_cluster_state =
      !setup.cluster.members.empty() &&
      !config.experimental().share_session_state_in_clusterspec_propagation();
  const auto cpus = config.device_count().find("CPU");
  SessionOptions options{
      .allow_soft_placement = config.allow_soft_placement(),
      .log_device_placement = config.log_device_placement(),
      .isolate_session_state = config.isolate_session_state() || hides_cluster_state,
      .operation_timeout =
          std::chrono::milliseconds(std::max<int64_t>(0, config.operation_timeout_in_ms())),
      .device_filters = ToVector(config.device_filters()),
      .place_pruned_graph = config.graph_options().place_pruned_graph(),
      .num_cpu_devices = cpus != config.device_count().end() ? std::max(cpus->second, 1) : 1};
  SHOAL_ASSIGN_OR_RETURN(auto opened, master_->OpenSession(options, setup));
  const auto session = std::make_shared<StockSession>(std::move(opened), options.operation_timeout);
  SHOAL_ASSIGN_OR_RETURN(const int64_t version, session->Extend(request.graph_def(), -1));

  CreateSessionResponse response;
  response.set_session_handle(Hex(RandomId()));
  response.set_graph_version(version);
  {
    auto sessions = sessions_.Lock();
    Entry& entry = (*sessions)[response.session_handle()];
    entry.session = session;
    entry.is_guests = caller->origin.is_guest();
    entry.users.Add(caller);
  }
  Respond(*call, response);
  return OkStatus();
}

Status MasterService::ExtendSession(const CallerPtr& caller, const CallPtr& call,
                                    const rpc::Received& bytes) {
  ExtendSessionRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session, FindSession(caller, request.session_handle()));
  SHOAL_ASSIGN_OR_RETURN(const int64_t version,
                         session->Extend(request.graph_def(), request.current_graph_version()));
  ExtendSessionResponse response;
  response.set_new_graph_version(version);
  Respond(*call, response);
  return OkStatus();
}

Status MasterService::RunStep(const CallerPtr& caller, const CallPtr& call,
                              const rpc::Received& bytes) {
  RunStepRequest request;
  auto feeds = ReadMessage(bytes, request, {RunStepRequest::kFeedFieldNumber, true});
  if (feeds.status().code() == Code::kInternal) return feeds.status();
  const bool in_body = request.store_errors_in_response_body();
  const Status refusal = [&] {
    SHOAL_RETURN_IF_ERROR(feeds.status());
    SHOAL_ASSIGN_OR_RETURN(const auto session,
                           FindSession(caller, request.session_handle(), request.request_id()));
    SHOAL_ASSIGN_OR_RETURN(const auto settings, SettingsOf(request.options()));
    StepNames names{.targets = ToVector(request.target())};
    std::vector<Tensor> values;
    for (auto& [name, tensor] : *feeds) {
      names.feeds.push_back(std::move(name));
      values.push_back(std::move(tensor));
    }
    absl::flat_hash_set<std::string_view> seen;
    for (const std::string& fetch : request.fetch()) {
      if (seen.insert(fetch).second) names.fetches.push_back(fetch);
    }
    OnReply on_reply = [call, in_body, fetches = names.fetches](ClientReply reply) {
      if (!reply.status.ok()) return FailInBody<RunStepResponse>(*call, reply.status, in_body);
      RespondWithFetches<RunStepResponse>(*call, {RunStepResponse::kTensorFieldNumber, true},
                                          fetches, std::move(reply));
    };
    session->Run(call, {std::move(names), settings, request.partial_run_handle()},
                 std::move(values), std::move(on_reply));
    return OkStatus();
  }();
  if (!refusal.ok()) FailInBody<RunStepResponse>(*call, refusal, in_body);
  return OkStatus();
}

Status MasterService::PartialRunSetup(const CallerPtr& caller, const CallPtr& call,
                                      const rpc::Received& bytes) {
  PartialRunSetupRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session,
                         FindSession(caller, request.session_handle(), request.request_id()));
  const StepNames names{ToVector(request.feed()), ToVector(request.fetch()),
                        ToVector(request.target())};
  return session->StartPartialRun(call, names, [call](const ClientReply& reply) {
    if (!reply.status.ok()) return Fail(*call, reply.status);
    PartialRunSetupResponse response;
    response.set_partial_run_handle(StrCat(reply.handle));
    Respond(*call, response);
  });
}

Status MasterService::CloseSession(const CallPtr& call, const rpc::Received& bytes) {
  CloseSessionRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  const auto closed = sessions_.Lock()->extract(request.session_handle());
  if (closed.empty()) return NoSuchSession(request.session_handle());
  closed.mapped().session->Close();
  call->Respond({});
  return OkStatus();
}

Status MasterService::ListDevices(const CallerPtr& caller, const CallPtr& call,
                                  const rpc::Received& bytes) {
  ListDevicesRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  if (request.session_handle().empty()) {
    AskOnce(call, {}, {.kind = Kind::kListDevices}, AnswerWithDevices(call, false));
    return OkStatus();
  }
  const auto session = FindSession(caller, request.session_handle());
  if (!session.ok()) return InvalidArgument(session.status().message());
  (*session)->Submit(call, {.kind = Kind::kListDevices}, {}, AnswerWithDevices(call, true));
  return OkStatus();
}

Status MasterService::Reset(const CallPtr& call, const rpc::Received& bytes) {
  ResetRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  // They are kept until the reset has ended them, so that their steps learn why.
  const auto dropped = std::exchange(*sessions_.Lock(), {});
  AskOnce(call, {.device_filters = ToVector(request.device_filters())},
          {.kind = Kind::kReset, .containers = ToVector(request.container())},
          [call](const ClientReply& reply) {
            if (!reply.status.ok()) return Fail(*call, reply.status);
            call->Respond({});
          });
  return OkStatus();
}

// The session has no graph, so its origin does not matter.
void MasterService::AskOnce(const CallPtr& call, SessionOptions options, ClientRequest request,
                            OnReply on_reply) {
  const std::shared_ptr<MasterChannel> channel = master_->NewChannel(Origin());
  Status opened;
  channel->Submit({.kind = Kind::kOpen, .options = std::move(options)}, Runner::kPassing,
                  [&](const ClientReply& reply) { opened = reply.status; });
  if (!opened.ok()) return on_reply({opened});
  // The callback keeps the session open.
  const auto work = channel->Submit(
      std::move(request), Runner::kPassing,
      [channel, on_reply = std::move(on_reply)](ClientReply reply) { on_reply(std::move(reply)); });
  CancelWith(*call, work);
}

Status MasterService::MakeCallable(const CallerPtr& caller, const CallPtr& call,
                                   const rpc::Received& bytes) {
  MakeCallableRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session,
                         FindSession(caller, request.session_handle(), request.request_id()));
  const CallableOptions& options = request.options();
  if (options.tensor_connection_size() != 0)
    return Unimplemented("Shoal's callables take no tensor_connection; feed the tensor instead");
  SHOAL_ASSIGN_OR_RETURN(const auto settings, SettingsOf(options.run_options()));
  SHOAL_ASSIGN_OR_RETURN(
      const int64_t handle,
      session->MakeCallable(
          {{ToVector(options.feed()), ToVector(options.fetch()), ToVector(options.target())},
           settings}));
  MakeCallableResponse response;
  response.set_handle(handle);
  Respond(*call, response);
  return OkStatus();
}

Status MasterService::RunCallable(const CallerPtr& caller, const CallPtr& call,
                                  const rpc::Received& bytes) {
  RunCallableRequest request;
  SHOAL_ASSIGN_OR_RETURN(auto feeds,
                         ReadMessage(bytes, request, {RunCallableRequest::kFeedFieldNumber}));
  SHOAL_ASSIGN_OR_RETURN(const auto session,
                         FindSession(caller, request.session_handle(), request.request_id()));
  std::vector<Tensor> values;
  for (NamedValue& feed : feeds) values.push_back(std::move(feed.tensor));
  return session->RunCallable(call, request.handle(), std::move(values), [call](ClientReply reply) {
    if (!reply.status.ok()) return Fail(*call, reply.status);
    RespondWithFetches<RunCallableResponse>(*call, {RunCallableResponse::kFetchFieldNumber}, {},
                                            std::move(reply));
  });
}

Status MasterService::ReleaseCallable(const CallerPtr& caller, const CallPtr& call,
                                      const rpc::Received& bytes) {
  ReleaseCallableRequest request;
  SHOAL_RETURN_IF_ERROR(ReadMessage(bytes, request));
  SHOAL_ASSIGN_OR_RETURN(const auto session, FindSession(caller, request.session_handle()));
  session->ReleaseCallable(request.handle());
  call->Respond({});
  return OkStatus();
}

}  // namespace shoal::interop
