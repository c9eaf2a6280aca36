#include "exec/memory_plan.h"

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "base/buffer_pool.h"
#include "shoal/tensor.h"

namespace shoal {
namespace {

constexpr int64_t kMiB = 1 << 20;

int64_t BytesInUse() { return static_cast<int64_t>(HeldBufferBytes() - IdleBufferBytes()); }

// A step in which `make(node, bytes)` gives a tensor that is filled with the node's number.
using Maker = std::function<Tensor(uint32_t, int64_t)>;
void RunStep(MemoryPlan& plan, const std::function<void(const Maker&)>& body) {
  const std::shared_ptr<StepArena> arena = plan.BeginStep();
  body([&](uint32_t node, int64_t bytes) {
    const StepArena::Scope scope(arena.get(), node);
    Tensor tensor(DType::kUInt8, {bytes});
    std::memset(tensor.mutable_raw(), static_cast<int>(node), tensor.byte_size());
    return tensor;
  });
  plan.EndStep(*arena, /*has_succeeded=*/true);
}

bool IsIntact(const Tensor& tensor, uint32_t node) {
  const std::span<const uint8_t> bytes = tensor.values<uint8_t>();
  for (size_t i = 0; i < bytes.size(); i += 61) {
    if (bytes[i] != node) return false;
  }
  return bytes.back() == node;
}

// Each tensor is held only until the next has been made.
void RunChain(MemoryPlan& plan, int64_t unit) {
  RunStep(plan, [&](const Maker& make) {
    Tensor last;
    for (uint32_t node = 1; node <= 8; ++node) last = make(node, node * unit);
  });
}

TEST(MemoryPlan, TensorsOfAllSizesShareOneBlock) {
  ReleaseIdleBuffers();
  MemoryPlan plan;
  RunChain(plan, kMiB);
  EXPECT_GE(IdleBufferBytes(), 36 * kMiB);
  for (int step = 0; step < 4; ++step) RunChain(plan, kMiB);
  // The last two take 15 MiB, and the pool rounds that up.
  EXPECT_LE(IdleBufferBytes(), 17 * kMiB);
  const int64_t before = BytesInUse();
  RunStep(plan, [&](const Maker& make) {
    const Tensor first = make(1, kMiB);
    EXPECT_GE(BytesInUse() - before, 15 * kMiB);
  });
  EXPECT_LT(BytesInUse() - before, kMiB);
}

TEST(MemoryPlan, ALayoutThatHasGrownTooLargeIsForgotten) {
  MemoryPlan plan;
  for (int step = 0; step < 3; ++step) RunChain(plan, 2 * kMiB);
  for (int step = 0; step < 70; ++step) RunChain(plan, kMiB / 4);
  const int64_t before = BytesInUse();
  RunStep(plan, [&](const Maker& make) {
    const Tensor first = make(1, kMiB / 4);
    EXPECT_LT(BytesInUse() - before, 5 * kMiB);
  });
}

TEST(MemoryPlan, ATensorThatOutlivesItsStepKeepsOnlyItsOwnMemory) {
  MemoryPlan plan;
  const int64_t before = BytesInUse();
  std::vector<Tensor> kept;
  for (int step = 0; step < 8; ++step) {
    RunStep(plan, [&](const Maker& make) {
      const Tensor large = make(1, 32 * kMiB);
      const Tensor small = make(2, kMiB);
      if (step >= 4) kept.push_back(small);
    });
  }
  EXPECT_LT(BytesInUse() - before, 10 * kMiB);
  for (const Tensor& tensor : kept) EXPECT_TRUE(IsIntact(tensor, 2));
  kept.clear();
  EXPECT_LT(std::abs(BytesInUse() - before), kMiB);
}

TEST(MemoryPlan, AStepKeepsOnlyWhatItUsesWhenMemoryIsShort) {
  MemoryPlan plan;
  for (int step = 0; step < 3; ++step) RunChain(plan, kMiB);
  const int64_t before = BytesInUse();
  RunStep(plan, [&](const Maker& make) {
    const Tensor first = make(1, kMiB);
    ASSERT_GE(BytesInUse() - before, 15 * kMiB);
    ReleaseIdleBuffers();
    EXPECT_LT(BytesInUse() - before, 3 * kMiB);
    const Tensor second = make(2, 2 * kMiB);
    EXPECT_GE(BytesInUse() - before, 3 * kMiB);
    EXPECT_TRUE(IsIntact(first, 1));
    EXPECT_TRUE(IsIntact(second, 2));
  });
  EXPECT_LT(std::abs(BytesInUse() - before), kMiB);
}

TEST(MemoryPlan, AStepThatHoldsNoLargeTensorHoldsNoBlock) {
  MemoryPlan plan;
  for (int step = 0; step < 3; ++step) RunChain(plan, kMiB);
  const int64_t before = BytesInUse();
  RunStep(plan, [&](const Maker& make) {
    make(1, kMiB);
    EXPECT_LT(BytesInUse() - before, kMiB);
  });
}

// The order, the sizes and what is kept all change from step to step, and steps overlap.
TEST(MemoryPlan, TensorsNeverOverlapWhateverTheStepDoes) {
  MemoryPlan plan;
  const auto run = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::vector<std::pair<Tensor, uint32_t>> held;
    const auto drop = [&](size_t index) {
      ASSERT_TRUE(IsIntact(held[index].first, held[index].second));
      held.erase(held.begin() + static_cast<ptrdiff_t>(index));
    };
    for (int step = 0; step < 12; ++step) {
      RunStep(plan, [&](const Maker& make) {
        for (int i = 0; i < 12; ++i) {
          const uint32_t node = random() % 4 == 0 ? random() % 12 : i;
          held.emplace_back(make(node, kMiB / 4 + static_cast<int64_t>(random() % 50'000)), node);
          if (random() % 4 != 0) drop(random() % held.size());
        }
        const size_t keeps = step > 8 ? 1 : 0;
        while (held.size() > keeps) drop(0);
      });
    }
    while (!held.empty()) drop(0);
  };
  const std::jthread other(run, 1);
  run(2);
}

}  // namespace
}  // namespace shoal
