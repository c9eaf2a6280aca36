#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "exec/step.h"
#include "remote/protocol.h"
#include "remote/site.h"

namespace shoal::remote {

// A computation on its server: a plan for one task, from the planner and for the executor that
// sessions use. Immutable.
class Compiled {
 public:
  using OnResults = std::function<void(Result<std::vector<Tensor>>)>;

  // `source` may be hostile. It is refused if a node has state or touches a file.
  static Result<std::shared_ptr<const Compiled>> Create(Source source, const Site& site);

  size_t num_parameters() const { return executable_->program().num_feeds; }

  // A step that has yet to be started, with a feed for each parameter.
  std::shared_ptr<Step> NewStep(OnResults on_results) const;

 private:
  std::string name_;
  std::shared_ptr<shoal::Executable> executable_;
};

}  // namespace shoal::remote
