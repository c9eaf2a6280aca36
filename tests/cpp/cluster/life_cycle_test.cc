#include <future>

#include "client/remote_channel.h"
#include "client/wait.h"
#include "cluster/cluster_fixture.h"

namespace shoal {
namespace {

TEST_P(ClusterTest, OnlyTheTasksThatAStepNeedsMustBeUp) {
  const ServerDef absent = cluster_->ps[1].def();
  cluster_->ps[1].Stop();
  const Output here = On(kPs0, [&] { return ops::Constant(graph_, 1); });
  const Output there = On(kPs1, [&] { return ops::Constant(graph_, 2); });
  Session session = NewSession();
  EXPECT_EQ(session.Eval(here).scalar<int>(), 1);
  EXPECT_TRUE(FailsWith(Thrown([&] { session.Run({there}, {}, {}, Within(100)); }),
                        Code::kDeadlineExceeded, kPs1));
  std::future<Tensor> waiting = std::async(std::launch::async, [&] { return session.Eval(there); });
  const Server late(absent);
  EXPECT_EQ(waiting.get().scalar<int>(), 2);
}

TEST_P(ClusterTest, AStoppedTaskIsUnavailableAndARestartedOneAbortsOldSessions) {
  const Queue queue = NewQueue(kPs0);
  const Output blocked = On(kWorker1, [&] { return queue.Dequeue()[0] + 1; });
  const Output size = queue.Size();
  Session old = NewSession();
  EXPECT_EQ(old.Eval(size).scalar<int>(), 0);
  const auto stop = [&] {
    cluster_->ps[0].Stop();
    return false;
  };
  EXPECT_TRUE(FailsWith(Thrown([&] { old.Run({blocked}, {}, {}, {.interrupted = stop}); }),
                        Code::kUnavailable, kPs0));
  EXPECT_TRUE(FailsWith(Thrown([&] { old.Eval(size); }), Code::kUnavailable, kPs0));

  const Server restarted(cluster_->ps[0].def());
  Status status = Thrown([&] { old.Eval(size); });
  // The old connection's end may still be on its way.
  for (int tries = 0; tries < 1000 && status.code() == Code::kUnavailable; ++tries)
    status = Thrown([&] { old.Eval(size); });
  EXPECT_TRUE(FailsWith(status, Code::kAborted, "restarted"));
  Session fresh = NewSession();
  fresh.Run(queue.Enqueue({4}));
  EXPECT_EQ(fresh.Eval(blocked).scalar<int>(), 5);
}

TEST_P(ClusterTest, AWrongTaskAtAnAddressIsNamed) {
  ClusterSpec swapped = {{"worker", {"127.0.0.1:0"}}};
  swapped.SetTask("ps", 0, *cluster_->ps[1].def().cluster.FindAddress("ps", 1));
  const Server confused(swapped, "worker", 0);
  const Output there = On(kPs0, [&] { return ops::Constant(graph_, 2); });
  EXPECT_TRUE(FailsWith(Thrown([&] { Session(graph_, confused.target()).Eval(there); }),
                        Code::kFailedPrecondition, kPs1));
}

TEST_P(ClusterTest, ResetClearsVariablesUnderOpenSessionsAndIsolationHidesThem) {
  const Variable v = NewVariable(kPs0, 3);
  const Output value = v.value();
  Session own = NewSession(0);
  Session other = NewSession(1);
  own.Run(v.initializer());
  EXPECT_EQ(other.Eval(value).scalar<int>(), 3);
  EXPECT_TRUE(FailsWith(Thrown([&] { NewSession(1, {.isolate_session_state = true}).Eval(value); }),
                        Code::kFailedPrecondition));
  Session::Reset(cluster_->workers[0].target());
  EXPECT_TRUE(FailsWith(Thrown([&] { own.Eval(value); }), Code::kAborted));
  EXPECT_TRUE(
      FailsWith(Thrown([&] { other.Eval(value); }), Code::kFailedPrecondition, "uninitialized"));
  other.Run(v.initializer());
  EXPECT_EQ(NewSession(0).Eval(value).scalar<int>(), 3);
}

TEST_P(ClusterTest, DeviceFiltersHideTasks) {
  EXPECT_EQ(NewSession().ListDevices().size(), 4U);
  const std::vector<DeviceInfo> devices = NewSession(1, {.device_filters = {kPs1}}).ListDevices();
  ASSERT_EQ(devices.size(), 2U);
  EXPECT_EQ(devices[1].name, "/job:ps/replica:0/task:1/device:CPU:0");
}

TEST_P(ClusterTest, AMasterSurvivesAClientsNonsense) {
  using Kind = ClientRequest::Kind;
  const auto channel =
      NewRemoteChannel(*cluster_->workers[0].def().cluster.FindAddress("worker", 0),
                       ClientOptions::FromEnvironment());
  const InterruptCheck never;
  Deadline deadline(never);
  const auto ask = [&](ClientRequest request) {
    return Await(*channel, std::move(request), deadline).status;
  };
  EXPECT_TRUE(FailsWith(ask({.kind = Kind::kRun}), Code::kInvalidArgument, "not open"));
  ASSERT_TRUE(IsOk(ask({.kind = Kind::kOpen})));
  EXPECT_TRUE(
      FailsWith(ask({.kind = Kind::kRun, .handle = 9}), Code::kInvalidArgument, "no such plan"));
  EXPECT_TRUE(FailsWith(ask({.kind = Kind::kPrepare, .signature = {.fetches = {{5, -1}}}}),
                        Code::kNotFound));
  EXPECT_TRUE(FailsWith(ask({.kind = Kind::kExtend, .nodes = {{"x", "Teleport"}}}), Code::kNotFound,
                        "Teleport"));
  EXPECT_TRUE(FailsWith(ask({.kind = static_cast<Kind>(99)}), Code::kInvalidArgument));
  EXPECT_TRUE(IsOk(ask({.kind = Kind::kListDevices})));
}

}  // namespace
}  // namespace shoal
