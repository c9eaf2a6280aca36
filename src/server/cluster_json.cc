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

ClusterSpec ReadCluster(const Json& jobs) {
  if (!jobs.is_object()) Refuse("a cluster must be an object of jobs, not ", jobs.type_name());
  ClusterSpec cluster;
  for (const auto& [job, tasks] : jobs.items()) {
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

}  // namespace

ClusterSpec ClusterSpec::FromJson(std::string_view json) {
  const Json object = ParseObject(json);
  // A job that is named "cluster" holds addresses, where TF_CONFIG's cluster holds jobs.
  const Json inner = object.value("cluster", Json());
  const bool wrapped = inner.is_object() && (inner.empty() || inner.front().is_structured());
  return ReadCluster(wrapped ? inner : object);
}

ServerDef ServerDef::FromTfConfig(std::string_view json) try {
  const Json config = ParseObject(json);
  if (!config.contains("cluster")) Refuse("it has no \"cluster\"");
  const Json task = config.value("task", Json());
  if (!task.is_object() || !task.value("type", Json()).is_string()) {
    Refuse(R"(it needs a "task", such as {"type": "ps", "index": 0})");
  }
  return {.cluster = ReadCluster(config["cluster"]),
          .job = task["type"].get<std::string>(),
          .task = TaskNumber(task.value("index", Json(0)))};
} catch (const Error& error) {
  throw Error(error.status().Prefixed("bad TF_CONFIG: "));
}

}  // namespace shoal
