// The loops over embeddings' rows and pixels' channels against plain ones, on every target.

#include "simd/rows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "simd/pooling.h"

namespace shoal::simd {
namespace {

class RowLoopsTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (GetParam() > BestTarget()) GTEST_SKIP() << "This processor lacks the target.";
  }

  std::vector<float> Numbers(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random_() % 19) / 7 - 1;
    return values;
  }

  // Bag 2 is empty.
  const std::vector<int32_t> rows_ = {4, 0, 4, 2, 1, 3, 3};
  const std::vector<int32_t> bags_ = {0, 0, 0, 1, 3, 3, 4};
  const std::vector<float> counts_ = {3, 1, 0, 2, 1};
  const BagEntries entries_ = {rows_.data(), bags_.data(), 7};

 private:
  std::mt19937 random_{1};
};

TEST_P(RowLoopsTest, PoolsBagsIntoSomeColumns) {
  for (int64_t width = 1; width <= 70; ++width) {
    const int64_t stride = width + 3;
    const std::vector<float> table = Numbers(5 * width);
    std::vector<float> found = Numbers(5 * stride);
    std::vector<float> expected = found;
    for (int bag = 0; bag < 5; ++bag) {
      for (int64_t j = 0; j < width; ++j) {
        float sum = 0;
        for (int i = 0; i < 7; ++i) sum += bags_[i] == bag ? table[rows_[i] * width + j] : 0;
        expected[bag * stride + j] = sum / std::max(counts_[bag], 1.0F);
      }
    }
    PoolRows(table.data(), entries_, 0, 5, Divisor::kCount, {found.data(), width, stride},
             GetParam());
    ASSERT_EQ(found, expected) << width;
  }
}

TEST_P(RowLoopsTest, SumsSingleNumbersAndKeepsTheSignOfZero) {
  const std::vector<float> table = {1, 2, -0.0F, 8, 16};
  std::vector<float> found(10, 7);
  PoolRows(table.data(), entries_, 0, 5, Divisor::kNone, {found.data(), 1, 2}, GetParam());
  EXPECT_EQ(found, (std::vector<float>{33, 7, 0, 7, 0, 7, 10, 7, 8, 7}));
  EXPECT_TRUE(std::signbit(found[2]));
  EXPECT_FALSE(std::signbit(found[4]));
}

TEST_P(RowLoopsTest, SpreadsBagsOverTheirRows) {
  for (int64_t width = 1; width <= 70; ++width) {
    const int64_t stride = width + 3;
    const std::vector<float> totals = Numbers(5 * stride);
    std::vector<float> found = Numbers(5 * width);
    std::vector<float> expected = found;
    for (int i = 0; i < 7; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        expected[rows_[i] * width + j] += totals[bags_[i] * stride + j] / counts_[bags_[i]];
      }
    }
    SpreadRows({totals.data(), width, stride}, entries_, counts_.data(), found.data(), GetParam());
    ASSERT_EQ(found, expected) << width;
  }
}

TEST_P(RowLoopsTest, MovesThroughTheFirstGreatestPixel) {
  for (int64_t channels = 1; channels <= 40; ++channels) {
    const PixelWindow window = {channels, 2, 3, 4 * channels, channels};
    const std::vector<float> images = Numbers(8 * channels);
    const std::vector<float> pixel = Numbers(channels);
    const std::vector<float> others = Numbers(8 * channels);
    std::vector<float> backward = others;
    std::vector<float> forward(channels);
    FindGreatestMover(DType::kFloat32, PoolDirection::kBackward, GetParam())(
        window, images.data(), pixel.data(), backward.data());
    FindGreatestMover(DType::kFloat32, PoolDirection::kForward, GetParam())(
        window, images.data(), others.data(), forward.data());

    std::vector<float> expected = others;
    for (int64_t c = 0; c < channels; ++c) {
      int64_t best = channels + c;
      for (const int64_t at : {2, 3, 5, 6, 7}) {
        if (images[at * channels + c] > images[best]) best = at * channels + c;
      }
      expected[best] += pixel[c];
      ASSERT_EQ(forward[c], others[best]) << channels;
    }
    ASSERT_EQ(backward, expected) << channels;
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, RowLoopsTest,
                         testing::Values(Target::kBaseline, Target::kAvx2, Target::kAvx512));

}  // namespace
}  // namespace shoal::simd
