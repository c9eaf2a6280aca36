#pragma once

#include <functional>
#include <unordered_map>

#include "builder/flow/plain_branches.h"
#include "builder/flow/region.h"
#include "shoal/gradients.h"

namespace shoal::builder {

// A new loop in the current region that runs once for each iteration of a finished one, the last
// first, and whose nodes may use that iteration's tensors.
//
// Each tensor that is used gets a TensorArray, which the forward loop fills by iteration number.
// Since no write waits for another, the iterations of both loops overlap as freely as before.
class ReverseLoop {
 public:
  // `mirror` gives the region of this loop that stands for a branch of `forward`. Constants of the
  // forward loop are built again in `home`, a region around this one.
  ReverseLoop(LoopRegion& forward, Region* home, std::function<Region*(Region*)> mirror);
  ReverseLoop(const ReverseLoop&) = delete;
  ReverseLoop& operator=(const ReverseLoop&) = delete;
  ~ReverseLoop();

  LoopRegion& region() const { return loop_; }

  // A variable of this loop, ready for its body.
  LoopVariable Begin(const Output& initial, const PartialShape& invariant);
  // Gives the variable's last value.
  Output End(LoopVariable& variable, const Output& next);
  // The sum of `gradient` over all iterations. It belongs to `x`, which is from outside the loop.
  Gradient Accumulate(const Output& x, const Gradient& gradient);

 private:
  void CountForwardIterations();
  Output Recall(const Output& value);
  Output Save(const Output& value);
  // Every iteration's `rows`, joined; `empty` has none of them.
  Output Collect(const Output& rows, const Output& empty);

  const Graph graph_;
  const Construction unfinished_;
  LoopRegion& forward_;
  LoopRegion& loop_;
  Region* home_;
  std::function<Region*(Region*)> mirror_;
  PlainBranches plain_branches_;

  // The iteration's number, in the forward loop and in this one.
  Output forward_index_;
  Output index_;
  // The number of iterations, known only once all their values have been saved.
  Output count_;
  // The NextIteration that waits for one forward iteration's saves.
  Operation saved_;
  std::unordered_map<Output, Output> recalled_;
};

}  // namespace shoal::builder
