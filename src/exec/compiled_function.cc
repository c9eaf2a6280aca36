#include "exec/compiled_function.h"

#include "exec/step.h"

namespace shoal {
namespace {

// A step that has no other task to talk to.
class CallStep final : public Step {
 public:
  CallStep(std::shared_ptr<Executable> executable, std::shared_ptr<Cancellation> cancellation,
           std::function<void(StepOutcome)> done)
      : Step(std::move(executable), {}),
        cancellation_(std::move(cancellation)),
        done_(std::move(done)) {}

  void Run(std::vector<Tensor> arguments, Runner runner) {
    std::vector<Parcel> feeds;
    feeds.reserve(arguments.size());
    for (Tensor& argument : arguments) feeds.push_back(MakeFeed(feeds.size(), std::move(argument)));
    // The callback also keeps the step alive until it has finished.
    registration_ = cancellation_->Register(
        [self = shared_from_this()](const Status& cause) { self->Abort(cause); });
    Start(std::move(feeds), runner);
  }

 private:
  bool TakeCredit(uint32_t /*peer*/, const Tensor& /*tensor*/) override { return false; }
  void Ship(uint32_t /*peer*/, Parcel /*parcel*/) override {}
  void Flush() override {}
  void OnFinished(StepOutcome outcome) override {
    const std::shared_ptr<Step> self = shared_from_this();
    cancellation_->Unregister(registration_);
    std::exchange(done_, nullptr)(std::move(outcome));
  }

  const std::shared_ptr<Cancellation> cancellation_;
  uint64_t registration_ = 0;
  std::function<void(StepOutcome)> done_;
};

class CompiledFunction final : public FunctionRunner {
 public:
  CompiledFunction(std::string name, std::shared_ptr<const Program> program)
      : name_(std::make_shared<const std::string>(std::move(name))),
        executable_(std::make_shared<Executable>(std::move(program))),
        straight_(StraightCode::CompileFunction(executable_->program())) {}

  void Call(std::vector<Tensor> arguments, const std::shared_ptr<Cancellation>& cancellation,
            Runner runner, OnResults done) const override {
    if (const Status fit = CheckArguments(arguments); !fit.ok()) return done(fit);
    if (const Status cause = cancellation->cause(); !cause.ok()) return done(cause);
    if (straight_ != nullptr) {
      if (std::optional<std::vector<Tensor>> results = straight_->Call(arguments))
        return done(*std::move(results));
    }
    const auto conclude = [name = name_, done = std::move(done)](StepOutcome outcome) {
      const Status& status = outcome.status;
      if (status.ok()) return done(std::move(outcome.fetches));
      // The node to blame is the caller's, as the function's is in no user's graph.
      done(Status(status.code(), StrCat("'", *name, "' failed: ", status.message())));
    };
    std::make_shared<CallStep>(executable_, cancellation, conclude)
        ->Run(std::move(arguments), runner);
  }

 private:
  Status CheckArguments(const std::vector<Tensor>& arguments) const {
    const Program& program = executable_->program();
    if (arguments.size() != program.num_feeds) {
      return InvalidArgument("'", *name_, "' takes ", program.num_feeds, " arguments, not ",
                             arguments.size());
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      const DType wanted = program.ports[program.FeedPort(i)].dtype;
      if (arguments[i].dtype() == wanted) continue;
      return InvalidArgument("argument ", i, " of '", *name_, "' must be ", wanted, ", not ",
                             arguments[i].dtype());
    }
    return OkStatus();
  }

  const std::shared_ptr<const std::string> name_;
  const std::shared_ptr<Executable> executable_;
  // Null unless the function can run as one.
  const std::unique_ptr<StraightCode> straight_;
};

}  // namespace

std::shared_ptr<const FunctionRunner> MakeFunctionRunner(std::string name,
                                                         std::shared_ptr<const Program> program) {
  return std::make_shared<CompiledFunction>(std::move(name), std::move(program));
}

}  // namespace shoal
