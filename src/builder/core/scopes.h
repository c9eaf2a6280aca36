#pragma once

#include <map>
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

// A node with this string attr has the gradient of that name in place of its op's.
inline constexpr std::string_view kGradientNameAttr = "_gradient_op_type";
// Those names, by op.
using GradientNames = std::map<std::string, std::string, std::less<>>;

// What one thread's open scopes add up to.
struct ThreadScopes {
  std::string name;
  std::shared_ptr<const DeviceFrame> devices;
  std::shared_ptr<const Colocation> colocation;
  std::shared_ptr<const ControlFrame> controls;
  Region* region = nullptr;
  std::string container;
  std::shared_ptr<const GradientNames> gradient_names;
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
// Gives new nodes of these ops other gradients. Outer scopes still hold for other ops.
Scope OverrideGradients(GraphState& graph, GradientNames names);

// Gives a node that is not in the graph yet its colocation, container and gradient's name, and its
// device unless that needs CallDeviceFunctions.
void ApplyScopes(const ThreadScopes& scopes, NodeState& node);
bool HasDeviceFunctions(const ThreadScopes& scopes);
void CallDeviceFunctions(const ThreadScopes& scopes, const Operation& op);
// The current control dependencies that `inputs` do not already imply.
std::vector<Operation> ControlInputsFor(const ThreadScopes& scopes,
                                        const std::vector<Output>& inputs);

}  // namespace shoal::builder
