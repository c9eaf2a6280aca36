#include "tensorflow/services/protocol.h"

#include <google/protobuf/stubs/common.h>

#include <atomic>
#include <set>

#include "base/errors.h"
#include "base/per_process.h"
#include "base/random.h"

namespace shoal::interop {
namespace {

constexpr std::string_view kNodeTag = "{{node ";

struct RequestIds {
  // Far from 0, whatever was drawn.
  std::atomic<int64_t> next = static_cast<int64_t>(RandomId() >> 2) + 1;
};

}  // namespace

std::string Hex(uint64_t number) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); number != 0; number >>= 4)
    *digit++ = "0123456789abcdef"[number & 15];
  return digits;
}

std::string ToStockText(const Status& failure) {
  constexpr size_t kLongestText = 2048;
  constexpr size_t kLongestNode = 512;
  std::string text = failure.message().substr(0, kLongestText);
  if (failure.message().size() > kLongestText) text += "...";
  if (!failure.node().empty() && failure.node().size() <= kLongestNode &&
      text.find(kNodeTag) == std::string::npos) {
    text += StrCat("\n\t [[", kNodeTag, failure.node(), "}}]]");
  }
  if (!google::protobuf::internal::IsStructurallyValidUTF8(text)) {
    for (char& byte : text) byte = static_cast<unsigned char>(byte) < 0x80 ? byte : '?';
  }
  return text;
}

Status FromStock(int code, std::string text) {
  if (code == 0) return OkStatus();
  std::string node;
  if (const size_t tag = text.find(kNodeTag); tag != std::string::npos) {
    const size_t start = tag + kNodeTag.size();
    node = text.substr(start, text.find('}', start) - start);
  }
  const bool is_known = code > 0 && code <= static_cast<int>(Code::kUnauthenticated);
  return {is_known ? static_cast<Code>(code) : Code::kUnknown, std::move(text), std::move(node)};
}

void Fail(rpc::IncomingCall& call, const Status& failure) {
  call.Fail({failure.code(), ToStockText(failure)});
}

void Respond(rpc::IncomingCall& call, const Message& response, TensorField field,
             std::vector<NamedValue> values) {
  Result<rpc::Outgoing> bytes = WriteMessage(response, field, std::move(values));
  if (!bytes.ok()) return Fail(call, bytes.status());
  call.Respond(*std::move(bytes));
}

int64_t NewRequestId() {
  return PerProcess<RequestIds>().next.fetch_add(1, std::memory_order_relaxed);
}

Status RecentRequests::Admit(int64_t id) {
  if (id == 0) return OkStatus();
  auto state = state_.Lock();
  if (!state->ids.insert(id).second)
    return Aborted("request ", id, " has been received before, and is not carried out again");
  state->oldest_first.push_back(id);
  if (state->oldest_first.size() > capacity_) {
    state->ids.erase(state->oldest_first.front());
    state->oldest_first.pop_front();
  }
  return OkStatus();
}

void DescribeDevice(const std::string& name, uint64_t incarnation, wire::DeviceAttributes& device) {
  // What stock reports for a CPU. It limits nothing there either.
  constexpr int64_t kMemoryLimit = 256 << 20;
  device.set_name(name);
  device.set_device_type("CPU");
  device.set_memory_limit(kMemoryLimit);
  device.mutable_locality();
  device.set_incarnation(incarnation);
  device.set_xla_global_id(-1);
}

Result<SessionCluster> ReadCluster(const wire::ClusterDef& def) try {
  SessionCluster cluster;
  ClusterSpec checked;
  std::set<std::string> addresses;
  for (const wire::JobDef& job : def.job()) {
    for (const auto& [index, address] : job.tasks()) {
      if (checked.FindAddress(job.name(), index) != nullptr || !addresses.insert(address).second)
        return InvalidArgument("the session's cluster lists a task or ", address, " twice");
      checked.SetTask(job.name(), index, address);
      cluster.members.push_back({job.name(), index, address});
    }
  }
  return cluster;
} catch (const Error& error) {
  return error.status().Prefixed("bad cluster for the session: ");
}

void WriteCluster(const SessionCluster& cluster, wire::ClusterDef& def) {
  std::map<std::string, wire::JobDef*> jobs;
  for (const auto& [name, index, address] : cluster.members) {
    wire::JobDef*& job = jobs[name];
    if (job == nullptr) job = def.add_job();
    job->set_name(name);
    (*job->mutable_tasks())[index] = address;
  }
}

}  // namespace shoal::interop
