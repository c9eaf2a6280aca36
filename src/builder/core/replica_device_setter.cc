#include <algorithm>

#include "builder/core/state.h"
#include "graph/device_name.h"

namespace shoal {
namespace {

// A table that is filled once stays with its users.
constexpr std::string_view kMutableTables[] = {"MutableHashTableV2", "MutableHashTableOfTensorsV2",
                                               "MutableDenseHashTableV2"};

bool GoesToPs(const ReplicaDeviceOptions& options, const Operation& op) {
  if (options.ps_tasks == 0 || options.ps_device.empty()) return false;
  const OpSchema& schema = *builder::NodeOf(op).op;
  if (!options.ps_ops)
    return schema.is_variable || std::ranges::count(kMutableTables, schema.name) > 0;
  return std::ranges::find(*options.ps_ops, schema.name) != options.ps_ops->end();
}

}  // namespace

DeviceFunction ReplicaDeviceSetter(const ReplicaDeviceOptions& options) {
  if (options.ps_tasks < 0) builder::Refuse("ps_tasks is ", options.ps_tasks, ", below zero");
  return [options, ps = DeviceName::Parse(options.ps_device).ValueOrThrow(),
          worker = DeviceName::Parse(options.worker_device).ValueOrThrow(),
          dealt = std::make_shared<std::atomic<int64_t>>(0)](const Operation& op) {
    if (!options.merge_devices && !op.device().empty()) return std::string(op.device());
    const DeviceName asked = DeviceName::Parse(op.device()).ValueOrThrow();
    DeviceName device = worker;
    if (GoesToPs(options, op)) {
      device = ps;
      // A variable that is pinned to a ps task uses up a turn; one in another job does not.
      if (ps.job && (!asked.job || asked.job == ps.job)) {
        device.task = options.ps_strategy
                          ? options.ps_strategy(op)
                          : static_cast<int>(dealt->fetch_add(1) % options.ps_tasks);
      }
    }
    device.OverrideWith(asked);
    return ToString(device);
  };
}

}  // namespace shoal
