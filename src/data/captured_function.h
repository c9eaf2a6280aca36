#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "data/awaited.h"
#include "data/dataset.h"
#include "kernel/op_registry.h"

namespace shoal::data {

class BatchedFunction;

// The function in one of a dataset op's attrs. It is compiled once, with that op's kernel.
struct DatasetFunction {
  // Throws Error.
  DatasetFunction(const KernelNode& node, std::string_view attr, const OpRegistry& ops);

  std::shared_ptr<const FunctionRunner> runner;
  // Null unless the function can be called on many elements at once.
  std::shared_ptr<const BatchedFunction> batched;
  OpEffects effects;
};

// A value that a function uses from the graph around it.
struct Capture {
  Tensor value;
  // If set, this gives the value at each call, as for a ref variable.
  std::function<Result<Tensor>()> read;
};

// A function whose last arguments are given already. Thread-safe, and cheap to copy.
class CapturedFunction {
 public:
  CapturedFunction(DatasetFunction function, std::vector<Capture> captures);

  OpEffects effects() const { return state_->effects; }
  // The traits of a dataset that calls it, given those that it would have otherwise.
  Dataset::Traits AddedTo(Dataset::Traits traits) const;

  void Call(Element arguments, const std::shared_ptr<Cancellation>& cancellation,
            FunctionRunner::OnResults done) const;
  // Starts a call unless `call` holds one, and then takes the result if there is one yet.
  template <typename MakeArguments>
  std::optional<Result<Element>> Await(Awaited<Element>& call, const IteratorContext& context,
                                       const MakeArguments& make_arguments) const {
    if (!call.is_started()) {
      Element arguments = make_arguments();
      Call(std::move(arguments), context.cancellation(), call.Start(context));
    }
    return call.Take();
  }
  // The results for all of `elements`. Empty if the function must be called on one at a time, as
  // when it fails for some.
  std::optional<std::vector<Column>> CallOnAll(const Run& elements) const;

 private:
  struct State {
    DatasetFunction function;
    std::vector<Capture> captures;
    OpEffects effects;
    // Those of the datasets among the captures.
    Dataset::Traits held;
  };

  Status AppendCaptures(Element& arguments) const;

  std::shared_ptr<const State> state_;
};

}  // namespace shoal::data
