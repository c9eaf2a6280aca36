#include <atomic>
#include <thread>

#include "cluster/cluster_fixture.h"
#include "cluster/connection.h"

namespace shoal {

INSTANTIATE_TEST_SUITE_P(Links, ClusterTest, ::testing::Values("", "shm", "tcp"));

namespace {

Output UseAfter(const Output& update, const Output& value) {
  const Scope after = update.graph().ControlDependencies({update.op()});
  return value * 1;
}

TEST_P(ClusterTest, TensorsCrossThreeTasks) {
  const Output x = ops::Placeholder(graph_, DType::kFloat32, {2});
  const Output doubled = On(kPs0, [&] { return x * 2; });
  const Output shifted = On(kWorker1, [&] { return doubled + x; });
  Session session = NewSession();
  for (const float value : {1.0F, 5.0F}) {
    EXPECT_EQ(session.Eval(shifted, {{x, Tensor::Vector<float>({value, 0})}}).values<float>()[0],
              3 * value);
  }
  EXPECT_TRUE(
      FailsWith(Thrown([&] { session.Eval(shifted); }), Code::kInvalidArgument, "must feed"));
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          session.Eval(shifted, {{x, Tensor::Scalar(1.0F)}});
                        }),
                        Code::kInvalidArgument, "cannot feed"));
}

// So many that the orders are sent from several threads.
TEST_P(ClusterTest, StepsOnManyTasksGiveTheirValuesOrTheirOwnFailure) {
  constexpr int kTasks = 40;
  cluster_.emplace(1, kTasks);
  const Output index = ops::Placeholder(graph_, DType::kInt32, {});
  std::vector<Output> sums;
  for (int task = 0; task < kTasks; ++task) {
    const Scope scope = graph_.Device("/job:ps/task:" + std::to_string(task));
    const Output table = ops::Constant(
        graph_, task == 30 ? Tensor::Vector<int32_t>({1, 2}) : Tensor::Vector<int32_t>({1, 2, 3}));
    const Output own = ops::Gather(table, index);
    sums.push_back(task == 0 ? own : own + sums.back());
  }
  Session session = NewSession();
  const auto run = [&] {
    for (int step = 0; step < 20; ++step) {
      const std::vector<Tensor> values = session.Run(sums, {{index, Tensor::Scalar(step % 2)}});
      for (int task = 0; task < kTasks; ++task)
        EXPECT_EQ(values[task].scalar<int32_t>(), (task + 1) * (step % 2 + 1));
      const auto out_of_range = [&] { session.Run(sums, {{index, Tensor::Scalar(2)}}); };
      EXPECT_TRUE(FailsWith(Thrown(out_of_range), Code::kInvalidArgument, "/job:ps/task:30"));
    }
  };
  const std::jthread other(run);
  run();
}

TEST_P(ClusterTest, AReadOnTheVariablesTaskSeesALaterUpdateButOneThatLeftDoesNot) {
  const Variable v = NewVariable(kPs0, ops::Ones(graph_, {100'000}));
  const Output read = On(kPs0, [&] { return v.Read(); });
  const Scope after_read = graph_.ControlDependencies({read.op()});
  const Output update = v.AssignAdd(ops::Ones(graph_, {100'000}));
  const Output beside = On(kPs0, [&] { return UseAfter(update, read); });
  const Output away = On(kWorker1, [&] { return UseAfter(update, read); });
  Session session = NewSession();
  session.Run(v.initializer());
  const std::vector<Tensor> got = session.Run({beside, away});
  EXPECT_EQ(got[0].values<float>().back(), 2);
  EXPECT_EQ(got[1].values<float>().back(), 1);
}

TEST_P(ClusterTest, ARefEdgeSeesTheUpdatesThatItsConsumerIsOrderedAfter) {
  const Variable v = NewVariable(kPs0, 0);
  const Output one = On(kPs1, [&] { return ops::Constant(graph_, 0) + 1; });
  const Output first = v.AssignAdd(one);
  const Output seen = On(kWorker1, [&] { return UseAfter(first, v.handle()); });
  const Scope after_seen = graph_.ControlDependencies({seen.op()});
  const Output second = v.AssignAdd(one);
  const Output seen_again = On(kWorker1, [&] { return UseAfter(second, v.handle()); });
  Session session = NewSession();
  session.Run(v.initializer());
  for (int step = 0; step < 20; ++step) {
    const std::vector<Tensor> got = session.Run({seen, seen_again});
    EXPECT_EQ(got[0].scalar<int>(), 2 * step + 1);
    EXPECT_EQ(got[1].scalar<int>(), 2 * step + 2);
  }
}

TEST_P(ClusterTest, ConcurrentUpdatesLoseNothingAndReadsAreNeverTorn) {
  constexpr int kSize = 200'000;
  constexpr int kSteps = 25;
  const Variable v = NewVariable(kPs0, ops::Zeros(graph_, {kSize}));
  const Operation bump = v.AssignAdd(On(kWorker1, [&] { return ops::Ones(graph_, {kSize}); })).op();
  const Output value = v.value();
  Session session = NewSession();
  session.Run(v.initializer());
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int step = 0; step < kSteps; ++step) {
        const Tensor seen = session.Run({value}, {}, {bump})[0];
        EXPECT_EQ(seen.values<float>().front(), seen.values<float>().back());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(session.Eval(value).values<float>()[7], 4 * kSteps);
}

TEST_P(ClusterTest, ATensorBeyondTheCreditIsPulled) {
  const int64_t size = Connection::kCreditBytes / 4 + 1;
  const Output big = On(kPs0, [&] { return ops::Fill(Shape{size}, ops::Constant(graph_, 2.5F)); });
  const Output last = On(kWorker1, [&] { return ops::At(big, -1); });
  EXPECT_EQ(NewSession().Eval(last).scalar<float>(), 2.5F);
}

TEST_P(ClusterTest, AStepEndsWithItsFirstRealCause) {
  const Queue queue = NewQueue(kPs0);
  const Output blocked = On(kPs0, [&] { return queue.Dequeue()[0]; });
  const Output unset = NewVariable(kPs1, 1, {.name = "unset"}).value();
  const Output sum = On(kWorker1, [&] { return blocked + unset; });
  Session session = NewSession();
  for (int step = 0; step < 20; ++step) {
    const Status status = Thrown([&] { session.Eval(sum); });
    ASSERT_TRUE(FailsWith(status, Code::kFailedPrecondition, "on /job:ps/task:1"));
    EXPECT_EQ(status.node(), "unset/read");
  }
  session.Run(queue.Enqueue({7}));
  EXPECT_EQ(session.Eval(blocked).scalar<int>(), 7) << "an aborted dequeue took the element";
}

TEST_P(ClusterTest, ABlockedStepYieldsToTimeoutInterruptAndClose) {
  const Output blocked = On(kPs0, [&] { return NewQueue(kPs0).Dequeue()[0]; });
  Session session = NewSession();
  EXPECT_TRUE(FailsWith(Thrown([&] { session.Run({blocked}, {}, {}, Within(100)); }),
                        Code::kDeadlineExceeded, kPs0));
  EXPECT_TRUE(FailsWith(
      Thrown([&] { session.Run({blocked}, {}, {}, {.interrupted = [] { return true; }}); }),
      Code::kCancelled));
  std::atomic<bool> is_waiting = false;
  const std::jthread waiter([&] {
    const auto note = [&] { return !(is_waiting = true); };
    EXPECT_TRUE(FailsWith(Thrown([&] { session.Run({blocked}, {}, {}, {.interrupted = note}); }),
                          Code::kCancelled, "closed"));
    is_waiting = true;
  });
  while (!is_waiting) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  session.Close();
}

TEST_P(ClusterTest, NestedLoopsSpanTasks) {
  const Output limit = ops::Placeholder(graph_, DType::kInt32, {});
  const Output zero = ops::Constant(graph_, 0);
  const auto inner = [&](const Output& count, const Output& total) {
    return WhileLoop([&](const Outputs& v) { return ops::Less(v[0], count); },
                     [&](const Outputs& v) {
                       return Outputs{v[0] + 1, On(kPs1, [&] { return v[1] + v[0] * limit; })};
                     },
                     {zero, total})[1];
  };
  const Output total =
      WhileLoop([&](const Outputs& v) { return ops::Less(v[0], limit); },
                [&](const Outputs& v) {
                  return Outputs{v[0] + 1, On(kWorker1, [&] { return inner(v[0], v[1]); })};
                },
                {zero, zero})[1];
  Session session = NewSession();
  for (const int n : {0, 1, 12}) {
    EXPECT_EQ(session.Eval(total, {{limit, Tensor::Scalar(n)}}).scalar<int>(),
              n * n * (n - 1) * (n - 2) / 6);
  }
}

TEST_P(ClusterTest, AnEndlessLoopYieldsToItsTimeout) {
  Session session = NewSession();
  for (const char* task : {kWorker0, kPs0}) {
    const Output never =
        WhileLoop([&](const Outputs& v) { return ops::Equal(v[0], v[0]); },
                  [&](const Outputs& v) { return Outputs{On(task, [&] { return v[0] + 0; })}; },
                  {ops::Constant(graph_, 0)})[0];
    EXPECT_TRUE(FailsWith(Thrown([&] { session.Run({never}, {}, {}, Within(100)); }),
                          Code::kDeadlineExceeded));
  }
}

TEST_P(ClusterTest, ALoopsLeaderCannotRunFarAheadOfATaskThatOnlyListens) {
  const Queue gate = NewQueue(kPs0);
  const Variable progress = NewVariable(kWorker0, 0);
  const auto body = [&](const Outputs& v) {
    const Output next = v[0] + 1;
    const Output blocked = On(kPs0, [&] { return gate.Dequeue()[0] + v[1]; });
    return Outputs{ops::After({progress.Assign(next).op()}, next), blocked};
  };
  const Output held = On(kPs0, [&] {
    return WhileLoop(
        [&](const Outputs& v) { return On(kWorker0, [&] { return ops::Less(v[0], 1'000'000); }); },
        body, {ops::Constant(graph_, 0), ops::Constant(graph_, 0)},
        {.loop = {.parallel_iterations = 4}})[1];
  });
  Session session = NewSession();
  session.Run(progress.initializer());
  EXPECT_TRUE(FailsWith(Thrown([&] { session.Run({held}, {}, {}, Within(200)); }),
                        Code::kDeadlineExceeded));
  EXPECT_LE(session.Eval(progress).scalar<int>(), 8);
}

TEST_P(ClusterTest, AnUntakenBranchCannotBeFetched) {
  const Output flag = ops::Placeholder(graph_, DType::kBool, {});
  const Operation branch = On(kPs0, [&] {
    return graph_.AddOp("Switch", {ops::Constant(graph_, 3), flag});
  });
  const Output taken = On(kWorker1, [&] { return ops::Identity(branch.output(1), "taken"); });
  Session session = NewSession();
  EXPECT_EQ(session.Eval(taken, {{flag, Tensor::Scalar(true)}}).scalar<int>(), 3);
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          session.Eval(taken, {{flag, Tensor::Scalar(false)}});
                        }),
                        Code::kInvalidArgument, "'taken'"));
  session.Run(taken.op(), {{flag, Tensor::Scalar(false)}});
}

TEST_P(ClusterTest, APartialRunRefusesABadStageAndGoesOn) {
  const Output a = ops::Placeholder(graph_, DType::kInt32, {}, "a");
  const Output b = ops::Placeholder(graph_, DType::kInt32, {}, "b");
  const Output early = On(kPs0, [&] { return a + 1; });
  const Output late = On(kWorker1, [&] { return early * b; });
  Session session = NewSession();
  const PartialRun run = session.StartPartialRun({early, late}, {a, b});
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          run.Run({late}, {{a, Tensor::Scalar(2)}});
                        }),
                        Code::kInvalidArgument, "before 'b'"));
  EXPECT_EQ(run.Run({early}, {{a, Tensor::Scalar(2)}})[0].scalar<int>(), 3);
  EXPECT_TRUE(FailsWith(Thrown([&] { run.Run({early}); }), Code::kInvalidArgument, "already"));
  EXPECT_EQ(run.Run({late}, {{b, Tensor::Scalar(5)}})[0].scalar<int>(), 15);
  EXPECT_TRUE(FailsWith(Thrown([&] { run.Run({late}); }), Code::kInvalidArgument, "ended"));
}

}  // namespace
}  // namespace shoal
