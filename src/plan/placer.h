#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/dataflow.h"
#include "graph/device_name.h"
#include "shoal/run_options.h"

namespace shoal {

// The tasks that a session may use, in the order of their devices' names.
class TaskSet {
 public:
  struct Task {
    // "/job:ps/task:0" and its device, as text and in parts.
    std::string name;
    std::string device;
    DeviceName parts;
  };

  // `own`, the session's own task, must be among `tasks`.
  TaskSet(const std::vector<std::pair<std::string, int>>& tasks,
          const std::pair<std::string, int>& own);

  int size() const { return static_cast<int>(tasks_.size()); }
  const Task& operator[](int index) const { return tasks_[index]; }
  int own() const { return own_; }
  // -1 if none matches.
  int FirstMatching(const DeviceName& spec) const;

 private:
  std::vector<Task> tasks_;
  std::map<std::pair<std::string, int>, int> indices_;
  int own_ = 0;
};

// Where a group of nodes goes if its device names no task, and the session's own task would do.
enum class DefaultPlacement : uint8_t {
  // Shared state to the first task in name order, where every process looks for it; the rest stays.
  kByState,
  // The rules of TensorFlow 1.14 and 2.
  kFirstTask,
  kOwnTask,
};

// Gives the nodes of a growing graph their tasks. A node never moves once it is placed.
class Placer {
 public:
  Placer(const TaskSet& tasks, const SessionOptions& options,
         DefaultPlacement rule = DefaultPlacement::kByState)
      : tasks_(tasks),
        soft_(options.allow_soft_placement),
        num_cpus_(options.num_cpu_devices),
        rule_(rule) {}

  // Sets Node::task for the nodes added since the last call. Those that cannot be placed keep -1;
  // the rest are placed all the same, and the first failure is returned.
  Status PlaceNewNodes(Dataflow& graph);
  // Why a node has no task.
  const Status& FailureOf(int node) const { return failures_.at(node); }

 private:
  // Nodes that must share a task, as a union-find forest. The fields are valid at a root.
  struct Group {
    int parent = 0;
    int size = 1;
    DeviceName spec;
    int task = -1;
    bool owns_resource = false;
    bool holds_shared_state = false;
  };

  int RootOf(int node);
  Status Declare(const Node& node, Group& group) const;
  Status Colocate(const Dataflow& graph, int id);
  Status JoinResource(int user, int producer, const std::string& producer_name);
  Status JoinLabel(int node, const std::string& label);
  void Unite(int root, int other, DeviceName spec);
  Status Choose(Group& group) const;
  void FollowNeighbours(Dataflow& graph, int first);
  bool MayMove(int node, int task);

  const TaskSet& tasks_;
  const bool soft_;
  const int num_cpus_;
  const DefaultPlacement rule_;
  std::vector<Group> groups_;
  // A member of each `loc:@` label.
  std::unordered_map<std::string, int> labels_;
  std::map<int, Status> failures_;
};

}  // namespace shoal
