#pragma once

#include <string>
#include <vector>

#include "graph/dataflow.h"

namespace shoal {

// A loop, or the root frame that holds whatever is in no loop.
struct FrameInfo {
  std::string name;
  // -1 for the root.
  int parent = -1;
  int parallel_iterations = 1;
  // Whether it has a NextIteration node.
  bool iterates = false;
  std::vector<int> loop_conds;
};

// Which frame each node of a graph runs in.
struct Frames {
  static constexpr int kRoot = 0;

  // Fails, naming a node, on a cycle and on any loop whose nodes would not all get exactly one
  // token on each edge in each iteration: such a loop could hang.
  static Result<Frames> Of(const Dataflow& graph);

  std::vector<FrameInfo> frames;
  // By node id: where its inputs come from, and where its outputs go. They differ for Enter and
  // Exit.
  std::vector<int> input_frame;
  std::vector<int> output_frame;
  // Inputs first.
  std::vector<int> order;
};

// Whether the node's output reaches only some of a loop's iterations: the first, or all the others.
bool FeedsSomeIterations(const Node& node);

// Marks the NextIteration that alone may start an iteration of its loop on its task.
inline constexpr std::string_view kPacesLoopAttr = "_paces_loop";

}  // namespace shoal
