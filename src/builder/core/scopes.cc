#include "builder/core/scopes.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "graph/dataflow.h"

namespace shoal {

// The settings that a scope replaced. It restores only those, so that scopes of different kinds may
// end in any order.
struct detail::SavedScope {
  std::shared_ptr<GraphState> graph;
  builder::ThreadScopes* scopes = nullptr;
  std::optional<std::string> name;
  std::optional<std::shared_ptr<const builder::DeviceFrame>> devices;
  std::optional<std::shared_ptr<const builder::Colocation>> colocation;
  std::optional<std::shared_ptr<const builder::ControlFrame>> controls;
  std::optional<builder::Region*> region;
  std::optional<std::string> container;
  std::optional<std::shared_ptr<const builder::GradientNames>> gradient_names;
};

namespace builder {
namespace {

std::unique_ptr<detail::SavedScope> Open(GraphState& graph) {
  auto saved = std::make_unique<detail::SavedScope>();
  saved->graph = graph.shared_from_this();
  saved->scopes = &ScopesOf(graph);
  return saved;
}

Scope WithDevices(GraphState& graph, std::shared_ptr<const DeviceFrame> devices) {
  auto saved = Open(graph);
  saved->devices = std::exchange(saved->scopes->devices, std::move(devices));
  return Scope(std::move(saved));
}

Scope WithPlacement(GraphState& graph, std::shared_ptr<const DeviceFrame> devices,
                    std::shared_ptr<const Colocation> colocation) {
  auto saved = Open(graph);
  saved->devices = std::exchange(saved->scopes->devices, std::move(devices));
  saved->colocation = std::exchange(saved->scopes->colocation, std::move(colocation));
  return Scope(std::move(saved));
}

std::vector<std::string> Union(std::vector<std::string> a, const std::vector<std::string>& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::sort(a.begin(), a.end());
  a.erase(std::unique(a.begin(), a.end()), a.end());
  return a;
}

// The parts of `inner`, and those of `outer` that it lacks.
std::string MergeDevices(DeviceName outer, std::string_view inner) {
  if (!inner.empty()) outer.OverrideWith(DeviceName::Parse(inner).ValueOrThrow());
  return ToString(outer);
}

void RequireSameGraph(const GraphState& graph, const Operation& op) {
  if (NodeOf(op).graph != &graph) Refuse("'", op.name(), "' belongs to another graph");
}

bool WasBuiltUnder(const NodeState& node, const ControlFrame* frame) {
  const ControlFrame* own = node.controls.get();
  while (own != nullptr && own != frame) own = own->outer.get();
  return own != nullptr;
}

}  // namespace

ThreadScopes& ScopesOf(GraphState& graph) {
  thread_local uint64_t cached_serial = 0;
  thread_local ThreadScopes* cached = nullptr;
  if (cached_serial != graph.serial) {
    const std::lock_guard lock(graph.mutex);
    std::unique_ptr<ThreadScopes>& scopes = graph.scopes[std::this_thread::get_id()];
    if (scopes == nullptr) scopes = std::make_unique<ThreadScopes>();
    cached = scopes.get();
    cached_serial = graph.serial;
  }
  return *cached;
}

Scope InRegion(GraphState& graph, Region* region) {
  auto saved = Open(graph);
  saved->controls = std::exchange(saved->scopes->controls, nullptr);
  saved->region = std::exchange(saved->scopes->region, region);
  return Scope(std::move(saved));
}

Scope ColocateWithName(GraphState& graph, std::string_view name) {
  std::shared_ptr<const Colocation> colocation = ScopesOf(graph).colocation;
  if (colocation == nullptr) {
    colocation = std::make_shared<Colocation>(
        Colocation{.labels = std::vector{StrCat(kColocationPrefix, name)}});
  }
  return WithPlacement(graph, nullptr, std::move(colocation));
}

Scope PlaceLike(const Operation& op) {
  std::shared_ptr<const Colocation> colocation;
  if (const AttrValue* labels = op.attrs().Find(kColocationAttr)) {
    colocation = std::make_shared<Colocation>(Colocation{.labels = *labels});
  }
  auto frame = std::make_shared<DeviceFrame>();
  frame->name = DeviceName::Parse(op.device()).ValueOrThrow();
  frame->merged = op.device();
  return WithPlacement(*NodeOf(op).graph, std::move(frame), std::move(colocation));
}

Scope OverrideGradients(GraphState& graph, GradientNames names) {
  auto saved = Open(graph);
  std::shared_ptr<const GradientNames>& current = saved->scopes->gradient_names;
  if (current != nullptr) names.insert(current->begin(), current->end());
  saved->gradient_names = std::exchange(current, std::make_shared<GradientNames>(std::move(names)));
  return Scope(std::move(saved));
}

void ApplyScopes(const ThreadScopes& scopes, NodeState& node) {
  if (scopes.devices != nullptr && !scopes.devices->calls_function) {
    const std::string& merged = scopes.devices->merged;
    node.device = node.device.empty()
                      ? merged
                      : MergeDevices(DeviceName::Parse(merged).ValueOrThrow(), node.device);
  }
  if (const Colocation* colocation = scopes.colocation.get()) {
    const AttrValue* own = node.attrs.Find(kColocationAttr);
    node.attrs.Set(kColocationAttr, own == nullptr
                                        ? colocation->labels
                                        : Union(own->AsStrings(), colocation->labels.AsStrings()));
    if (!colocation->device.empty()) node.device = colocation->device;
  }
  if (!scopes.container.empty() && node.op->FindAttr("container") != nullptr &&
      node.attrs["container"].AsString().empty()) {
    node.attrs.Set("container", scopes.container);
  }
  if (const GradientNames* names = scopes.gradient_names.get()) {
    const auto found = names->find(node.op->name);
    if (found != names->end()) node.attrs.Set(kGradientNameAttr, found->second);
  }
}

bool HasDeviceFunctions(const ThreadScopes& scopes) {
  return scopes.devices != nullptr && scopes.devices->calls_function &&
         (scopes.colocation == nullptr || scopes.colocation->device.empty());
}

void CallDeviceFunctions(const ThreadScopes& scopes, const Operation& op) {
  for (auto frame = scopes.devices; frame != nullptr; frame = frame->outer) {
    op.set_device(frame->function ? frame->function(op) : MergeDevices(frame->name, op.device()));
  }
}

std::vector<Operation> ControlInputsFor(const ThreadScopes& scopes,
                                        const std::vector<Output>& inputs) {
  std::vector<const ControlFrame*> frames;
  // A ref is read when its consumer is free to run, so that consumer needs the edges itself.
  const bool takes_ref =
      std::any_of(inputs.begin(), inputs.end(), [](const Output& x) { return x.is_ref(); });
  for (const ControlFrame* frame = scopes.controls.get(); frame; frame = frame->outer.get()) {
    const auto implies = [&](const Output& x) { return WasBuiltUnder(NodeOf(x), frame); };
    if (!takes_ref && std::any_of(inputs.begin(), inputs.end(), implies)) break;
    frames.insert(frames.begin(), frame);
  }
  std::vector<Operation> ops;
  if (frames.empty()) return ops;
  absl::flat_hash_set<const NodeState*> awaited;
  for (const Output& input : inputs) awaited.insert(&NodeOf(input));
  for (const ControlFrame* frame : frames) {
    for (const Operation& op : frame->ops) {
      if (awaited.insert(&NodeOf(op)).second) ops.push_back(op);
    }
  }
  return ops;
}

}  // namespace builder

Scope::Scope() = default;
Scope::Scope(std::unique_ptr<detail::SavedScope> saved) : saved_(std::move(saved)) {}
Scope::Scope(Scope&& other) noexcept = default;
Scope::~Scope() { Exit(); }

Scope& Scope::operator=(Scope&& other) noexcept {
  if (this != &other) {
    Exit();
    saved_ = std::move(other.saved_);
  }
  return *this;
}

void Scope::Exit() {
  if (saved_ == nullptr) return;
  builder::ThreadScopes& scopes = *saved_->scopes;
  if (saved_->name) scopes.name = *std::move(saved_->name);
  if (saved_->devices) scopes.devices = *std::move(saved_->devices);
  if (saved_->colocation) scopes.colocation = *std::move(saved_->colocation);
  if (saved_->controls) scopes.controls = *std::move(saved_->controls);
  if (saved_->region) scopes.region = *saved_->region;
  if (saved_->container) scopes.container = *std::move(saved_->container);
  if (saved_->gradient_names) scopes.gradient_names = *std::move(saved_->gradient_names);
  saved_.reset();
}

Scope Graph::NameScope(std::string_view name) const {
  if (!name.empty() && !IsValidNodeName(name)) {
    builder::Refuse("'", name, "' is not a valid scope name");
  }
  std::string prefix =
      name.empty() || name.ends_with('/') ? std::string(name) : UniqueName(name) + '/';
  auto saved = builder::Open(*state_);
  saved->name = std::exchange(saved->scopes->name, std::move(prefix));
  return Scope(std::move(saved));
}

Scope Graph::Device(std::string_view device) const {
  auto frame = std::make_shared<builder::DeviceFrame>();
  frame->outer = builder::ScopesOf(*state_).devices;
  frame->name = DeviceName::Parse(device).ValueOrThrow();
  frame->calls_function = frame->outer != nullptr && frame->outer->calls_function;
  if (!frame->calls_function) {
    DeviceName merged;
    if (frame->outer != nullptr) merged = DeviceName::Parse(frame->outer->merged).ValueOrThrow();
    merged.OverrideWith(frame->name);
    frame->merged = ToString(merged);
  }
  return builder::WithDevices(*state_, std::move(frame));
}

Scope Graph::Device(DeviceFunction function) const {
  if (!function) return ClearDevice();
  auto frame = std::make_shared<builder::DeviceFrame>();
  frame->outer = builder::ScopesOf(*state_).devices;
  frame->function = std::move(function);
  frame->calls_function = true;
  return builder::WithDevices(*state_, std::move(frame));
}

Scope Graph::ClearDevice() const { return builder::WithDevices(*state_, nullptr); }

Scope Graph::ColocateWith(const Operation& op, bool ignore_existing) const {
  if (!op && ignore_existing) return builder::WithPlacement(*state_, nullptr, nullptr);
  builder::RequireSameGraph(*state_, op);
  std::vector<std::string> outer_labels;
  std::string device = op.device();
  if (const auto& outer = builder::ScopesOf(*state_).colocation; outer && !ignore_existing) {
    outer_labels = outer->labels.AsStrings();
    if (!outer->device.empty()) device = outer->device;
  }
  return builder::WithPlacement(
      *state_, nullptr,
      std::make_shared<builder::Colocation>(builder::Colocation{
          builder::Union(op.colocation_groups(), outer_labels), std::move(device)}));
}

Scope Graph::ControlDependencies(std::vector<Operation> ops) const {
  for (const Operation& op : ops) builder::RequireSameGraph(*state_, op);
  std::sort(ops.begin(), ops.end(), [](auto& a, auto& b) { return a.id() < b.id(); });
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  auto saved = builder::Open(*state_);
  saved->controls = saved->scopes->controls;
  saved->scopes->controls = std::make_shared<builder::ControlFrame>(
      builder::ControlFrame{*saved->controls, std::move(ops)});
  return Scope(std::move(saved));
}

Scope Graph::ClearControlDependencies() const { return builder::InRegion(*state_, nullptr); }

Scope Graph::Container(std::string_view name) const {
  auto saved = builder::Open(*state_);
  saved->container = std::exchange(saved->scopes->container, std::string(name));
  return Scope(std::move(saved));
}

std::string Graph::name_scope() const { return builder::ScopesOf(*state_).name; }
std::string Graph::container() const { return builder::ScopesOf(*state_).container; }

}  // namespace shoal
