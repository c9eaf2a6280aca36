#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "exec/memory_plan.h"
#include "exec/parcel.h"
#include "exec/program.h"
#include "exec/token_flow.h"
#include "exec/tracer.h"
#include "kernel/resource.h"

namespace shoal {

struct StepMemory;

// A program, and the working memory that its steps hand on to one another. Thread-safe.
class Executable {
 public:
  explicit Executable(std::shared_ptr<const Program> program);
  ~Executable();

  const Program& program() const { return *program_; }

 private:
  friend class Step;
  std::shared_ptr<const Program> program_;
  Guarded<std::vector<std::unique_ptr<StepMemory>>> spare_;
  MemoryPlan memory_plan_;
};

// How long none of a step's nodes could run, by CoarseNanos, so only sums over many steps are fine.
struct StepIdleness {
  // While a kernel waited, as for an iterator or a queue; and otherwise for other tasks.
  int64_t input_nanos = 0;
  int64_t peer_nanos = 0;
};

struct StepOutcome {
  Status status;
  std::vector<Tensor> fetches;
  std::vector<NodeStats> stats;
  StepIdleness idleness;
};

// What a step is waiting for, in a user's words. There are no causes while any of it runs.
struct StepWaits {
  std::vector<std::string> causes;
  // When it last made progress, by CoarseNanos.
  int64_t since_nanos = 0;
  bool has_finished = false;
};

// One run of one task's program.
//
// A step has no thread of its own. Whoever brings it news (a start, a parcel, a finished kernel)
// becomes its driver, unless another thread already is, and runs the cheap nodes that follow. The
// driver alone touches the step's state, so nodes need no locks or atomics. It gives the role up
// before it runs a slow node.
//
// The public methods are thread-safe and may run nodes: call them with no lock held. A subclass
// connects the step to the other tasks; its methods are called by the driver, one at a time.
class Step : public std::enable_shared_from_this<Step>, private StepScope {
 public:
  struct Options {
    bool trace = false;
    // Report each fetch through OnFetched when it is ready, instead of in the outcome.
    bool early_fetches = false;
  };

  Step(std::shared_ptr<Executable> executable, Options options);
  ~Step() override;

  // Call it once. Parcels and aborts that come before it are kept.
  void Start(std::vector<Parcel> parcels, Runner runner);
  void Deliver(std::vector<Parcel> parcels, Runner runner = Runner::kPassing);
  // No further node starts and blocked ones are cancelled. The first cause is the outcome.
  void Abort(Status cause);
  // The first half of an Abort, which must follow; it runs nothing. When steps end together, doom
  // them all first, or what one puts back into a queue goes to the next, and is lost with it.
  virtual void Doom(const Status& cause);
  // Cancels the kernels that wait, now or later. A step that has none goes on.
  void StopWaiting();
  // Runs nothing.
  virtual StepWaits Waits() const;

  Parcel MakeFeed(size_t index, Tensor value) const;
  const Options& options() const { return options_; }

 protected:
  // Whether `tensor` may go to the peer unasked.
  virtual bool TakeCredit(uint32_t peer, const Tensor& tensor) = 0;
  // Parcels may be held back until Flush or OnFinished.
  virtual void Ship(uint32_t peer, Parcel parcel) = 0;
  virtual void Flush() = 0;
  // Called when the first keyed edge is used. Null fails the step.
  virtual std::shared_ptr<KeyedEdges> OpenKeyedEdges() { return nullptr; }
  virtual void OnFetched(size_t /*index*/, Tensor /*value*/) {}
  // Called exactly once, when none of the step's nodes is running.
  virtual void OnFinished(StepOutcome outcome) = 0;

 private:
  friend struct StepMemory;
  class Suspension;
  class SuspensionPoint;
  struct WaveMember;

  // The end of a kernel's run away from the driver.
  struct KernelReturn {
    Activation node;
    Status status;
    std::vector<Token> outputs;
    TraceStart start;
    int64_t end_nanos = 0;
    std::shared_ptr<Suspension> suspension;
  };
  struct News {
    bool IsEmpty() const {
      return parcels.empty() && returns.empty() && resumed.empty() && abort.ok() && !stops_waiting;
    }

    std::vector<Parcel> parcels;
    std::vector<KernelReturn> returns;
    std::vector<std::shared_ptr<Suspension>> resumed;
    Status abort;
    bool stops_waiting = false;
  };
  struct Inbox {
    News news;
    // True before Start and after the end too, so that nobody takes the role.
    bool driven = true;
    bool finished = false;
    int64_t idle_since = 0;
    StepIdleness idleness;
    // What the time without a driver counts as. It is null while a kernel runs elsewhere.
    int64_t* idle_for = nullptr;
  };

  ResourceStore& step_resources() override;

  // step.cc: who drives, and when.
  template <typename Add>
  bool Post(const Add& add);
  void Drive(Runner runner);
  std::optional<Activation> DriveUntilIdle(Runner runner, int64_t& deadline);
  void Absorb(News& news);
  void PutOffSlowNode(Activation node, int64_t cost);
  void ScheduleSlowNodes();
  void RunInPool(Activation node);
  bool RunSlowNode(Activation node);
  void RunOnFileThread(Activation node);
  void Fail(const Status& cause);
  void Finish();

  // step_nodes.cc: what each kind of node does.
  void RunReadyNodes(int64_t limit);
  Status RunNode(Activation node, Token* outputs);
  Status RunStructuralNode(Activation node, Token* outputs);
  Status RunOrdinaryNode(Activation node, Token* outputs);
  Status RunKernel(Activation node, Token* outputs, std::shared_ptr<Suspension>& suspension,
                   int64_t* cost = nullptr, int64_t max_cost = 0);
  void AbsorbReturn(KernelReturn& result);
  void AbsorbResumption(const std::shared_ptr<Suspension>& suspension);
  void CancelSuspended();
  void Complete(Activation node, Token* outputs, TraceStart start, int64_t end_nanos = 0);
  Status RunFetch(Activation node);
  Status TakeFetch(size_t index, Tensor& value);
  Status Blame(uint32_t instruction, const Status& cause) const;

  // step_waves.cc: many middling nodes at once.
  void RunWave();

  // step_edges.cc: feeds and the edges between tasks.
  Status RunSend(Activation node);
  Status RunRecv(Activation node);
  Status RunKeyedEnd(Activation node);
  Status Receive(Parcel& parcel);
  Status Match(Activation node, Parcel& parcel);
  Status AwaitParcel(Activation node);
  Status ShipValue(Activation node, Parcel::Kind kind);
  void Signal(Activation node, Parcel::Kind kind, Tensor tensor = {});

  const std::shared_ptr<Executable> executable_;
  const Program& program_;
  const Options options_;
  Guarded<Inbox> inbox_;
  // Tells kernels that are still queued for the pool not to start.
  std::atomic<bool> has_failed_ = false;
  // Set after the news that gives the reason, so that the driver hears the reason first.
  std::atomic<bool> abandons_waits_ = false;
  std::once_flag resources_made_;
  std::unique_ptr<ResourceStore> resources_;

  // The driver makes it before the first slow node starts.
  std::shared_ptr<StepArena> arena_;

  // The driver's.
  std::unique_ptr<StepMemory> memory_;
  Status status_;
  bool stops_waiting_ = false;
  std::unique_ptr<Tracer> tracer_;
  std::shared_ptr<KeyedEdges> keyed_edges_;
  std::vector<std::shared_ptr<Suspension>> suspended_;
  // Kernels that run on other threads or are suspended, and nodes that wait for a parcel.
  int64_t num_away_ = 0;
  int64_t num_waiting_ = 0;
};

}  // namespace shoal
