#pragma once

#include <memory>
#include <vector>

#include "shoal/tensor.h"

namespace shoal {

// Sees to it that a step reads no borrowed feed after its call has ended, when the caller may
// change that memory. A step that succeeds has done all its reading, but one that fails or is
// cancelled may leave a kernel running.
class FeedLoans {
 public:
  // Replaces each borrowed feed by a view that can be watched or, if the call `has_deadline` and so
  // cannot wait, by a copy.
  FeedLoans(std::vector<Tensor>& feeds, bool has_deadline);
  FeedLoans(const FeedLoans&) = delete;
  FeedLoans& operator=(const FeedLoans&) = delete;
  // Waits until the engine has let go of the views, unless Release was called.
  ~FeedLoans();

  // The step has succeeded.
  void Release() { loans_.clear(); }

 private:
  std::vector<std::weak_ptr<const Tensor>> loans_;
};

}  // namespace shoal
