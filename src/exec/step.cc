#include "exec/step.h"

#include <iterator>

#include "base/threads.h"
#include "exec/step_state.h"
#include "io/file_policy.h"

namespace shoal {
namespace {

// The driver looks at the clock and the inbox after this many nodes.
constexpr int kNodesPerTurn = 2048;
// After this long it hands a step that is still busy to the pool, so that a link is read again, a
// caller sees its timeout and other steps get their share.
constexpr int64_t kPassingNanos = 1'000'000;
constexpr int64_t kDedicatedNanos = 20'000'000;
// A caller that ran a node of this cost itself would be late for its timeout, or for Ctrl-C.
constexpr int64_t kLengthyCost = 64 << 20;
constexpr size_t kMaxSpareMemories = 8;

void Append(std::vector<Parcel>& from, std::vector<Parcel>& to) {
  if (to.empty()) {
    to.swap(from);
  } else {
    std::move(from.begin(), from.end(), std::back_inserter(to));
  }
}

}  // namespace

Executable::Executable(std::shared_ptr<const Program> program) : program_(std::move(program)) {}
Executable::~Executable() = default;

Step::Step(std::shared_ptr<Executable> executable, Options options)
    : executable_(std::move(executable)), program_(executable_->program()), options_(options) {
  if (auto spare = executable_->spare_.Lock(); !spare->empty()) {
    memory_ = std::move(spare->back());
    spare->pop_back();
  }
  if (memory_ == nullptr) memory_ = std::make_unique<StepMemory>(program_);
  if (options.trace) tracer_ = std::make_unique<Tracer>(program_);
}

Step::~Step() = default;

ResourceStore& Step::step_resources() {
  std::call_once(resources_made_,
                 [&] { resources_ = std::make_unique<ResourceStore>(program_.scope->device); });
  return *resources_;
}

// True if the caller has become the driver.
template <typename Add>
bool Step::Post(const Add& add) {
  auto inbox = inbox_.Lock();
  if (inbox->finished) return false;
  add(inbox->news);
  if (int64_t* total = std::exchange(inbox->idle_for, nullptr)) {
    *total += CoarseNanos() - inbox->idle_since;
  }
  return !std::exchange(inbox->driven, true);
}

void Step::Start(std::vector<Parcel> parcels, Runner runner) {
  memory_->flow.Begin(/*shows_every_node=*/options_.trace);
  Post([&](News& news) { Append(parcels, news.parcels); });
  Drive(runner);
}

void Step::Deliver(std::vector<Parcel> parcels, Runner runner) {
  if (Post([&](News& news) { Append(parcels, news.parcels); })) Drive(runner);
}

void Step::Abort(Status cause) {
  const bool drives = Post([&](News& news) {
    if (news.abort.ok()) news.abort = std::move(cause);
    abandons_waits_ = true;
  });
  if (drives) Drive(Runner::kPassing);
}

void Step::Doom(const Status& cause) {
  auto inbox = inbox_.Lock();
  if (inbox->news.abort.ok()) inbox->news.abort = cause;
  abandons_waits_ = true;
}

void Step::StopWaiting() {
  const bool drives = Post([&](News& news) {
    news.stops_waiting = true;
    abandons_waits_ = true;
  });
  if (drives) Drive(Runner::kPassing);
}

void Step::Suspension::Finish(Result<std::vector<Tensor>> result) {
  status = result.status();
  if (result.ok()) outputs = *std::move(result);
  const std::shared_ptr<Step> step = std::move(step_);
  if (step->Post([&](News& news) { news.resumed.push_back(shared_from_this()); }))
    step->Drive(Runner::kPassing);
}

void Step::Drive(Runner runner) {
  int64_t deadline = 0;
  while (const std::optional<Activation> slow = DriveUntilIdle(runner, deadline)) {
    if (deadline == 0) deadline = NowNanos() + kDedicatedNanos;
    if (!RunSlowNode(*slow)) return;
  }
}

// Gives up the driver's role. Returns a slow node that this thread is to run, if there is one.
std::optional<Activation> Step::DriveUntilIdle(Runner runner, int64_t& deadline) {
  News news;
  std::swap(news, inbox_.Lock()->news);
  for (int turn = 1;; ++turn) {
    Absorb(news);
    if (status_.ok()) RunReadyNodes(kNodesPerTurn);
    if (!status_.ok() || stops_waiting_) CancelSuspended();

    std::vector<Activation>& slow = memory_->slow;
    const bool is_busy = status_.ok() && memory_->flow.HasReady();
    if (!is_busy && num_away_ == 0 && (!status_.ok() || (slow.empty() && num_waiting_ == 0))) {
      Finish();
      return std::nullopt;
    }
    if (status_.ok()) Flush();

    // A short step never reads the clock.
    if (deadline == 0 && (is_busy || turn > 4)) {
      deadline = NowNanos() + (runner == Runner::kPassing ? kPassingNanos : kDedicatedNanos);
    }
    const bool is_overdue = deadline != 0 && NowNanos() > deadline;
    std::optional<Activation> own;
    if (runner == Runner::kDedicated && !is_busy && !is_overdue && !slow.empty()) {
      own = slow.front();
      slow.erase(slow.begin());
    }
    ScheduleSlowNodes();

    {
      auto inbox = inbox_.Lock();
      if (!is_busy && inbox->news.IsEmpty()) {
        num_away_ += own ? 1 : 0;
        inbox->driven = false;
        inbox->idle_since = CoarseNanos();
        if (std::cmp_equal(num_away_, suspended_.size())) {
          inbox->idle_for =
              &(num_away_ > 0 ? inbox->idleness.input_nanos : inbox->idleness.peer_nanos);
        }
        return own;
      }
      if (!is_overdue) std::swap(news, inbox->news);
    }
    if (own) slow.push_back(*own);
    if (is_overdue) {
      Schedule([self = shared_from_this()] { self->Drive(Runner::kDedicated); });
      return std::nullopt;
    }
  }
}

void Step::Absorb(News& news) {
  if (!news.abort.ok()) Fail(std::exchange(news.abort, OkStatus()));
  stops_waiting_ |= std::exchange(news.stops_waiting, false);
  for (KernelReturn& result : news.returns) AbsorbReturn(result);
  for (const std::shared_ptr<Suspension>& suspension : news.resumed) AbsorbResumption(suspension);
  for (Parcel& parcel : news.parcels) {
    if (!status_.ok()) break;
    if (const Status status = Receive(parcel); !status.ok()) Fail(status);
  }
  news.returns.clear();
  news.resumed.clear();
  news.parcels.clear();
}

void Step::PutOffSlowNode(Activation node, int64_t cost) {
  if (arena_ == nullptr) arena_ = executable_->memory_plan_.BeginStep();
  if (cost > kLengthyCost) return RunInPool(node);
  memory_->slow.push_back(node);
}

void Step::ScheduleSlowNodes() {
  for (const Activation node : memory_->slow) RunInPool(node);
  memory_->slow.clear();
}

void Step::RunInPool(Activation node) {
  ++num_away_;
  Schedule([self = shared_from_this(), node] {
    if (self->RunSlowNode(node)) self->Drive(Runner::kDedicated);
  });
}

// Runs without the driver's role. True if this thread has it afterwards.
bool Step::RunSlowNode(Activation node) {
  KernelReturn result{
      .node = node,
      .outputs = std::vector<Token>(program_.instructions[node.instruction].num_outputs)};
  if (has_failed_.load(std::memory_order_relaxed)) {
    result.status = Cancelled("the step has failed");
  } else {
    // What a stateful node makes is seldom the step's alone.
    const OpDefinition& op = program_.instructions[node.instruction].kernel->op();
    const StepArena::Scope scope(op.is_stateful || op.waits_for_files ? nullptr : arena_.get(),
                                 node.instruction);
    if (options_.trace) result.start = TraceStart::Now();
    result.status = RunKernel(node, result.outputs.data(), result.suspension);
    if (options_.trace) result.end_nanos = UnixNanos();
  }
  return Post([&](News& news) { news.returns.push_back(std::move(result)); });
}

void Step::RunOnFileThread(Activation node) {
  ++num_away_;
  ScheduleBlocking([self = shared_from_this(), node] {
    const ScopedFilePolicy policy(self->program_.scope->files.get());
    if (self->RunSlowNode(node)) self->Drive(Runner::kPassing);
  });
}

void Step::Fail(const Status& cause) {
  if (!status_.ok()) return;
  status_ = cause;
  has_failed_.store(true, std::memory_order_relaxed);
  abandons_waits_ = true;
  memory_->slow.clear();
}

void Step::Finish() {
  News late;
  StepOutcome outcome;
  {
    auto inbox = inbox_.Lock();
    inbox->finished = true;
    inbox->idle_since = CoarseNanos();
    outcome.idleness = inbox->idleness;
    std::swap(late, inbox->news);
  }
  if (status_.ok() && !options_.early_fetches) {
    outcome.fetches.resize(program_.fetches.size());
    for (size_t i = 0; i < outcome.fetches.size(); ++i) {
      if (const Status status = TakeFetch(i, outcome.fetches[i]); !status.ok())
        Fail(Blame(program_.fetches[i], status));
    }
  }
  if (tracer_ != nullptr) outcome.stats = tracer_->Take();
  outcome.status = status_;
  if (keyed_edges_ != nullptr) keyed_edges_->End(status_);
  resources_.reset();
  if (status_.ok() && memory_->flow.IsSettled() && memory_->rendezvous.IsEmpty()) {
    auto spare = executable_->spare_.Lock();
    if (spare->size() < kMaxSpareMemories) spare->push_back(std::move(memory_));
  }
  memory_.reset();
  if (arena_ != nullptr) executable_->memory_plan_.EndStep(*arena_, status_.ok());
  OnFinished(std::move(outcome));
}

}  // namespace shoal
