#include "graph/device_name.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/errors.h"

namespace shoal {
namespace {

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool ParseNumber(std::string_view text, std::optional<int>& out) {
  out.reset();
  if (text == "*") return true;
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  out = value;
  return error == std::errc() && end == text.data() + text.size() && text[0] != '-';
}

bool ParseWord(std::string_view text, std::optional<std::string>& out) {
  out.reset();
  if (text == "*") return true;
  out = text;
  return IsValidJobName(text);
}

bool ParsePart(std::string_view part, DeviceName& name) {
  if (Consume(part, "job:")) return ParseWord(part, name.job);
  if (Consume(part, "replica:")) return ParseNumber(part, name.replica);
  if (Consume(part, "task:")) return ParseNumber(part, name.task);
  if (Consume(part, "device:")) {
    const size_t colon = part.find(':');
    return ParseWord(part.substr(0, colon), name.type) &&
           ParseNumber(colon == std::string_view::npos ? "*" : part.substr(colon + 1), name.index);
  }
  if (Consume(part, "cpu:") || Consume(part, "CPU:")) {
    name.type = "CPU";
  } else if (Consume(part, "gpu:") || Consume(part, "GPU:")) {
    name.type = "GPU";
  } else {
    return false;
  }
  return ParseNumber(part, name.index);
}

template <typename T>
bool Agree(const std::optional<T>& a, const std::optional<T>& b) {
  return !a || !b || *a == *b;
}

}  // namespace

Result<DeviceName> DeviceName::Parse(std::string_view text) {
  DeviceName name;
  if (text == "/") return name;
  for (std::string_view rest = text; !rest.empty();) {
    const bool has_slash = Consume(rest, "/");
    const std::string_view part = rest.substr(0, rest.find('/'));
    if (!has_slash || !ParsePart(part, name)) {
      return InvalidArgument("malformed device name '", text,
                             "'; expected parts of /job:NAME/replica:N/task:N/device:TYPE:N");
    }
    rest.remove_prefix(part.size());
  }
  return name;
}

bool DeviceName::AgreesWith(const DeviceName& other) const {
  return Agree(task, other.task) && Agree(job, other.job) && Agree(replica, other.replica) &&
         Agree(type, other.type) && Agree(index, other.index);
}

void DeviceName::OverrideWith(const DeviceName& inner) {
  if (inner.job) job = inner.job;
  if (inner.replica) replica = inner.replica;
  if (inner.task) task = inner.task;
  if (inner.type) type = inner.type;
  if (inner.index) index = inner.index;
}

std::string ToString(const DeviceName& name) {
  std::string text;
  if (name.job) text += StrCat("/job:", *name.job);
  if (name.replica) text += StrCat("/replica:", *name.replica);
  if (name.task) text += StrCat("/task:", *name.task);
  if (name.type || name.index) {
    text +=
        StrCat("/device:", name.type.value_or("*"), ":", name.index ? StrCat(*name.index) : "*");
  }
  return text;
}

bool IsValidJobName(std::string_view job) {
  return !job.empty() && std::isalpha(static_cast<unsigned char>(job[0])) != 0 &&
         std::all_of(job.begin(), job.end(),
                     [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::string TaskName(std::string_view job, int task) {
  return StrCat("/job:", job, "/task:", task);
}

std::string CpuDeviceName(std::string_view job, int task) {
  return StrCat("/job:", job, "/replica:0/task:", task, "/device:CPU:0");
}

}  // namespace shoal
