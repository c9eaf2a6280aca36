#include "server/task.h"

#include <optional>
#include <unordered_map>

#include "base/log.h"
#include "base/memory_limit.h"
#include "base/module.h"
#include "base/per_process.h"
#include "base/random.h"
#include "base/threads.h"
#include "graph/device_name.h"
#include "io/file_policy.h"
#include "net/admission.h"
#include "ops/builtin_ops.h"
#include "server/stall_watch.h"

namespace shoal {
namespace {

struct RunningTasks : Guarded<std::unordered_map<uint64_t, std::weak_ptr<Task>>> {};

SessionRules RulesFor(const ClusterSpec& cluster, const ServerOptions& options) {
  const auto list_tasks = [cluster] {
    std::vector<std::string> addresses;
    for (const auto& [job, tasks] : cluster.jobs()) {
      for (const auto& [index, address] : tasks) addresses.push_back(address);
    }
    return addresses;
  };
  const auto files = std::make_shared<const FilePolicy>(
      options.file_root ? FilePolicy::Within(*options.file_root).ValueOrThrow() : FilePolicy());
  return {.optimize = options.optimize,
          .owners_files = files,
          .guests_files = options.file_root
                              ? files
                              : std::make_shared<const FilePolicy>(FilePolicy::ForGuest()),
          .admission = std::make_shared<Admission>(options, list_tasks)};
}

std::string OwnHost(const ServerDef& def) {
  const std::string* address = def.cluster.FindAddress(def.job, def.task);
  return address == nullptr ? "" : Address::Parse(*address).ValueOrThrow().host;
}

// The page is no more open than the task's own port.
std::string MetricsHost(const ServerDef& def, const ServerOptions& options) {
  const std::string host = options.bind.empty() ? OwnHost(def) : WithoutBrackets(options.bind);
  if (host == "localhost") return "127.0.0.1";
  const bool is_exact = !options.bind.empty() || Address{host}.IsLoopback();
  return is_exact ? host : host.find(':') != std::string::npos ? "::" : "0.0.0.0";
}

}  // namespace

std::shared_ptr<Task> Task::Start(const ServerDef& def, const ServerOptions& options,
                                  StopOwner stop_owner) {
  MemoryLimit::OfProcess().validity.ThrowIfError();
  SessionRules rules = RulesFor(def.cluster, options);
  std::optional<backup::Ring> ring;
  if (options.backup != BackupMode::kOff && def.job == backup::kJob) {
    ring = backup::Ring::Of(def.cluster).ValueOrThrow();
    rules.gate = std::make_shared<BackupGate>(options.backup);
  }
  auto task = std::make_shared<Task>();
  task->stop_owner_ = std::move(stop_owner);
  const PeerIdentity self{TaskName(def.job, def.task), RandomId()};
  task->gateway_ = interop::Gateway::Create(options);
  task->worker_ = std::make_shared<Worker>(
      TaskIdentity{def.cluster, def.job, def.task, self, CpuDeviceName(def.job, def.task)},
      std::move(rules), BuiltinOps(),
      std::make_shared<Peers>(self, DialOptions{options, OwnHost(def)}, task,
                              task->gateway_->stock_peers()));
  WatchForStalls(task->worker_, options.stall_time);
  task->master_ = std::make_shared<Master>(task->worker_, def.session_defaults);
  task->gateway_->Serve(task->worker_, task->master_);
  task->computations_ =
      std::make_unique<remote::Service>(remote::Site{def.job, def.task, options.optimize});
  PerProcess<RunningTasks>().Lock()->emplace(self.incarnation, task);
  task->facts_.restarts = options.restarts;
  if (ring) task->StartBackups(*ring);
  if (options.metrics_port) task->StartMetrics(MetricsHost(def, options), *options.metrics_port);
  return task;
}

void Task::StartMetrics(const std::string& host, int port) {
  void* const serve = FindInModule("libshoal_metrics.so", "ShoalServeMetrics").ValueOrThrow();
  const std::string address = ToString(Address{host, static_cast<uint16_t>(port)});
  metrics_.reset(reinterpret_cast<ServeMetrics*>(serve)(
      address, [worker = worker_, facts = facts_] { return ReportOn(*worker, facts); }));
  if (metrics_ == nullptr) {
    throw Error(Unavailable("cannot serve metrics on ", address, ": is that port in use?"));
  }
  facts_.metrics_port = metrics_->port();
  Log(LogLevel::kInfo, identity().task, " has its metrics on port ", facts_.metrics_port);
}

void Task::StartBackups(const backup::Ring& ring) {
  facts_.backup_holder = backup::Holder::Start(ring, identity().task);
  const auto on_replaced = [stop = stop_owner_] {
    if (stop) stop(nullptr);
  };
  facts_.backup_owner = std::make_shared<backup::Owner>(
      ring,
      backup::Owner::Task{identity().task, worker_->resources(),
                          worker_->peers().shared_from_this(), worker_->rules().gate, on_replaced});
  facts_.backup_owner->Start();
}

std::shared_ptr<Task> Task::Find(uint64_t incarnation) {
  const auto tasks = PerProcess<RunningTasks>().Lock();
  const auto found = tasks->find(incarnation);
  return found == tasks->end() ? nullptr : found->second.lock();
}

void Task::Stop() {
  if (master_ == nullptr || PerProcess<RunningTasks>().Lock()->erase(identity().incarnation) == 0)
    return;
  const Status cause = Unavailable(identity().task, " has been stopped");
  if (facts_.backup_holder != nullptr) {
    worker_->rules().gate->Stop(cause);
    facts_.backup_holder->Stop();
  }
  master_->Stop(cause);
  worker_->Stop(cause);
  worker_->peers().CloseAll();
  gateway_->Stop();
  metrics_.reset();
}

void Task::OnMessage(Connection& from, MessageType type, Decoder& message) {
  // Whoever answers at an address that this task has called was never admitted. It may take part in
  // steps, and ask for nothing.
  if (!from.is_incoming() && type != MessageType::kStep) return message.Fail();
  if (type == MessageType::kClientRequest || type == MessageType::kCancelRequest) {
    master_->OnMessage(from, type, message);
  } else if (type == MessageType::kRemoteOrder) {
    computations_->OnMessage(from, type, message);
  } else if (type == MessageType::kReport || type == MessageType::kStopTask) {
    OnAdminRequest(from, type, message);
  } else if (type == MessageType::kOpenBackup || type == MessageType::kFetchBackup ||
             type == MessageType::kBackUp) {
    OnBackupRequest(from, type, message);
  } else {
    worker_->OnMessage(from, type, message);
  }
}

void Task::OnBackupRequest(Connection& from, MessageType type, Decoder& message) {
  if (facts_.backup_holder != nullptr) return facts_.backup_holder->OnRequest(from, type, message);
  const auto id = message.Read<uint64_t>();
  if (!message.ok()) return;
  from.Respond(id, backup::Answer{FailedPrecondition(
                       "that task keeps no backups; give every ps SHOAL_BACKUP or --backup")});
}

// Both kinds may wait, and are most needed when the pools are full, so each gets a thread.
void Task::OnAdminRequest(Connection& from, MessageType type, Decoder& message) {
  const auto id = message.Read<uint64_t>();
  if (type == MessageType::kStopTask && stop_owner_ == nullptr) message.Fail();
  if (!message.ok()) return;
  StartThread("shoal-admin", [worker = worker_, facts = facts_, stop = stop_owner_, type, id,
                              visitor = from.shared_from_this()] {
    if (type == MessageType::kReport) return visitor->Respond(id, ReportOn(*worker, facts));
    const std::string& task = worker->identity().peer.task;
    Log(LogLevel::kInfo, task, " is stopping, as `shoal stop` has asked");
    stop([&] { visitor->Respond(id, task); });
  });
}

void Task::OnLost(Connection& lost) {
  worker_->peers().Forget(lost);
  worker_->OnLost(lost);
  master_->OnLost(lost);
  computations_->OnLost(lost);
  if (facts_.backup_owner != nullptr) facts_.backup_owner->OnLost(lost);
}

}  // namespace shoal
