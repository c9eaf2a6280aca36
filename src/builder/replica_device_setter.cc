#include "builder/state.h"
#include "graph/device_name.h"

namespace shoal {

DeviceFunction ReplicaDeviceSetter(const ReplicaDeviceOptions& options) {
  if (options.ps_tasks < 0) builder::Refuse("ps_tasks is ", options.ps_tasks, ", below zero");
  return [ps_tasks = options.ps_tasks, ps = DeviceName::Parse(options.ps_device).ValueOrThrow(),
          worker = DeviceName::Parse(options.worker_device).ValueOrThrow(),
          turns = std::make_shared<std::atomic<int64_t>>(0)](const Operation& op) {
    const DeviceName asked = DeviceName::Parse(op.device()).ValueOrThrow();
    DeviceName device = worker;
    if (ps_tasks > 0 && builder::NodeOf(op).op->is_variable) {
      device = ps;
      // A variable that is pinned to a ps task uses up a turn; one in another job does not.
      if (ps.job && (!asked.job || asked.job == ps.job)) {
        device.task = static_cast<int>(turns->fetch_add(1) % ps_tasks);
      }
    }
    device.OverrideWith(asked);
    return ToString(device);
  };
}

}  // namespace shoal
