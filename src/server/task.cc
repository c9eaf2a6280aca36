#include "server/task.h"

#include <optional>
#include <unordered_map>

#include "base/log.h"
#include "base/memory_limit.h"
#include "base/per_process.h"
#include "base/random.h"
#include "base/threads.h"
#include "graph/device_name.h"
#include "io/file_policy.h"
#include "net/admission.h"
#include "ops/builtin_ops.h"
#include "server/stall_watch.h"
#include "server/task_report.h"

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
  if (ring) task->StartBackups(*ring);
  return task;
}

void Task::StartBackups(const backup::Ring& ring) {
  backup_holder_ = backup::Holder::Start(ring, identity().task);
  const auto on_replaced = [stop = stop_owner_] {
    if (stop) stop(nullptr);
  };
  backup_owner_ = std::make_shared<backup::Owner>(
      ring,
      backup::Owner::Task{identity().task, worker_->resources(),
                          worker_->peers().shared_from_this(), worker_->rules().gate, on_replaced});
  backup_owner_->Start();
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
  if (backup_holder_ != nullptr) {
    worker_->rules().gate->Stop(cause);
    backup_holder_->Stop();
  }
  master_->Stop(cause);
  worker_->Stop(cause);
  worker_->peers().CloseAll();
  gateway_->Stop();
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
  if (backup_holder_ != nullptr) return backup_holder_->OnRequest(from, type, message);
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
  StartThread("shoal-admin", [worker = worker_, owner = backup_owner_, holder = backup_holder_,
                              stop = stop_owner_, type, id, visitor = from.shared_from_this()] {
    if (type == MessageType::kReport)
      return visitor->Respond(id, ReportOn(*worker, owner.get(), holder.get()));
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
  if (backup_owner_ != nullptr) backup_owner_->OnLost(lost);
}

}  // namespace shoal
