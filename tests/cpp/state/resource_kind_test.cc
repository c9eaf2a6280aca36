// A kind of resource that the engine has never heard of.

#include <future>
#include <map>
#include <numeric>

#include "base/buffer_pool.h"
#include "cluster/worker/worker.h"
#include "kernel/saveable.h"
#include "ops/builtin_ops.h"
#include "ops/support/handle_kernel.h"
#include "server/task_report.h"
#include "shoal/checkpoint.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

// The squares of 0, 1, 2 and so on, in memory of its own.
class Squares final : public Resource {
 public:
  Status GrowTo(int64_t count) {
    auto state = state_.Lock();
    SHOAL_RETURN_IF_ERROR(state->charge.Resize(count * sizeof(int64_t), "squares"));
    for (int64_t i = std::ssize(state->values); i < count; ++i) state->values.push_back(i * i);
    return OkStatus();
  }

  Facts Describe() const override { return {{"count", std::ssize(state_.Lock()->values)}}; }
  size_t bytes() const override { return state_.Lock()->charge.bytes(); }
  Result<std::unique_ptr<Saveable>> Save() override {
    return std::unique_ptr<Saveable>(std::make_unique<Reader>(*this));
  }

 private:
  struct State {
    std::vector<int64_t> values;
    MemoryCharge charge;
  };

  // Gives a hundred roots, then their squares, and so on.
  class Reader final : public Saveable {
   public:
    explicit Reader(const Squares& squares)
        : squares_(squares), count_(std::ssize(squares.state_.Lock()->values)) {}

    std::vector<std::string> suffixes() const override { return {"-roots", "-squares"}; }
    Result<std::optional<Piece>> Next() override {
      const int tensor = calls_ % 2;
      const int64_t first = calls_++ / 2 * 100;
      if (first >= count_) return std::optional<Piece>();
      std::vector<int64_t> values(std::min<int64_t>(100, count_ - first));
      std::iota(values.begin(), values.end(), first);
      for (int64_t& value : values) {
        if (tensor == 1) value = squares_.state_.Lock()->values[value];
      }
      return std::optional(Piece{tensor, {count_}, first, Tensor::Vector<int64_t>(values)});
    }

   private:
    const Squares& squares_;
    const int64_t count_;
    int calls_ = 0;
  };

  Guarded<State> state_;
};

class SquaresHandle final : public HandleKernel {
 public:
  explicit SquaresHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    return node.scope->shared->FindOrCreate({"", "squares", node.name},
                                            [] { return std::make_shared<Squares>(); });
  }
};

OpRegistry OpsWithSquares() {
  OpRegistry ops;
  DefineBuiltinOps(ops);
  ops.Define("Squares", "").Stateful().Out("handle", DType::kResource).Cpu<SquaresHandle>();
  ops.Define("GrowSquares", "")
      .Stateful()
      .In("handle", DType::kResource)
      .Attr("count", AttrKind::kInt)
      .Cpu([](KernelContext& context) {
        SHOAL_ASSIGN_OR_RETURN(Squares * squares, context.InputResource<Squares>(0));
        return squares->GrowTo(context.attrs()["count"].AsInt());
      });
  return ops;
}

// A step that has no other task.
class LoneStep final : public Step {
 public:
  explicit LoneStep(std::shared_ptr<Executable> executable) : Step(std::move(executable), {}) {}

  std::promise<Status> ended;

 private:
  bool TakeCredit(uint32_t /*peer*/, const Tensor& /*tensor*/) override { return true; }
  void Ship(uint32_t /*peer*/, Parcel /*parcel*/) override {}
  void Flush() override {}
  void OnFinished(StepOutcome outcome) override { ended.set_value(outcome.status); }
};

class NewKindOfResource : public InScratchDirectory {
 protected:
  // Runs the nodes, beside one that gives the handle "mine".
  Status Run(std::vector<NodeDef> nodes) {
    nodes.push_back({"mine", "Squares"});
    ImportedGraph graph(ops_);
    SHOAL_RETURN_IF_ERROR(graph.Extend(std::move(nodes)));
    const auto session = worker->OpenSession(++sessions_, false, nullptr, {}, {});
    SHOAL_ASSIGN_OR_RETURN(auto executable, session->Compile(std::move(graph.dataflow()), 0));
    const auto step = std::make_shared<LoneStep>(std::move(executable));
    step->Start({}, Runner::kDedicated);
    return step->ended.get_future().get();
  }
  Status Grow(int64_t count) {
    return Run({{"grow", "GrowSquares", {"mine"}, "", {{"count", count}}}});
  }
  static NodeDef Text(std::string name, Tensor value) {
    return {std::move(name), "Const", {}, "", {{"dtype", DType::kString}, {"value", value}}};
  }

 private:
  // Never destroyed, as a pool thread may be the last to let go of a step.
  static inline const OpRegistry& ops_ = *new OpRegistry(OpsWithSquares());
  const PeerIdentity self_ = {"/job:ps/task:0", 1};
  uint64_t sessions_ = 0;

 protected:
  const std::shared_ptr<Worker> worker = std::make_shared<Worker>(
      TaskIdentity{{}, "ps", 0, self_, "/job:ps/replica:0/task:0/device:CPU:0"}, SessionRules(),
      ops_, std::make_shared<Peers>(self_, DialOptions(), std::weak_ptr<Connection::Handler>()));
};

TEST_F(NewKindOfResource, ShowsInTheStatus) {
  ASSERT_TRUE(IsOk(Grow(250)));
  const std::string report = ReportOn(*worker);
  EXPECT_NE(
      report.find(R"("resources":[{"kind":"squares","name":"mine","bytes":2000,"count":250}])"),
      std::string::npos)
      << report;
}

TEST_F(NewKindOfResource, CountsAgainstTheLimit) {
  const auto in_use = [] { return HeldBufferBytes() - IdleBufferBytes(); };
  const size_t before = in_use();
  ASSERT_TRUE(IsOk(Grow(100'000)));
  EXPECT_GE(in_use(), before + 800'000);
  // Not the limit itself, since each thread reports its small blocks late.
  const auto too_many = static_cast<int64_t>(2 * MemoryLimit::OfProcess().bytes / sizeof(int64_t));
  EXPECT_TRUE(FailsWith(Grow(too_many), Code::kResourceExhausted, "squares"));
  worker->Stop(Cancelled("the test is over"));
  EXPECT_LT(in_use(), before + 800'000);
}

TEST_F(NewKindOfResource, CanBeSaved) {
  ASSERT_TRUE(IsOk(Grow(250)));
  ASSERT_TRUE(IsOk(Run({Text("prefix", Tensor::Scalar(prefix)),
                        Text("names", Tensor::Vector<std::string>({"table"})),
                        Text("slices", Tensor::Vector<std::string>({""})),
                        {"save",
                         "SaveV2",
                         {"prefix", "names", "slices", "mine"},
                         "",
                         {{"dtypes", std::vector{DType::kResource}}}}})));
  const CheckpointReader saved(prefix);
  const Tensor roots = saved.Read("table-roots");
  const Tensor squares = saved.Read("table-squares");
  ASSERT_EQ(roots.size(), 250);
  ASSERT_EQ(squares.size(), 250);
  for (int64_t i = 0; i < 250; ++i) {
    EXPECT_EQ(roots.values<int64_t>()[i], i);
    EXPECT_EQ(squares.values<int64_t>()[i], i * i);
  }
}

}  // namespace
}  // namespace shoal
