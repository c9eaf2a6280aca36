#include "targets.h"

#include <gtest/gtest.h>

#include <random>

#include "wire/encoding.h"

namespace shoal::fuzz {
namespace {

class EachTarget : public ::testing::TestWithParam<const Target*> {};

// Otherwise a change of format would leave a fuzzer knocking on the first check, unnoticed.
TEST_P(EachTarget, AcceptsItsSeeds) {
  const std::vector<std::string> seeds = GetParam()->seeds();
  ASSERT_FALSE(seeds.empty());
  for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(GetParam()->run(seeds[i])) << "seed " << i;
}

TEST_P(EachTarget, RefusesSomeDamagedSeedsAndSurvivesAll) {
  std::minstd_rand random(1);
  int num_refused = 0;
  for (const std::string& seed : GetParam()->seeds()) {
    for (int trial = 0; trial < 20; ++trial) {
      std::string damaged = seed;
      damaged[random() % damaged.size()] ^= static_cast<char>(1 << random() % 8);
      num_refused += GetParam()->run(damaged) ? 0 : 1;
    }
  }
  EXPECT_GT(num_refused, 0);
}

INSTANTIATE_TEST_SUITE_P(All, EachTarget, ::testing::ValuesIn(kTargets),
                         [](const auto& each) { return std::string(each.param->name); });

TEST(Graphs, ThoseWithFileOpsAreLeftOut) {
  for (const char* op : {"ReadFile", "MatchingFiles", "SaveV2", "RestoreV2", "MergeV2Checkpoints",
                         "PrintV2", "TextLineDataset", "CSVDataset"}) {
    EXPECT_TRUE(MentionsFileOp(*EncodeGraphDef({{{.name = "node", .op = op}}}))) << op;
  }
}

}  // namespace
}  // namespace shoal::fuzz
