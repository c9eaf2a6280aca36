#include "plan/placer.h"

#include <algorithm>

#include "base/errors.h"
#include "graph/stand_ins.h"

namespace shoal {
namespace {

bool IsResource(EdgeType type) { return type.is_ref || type.dtype == DType::kResource; }

bool HasResource(const std::vector<EdgeType>& types) {
  return std::any_of(types.begin(), types.end(), IsResource);
}

DeviceName Merged(DeviceName spec, const DeviceName& other) {
  spec.OverrideWith(other);
  return spec;
}

std::string DescribeTasks(const TaskSet& tasks) {
  constexpr int kShown = 12;
  std::vector<std::string_view> names;
  for (int i = 0; i < std::min(tasks.size(), kShown); ++i) names.push_back(tasks[i].name);
  return StrCat(StrJoin(names),
                tasks.size() > kShown ? StrCat(" and ", tasks.size() - kShown, " more") : "");
}

}  // namespace

TaskSet::TaskSet(const std::vector<std::pair<std::string, int>>& tasks,
                 const std::pair<std::string, int>& own) {
  for (const auto& [job, task] : tasks) {
    tasks_.push_back({TaskName(job, task), CpuDeviceName(job, task), {job, 0, task, "CPU", 0}});
  }
  std::sort(tasks_.begin(), tasks_.end(),
            [](const Task& a, const Task& b) { return a.device < b.device; });
  for (int i = 0; i < size(); ++i) indices_[{*tasks_[i].parts.job, *tasks_[i].parts.task}] = i;
  own_ = indices_.at(own);
}

int TaskSet::FirstMatching(const DeviceName& spec) const {
  if (spec.job && spec.task) {
    const auto found = indices_.find({*spec.job, *spec.task});
    return found != indices_.end() && spec.AgreesWith(tasks_[found->second].parts) ? found->second
                                                                                   : -1;
  }
  for (int i = 0; i < size(); ++i) {
    if (spec.AgreesWith(tasks_[i].parts)) return i;
  }
  return -1;
}

Status Placer::PlaceNewNodes(Dataflow& graph) {
  const int first = static_cast<int>(groups_.size());
  const auto check = [&](int id, const Status& status) {
    if (!status.ok())
      failures_.emplace(id, BlameNode(graph[id], status.Prefixed("cannot assign a device: ")));
  };
  for (int id = first; id < graph.size(); ++id)
    check(id, Declare(graph[id], groups_.emplace_back(Group{.parent = id})));
  for (int id = first; id < graph.size(); ++id) check(id, Colocate(graph, id));
  for (int id = first; id < graph.size(); ++id) {
    Group& group = groups_[RootOf(id)];
    if (group.task < 0) check(id, Choose(group));
    if (!failures_.contains(id)) graph[id].task = group.task;
  }
  FollowNeighbours(graph, first);
  const auto failure = failures_.lower_bound(first);
  return failure == failures_.end() ? OkStatus() : failure->second;
}

int Placer::RootOf(int node) {
  while (groups_[node].parent != node)
    node = groups_[node].parent = groups_[groups_[node].parent].parent;
  return node;
}

Status Placer::Declare(const Node& node, Group& group) const {
  const auto declared = [&](std::string_view attr) {
    return node.op->FindAttr(attr) != nullptr ? node.attrs.Find(attr) : nullptr;
  };
  const AttrValue* shared_name = declared("shared_name");
  const AttrValue* shares_by_node = declared("use_node_name_sharing");
  group.holds_shared_state = node.op->is_variable ||
                             (shared_name != nullptr && !shared_name->AsString().empty()) ||
                             (shares_by_node != nullptr && shares_by_node->AsBool());
  group.owns_resource = HasResource(node.types.outputs) && !HasResource(node.types.inputs);
  SHOAL_ASSIGN_OR_RETURN(group.spec, DeviceName::Parse(node.device));
  if (soft_) {
    group.spec.type.reset();
    group.spec.index.reset();
  } else if (group.spec.type == "CPU" && group.spec.index && *group.spec.index < num_cpus_) {
    group.spec.index = 0;
  }
  // The job of create_local_server is "local" in TensorFlow 1.14, and "localhost" after that.
  if (group.spec.job == "localhost" && tasks_.size() == 1 && tasks_[0].parts.job == "local")
    group.spec.job = "local";
  return OkStatus();
}

Status Placer::Colocate(const Dataflow& graph, int id) {
  const Node& node = graph[id];
  const size_t num_inputs = NamesOutputs(graph, id) ? 0 : node.inputs.size();
  for (size_t i = 0; i < num_inputs; ++i) {
    if (!IsResource(node.types.inputs[i])) continue;
    const int producer = NamedBy(graph, node.inputs[i]).node;
    SHOAL_RETURN_IF_ERROR(JoinResource(id, producer, graph[producer].name));
  }
  constexpr std::string_view kPrefix = "loc:@";
  bool has_label = false;
  if (const AttrValue* labels = node.attrs.Find("_class");
      labels != nullptr && labels->ReadsAs(AttrKind::kStrings)) {
    for (const std::string& label : labels->AsStrings()) {
      if (!label.starts_with(kPrefix)) continue;
      has_label = true;
      SHOAL_RETURN_IF_ERROR(JoinLabel(id, label.substr(kPrefix.size())));
    }
  }
  return has_label ? OkStatus() : JoinLabel(id, node.name);
}

// The resource's task wins over what its user asked for.
Status Placer::JoinResource(int user, int producer, const std::string& producer_name) {
  const int ours = RootOf(user);
  const int theirs = RootOf(producer);
  if (ours == theirs) return OkStatus();
  const Group& own = groups_[ours];
  const Group& resource = groups_[theirs];
  const bool agree = own.spec.AgreesWith(resource.spec);
  const bool placed_apart = own.task >= 0 && resource.task >= 0 && own.task != resource.task;
  if (placed_apart || (!agree && own.owns_resource)) {
    const auto where = [&](const Group& group) {
      return group.task >= 0 ? tasks_[group.task].name : ToString(group.spec);
    };
    return InvalidArgument("it must be beside '", producer_name, "' on ", where(resource),
                           ", and beside another variable or resource on ", where(own));
  }
  DeviceName spec = agree ? Merged(own.spec, resource.spec) : resource.spec;
  if (tasks_.FirstMatching(spec) < 0 && tasks_.FirstMatching(resource.spec) >= 0 &&
      resource.spec.job)
    spec = resource.spec;
  Unite(theirs, ours, std::move(spec));
  return OkStatus();
}

Status Placer::JoinLabel(int node, const std::string& label) {
  const int ours = RootOf(node);
  const int theirs = RootOf(labels_.try_emplace(label, node).first->second);
  if (ours == theirs) return OkStatus();
  const Group& own = groups_[ours];
  const Group& other = groups_[theirs];
  // Nodes that already run apart stay apart.
  if (own.task >= 0 && other.task >= 0 && own.task != other.task) return OkStatus();
  if (own.spec.AgreesWith(other.spec)) {
    Unite(theirs, ours, Merged(own.spec, other.spec));
  } else if (!soft_) {
    return InvalidArgument("it asks for '", own.spec, "', but is colocated with '", label,
                           "', which asks for '", other.spec, "'");
  }
  return OkStatus();
}

void Placer::Unite(int root, int other, DeviceName spec) {
  if (groups_[root].size < groups_[other].size) std::swap(root, other);
  Group& kept = groups_[root];
  Group& joined = groups_[other];
  joined.parent = root;
  kept.size += joined.size;
  kept.spec = std::move(spec);
  kept.task = std::max(kept.task, joined.task);
  kept.owns_resource |= joined.owns_resource;
  kept.holds_shared_state |= joined.holds_shared_state;
}

Status Placer::Choose(Group& group) const {
  const bool prefers_own = rule_ == DefaultPlacement::kOwnTask ||
                           (rule_ == DefaultPlacement::kByState && !group.holds_shared_state);
  const bool stays = prefers_own && group.spec.AgreesWith(tasks_[tasks_.own()].parts);
  group.task = stays ? tasks_.own() : tasks_.FirstMatching(group.spec);
  if (group.task >= 0) return OkStatus();
  DeviceName any_device = group.spec;
  any_device.type.reset();
  any_device.index.reset();
  if (tasks_.FirstMatching(any_device) >= 0) {
    return InvalidArgument("there is no device '", group.spec, "': each task has only CPU:0",
                           num_cpus_ > 1 ? StrCat(" to CPU:", num_cpus_ - 1) : "",
                           ". With allow_soft_placement the node runs there");
  }
  return InvalidArgument("no task matches '", group.spec, "'. The session's tasks are ",
                         DescribeTasks(tasks_));
}

bool Placer::MayMove(int node, int task) {
  const Group& group = groups_[RootOf(node)];
  return task >= 0 && group.size == 1 && !group.owns_resource && !failures_.contains(node) &&
         group.spec.AgreesWith(tasks_[task].parts);
}

// Saves transfers, within what the nodes asked for: a node that needs only a shape joins its input,
// and one that makes a value from nothing joins its consumers.
void Placer::FollowNeighbours(Dataflow& graph, int first) {
  const auto move = [&](int id, int task) {
    if (MayMove(id, task)) graph[id].task = groups_[id].task = task;
  };
  constexpr int kNoConsumer = -2;
  std::vector<int> consumers_task(graph.size() - first, kNoConsumer);
  for (int id = first; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op->reads_only_shapes && !node.inputs.empty())
      move(id, graph[node.inputs[0].node].task);
    for (const Endpoint input : node.inputs) {
      if (input.node < first) continue;
      int& task = consumers_task[input.node - first];
      task = task == kNoConsumer || task == node.task ? node.task : -1;
    }
  }
  for (int id = first; id < graph.size(); ++id) {
    if (graph[id].inputs.empty() && graph[id].types.outputs.size() == 1)
      move(id, consumers_task[id - first]);
  }
}

}  // namespace shoal
