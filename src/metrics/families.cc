#include "metrics/families.h"

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

namespace shoal::metrics {
namespace {

using Json = nlohmann::json;
using Labels = std::vector<prometheus::ClientMetric::Label>;

class Families {
 public:
  explicit Families(std::string task) : task_(std::move(task)) {}

  // A name that ends in "_total" is a counter's. A null is left out. Figures with the same labels,
  // such as those of two sessions' own queues, are added up.
  void Add(const std::string& name, const char* help, const Json& value, Labels labels = {}) {
    if (value.is_null()) return;
    const bool is_counter = name.ends_with("_total");
    const auto type = is_counter ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = Find(name, help, type, std::move(labels));
    (is_counter ? metric.counter.value : metric.gauge.value) += value.get<double>();
  }

  prometheus::ClientMetric& Find(const std::string& name, const char* help,
                                 prometheus::MetricType type, Labels labels) {
    prometheus::MetricFamily& family =
        families_.try_emplace(name, prometheus::MetricFamily{"shoal_" + name, help, type})
            .first->second;
    labels.push_back({"task", task_});
    const auto [place, is_new] = places_.try_emplace({name, labels}, family.metric.size());
    if (is_new) family.metric.push_back({std::move(labels)});
    return family.metric[place->second];
  }

  std::vector<prometheus::MetricFamily> Take() {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return all;
  }

 private:
  const std::string task_;
  std::map<std::string, prometheus::MetricFamily> families_;
  std::map<std::pair<std::string, Labels>, size_t> places_;
};

void AddSteps(const Json& steps, Families& to) {
  prometheus::ClientMetric::Histogram& histogram =
      to.Find("step_seconds", "How long the steps of this task's sessions take.",
              prometheus::MetricType::Histogram, {})
          .histogram;
  for (const Json& bucket : steps["latencies"]) {
    histogram.sample_count += bucket["count"].get<uint64_t>();
    const double bound = bucket["up_to"].is_null() ? std::numeric_limits<double>::infinity()
                                                   : bucket["up_to"].get<double>();
    histogram.bucket.push_back({histogram.sample_count, bound});
  }
  for (const Json& seconds : steps["seconds"]) histogram.sample_sum += seconds.get<double>();
  for (const auto& [activity, seconds] : steps["seconds"].items()) {
    to.Add("step_activity_seconds_total", "What the time of those steps goes to.", seconds,
           {{"activity", activity}});
  }
}

void AddResources(const Json& report, Families& to) {
  for (const Json& queue : report["queues"]) {
    to.Add("queue_elements", "The elements in a queue.", queue["size"], {{"name", queue["name"]}});
  }
  for (const Json& resource : report["resources"]) {
    if (resource["kind"] != "embedding table" || !resource.contains("rows")) continue;
    const Labels labels = {{"name", resource["name"]}};
    to.Add("table_rows", "The rows of a growing table's shard.", resource["rows"], labels);
    to.Add("table_bytes", "Its memory.", resource["bytes"], labels);
    to.Add("table_evictions_total", "The rows that it has evicted.", resource["evictions"], labels);
  }
}

void AddBackup(const Json& backup, Families& to) {
  const Labels labels = {{"holder", backup["holder"]}, {"mode", backup["mode"]}};
  to.Add("backup_protected", "1 if the task's backup is whole and in use.",
         backup["state"] == "protected" ? 1 : 0, labels);
  to.Add("backup_behind_seconds", "The age of the oldest change that it lacks.",
         backup["seconds_behind"], labels);
  for (const auto& [owner, bytes] : backup["holds"].items()) {
    to.Add("backup_held_bytes", "A backup that the task holds.", bytes, {{"owner", owner}});
  }
}

}  // namespace

std::vector<prometheus::MetricFamily> FamiliesOf(const std::string& report) {
  const Json all = Json::parse(report);
  Families to(all["task"]);
  to.Add("global_step", "The global step, on the task that holds it.", all["global_step"]);
  to.Add("restarts", "How often the launcher has restarted the task.", all["restarts"]);
  to.Add("sessions", "The sessions that have state on the task.", all["sessions"]);
  to.Add("running_steps", "The steps that run on it now.", all["running_steps"]);
  to.Add("blocked_steps", "The steps that wait on it now.", all["blocked_steps"].size());
  to.Add("variable_bytes", "The size of its variables.", all["variable_bytes"]);
  to.Add("memory_bytes", "What counts against its process's memory limit.", all["memory_bytes"]);
  to.Add("memory_limit_bytes", "That limit.", all["memory_limit"]);
  to.Add("sent_bytes_total", "What it has sent.", all["bytes_sent"]);
  to.Add("received_bytes_total", "What it has received.", all["bytes_received"]);
  AddSteps(all["steps"], to);
  AddResources(all, to);
  if (!all["backup"].is_null()) AddBackup(all["backup"], to);
  return to.Take();
}

}  // namespace shoal::metrics
