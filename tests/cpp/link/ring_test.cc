// A stream of bytes through shared memory.

#include "link/shm/ring.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <memory>
#include <random>
#include <string>
#include <thread>

namespace shoal {
namespace {

class RingTest : public ::testing::Test {
 protected:
  static size_t Move(RingEnd& end, char* bytes, size_t size) {
    const iovec piece{bytes, size};
    return *end.Move({&piece, 1}, [] {});
  }
  // Moves all of `stream` in pieces of random sizes, both small and larger than the ring.
  static void MoveAll(RingEnd& end, std::string& stream, uint32_t seed) {
    std::mt19937 random(seed);
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    for (size_t done = 0; done < stream.size() && std::chrono::steady_clock::now() < give_up;) {
      const size_t size = 1 + random() % (size_t{1} << (random() % 20));
      done += Move(end, stream.data() + done, std::min(size, stream.size() - done));
      if (random() % 4 == 0) std::this_thread::yield();
    }
  }

  const std::unique_ptr<Ring> ring_ = std::make_unique<Ring>();
  RingEnd writer_{*ring_, RingEnd::Role::kWriter};
  RingEnd reader_{*ring_, RingEnd::Role::kReader};
};

TEST_F(RingTest, BytesArriveInOrderWhateverThePaceOfEitherSide) {
  std::mt19937 random(3);
  std::string sent(16 << 20, '\0');
  std::ranges::generate(sent, [&] { return static_cast<char>(random()); });
  std::string received(sent.size(), '\0');
  auto writing = std::async(std::launch::async, [&] { MoveAll(writer_, sent, 1); });
  MoveAll(reader_, received, 2);
  writing.get();
  EXPECT_TRUE(received == sent);
}

TEST_F(RingTest, SmallFramesStayNearTheBeginningAndLeaveAllTheRoom) {
  constexpr size_t kFrame = 1000;
  for (int i = 0; i < 1000; ++i) {
    std::string sent(kFrame, static_cast<char>(1 + i % 100));
    std::string received(kFrame, '\0');
    ASSERT_EQ(Move(writer_, sent.data(), kFrame), kFrame);
    ASSERT_EQ(Move(reader_, received.data(), kFrame), kFrame);
    ASSERT_EQ(received, sent);
  }
  const auto rest = std::span(ring_->bytes).subspan(Ring::kRewindBytes + kFrame);
  EXPECT_EQ(std::ranges::count(rest, '\0'), rest.size());
  std::string large(2 * Ring::kCapacity, 'x');
  EXPECT_EQ(Move(writer_, large.data(), large.size()), Ring::kCapacity);
}

TEST_F(RingTest, AnyOriginThatAPeerWritesLiesWithinTheRing) {
  ring_->bytes.fill('x');
  ring_->writer.origin = ~uint64_t{0} - 12'345;
  ring_->writer.position = Ring::kCapacity;
  std::string received(Ring::kCapacity, '\0');
  EXPECT_EQ(Move(reader_, received.data(), received.size()), received.size());
  EXPECT_EQ(std::ranges::count(received, 'x'), received.size());
}

}  // namespace
}  // namespace shoal
