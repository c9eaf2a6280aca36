#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "builder/core/state.h"
#include "graph/device_name.h"

namespace shoal::builder {

inline constexpr std::string_view kColocationAttr = "_class";
inline constexpr std::string_view kColocationPrefix = "loc:@";

struct DeviceFrame {
  std::shared_ptr<const DeviceFrame> outer;
  // Either of the two.
  DeviceName name;
  DeviceFunction function;
  // Whether this frame or an outer one has a function. If not, `merged` is what they give together.
  bool calls_function = false;
  std::string merged;
};

struct Colocation {
  // Sorted strings.
  AttrValue labels;
  // If not empty, it replaces the device that the scopes give.
  std::string device;
};

struct ControlFrame {
  std::shared_ptr<const ControlFrame> outer;
  std::vector<Operation> ops;
};

// What one thread's open scopes add up to.
struct ThreadScopes {
  std::string name;
  std::shared_ptr<const DeviceFrame> devices;
  std::shared_ptr<const Colocation> colocation;
  std::shared_ptr<const ControlFrame> controls;
  Region* region = nullptr;
  std::string container;
};

// The calling thread's.
ThreadScopes& ScopesOf(GraphState& graph);

// Builds in `region`, or outside all regions if it is null, with no control dependencies.
Scope InRegion(GraphState& graph, Region* region);
// Colocates with the node `name`, which need not exist yet, unless a colocation is in force.
Scope ColocateWithName(GraphState& graph, std::string_view name);
// Asks for what `op` asked for, device and colocation, in place of the current scopes. Unlike a
// colocation with `op`, it cannot conflict with anything.
Scope PlaceLike(const Operation& op);

// Gives a node that is not in the graph yet its colocation and container, and its device unless
// that needs CallDeviceFunctions.
void ApplyScopes(const ThreadScopes& scopes, NodeState& node);
bool HasDeviceFunctions(const ThreadScopes& scopes);
void CallDeviceFunctions(const ThreadScopes& scopes, const Operation& op);
// The current control dependencies that `inputs` do not already imply.
std::vector<Operation> ControlInputsFor(const ThreadScopes& scopes,
                                        const std::vector<Output>& inputs);

}  // namespace shoal::builder
