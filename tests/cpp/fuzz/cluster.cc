// The text that describes a cluster: JSON, TF_CONFIG, addresses and device names.

#include "graph/device_name.h"
#include "net/address.h"
#include "shoal/server.h"
#include "targets.h"

namespace shoal::fuzz {
namespace {

bool ReadAddress(std::string_view text) {
  const Result<Address> address = Address::Parse(text);
  if (!address.ok()) return false;
  const Result<Address> again = Address::Parse(ToString(*address));
  Require(again.ok() && again->host == address->host && again->port == address->port &&
              again->IsLoopback() == address->IsLoopback(),
          "a printed address reads as itself");
  return true;
}

bool ReadDevice(std::string_view text) {
  const Result<DeviceName> device = DeviceName::Parse(text);
  if (!device.ok()) return false;
  const Result<DeviceName> again = DeviceName::Parse(ToString(*device));
  Require(again.ok() && *again == *device, "a printed device name reads as itself");
  return true;
}

template <typename Read>
bool ReadCluster(const Read& read) try {
  const ClusterSpec cluster = read();
  for (const auto& [job, tasks] : cluster.jobs()) {
    for (const auto& [task, address] : tasks) {
      Require(ReadAddress(address), "a cluster's addresses are valid");
      const Result<DeviceName> device = DeviceName::Parse(CpuDeviceName(job, task));
      Require(device.ok() && device->job == job && device->task == task,
              "a device name can name each task of a cluster");
    }
  }
  return true;
} catch (const Error& error) {
  Require(error.code() == Code::kInvalidArgument, "a bad cluster is an invalid argument");
  return false;
}

bool Run(std::string_view text) {
  const bool is_cluster = ReadCluster([&] { return ClusterSpec::FromJson(text); });
  const bool is_config = ReadCluster([&] { return ServerDef::FromTfConfig(text).cluster; });
  const bool is_address = ReadAddress(text);
  return ReadDevice(text) || is_cluster || is_config || is_address;
}

std::vector<std::string> Seeds() {
  return {R"({"ps": ["ps0.example:2222", "[fd00::7]:2222"], "worker": {"3": "10.0.0.8:0"}})",
          R"({"cluster": {"ps": ["localhost:1"]}, "task": {"type": "ps", "index": 0}})",
          R"({"cluster": {"chief": ["a:1"]}, "task": {"type": "chief", "index": "0"}, "x": [1.5]})",
          "[::1]:2222",
          "127.0.0.1:65535",
          "/job:ps/replica:0/task:12/device:CPU:0",
          "/job:*/cpu:0"};
}

}  // namespace

const Target kCluster = {"cluster", Run, Seeds};

}  // namespace shoal::fuzz
