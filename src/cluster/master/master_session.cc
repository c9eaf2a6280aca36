#include "cluster/master/master_session.h"

#include <algorithm>

#include "base/random.h"
#include "base/threads.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

using Kind = ClientRequest::Kind;

// A session keeps as many plans as have this many nodes, plus this many times those of its graph.
// Programs use a handful of large plans, or many small ones that cover the graph a few times.
constexpr size_t kKeptNodes = 10'000;
constexpr size_t kKeptWholePlans = 16;

std::shared_ptr<Call> Answer(const OnReply& on_reply, ClientReply reply) {
  on_reply(std::move(reply));
  return nullptr;
}

}  // namespace

Result<std::shared_ptr<MasterSession>> MasterSession::Create(std::shared_ptr<Worker> worker,
                                                             const SessionOptions& options,
                                                             const SessionSetup& setup) {
  constexpr int kMaxCpuDevices = 1024;
  if (options.num_cpu_devices < 1 || options.num_cpu_devices > kMaxCpuDevices) {
    return InvalidArgument("a task may have from 1 to ", kMaxCpuDevices, " CPU devices, not ",
                           options.num_cpu_devices);
  }
  std::vector<DeviceName> filters;
  for (const std::string& filter : options.device_filters) {
    Result<DeviceName> parsed = DeviceName::Parse(filter);
    if (!parsed.ok()) return parsed.status().Prefixed("bad device filter: ");
    // A filter picks tasks, whatever it says of their devices.
    filters.push_back({parsed->job, parsed->replica, parsed->task});
  }
  const TaskIdentity& identity = worker->identity();
  const bool is_renamed = !setup.cluster.members.empty();
  const ClusterSpec cluster = is_renamed ? setup.cluster.ToSpec() : identity.cluster;
  const std::pair own = is_renamed ? std::pair(setup.cluster.job, setup.cluster.index)
                                   : std::pair(identity.job, identity.index);
  std::vector tasks = {own};
  for (const auto& [job, addresses] : cluster.jobs()) {
    for (const auto& [index, address] : addresses) {
      const DeviceName name{job, 0, index};
      const bool passes = filters.empty() || std::any_of(filters.begin(), filters.end(),
                                                         [&](const DeviceName& filter) {
                                                           return filter.AgreesWith(name);
                                                         });
      if (passes && std::pair(job, index) != own) tasks.emplace_back(job, index);
    }
  }
  return std::make_shared<MasterSession>(std::move(worker), std::make_shared<TaskSet>(tasks, own),
                                         options, setup);
}

MasterSession::MasterSession(std::shared_ptr<Worker> worker, std::shared_ptr<const TaskSet> tasks,
                             const SessionOptions& options, const SessionSetup& setup)
    : id_(RandomId()),
      is_isolated_(options.isolate_session_state),
      num_cpu_devices_(options.num_cpu_devices),
      cluster_(setup.cluster),
      origin_(setup.origin),
      worker_(std::move(worker)),
      tasks_(std::move(tasks)),
      contacts_(std::make_shared<Contacts>(worker_, tasks_, cluster_.ToSpec())),
      own_(worker_->OpenSession(id_, is_isolated_, nullptr, cluster_, origin_)),
      graph_(std::make_unique<Graph>(
          Graph{Planner(worker_->ops(), *tasks_, options, setup.placement)})) {}

Result<StepSignature> MasterSession::Resolve(const StepNames& names,
                                             std::vector<DType>& feed_types) const {
  const auto locked = graph_.Lock();
  const ImportedGraph& graph = (*locked)->planner.graph();
  StepSignature signature;
  for (const std::string& name : names.feeds) {
    SHOAL_ASSIGN_OR_RETURN(signature.feeds.emplace_back(), graph.FindOutput(name));
    feed_types.push_back(graph.dataflow().TypeOf(signature.feeds.back()).dtype);
  }
  for (const std::string& name : names.fetches) {
    SHOAL_ASSIGN_OR_RETURN(signature.fetches.emplace_back(), graph.FindOutput(name));
  }
  for (const std::string& name : names.targets) {
    SHOAL_ASSIGN_OR_RETURN(signature.targets.emplace_back(),
                           graph.FindNode(name.substr(0, name.find(':'))));
  }
  return signature;
}

std::shared_ptr<Call> MasterSession::Submit(ClientRequest request, Runner runner,
                                            OnReply on_reply) {
  if (request.kind == Kind::kRun) return Run(std::move(request), runner, std::move(on_reply));
  if (const Status closed = state_.Lock()->closed; !closed.ok()) return Answer(on_reply, {closed});
  switch (request.kind) {
    case Kind::kExtend:
      return Answer(on_reply, Extend(request.handle, std::move(request.nodes)));
    case Kind::kPrepare: {
      const auto plan = Prepare({std::move(request.signature), request.verbatim});
      return Answer(on_reply, {plan.status(), plan.ok() ? plan->handle : 0});
    }
    case Kind::kStartPartialRun:
      return StartPartialRun(std::move(request.signature), on_reply);
    case Kind::kContinuePartialRun:
      return ContinuePartialRun(std::move(request), runner, on_reply);
    case Kind::kDropPartialRun:
      DropPartialRun(request.handle);
      return Answer(on_reply, {});
    case Kind::kListDevices:
      return ListDevices(on_reply);
    default:
      return Answer(on_reply, {InvalidArgument("unknown request")});
  }
}

ClientReply MasterSession::Extend(uint64_t first, std::vector<NodeDef> nodes) {
  const auto graph = graph_.Lock();
  Planner& planner = (*graph)->planner;
  // The client may have given up on an earlier request that went through.
  const auto num_known = static_cast<uint64_t>(planner.num_nodes());
  if (first > num_known) return {InvalidArgument("nodes are missing before node ", first)};
  nodes.erase(nodes.begin(), nodes.begin() + static_cast<ptrdiff_t>(std::min<uint64_t>(
                                                 num_known - first, nodes.size())));
  Status status = planner.Extend(std::move(nodes));
  return {.status = std::move(status), .num_nodes = static_cast<uint64_t>(planner.num_nodes())};
}

Result<PlanCache::Entry> MasterSession::Prepare(const PlanKey& key, const SessionPlan* unsuited) {
  const auto locked = graph_.Lock();
  Graph& graph = **locked;
  {
    auto state = state_.Lock();
    const PlanCache::Entry* known = state->plans.Find(key);
    if (known != nullptr && known->plan.get() != unsuited) return *known;
  }
  Result<std::shared_ptr<SessionPlan>> plan = MakePlan(graph, key);
  if (plan.status().code() == Code::kResourceExhausted && TrimPlans(0)) plan = MakePlan(graph, key);
  SHOAL_RETURN_IF_ERROR(plan.status());
  const PlanCache::Entry added = state_.Lock()->plans.Add(*plan);
  const size_t unit = std::max<size_t>(graph.planner.num_nodes(), added.plan->num_nodes());
  TrimPlans(kKeptNodes + kKeptWholePlans * unit);
  return added;
}

Result<std::shared_ptr<SessionPlan>> MasterSession::MakePlan(Graph& graph, const PlanKey& key) try {
  const std::set<int> stock_tasks = contacts_->StockTasks();
  SHOAL_ASSIGN_OR_RETURN(
      std::vector<Partition> partitions,
      graph.planner.Plan(key.signature, key.verbatim || !worker_->rules().optimize, stock_tasks));
  return SessionPlan::Create(key, std::move(partitions), stock_tasks,
                             {.session = id_,
                              .is_isolated = is_isolated_,
                              .plan = graph.next_plan_id++,
                              .cluster = cluster_,
                              .origin = origin_},
                             *own_);
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

bool MasterSession::TrimPlans(size_t max_nodes) {
  const std::vector<PlanCache::Plan> evicted = [&] {
    auto state = state_.Lock();
    state->plans.Trim(max_nodes);
    return state->plans.TakeEvicted();
  }();
  return !evicted.empty();
}

std::shared_ptr<Call> MasterSession::Run(ClientRequest request, Runner runner, OnReply on_reply) {
  // The plan is null if it has been evicted.
  const Result<std::shared_ptr<SessionPlan>> found = [&]() -> Result<std::shared_ptr<SessionPlan>> {
    auto state = state_.Lock();
    SHOAL_RETURN_IF_ERROR(state->closed);
    if (const PlanCache::Entry* entry = state->plans.Find(request.handle)) return entry->plan;
    if (state->plans.WasEvicted(request.handle)) return std::shared_ptr<SessionPlan>();
    return InvalidArgument("the session has no such plan");
  }();
  if (!found.ok()) return Answer(on_reply, {found.status()});
  const std::shared_ptr<SessionPlan>& plan = *found;
  if (plan == nullptr)
    return Answer(on_reply, {.fetches = std::move(request.feeds), .needs_plan = true});
  if (request.feeds.size() != plan->program().num_feeds) {
    return Answer(on_reply, {InvalidArgument("the step takes ", plan->program().num_feeds,
                                             " feeds, not ", request.feeds.size())});
  }
  if (request.wants_partitions) {
    on_reply = [plan, inner = std::move(on_reply)](ClientReply reply) {
      reply.metadata.partition_graphs = plan->PartitionGraphs();
      inner(std::move(reply));
    };
  }

  if (std::shared_ptr<const InstalledPlan> installed = plan->installed()) {
    const auto step = MakeStep(plan, std::move(installed), request.trace, std::move(on_reply));
    Launch(step, std::move(request.feeds), runner);
    return step;
  }
  // The wait for the tasks may outlast the call.
  for (Tensor& feed : request.feeds) feed = KeepInput(std::move(feed));
  return InstallThen(plan, on_reply,
                     [=, this, feeds = std::move(request.feeds), trace = request.trace](
                         const auto& final_plan, auto installed, CallChain& chain) mutable {
                       const auto step =
                           MakeStep(final_plan, std::move(installed), trace, on_reply);
                       chain.Add(step);
                       Launch(step, std::move(feeds), Runner::kPassing);
                     });
}

std::shared_ptr<MasterStep> MasterSession::MakeStep(const std::shared_ptr<SessionPlan>& plan,
                                                    std::shared_ptr<const InstalledPlan> installed,
                                                    bool trace, OnReply on_reply,
                                                    MasterStep::OnFetch on_fetch) {
  const StepId id{id_, next_step_.fetch_add(1, std::memory_order_relaxed)};
  return std::make_shared<MasterStep>(own_, id, plan, std::move(installed), trace,
                                      std::move(on_reply), std::move(on_fetch));
}

void MasterSession::Launch(const std::shared_ptr<MasterStep>& step, std::vector<Tensor> feeds,
                           Runner runner) {
  std::vector<Parcel> parcels;
  parcels.reserve(feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i)
    parcels.push_back(step->MakeFeed(i, std::move(feeds[i])));
  own_->Launch(step, std::move(parcels), runner);
}

std::shared_ptr<Call> MasterSession::InstallThen(const std::shared_ptr<SessionPlan>& plan,
                                                 const OnReply& on_failure, StartStep start) {
  const std::shared_ptr<CallChain> chain = NewChain();
  Install(plan, chain, on_failure, std::make_shared<StartStep>(std::move(start)));
  return chain;
}

void MasterSession::Install(const std::shared_ptr<SessionPlan>& plan,
                            const std::shared_ptr<CallChain>& chain, const OnReply& on_failure,
                            const std::shared_ptr<StartStep>& start) {
  const auto self = shared_from_this();
  const auto on_installed = [=](Result<std::shared_ptr<const InstalledPlan>> installed) {
    // A task that was first reached after Close has not heard of it.
    if (const bool is_closed = !self->state_.Lock()->closed.ok(); is_closed)
      self->DropRemoteState();
    if (!installed.ok()) return on_failure({installed.status()});
    (*start)(plan, *std::move(installed), *chain);
  };
  contacts_->Reach(plan->tasks(), chain, [=](const Result<Contacts::Connections>& connections) {
    if (!connections.ok()) return on_installed(connections.status());
    if (plan->Suits(*connections))
      return plan->Install(*self->contacts_, *connections, *chain, on_installed);
    // Which protocol a task speaks is known only once it has been contacted, which takes a plan.
    Schedule([=] {
      const auto replanned = self->Prepare(plan->key(), plan.get());
      if (!replanned.ok()) return on_failure({replanned.status()});
      self->Install(replanned->plan, chain, on_failure, start);
    });
  });
}

std::shared_ptr<Call> MasterSession::StartPartialRun(StepSignature signature,
                                                     const OnReply& on_reply) {
  const auto prepared = Prepare({signature, /*verbatim=*/true});
  if (!prepared.ok()) return Answer(on_reply, {prepared.status()});
  auto needs = (*graph_.Lock())->planner.FeedsOfEachFetch(signature);
  if (!needs.ok()) return Answer(on_reply, {needs.status()});
  const auto name_of = [weak = weak_from_this()](Endpoint tensor) {
    const auto self = weak.lock();
    return self != nullptr ? (*self->graph_.Lock())->planner.NameOf(tensor) : std::string();
  };
  const auto partial =
      std::make_shared<PartialStep>(std::move(signature), *std::move(needs), name_of);
  return InstallThen(
      prepared->plan, on_reply, [=, this](const auto& final_plan, auto installed, CallChain&) {
        const auto step = MakeStep(
            final_plan, std::move(installed), false,
            [partial](const ClientReply& reply) { partial->OnEnd(reply.status); },
            [partial](size_t index, Tensor value) { partial->OnFetch(index, std::move(value)); });
        partial->Attach(step);
        state_.Lock()->partial_runs[step->id().step] = partial;
        Launch(step, {}, Runner::kPassing);
        on_reply({.handle = step->id().step});
      });
}

std::shared_ptr<Call> MasterSession::ContinuePartialRun(ClientRequest request, Runner runner,
                                                        const OnReply& on_reply) {
  std::shared_ptr<PartialStep> partial;
  {
    const auto state = state_.Lock();
    if (const auto found = state->partial_runs.find(request.handle);
        found != state->partial_runs.end())
      partial = found->second;
  }
  if (partial == nullptr)
    return Answer(on_reply, {InvalidArgument("the partial run has ended; set up a new one")});
  partial->Continue(request.signature, std::move(request.feeds), runner, on_reply);
  if (partial->IsUsedUp()) state_.Lock()->partial_runs.erase(request.handle);
  return partial;
}

void MasterSession::DropPartialRun(uint64_t handle) {
  const auto dropped = state_.Lock()->partial_runs.extract(handle);
  if (!dropped.empty()) dropped.mapped()->Cancel(Cancelled("the partial run was abandoned"));
}

std::shared_ptr<Call> MasterSession::ListDevices(const OnReply& on_reply) {
  const std::shared_ptr<CallChain> chain = NewChain();
  const std::vector<int> others = OtherTasks();
  contacts_->Reach(
      others, chain,
      [=, self = shared_from_this()](const Result<Contacts::Connections>& connections) {
        if (!connections.ok()) return on_reply({connections.status()});
        ClientReply reply;
        const auto list = [&](int task, uint64_t incarnation, std::string_view link) {
          DeviceName name = (*self->tasks_)[task].parts;
          for (name.index = 0; *name.index < self->num_cpu_devices_; ++*name.index)
            reply.devices.push_back({ToString(name), incarnation, std::string(link)});
        };
        list(self->tasks_->own(), self->worker_->identity().peer.incarnation, "direct");
        for (size_t i = 0; i < others.size(); ++i) {
          const Connection& task = *(*connections)[i];
          list(others[i], task.peer().incarnation, ToString(task.link().kind()));
        }
        on_reply(std::move(reply));
      });
  return chain;
}

std::shared_ptr<Call> MasterSession::ClearContainers(std::vector<std::string> containers,
                                                     OnReply on_reply) {
  const std::shared_ptr<CallChain> chain = NewChain();
  contacts_->Reach(
      OtherTasks(), chain,
      [chain, worker = worker_, containers = std::move(containers),
       on_reply = std::move(on_reply)](const Result<Contacts::Connections>& connections) {
        if (!connections.ok()) return on_reply({connections.status()});
        worker->ClearContainers(containers);
        const auto ask = [&](size_t, Connection& task, Connection::OnResponse on_response) {
          task.Request(ClearContainersRequest::kType, task.NewRequestId(), std::move(on_response),
                       ClearContainersRequest{containers});
        };
        const auto answers = std::make_shared<Answers>();
        Contacts::AskAll(*connections, ask, answers);
        Contacts::AwaitAll(*connections, *answers, *chain,
                           [on_reply](const Status& status) { on_reply({status}); });
      });
  return chain;
}

void MasterSession::Close(const Status& cause) {
  State ended;
  {
    auto state = state_.Lock();
    if (!state->closed.ok()) return;
    state->closed = cause;
    ended.chains.swap(state->chains);
    ended.partial_runs.swap(state->partial_runs);
  }
  // The other tasks end all of the session's steps together, before any one is aborted, as it would
  // be by its chain. Their reports must still find those steps, so this task's state goes last.
  own_->Doom(cause);
  DropRemoteState();
  for (const std::weak_ptr<CallChain>& weak : ended.chains) {
    if (const auto chain = weak.lock()) chain->Cancel(cause);
  }
  own_->Close(cause);
  own_->WhenIdle([worker = worker_, id = id_, cause] { worker->DropSession(id, cause); });
}

void MasterSession::DropRemoteState() {
  Frame drop = FrameOf(DropSessionMessage{id_});
  drop.urgent = true;
  for (const auto& task : contacts_->All()) task->Send(drop);
}

std::shared_ptr<CallChain> MasterSession::NewChain() {
  auto chain = std::make_shared<CallChain>();
  const Status closed = [&] {
    auto state = state_.Lock();
    std::erase_if(state->chains, [](const std::weak_ptr<CallChain>& old) { return old.expired(); });
    state->chains.push_back(chain);
    return state->closed;
  }();
  if (!closed.ok()) chain->Cancel(closed);
  return chain;
}

std::vector<int> MasterSession::OtherTasks() const {
  std::vector<int> others;
  for (int task = 0; task < tasks_->size(); ++task) {
    if (task != tasks_->own()) others.push_back(task);
  }
  return others;
}

}  // namespace shoal
