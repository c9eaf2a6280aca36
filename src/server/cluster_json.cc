#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/errors.h"
#include "server/tf_config.h"
#include "shoal/server.h"

namespace shoal {
namespace {

using Json = nlohmann::json;
using Jobs = std::map<std::string, ClusterSpec::Tasks>;

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw Error(InvalidArgument(pieces...));
}

Json ParseObject(std::string_view text) {
  constexpr int kMaxDepth = 64;
  // The library would silently keep the last of two equal keys, and so lose a job or a task.
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kMaxDepth) Refuse("the JSON is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second) {
      Refuse("the key ", value.dump(), " appears twice");
    }
    return true;
  };
  Json json;
  try {
    json = Json::parse(text, check);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    Refuse("not valid JSON: ", what.substr(what.find("] ") + 2));
  }
  if (!json.is_object()) Refuse("expected a JSON object, but found ", json.type_name());
  return json;
}

// Platforms write a task's number as a number or as a string.
int TaskNumber(const Json& json) {
  const std::string text = json.is_string() ? json.get<std::string>() : json.dump();
  int number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    Refuse("a task's index must be a whole number from 0, not ", json.dump());
  }
  return number;
}

// Some platforms write null for a cluster or a job that has no tasks.
Jobs ReadJobs(const Json& listed) {
  if (listed.is_null()) return {};
  if (!listed.is_object()) Refuse("a cluster must be an object of jobs, not ", listed.type_name());
  Jobs jobs;
  for (const auto& [job, tasks] : listed.items()) {
    if (tasks.is_null()) continue;
    if (!tasks.is_structured())
      Refuse("job '", job, "' must be a list of \"host:port\", not ", tasks.dump());
    ClusterSpec::Tasks& addresses = jobs[job];
    for (const auto& [key, address] : tasks.items()) {
      const int task = TaskNumber(key);
      if (!address.is_string())
        Refuse("task ", task, " of job '", job, "' must be \"host:port\", not ", address.dump());
      if (!addresses.emplace(task, address.get<std::string>()).second)
        Refuse("job '", job, "' lists task ", task, " twice");
    }
  }
  return jobs;
}

ClusterSpec SpecOf(const Jobs& jobs) {
  ClusterSpec cluster;
  for (const auto& [job, tasks] : jobs) {
    for (const auto& [task, address] : tasks) cluster.SetTask(job, task, address);
  }
  return cluster;
}

// Kubeflow uses the second key for a cluster of which it gives each task only a part.
const char* ClusterKey(const Json& config) {
  return config.contains("cluster") ? "cluster" : "sparseCluster";
}

std::optional<std::string> OptionalText(const Json& object, const char* key) {
  const Json value = object.is_object() ? object.value(key, Json()) : Json();
  if (value.is_null()) return std::nullopt;
  if (!value.is_string()) Refuse('"', key, "\" must be a string, not ", value.dump());
  return value.get<std::string>();
}

// A task that overlooked its cluster would train alone, with no sign of trouble.
void RefuseMisplacedCluster(const Json& config, const std::string& task_type) {
  for (const auto& [key, value] : config.items()) {
    if (key != "task" && value.is_object() && value.value(task_type, Json()).is_structured())
      Refuse("the jobs are under \"", key, R"(", but must be under "cluster")");
  }
}

// Whether this is the value of TF_CONFIG rather than an object of jobs, which may have any names.
bool IsTfConfig(const Json& object) {
  if (const auto cluster = object.find(ClusterKey(object)); cluster != object.end()) {
    // A job holds addresses, where TF_CONFIG's cluster holds jobs.
    return cluster->is_null() ||
           (cluster->is_object() && (cluster->empty() || !cluster->front().is_string()));
  }
  const Json task = object.value("task", Json());
  return object.value("environment", Json()).is_string() ||
         (task.is_object() && (task.contains("type") || task.contains("index")));
}

// With dynamic workers, Kubeflow gives a ps no workers and a list of itself alone, whatever its
// index.
void RenumberLonePs(Json& jobs, int task) {
  if (!jobs.is_object() || jobs.value("worker", Json()) != Json::object()) return;
  const Json ps = jobs.value("ps", Json());
  if (ps.is_array() && ps.size() == 1) jobs["ps"] = Json::object({{std::to_string(task), ps[0]}});
}

TfConfig ReadTfConfig(const Json& object) {
  const Json task = object.value("task", Json());
  TfConfig config{.task_type = OptionalText(task, "type"),
                  .rpc_layer = OptionalText(object, "rpc_layer"),
                  .session_master = OptionalText(object, "session_master")};
  if (task.is_object() && task.contains("index")) config.task_index = TaskNumber(task["index"]);
  Json jobs = object.value(ClusterKey(object), Json());
  if (config.task_type == "ps") RenumberLonePs(jobs, config.task_index.value_or(0));
  config.jobs = ReadJobs(jobs);
  if (config.jobs.empty() && config.task_type) RefuseMisplacedCluster(object, *config.task_type);
  return config;
}

// The cluster's name for a role. Platforms call the same one "master" or "chief".
std::string ListedName(const ClusterSpec& cluster, const std::string& job) {
  if ((job != "master" && job != "chief") || cluster.jobs().contains(job)) return job;
  const std::string other = job == "master" ? "chief" : "master";
  return cluster.jobs().contains(other) ? other : job;
}

}  // namespace

ClusterSpec ClusterSpec::FromJson(std::string_view json) {
  const Json object = ParseObject(json);
  return SpecOf(ReadJobs(IsTfConfig(object) ? object.value(ClusterKey(object), Json()) : object));
}

TfConfig TfConfig::Parse(std::string_view json) try {
  return ReadTfConfig(ParseObject(json.empty() ? "{}" : json));
} catch (const Error& error) {
  throw Error(error.status().Prefixed("bad TF_CONFIG: "));
}

ServerDef ServerDef::FromTfConfig(std::string_view json) try {
  const Json object = ParseObject(json.empty() ? "{}" : json);
  if (!object.empty() && !object.contains(ClusterKey(object)) && !IsTfConfig(object)) {
    Refuse(R"(it has neither a "cluster" nor a "task")");
  }
  const TfConfig config = ReadTfConfig(object);
  if (!config.task_type && !config.jobs.empty()) {
    Refuse(R"(it needs a "task", such as {"type": "ps", "index": 0})");
  }
  ServerDef def{.cluster = SpecOf(config.jobs), .task = config.task_index.value_or(0)};
  def.job = ListedName(def.cluster, config.task_type.value_or("localhost"));

  const bool is_alone = def.cluster.jobs().empty();
  if (is_alone && def.job == "ps") Refuse(R"(a ps needs a "cluster", or nobody could find it)");
  // Nobody calls these, so any port will do.
  if (is_alone || (def.job == "evaluator" && !def.cluster.jobs().contains(def.job))) {
    def.cluster.SetTask(def.job, def.task, "localhost:0");
  }
  return def;
} catch (const Error& error) {
  throw Error(error.status().Prefixed("bad TF_CONFIG: "));
}

}  // namespace shoal
