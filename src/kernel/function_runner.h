#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernel/cancellation.h"
#include "shoal/graph_def.h"

namespace shoal {

struct TaskScope;

// How much a thread that hands a step or a call some work may do for it.
enum class Runner {
  // It has other duties, such as reading a link: it runs cheap nodes, and not for long.
  kPassing,
  // It would only wait for the result, so it runs slow nodes too.
  kDedicated,
};

// A function that has been compiled for one session on one task; see KernelNode::CompileFunction.
// It may use that task's resources and the session's, by handles among its arguments or by name,
// but not those that end with its caller's step. Its own stateful nodes, such as random ones, keep
// their state from call to call. Calls may overlap.
class FunctionRunner {
 public:
  using OnResults = std::function<void(Result<std::vector<Tensor>>)>;

  virtual ~FunctionRunner() = default;

  // Calls `done` exactly once, perhaps before it returns, on any thread and with no lock held. A
  // call that waits holds no thread. Hold no lock. A failure names the function and its node.
  virtual void Call(std::vector<Tensor> arguments,
                    const std::shared_ptr<Cancellation>& cancellation, Runner runner,
                    OnResults done) const = 0;
};

// Plans and compiles a function, which takes layers that kernels do not see.
using FunctionCompiler = std::function<Result<std::shared_ptr<const FunctionRunner>>(
    const FunctionDef&, std::shared_ptr<const TaskScope>)>;

}  // namespace shoal
