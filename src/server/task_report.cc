#include "server/task_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <variant>

#include "base/buffer_pool.h"
#include "base/memory_limit.h"
#include "base/threads.h"
#include "graph/device_name.h"
#include "state/queue.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using OrderedJson = nlohmann::ordered_json;

void AddCluster(const ClusterSpec& cluster, OrderedJson& report) {
  OrderedJson& tasks = report["cluster"] = OrderedJson::object();
  for (const auto& [job, addresses] : cluster.jobs()) {
    for (const auto& [index, address] : addresses) tasks[TaskName(job, index)] = address;
  }
}

void AddFacts(const Resource::Facts& facts, OrderedJson& entry) {
  for (const auto& [name, fact] : facts) {
    OrderedJson& shown = entry[name];
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (!std::is_same_v<T, std::monostate>) shown = value;
        },
        fact);
  }
}

void AddGlobalStep(const VariableCell& cell, OrderedJson& report) {
  const VariableCell::ReadLock lock(cell);
  const Tensor& step = lock.value();
  const bool is_integer = step.dtype() == DType::kInt32 || step.dtype() == DType::kInt64;
  if (is_integer && step.size() == 1) report["global_step"] = IndexAt(step);
}

// Variables are so many that they are only counted, and queues have a list of their own.
void AddResources(const Worker& worker, OrderedJson& report) {
  std::vector<std::shared_ptr<Resource>> resources = worker.resources()->List();
  for (const auto& session : worker.Sessions()) {
    for (auto& own : session->private_resources().List()) resources.push_back(std::move(own));
  }
  report["global_step"] = nullptr;
  size_t variables = 0;
  size_t variable_bytes = 0;
  OrderedJson queues = OrderedJson::array();
  OrderedJson others = OrderedJson::array();
  for (const auto& resource : resources) {
    const ResourceKey& key = resource->key();
    const Resource::Facts facts = resource->Describe();
    if (key.kind == VariableCell::kRefKind || key.kind == VariableCell::kResourceKind) {
      variables += facts.empty() ? 0 : 1;
      variable_bytes += resource->bytes();
      if (key.name == "global_step") AddGlobalStep(static_cast<VariableCell&>(*resource), report);
      continue;
    }
    OrderedJson entry = {{"kind", key.kind}, {"name", key.name}, {"bytes", resource->bytes()}};
    AddFacts(facts, entry);
    (key.kind == QueueResource::kKind ? queues : others).push_back(std::move(entry));
  }
  report["variables"] = variables;
  report["variable_bytes"] = variable_bytes;
  report["queues"] = std::move(queues);
  report["resources"] = std::move(others);
}

void AddSteps(const Worker& worker, OrderedJson& report) {
  size_t running = 0;
  OrderedJson blocked = OrderedJson::array();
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

OrderedJson DescribeTotals(const StepTotals& totals) {
  OrderedJson latencies = OrderedJson::array();
  int64_t count = 0;
  for (size_t i = 0; i < totals.counts.size(); ++i) {
    OrderedJson& bucket = latencies.emplace_back();
    bucket["up_to"] = nullptr;
    if (i < StepTotals::kBounds.size())
      bucket["up_to"] = static_cast<double>(StepTotals::kBounds[i]) / 1e6;
    const int64_t in_bucket = totals.counts[i];
    bucket["count"] = in_bucket;
    count += in_bucket;
  }
  const auto seconds = [](int64_t nanos) {
    return static_cast<double>(std::max<int64_t>(nanos, 0)) / 1e9;
  };
  const int64_t input = totals.input_nanos;
  const int64_t peers = totals.peer_nanos;
  return {{"count", count},
          {"seconds",
           {{"input", seconds(input)},
            {"ps", seconds(peers)},
            {"compute", seconds(totals.nanos - input - peers)}}},
          {"latencies", std::move(latencies)}};
}

OrderedJson DescribeBackup(const backup::Owner& owner, const backup::Holder& holder) {
  const backup::Owner::Report own = owner.Describe();
  return {{"mode", own.mode == BackupMode::kExact ? "exact" : "bounded"},
          {"holder", own.holder},
          {"state", own.state},
          {"error", own.cause.ok() ? OrderedJson() : OrderedJson(own.cause.message())},
          {"seconds_behind", static_cast<double>(own.nanos_behind) / 1e9},
          {"holds", holder.Bytes()}};
}

}  // namespace

std::vector<StepWaits> StepsOf(const Worker& worker) {
  std::vector<StepWaits> steps;
  for (const auto& session : worker.Sessions()) {
    for (const auto& step : session->RunningSteps()) steps.push_back(step->Waits());
  }
  return steps;
}

std::string ReportOn(const Worker& worker, const TaskFacts& facts) {
  const Traffic& traffic = *worker.peers().traffic();
  OrderedJson report = {
      {"task", worker.identity().peer.task}, {"sessions", worker.Sessions().size()},
      {"memory_bytes", HeldBufferBytes()},   {"memory_limit", MemoryLimit::OfProcess().bytes},
      {"bytes_sent", traffic.sent.load()},   {"bytes_received", traffic.received.load()}};
  AddResources(worker, report);
  AddSteps(worker, report);
  report["steps"] = DescribeTotals(*worker.step_totals());
  report["restarts"] = facts.restarts;
  report["metrics_port"] = facts.metrics_port != 0 ? OrderedJson(facts.metrics_port) : nullptr;
  report["backup"] = facts.backup_owner != nullptr
                         ? DescribeBackup(*facts.backup_owner, *facts.backup_holder)
                         : nullptr;
  AddCluster(worker.identity().cluster, report);
  return report.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace shoal
