#include "exec/step_state.h"
#include "graph/device_name.h"

namespace shoal {
namespace {

std::string TaskOf(const AttrValue& device) {
  const Result<DeviceName> name = DeviceName::Parse(device.AsString());
  return name.ok() && name->job && name->task ? TaskName(*name->job, *name->task)
                                              : device.AsString();
}

std::string DescribeEdge(const Node& end) {
  const std::string& tensor = end.attrs["tensor_name"].AsString();
  if (end.role() == OpRole::kFeed) return StrCat("a feed of '", tensor, "'");
  if (end.role() == OpRole::kSend)
    return StrCat(TaskOf(end.attrs["recv_device"]), " to take '", tensor, "'");
  return StrCat("'", tensor, "' from ", TaskOf(end.attrs["send_device"]));
}

}  // namespace

// Nobody can become the driver while the inbox is locked, so the driver's state holds still.
StepWaits Step::Waits() const {
  const auto inbox = inbox_.Lock();
  StepWaits waits{.since_nanos = inbox->idle_since, .has_finished = inbox->finished};
  if (inbox->driven || num_away_ > std::ssize(suspended_)) return waits;
  const auto node_of = [&](Activation node) -> const Node& {
    return program_.graph[static_cast<int>(node.instruction)];
  };
  for (const auto& suspension : suspended_)
    waits.causes.push_back(ToString(node_of(suspension->node)));
  for (const Activation waiter : memory_->rendezvous.Waiters())
    waits.causes.push_back(DescribeEdge(node_of(waiter)));
  return waits;
}

}  // namespace shoal
