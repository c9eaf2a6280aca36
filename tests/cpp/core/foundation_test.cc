#include <sched.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "base/buffer_pool.h"
#include "base/descriptor.h"
#include "base/parallel_for.h"
#include "base/threads.h"
#include "graph/device_name.h"
#include "support/status_checks.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

TEST(ParallelFor, CoversEachIndexOnceFromMultiplesOfTheGrain) {
  for (const int64_t count : {0, 1, 7, 1000, 100'003}) {
    std::vector<std::atomic<int>> visits(count);
    ParallelFor(count, 7, [&](int64_t begin, int64_t end) {
      EXPECT_EQ(begin % 7, 0);
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    for (const std::atomic<int>& seen : visits) ASSERT_EQ(seen, 1);
  }
}

TEST(ParallelFor, RethrowsOnTheCaller) {
  const auto body = [](int64_t begin, int64_t end) {
    if (begin <= 900 && 900 < end) throw Error(OutOfRange("row 900"));
  };
  EXPECT_TRUE(FailsWith(Thrown([&] { ParallelFor(1000, 1, body); }), Code::kOutOfRange, "row 900"));
}

// The pauses let it find the pool's threads at work, polling and asleep.
TEST(ComputePool, RunsEveryTaskAndLeavesItAllTheCores) {
  const auto count_cores = [] {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : -1;
  };
  for (int round = 0; round < 300; ++round) {
    std::vector<std::future<int>> counts;
    for (int i = 0; i <= round % 4; ++i) {
      const auto task = std::make_shared<std::packaged_task<int()>>(count_cores);
      counts.push_back(task->get_future());
      ScheduleAlongside([task] { (*task)(); });
    }
    for (std::future<int>& count : counts) {
      ASSERT_EQ(count.wait_for(std::chrono::seconds(20)), std::future_status::ready);
      ASSERT_EQ(count.get(), count_cores());
    }
    std::this_thread::sleep_for(std::chrono::microseconds(round % 3 * round));
  }
}

TEST(Descriptor, ReserveGrowsTheTableAndKeepsNothingOpen) {
  const auto count_open = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  const auto before = count_open();
  Descriptor::Reserve(900);
  Descriptor::Reserve(int64_t{1} << 40);
  EXPECT_EQ(count_open(), before);
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "FDSize:") {
  }
  int table_size = 0;
  status >> table_size;
  EXPECT_GT(table_size, 900);
}

TEST(StreamingCopy, CopiesAtAnyAlignment) {
  std::vector<uint8_t> from(5000);
  std::iota(from.begin(), from.end(), 1);
  for (const size_t offset : {0, 1, 63}) {
    std::vector<uint8_t> to(5000);
    StreamingCopy(&to[offset], &from[3], 4099);
    EXPECT_EQ(std::memcmp(&to[offset], &from[3], 4099), 0);
    EXPECT_EQ(to[offset + 4099], 0);
  }
}

TEST(BufferPool, AlignsBlocksAndReusesLargeOnes) {
  for (const size_t bytes : {size_t{1}, size_t{40'000}, size_t{5} << 20}) {
    void* block = AllocateBuffer(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % kBufferAlignment, 0U);
    std::memset(block, 1, bytes);
    FreeBuffer(block, bytes);
  }
  const size_t idle = IdleBufferBytes();
  void* again = AllocateBuffer(size_t{5} << 20);
  EXPECT_LE(IdleBufferBytes() + (size_t{5} << 20), idle);
  FreeBuffer(again, size_t{5} << 20);
}

TEST(Float16, EveryValueSurvivesTheRoundTrip) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const float wide = std::bit_cast<Float16>(static_cast<uint16_t>(bits));
    if (std::isnan(wide)) {
      ASSERT_TRUE(std::isnan(static_cast<float>(Float16(wide))));
    } else {
      ASSERT_EQ(Float16(wide).bits, bits);
    }
  }
}

TEST(Float16, RoundsTiesToEven) {
  EXPECT_EQ(Float16(2049.0F), 2048.0F);
  EXPECT_EQ(Float16(2051.0F), 2052.0F);
  EXPECT_EQ(Float16(0x1p-25F), 0.0F);
  EXPECT_EQ(Float16(0x3p-25F), 0x1p-23F);
  EXPECT_EQ(Float16(65519.0F), 65504.0F);
  EXPECT_TRUE(std::isinf(static_cast<float>(Float16(65520.0F))));
  EXPECT_EQ(BFloat16(257.0F), 256.0F);
  EXPECT_EQ(BFloat16(259.0F), 260.0F);
}

TEST(Shape, GrowsAndShrinksAcrossItsInlineLimit) {
  Shape shape;
  for (int64_t size = 1; size <= 6; ++size) shape.Append(size);
  EXPECT_EQ(shape.num_elements(), 720);
  const Shape copy = shape;
  for (int i = 0; i < 3; ++i) shape.Erase(1);
  EXPECT_EQ(shape, Shape({1, 5, 6}));
  EXPECT_EQ(ToString(copy), "[1,2,3,4,5,6]");
}

TEST(Shape, CountsBeyond32BitsAndRefusesNonsense) {
  EXPECT_EQ(Shape({1 << 20, 1 << 20}).num_elements(), int64_t{1} << 40);
  EXPECT_TRUE(FailsWith(Thrown([] { return Shape({2, -1}); }), Code::kInvalidArgument, "negative"));
  EXPECT_TRUE(FailsWith(Thrown([] {
                          return Shape({0, INT64_MAX, 4});
                        }),
                        Code::kInvalidArgument, "too many"));
  EXPECT_TRUE(FailsWith(Thrown([] { return Tensor(DType::kFloat64, {int64_t{1} << 50}); }),
                        Code::kResourceExhausted));
}

TEST(PartialShape, MergesAndRelaxes) {
  EXPECT_EQ(PartialShape({-1, 3}).Merge({2, -1}), PartialShape({2, 3}));
  EXPECT_EQ(PartialShape({2, 3}).Merge({2, 4}), std::nullopt);
  EXPECT_EQ(PartialShape({2, 3}).Relax({2, 4}), PartialShape({2, -1}));
  EXPECT_EQ(PartialShape({2}).Relax({2, 4}), PartialShape::Unknown());
}

TEST(Tensor, SharesUntilCopied) {
  const Tensor whole = Tensor::Of<float>({4, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  EXPECT_TRUE(whole.IsExclusive());
  const Tensor row = whole.Rows(2, 3);
  EXPECT_FALSE(whole.IsExclusive());
  EXPECT_EQ(ToString(row), "float32[1,3] [[6 7 8]]");
  EXPECT_TRUE(KeepInput(row).IsExclusive()) << "a small view must not pin its buffer";
  const Tensor words = Tensor::Vector<std::string>({"a", std::string(100, 'b')});
  EXPECT_TRUE(Identical(words.Copy(), words));
}

TEST(Tensor, ALoanEndsWithItsLastView) {
  auto lent = std::make_shared<std::vector<float>>(16, 1.5F);
  Tensor view = Tensor::Borrow(DType::kFloat32, {16}, lent->data(), lent);
  EXPECT_FALSE(view.IsExclusive());
  const Tensor kept = KeepInput(view);
  view.Reset();
  EXPECT_EQ(lent.use_count(), 1);
  EXPECT_EQ(kept.values<float>()[15], 1.5F);
}

TEST(DeviceName, ReadsTheSpellingsThatTensorFlowDoes) {
  const auto canonical = [](std::string_view text) {
    return ToString(DeviceName::Parse(text).ValueOrThrow());
  };
  EXPECT_EQ(canonical("/"), "");
  EXPECT_EQ(canonical("/cpu:0"), "/device:CPU:0");
  EXPECT_EQ(canonical("/gpu:*"), "/device:GPU:*");
  EXPECT_EQ(canonical("/device:CPU"), "/device:CPU:*");
  EXPECT_EQ(canonical("/task:0/job:worker/job:ps"), "/job:ps/task:0");
  EXPECT_EQ(canonical("/job:*/task:*"), "");
  for (const char* bad : {"cpu:0", "job:ps", "/job:worker/", "/job:ps//task:0", "/job:9x",
                          "/job:ps-a", "/task:-1", "/task:"}) {
    EXPECT_TRUE(FailsWith(DeviceName::Parse(bad).status(), Code::kInvalidArgument, bad));
  }
}

}  // namespace
}  // namespace shoal
