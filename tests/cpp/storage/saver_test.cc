#include "io/records.h"
#include "shoal/shoal.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using Saving = InScratchDirectory;

TEST_F(Saving, RestoresIntoAnotherPartitionAndInPart) {
  const LocalCluster cluster(1, 2);
  const Graph graph;
  Scope on_ps = graph.Device(ReplicaDeviceSetter({.ps_tasks = 2}));
  const PartitionedVariable table(graph, {9, 4}, initializers::RandomUniform(-1, 1),
                                  FixedSizePartitioner(4), {.name = "table"});
  const Variable step(graph, 7, {.name = "step", .use_resource = true});
  on_ps.Exit();
  Saver saver(graph, {.retention = {.max_to_keep = 2}});
  Session session(graph, cluster.workers[0].target());
  session.Run(GlobalVariablesInitializer(graph));
  const std::string run = directory + "/new/run";
  for (int i = 1; i <= 3; ++i) saver.Save(session, run + "/model", i);

  const std::string latest = run + "/model-3";
  EXPECT_EQ(LatestCheckpoint(run), latest);
  EXPECT_EQ(ReadCheckpointState(run)->all, (std::vector{run + "/model-2", latest}));
  EXPECT_FALSE(CheckpointExists(run + "/model-1"));
  EXPECT_TRUE(std::filesystem::exists(latest + ".data-00001-of-00002"));
  const CheckpointReader reader(latest);
  EXPECT_EQ(reader.List().at(1).num_slices, 4);
  EXPECT_TRUE(Identical(reader.Read("table"), session.Eval(table)));

  const Graph other;
  const PartitionedVariable columns(other, {9, 4}, initializers::Zeros(),
                                    FixedSizePartitioner(3, 1), {.name = "table"});
  Session local(other);
  Saver(other).Restore(local, latest);
  EXPECT_TRUE(Identical(local.Eval(columns), reader.Read("table")));

  const Variable renamed(other, -1);
  Saver(other, {{"step", renamed}}).Restore(local, latest);
  EXPECT_EQ(local.Eval(renamed).scalar<int>(), 7);
  EXPECT_TRUE(
      FailsWith(Thrown([&] { Saver(other).Restore(local, latest); }), Code::kNotFound, "Variable"));
}

TEST_F(Saving, AnIdKeepsItsRowInAnotherNumberOfShards) {
  const auto make_table = [](const Graph& graph, int shards) {
    return PartitionedVariable(graph, {7, 2}, initializers::RandomUniform(-1, 1),
                               FixedSizePartitioner(shards), {.name = "table"});
  };
  const auto all_rows = [](const PartitionedVariable& table) {
    return EmbeddingLookup(table, ops::Constant(table.parts()[0].graph(), {0, 1, 2, 3, 4, 5, 6}));
  };
  const Graph first;
  const PartitionedVariable halves = make_table(first, 2);
  Saver saver(first);
  Session saving(first);
  saving.Run(GlobalVariablesInitializer(first));
  const std::string unrecorded = saver.Save(saving, prefix, 0);
  const Tensor rows = saving.Eval(all_rows(halves));
  saver.Save(saving, prefix);
  EXPECT_EQ(CheckpointReader(prefix).List().at(0).mod_shards, 2);

  const Graph second;
  const Output restored = all_rows(make_table(second, 3));
  Session restoring(second);
  Saver(second).Restore(restoring, prefix);
  EXPECT_TRUE(Identical(restoring.Eval(restored), rows));
  EXPECT_TRUE(FailsWith(Thrown([&] { Saver(second).Restore(restoring, unrecorded); }),
                        Code::kInvalidArgument, "--mod table"));

  RecordRowOrder(unrecorded, "table");
  const Graph third;
  const PartitionedVariable quarters = make_table(third, 4);
  for (const Variable& part : quarters.parts()) InitializeFromCheckpoint(unrecorded, part);
  const Output started = all_rows(quarters);
  Session starting(third);
  starting.Run(GlobalVariablesInitializer(third));
  EXPECT_TRUE(Identical(starting.Eval(started), rows));
}

TEST_F(Saving, SummaryWritersNeverShareAFile) {
  const SummaryWriter first(directory);
  const SummaryWriter second(directory);
  EXPECT_LT(first.path(), second.path());
  first.AddScalar("loss", 0.5, 3);
  first.AddGraph({{{.name = "nothing", .op = "NoOp"}}});
  first.Sync();
  EXPECT_TRUE(FailsWith(Thrown([&] { first.AddSummary("\xff", 4); }), Code::kInvalidArgument));

  RecordReader records(OpenInputStream(first.path()).ValueOrThrow());
  for (const char* text : {"brain.Event:2", "loss", "nothing"}) {
    EXPECT_NE(records.Next().ValueOrThrow().value().find(text), std::string::npos) << text;
  }
  EXPECT_FALSE(records.Next().ValueOrThrow());
}

}  // namespace
}  // namespace shoal
