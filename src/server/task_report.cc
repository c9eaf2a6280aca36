#include "server/task_report.h"

#include <nlohmann/json.hpp>

#include "base/buffer_pool.h"
#include "base/memory_limit.h"
#include "base/threads.h"
#include "exec/variable.h"
#include "graph/device_name.h"
#include "ops/queue.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

void AddCluster(const ClusterSpec& cluster, Json& report) {
  Json& tasks = report["cluster"] = Json::object();
  for (const auto& [job, addresses] : cluster.jobs()) {
    for (const auto& [index, address] : addresses) tasks[TaskName(job, index)] = address;
  }
}

void AddResources(const Worker& worker, Json& report) {
  std::vector<std::shared_ptr<Resource>> resources = worker.resources().List();
  for (const auto& session : worker.Sessions()) {
    for (auto& own : session->private_resources().List()) resources.push_back(std::move(own));
  }
  size_t variables = 0;
  size_t bytes = 0;
  Json queues = Json::array();
  for (const auto& resource : resources) {
    if (const auto* variable = dynamic_cast<const VariableCell*>(resource.get())) {
      const VariableCell::ReadLock lock(*variable);
      if (!lock.value().has_value()) continue;
      ++variables;
      bytes += ContentBytes(lock.value());
    } else if (const auto* queue = dynamic_cast<const QueueResource*>(resource.get())) {
      const int64_t capacity = queue->spec().capacity;
      queues.push_back({{"name", queue->key().name},
                        {"size", queue->size()},
                        {"capacity", capacity == INT64_MAX ? Json() : Json(capacity)},
                        {"closed", queue->is_closed()}});
    }
  }
  report["variables"] = variables;
  report["variable_bytes"] = bytes;
  report["queues"] = std::move(queues);
}

void AddSteps(const Worker& worker, Json& report) {
  size_t running = 0;
  Json blocked = Json::array();
  for (const StepWaits& step : StepsOf(worker)) {
    if (step.causes.empty()) {
      ++running;
      continue;
    }
    const auto waited = static_cast<double>(CoarseNanos() - step.since_nanos);
    blocked.push_back({{"seconds", waited / 1e9}, {"waits_for", step.causes}});
  }
  report["running_steps"] = running;
  report["blocked_steps"] = std::move(blocked);
}

}  // namespace

std::vector<StepWaits> StepsOf(const Worker& worker) {
  std::vector<StepWaits> steps;
  for (const auto& session : worker.Sessions()) {
    for (const auto& step : session->RunningSteps()) steps.push_back(step->Waits());
  }
  return steps;
}

std::string ReportOn(const Worker& worker) {
  const Traffic& traffic = worker.peers().traffic();
  Json report = {
      {"task", worker.identity().peer.task}, {"sessions", worker.Sessions().size()},
      {"memory_bytes", HeldBufferBytes()},   {"memory_limit", MemoryLimit::OfProcess().bytes},
      {"bytes_sent", traffic.sent.load()},   {"bytes_received", traffic.received.load()}};
  AddResources(worker, report);
  AddSteps(worker, report);
  AddCluster(worker.identity().cluster, report);
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shoal
