#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/errors.h"
#include "shoal/server.h"

namespace shoal {
namespace {

using Json = nlohmann::json;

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
ClusterSpec ReadCluster(const Json& jobs) {
  if (jobs.is_null()) return {};
  if (!jobs.is_object()) Refuse("a cluster must be an object of jobs, not ", jobs.type_name());
  ClusterSpec cluster;
  for (const auto& [job, tasks] : jobs.items()) {
    if (tasks.is_null()) continue;
    if (!tasks.is_structured())
      Refuse("job '", job, "' must be a list of \"host:port\", not ", tasks.dump());
    for (const auto& [key, address] : tasks.items()) {
      const int task = TaskNumber(key);
      if (!address.is_string())
        Refuse("task ", task, " of job '", job, "' must be \"host:port\", not ", address.dump());
      if (cluster.FindAddress(job, task) != nullptr)
        Refuse("job '", job, "' lists task ", task, " twice");
      cluster.SetTask(job, task, address.get<std::string>());
    }
  }
  return cluster;
}

// Whether this is the value of TF_CONFIG rather than an object of jobs, which may have any names.
bool IsTfConfig(const Json& object) {
  if (const auto cluster = object.find("cluster"); cluster != object.end()) {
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

// The cluster's name for a role. Platforms call the same one "master" or "chief".
std::string ListedName(const ClusterSpec& cluster, const std::string& job) {
  if ((job != "master" && job != "chief") || cluster.jobs().contains(job)) return job;
  const std::string other = job == "master" ? "chief" : "master";
  return cluster.jobs().contains(other) ? other : job;
}

}  // namespace

ClusterSpec ClusterSpec::FromJson(std::string_view json) {
  const Json object = ParseObject(json);
  return ReadCluster(IsTfConfig(object) ? object.value("cluster", Json()) : object);
}

ServerDef ServerDef::FromTfConfig(std::string_view json) try {
  const Json config = ParseObject(json.empty() ? "{}" : json);
  if (!config.empty() && !config.contains("cluster") && !IsTfConfig(config)) {
    Refuse(R"(it has neither a "cluster" nor a "task")");
  }
  Json jobs = config.value("cluster", Json());
  const Json task = config.value("task", Json());
  const Json type = task.is_object() ? task.value("type", Json()) : Json();
  if (!type.is_string() && !jobs.empty()) {
    Refuse(R"(it needs a "task", such as {"type": "ps", "index": 0})");
  }
  ServerDef def;
  def.job = type.is_string() ? type.get<std::string>() : "localhost";
  if (task.is_object()) def.task = TaskNumber(task.value("index", Json(0)));
  if (def.job == "ps") RenumberLonePs(jobs, def.task);
  def.cluster = ReadCluster(jobs);
  def.job = ListedName(def.cluster, def.job);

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
