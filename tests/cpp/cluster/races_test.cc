// Steps, timeouts, closes and restarts at once. Above all, these give the sanitizers work.

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "cluster/cluster_fixture.h"

namespace shoal {
namespace {

TEST_P(ClusterTest, ImpatientProducersAndConsumersMoveEachElementOnce) {
  constexpr int kEach = 60;
  const Queue queue = On(kPs0, [&] {
    return Queue::Fifo(graph_, {.capacity = 2, .dtypes = {DType::kInt32}, .shapes = {{}}});
  });
  const Output fed = ops::Placeholder(graph_, DType::kInt32, {});
  const Operation put = queue.Enqueue({fed});
  const Output take = On(kWorker1, [&] { return queue.Dequeue()[0] + 1; });
  Session session = NewSession();
  const auto insist = [](const auto& step) {
    Status status = Thrown(step);
    for (int tries = 0; tries < 20'000 && status.code() == Code::kDeadlineExceeded; ++tries)
      status = Thrown(step);
    EXPECT_TRUE(IsOk(status));
    return status.ok();
  };
  std::atomic<int> sum = 0;
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::minstd_rand random(seed);
      for (int i = 0; i < kEach; ++i) {
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
        const bool moved = insist([&] {
          if (seed % 2 == 0) {
            session.Run({}, {{fed, Tensor::Scalar(i)}}, {put}, Within(1));
          } else {
            sum += session.Run({take}, {}, {}, Within(1))[0].scalar<int>();
          }
        });
        if (!moved) return;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(sum, kEach * (kEach + 1));
  EXPECT_EQ(session.Eval(queue.Size()).scalar<int>(), 0);
}

TEST_P(ClusterTest, ARetriedStepGetsPastARegistrationThatOutlastsItsTimeout) {
  const Output size = On(kPs0, [&] {
    Output value =
        Queue::Fifo(graph_, {.capacity = 1, .dtypes = {DType::kInt32}, .shapes = {{}}}).Size();
    for (int i = 0; i < 2000; ++i) value = ops::Identity(value);
    return value;
  });
  Session session = NewSession();
  const auto step = [&] { session.Run({size}, {}, {}, Within(1)); };
  Status status = Thrown(step);
  for (int tries = 0; tries < 300 && status.code() == Code::kDeadlineExceeded; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    status = Thrown(step);
  }
  EXPECT_TRUE(IsOk(status));
}

TEST_P(ClusterTest, StepsSurviveClosesAndRestartsAtAnyMoment) {
  constexpr int kSize = 40'000;
  const Output fed = ops::Placeholder(graph_, DType::kFloat32, {});
  const Output spread = On(kPs0, [&] { return ops::Ones(graph_, {kSize}) * fed; });
  const Output moved = On(kWorker1, [&] { return spread + fed; });
  const Output result = On(kPs1, [&] { return moved + spread; });
  const Output blocked = On(kWorker1, [&] { return NewQueue(kPs1).Dequeue()[0] + 1; });
  const auto is_expected = [](const Status& status) {
    constexpr Code kCodes[] = {Code::kOk, Code::kUnavailable, Code::kAborted, Code::kCancelled,
                               Code::kDeadlineExceeded};
    return std::ranges::count(kCodes, status.code()) != 0;
  };
  const auto compute = [&](Session& session, float x, int timeout) {
    const Tensor got = session.Run({result}, {{fed, Tensor::Scalar(x)}}, {}, Within(timeout))[0];
    EXPECT_EQ(std::ranges::count(got.values<float>(), 3 * x), kSize);
  };
  std::minstd_rand random(1);
  for (int round = 0; round < 30; ++round) {
    Session sessions[] = {NewSession(0), NewSession(1)};
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        Session& session = sessions[i % 2];
        Status status;
        for (int step = 0;
             step < 10'000 && (status.ok() || status.code() == Code::kDeadlineExceeded); ++step) {
          status = Thrown([&] {
            if (i == 3) session.Eval(blocked);
            compute(session, static_cast<float>(step), step % 3);
          });
          EXPECT_TRUE(is_expected(status)) << ToString(status);
        }
      });
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    if (round % 2 == 0) {
      Server& victim = cluster_->ps[random() % 2];
      const ServerDef def = victim.def();
      victim.Stop();
      victim = Server(def);
    }
    for (Session& session : sessions) session.Close();
  }
  // The ends of the last connections may still be on their way.
  Status status = Unavailable("not tried");
  for (int tries = 0; tries < 100 && !status.ok(); ++tries) {
    Session session = NewSession();
    status = Thrown([&] { compute(session, 5, 60'000); });
  }
  EXPECT_TRUE(IsOk(status));
}

}  // namespace
}  // namespace shoal
