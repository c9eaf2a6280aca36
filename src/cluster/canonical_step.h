#pragma once

#include <vector>

#include "plan/prune.h"
#include "shoal/tensor.h"

namespace shoal {

// A step's signature in the one form that its plan is made for, whatever order a caller lists the
// feeds, fetches and targets in and however often. It translates values between the two orders.
class CanonicalStep {
 public:
  CanonicalStep() = default;
  explicit CanonicalStep(const StepSignature& given);

  // Sorted, and without repeated fetches or targets. A repeated feed stays, and fails the plan.
  const StepSignature& signature() const { return signature_; }

  // There must be a value for each feed.
  std::vector<Tensor> ToPlanOrder(std::vector<Tensor> feeds) const;
  // Fails with kInternal unless there is a value for each of the signature's fetches.
  Result<std::vector<Tensor>> ToCallerOrder(std::vector<Tensor> fetches) const;

 private:
  StepSignature signature_;
  // For each position in the new order, the one in the old. They are empty if nothing moves.
  std::vector<size_t> feed_sources_;
  std::vector<size_t> fetch_sources_;
};

}  // namespace shoal
