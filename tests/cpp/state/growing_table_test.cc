#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "shoal/shoal.h"
#include "state/growing/row_map.h"

namespace shoal {
namespace {

TEST(RowMap, FindsEveryKeyWhileItsIndexSplitsAndMerges) {
  std::mt19937_64 random(1);
  RowMap map(0);
  const size_t empty_bytes = map.bytes();
  std::vector<int64_t> keys = {INT64_MIN, -1, 0, INT64_MAX};
  while (keys.size() < 60'000) keys.push_back(static_cast<int64_t>(random()));
  ASSERT_TRUE(map.Reserve(std::ssize(keys), "table").ok());
  for (const int64_t key : keys) map.Insert(key);
  std::shuffle(keys.begin(), keys.end(), random);
  std::vector<int64_t> rows(keys.size());
  for (size_t left = keys.size(); left > 0;) {
    for (const size_t end = left * 2 / 5; left > end;) map.Erase(map.Find(keys[--left]));
    map.Trim();
    map.FindAll(keys, 0, rows.data());
    for (size_t i = 0; i < keys.size(); ++i) {
      ASSERT_EQ(rows[i] != RowMap::kNoRow, i < left);
      ASSERT_TRUE(i >= left || map[rows[i]].key == keys[i]);
    }
  }
  EXPECT_EQ(map.bytes(), empty_bytes);
}

// Every gradient is 1, so a row's value follows from its count if its slot was in step with it.
class GrowingTableInUse : public testing::Test {
 protected:
  static constexpr int kWorkers = 4;
  static constexpr int kSteps = 30;
  static constexpr int64_t kKeysInStep = 600;

  struct Model {
    explicit Model(EmbeddingVariableOptions options) : table(graph, 4, Zeroed(options)) {
      train = AdagradOptimizer(1.0, {.initial_accumulator_value = 1})
                  .Minimize(ops::Sum(EmbeddingLookup(table, ids)));
      session.Run(GlobalVariablesInitializer(graph));
    }
    static EmbeddingVariableOptions Zeroed(EmbeddingVariableOptions options) {
      options.initializer = initializers::Zeros();
      return options;
    }

    // The count of each key that has a row, after checking that its value is that count's.
    std::map<int64_t, int64_t> CheckedCounts() {
      const EmbeddingVariable::Contents all = table.Export();
      const std::vector<Tensor> got = session.Run({all.keys, all.values, all.usage.counts});
      std::map<int64_t, int64_t> counts;
      for (int64_t i = 0; i < got[0].size(); ++i) {
        const int64_t count = got[2].data<int64_t>()[i];
        double expected = 0;
        for (int64_t step = 1; step <= count; ++step) expected -= 1 / std::sqrt(1.0 + step);
        EXPECT_NEAR(got[1].data<float>()[4 * i], expected, 1e-3);
        counts[got[0].data<int64_t>()[i]] = count;
      }
      return counts;
    }

    const Graph graph;
    const EmbeddingVariable table;
    const Output ids = ops::Placeholder(graph, DType::kInt64, {kUnknownDim});
    Operation train;
    Session session{graph};
  };

  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // Every worker updates the same keys, and `meanwhile` runs until they are done.
  static void Train(Model& model, const std::function<void()>& meanwhile) {
    std::atomic<int> running = kWorkers;
    std::vector<std::jthread> workers(kWorkers);
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        std::vector<int64_t> keys(kKeysInStep);
        for (int64_t step = 0; step < kSteps; ++step) {
          std::iota(keys.begin(), keys.end(), (step - kSteps / 2) * kKeysInStep);
          model.session.Run(model.train, {{model.ids, Tensor::Vector<int64_t>(keys)}});
        }
        --running;
      });
    }
    do meanwhile();
    while (running > 0);
  }

  const std::string folder_ = testing::TempDir() + "growing_" + std::to_string(getpid());
};

TEST_F(GrowingTableInUse, DeltasThatAreSavedDuringUpdatesRestoreWholeRowsInOtherShards) {
  Model model({.num_shards = 2});
  Saver saver(model.graph, SaverOptions{.incremental = true});
  saver.Save(model.session, folder_ + "/model");
  std::string meanwhile;
  Train(model, [&] {
    const std::string delta = saver.SaveDelta(model.session);
    if (meanwhile.empty() || delta.ends_with("-3")) meanwhile = delta;
  });
  const std::string last = saver.SaveDelta(model.session);

  Model copy({.num_shards = 3});
  Saver restorer(copy.graph);
  restorer.Restore(copy.session, meanwhile);
  copy.CheckedCounts();
  restorer.Restore(copy.session, last);
  const std::map<int64_t, int64_t> counts = copy.CheckedCounts();
  EXPECT_EQ(counts.size(), kSteps * kKeysInStep);
  for (const auto& [key, count] : counts) ASSERT_EQ(count, kWorkers) << key;
}

TEST_F(GrowingTableInUse, EvictionDuringUpdatesLeavesWholeRows) {
  Model model({.max_bytes = 1 << 18});
  Train(model, [&] { model.CheckedCounts(); });
  model.session.Eval(model.table.Evict());
  const size_t rows = model.CheckedCounts().size();
  EXPECT_GT(rows, 0U);
  EXPECT_LT(rows * (24 + 32), 1U << 18);
}

}  // namespace
}  // namespace shoal
