#include "plan/partition.h"

#include <algorithm>
#include <map>

#include "graph/frames.h"
#include "plan/planned_nodes.h"

namespace shoal {
namespace {

// Replaces each edge between tasks by a Send and a Recv, within the one graph.
class EdgeCutter {
 public:
  EdgeCutter(Dataflow& graph, const Frames& frames, const TaskSet& tasks, const OpRegistry& ops,
             std::map<int, Partition>& partitions)
      : graph_(graph), frames_(frames), tasks_(tasks), ops_(ops), partitions_(partitions) {}

  Status Run() {
    for (int id = 0, count = graph_.size(); id < count; ++id) {
      CutControlInputs(id);
      CutDataInputs(id);
    }
    return status_;
  }

 private:
  struct Transfer {
    int from_task;
    int to_task;
    int frame;
    std::string tensor_name;
    // One of these.
    std::optional<Endpoint> tensor;
    std::vector<int> after;
    bool is_pulled = false;
  };

  // All of a node's control inputs from one task cross as one signal.
  void CutControlInputs(int id) {
    const int task = graph_[id].task;
    std::map<int, std::vector<int>> remote;
    std::erase_if(graph_[id].control_inputs, [&](int input) {
      if (graph_[input].task != task) remote[graph_[input].task].push_back(input);
      return graph_[input].task != task;
    });
    for (auto& [from_task, inputs] : remote) {
      std::sort(inputs.begin(), inputs.end());
      const auto [signal, is_new] = signals_.try_emplace({inputs, task});
      if (is_new)
        signal->second = AddTransfer(
            {from_task, task, frames_.input_frame[id], graph_[inputs[0]].name, {}, inputs});
      graph_[id].control_inputs.push_back(signal->second);
    }
  }

  // A consumer of a ref must see the updates that it is ordered after, so it asks for the value
  // when its other inputs are in. Any other edge is pushed, once for each task.
  void CutDataInputs(int id) {
    const int task = graph_[id].task;
    const int frame = frames_.input_frame[id];
    std::vector<int> ordered_after = graph_[id].control_inputs;
    std::vector<size_t> refs;
    for (size_t i = 0; i < graph_[id].inputs.size(); ++i) {
      const Endpoint input = graph_[id].inputs[i];
      const bool crosses = graph_[input.node].task != task;
      if (crosses && graph_.TypeOf(input).is_ref && graph_[id].role() != OpRole::kMerge) {
        refs.push_back(i);
        continue;
      }
      const bool is_source =
          graph_[input.node].inputs.empty() && graph_[input.node].control_inputs.empty();
      const Endpoint local = crosses ? Pushed(input, task, frame) : input;
      graph_[id].inputs[i] = local;
      if (!is_source) ordered_after.push_back(local.node);
    }
    for (const size_t i : refs) {
      const Endpoint ref = graph_[id].inputs[i];
      const Endpoint local = ordered_after.empty() ? Pushed(ref, task, frame)
                                                   : Pulled(ref, task, frame, ordered_after);
      graph_[id].inputs[i] = local;
    }
  }

  Transfer TransferOf(Endpoint tensor, int to_task, int frame) const {
    const Node& source = graph_[tensor.node];
    return {source.task, to_task, frame,
            source.role() == OpRole::kFeed ? source.attrs["tensor_name"].AsString()
                                           : graph_.NameOf(tensor),
            tensor};
  }

  Endpoint Pushed(Endpoint tensor, int to_task, int frame) {
    // This may itself push the loop's condition, so it comes before the look-up.
    Pivot(frame, to_task);
    const auto [pushed, is_new] = pushed_.try_emplace({tensor, to_task});
    if (is_new) pushed->second = AddTransfer(TransferOf(tensor, to_task, frame));
    return {pushed->second, 0};
  }

  Endpoint Pulled(Endpoint tensor, int to_task, int frame, const std::vector<int>& after) {
    Transfer transfer = TransferOf(tensor, to_task, frame);
    transfer.is_pulled = true;
    const int recv = AddTransfer(transfer);
    graph_[recv].control_inputs.insert(graph_[recv].control_inputs.end(), after.begin(),
                                       after.end());
    return {recv, 0};
  }

  // Returns the Recv.
  int AddTransfer(const Transfer& transfer) {
    const int send_port = num_ports_[transfer.from_task]++;
    const int recv_port = num_ports_[transfer.to_task]++;
    const auto add = [&](std::string_view op, int task, int port, int peer, int peer_port,
                         std::vector<Endpoint> inputs) {
      Attrs attrs = {{"port", port},
                     {"peer", PeerIndex(task, peer)},
                     {"peer_port", peer_port},
                     {"pulled", transfer.is_pulled},
                     {"tensor_name", transfer.tensor_name},
                     {"send_device", tasks_[transfer.from_task].device},
                     {"recv_device", tasks_[transfer.to_task].device}};
      if (transfer.tensor) attrs.Set("T", graph_.TypeOf(*transfer.tensor).dtype);
      return Add(StrCat(op, transfer.tensor ? "" : "Control"), std::move(attrs), std::move(inputs),
                 task);
    };
    const int send = add("_Send", transfer.from_task, send_port, transfer.to_task, recv_port,
                         transfer.tensor ? std::vector{*transfer.tensor} : std::vector<Endpoint>());
    const int recv = add("_Recv", transfer.to_task, recv_port, transfer.from_task, send_port, {});
    graph_[send].control_inputs = transfer.after;
    if (transfer.frame != Frames::kRoot) {
      Pivot(transfer.frame, transfer.from_task);
      const int pivot = Pivot(transfer.frame, transfer.to_task);
      graph_[recv].control_inputs.push_back(pivot);
    }
    return recv;
  }

  int PeerIndex(int task, int peer) {
    std::vector<int>& peers = partitions_[task].peers;
    const auto found = std::find(peers.begin(), peers.end(), peer);
    if (found != peers.end()) return static_cast<int>(found - peers.begin());
    peers.push_back(peer);
    return static_cast<int>(peers.size()) - 1;
  }

  // A node on `task` that runs once in each iteration of `frame`; -1 for the root frame. It belongs
  // to a small loop of its own, which follows the real loop's condition.
  int Pivot(int frame, int task) {
    if (frame == Frames::kRoot) return -1;
    if (const auto known = pivots_.find({frame, task}); known != pivots_.end())
      return known->second;
    const FrameInfo& loop = frames_.frames[frame];
    const int outer =
        loop.parent != Frames::kRoot
            ? Pivot(loop.parent, task)
            : Add("Const", {{"dtype", DType::kBool}, {"value", Tensor::Scalar(true)}}, {}, task);
    PlannedLoop follower({graph_, ops_, "_loop/"}, loop.name, loop.parallel_iterations);
    const auto enter_only = [&] {
      return pivots_[{frame, task}] = follower.Enter({outer, 0}, /*is_constant=*/false).node;
    };
    if (!loop.iterates) return enter_only();
    if (loop.loop_conds.size() != 1) {
      status_ = InvalidArgument("loop '", loop.name,
                                "' spans tasks, so it needs exactly one LoopCond, but it has ",
                                loop.loop_conds.size());
      return enter_only();
    }

    PlannedLoop::Variable mark = follower.Begin({outer, 0});
    const int merge = mark.merge.node;
    pivots_[{frame, task}] = merge;
    Endpoint condition{loop.loop_conds[0], 0};
    if (const int leader = graph_[condition.node].task; leader != task) {
      // The leader's iteration stays open until this task has begun it too. Otherwise a task that
      // only sends could run ahead without bound, and its values would pile up here.
      AddTransfer({task, leader, frame, loop.name, {}, {merge}});
      const auto [pushed, is_new] = pushed_.try_emplace({condition, task});
      if (is_new) pushed->second = AddTransfer(TransferOf(condition, task, frame));
      condition = {pushed->second, 0};
    }
    follower.UseCondition(condition);
    const int next = follower.Repeat(mark).node;
    graph_[next].attrs.Set(kPacesLoopAttr, true);
    return merge;
  }

  int Add(std::string_view op, Attrs attrs, std::vector<Endpoint> inputs, int task) {
    return graph_.Add(StrCat(op.starts_with('_') ? "" : "_loop/", op, "_", graph_.size()),
                      *ops_.Find(op), std::move(attrs), std::move(inputs), task);
  }

  Dataflow& graph_;
  const Frames& frames_;
  const TaskSet& tasks_;
  const OpRegistry& ops_;
  std::map<int, Partition>& partitions_;
  Status status_;
  std::map<int, int> num_ports_;
  // Recvs by what they carry and their task, and pivots by frame and task.
  std::map<std::pair<Endpoint, int>, int> pushed_;
  std::map<std::pair<std::vector<int>, int>, int> signals_;
  std::map<std::pair<int, int>, int> pivots_;
};

void Distribute(Dataflow graph, const TaskSet& tasks, std::map<int, Partition>& partitions) {
  std::vector<int> new_ids(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph[id];
    node.device = tasks[node.task].device;
    Dataflow& part = partitions[node.task].graph;
    new_ids[id] = part.size();
    part.nodes.push_back(std::move(node));
  }
  for (auto& [task, partition] : partitions) {
    for (Node& node : partition.graph.nodes) {
      for (Endpoint& input : node.inputs) input.node = new_ids[input.node];
      for (int& input : node.control_inputs) input = new_ids[input];
    }
  }
}

}  // namespace

Result<std::vector<Partition>> PartitionGraph(Dataflow graph, const TaskSet& tasks,
                                              const OpRegistry& ops) {
  const int own = tasks.own();
  std::map<int, Partition> partitions = {{own, {.task = own}}};
  for (const Node& node : graph.nodes) {
    if (!partitions.contains(node.task))
      partitions[node.task] = {.task = node.task, .peers = {own}};
  }
  for (const auto& [task, partition] : partitions) {
    if (task != own) partitions[own].peers.push_back(task);
  }
  if (partitions.size() > 1) {
    SHOAL_ASSIGN_OR_RETURN(const Frames frames, Frames::Of(graph));
    SHOAL_RETURN_IF_ERROR(EdgeCutter(graph, frames, tasks, ops, partitions).Run());
  }
  Distribute(std::move(graph), tasks, partitions);

  std::vector<Partition> ordered;
  ordered.push_back(std::move(partitions[own]));
  for (auto& [task, partition] : partitions) {
    if (task != own) ordered.push_back(std::move(partition));
  }
  return ordered;
}

}  // namespace shoal
