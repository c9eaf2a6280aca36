// Who is served when the peers on one host outnumber its cores, and how the others sleep.

#include "link/turns.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <future>
#include <random>
#include <span>

#include "link/fixtures.h"
#include "link/pace.h"
#include "link/receive_thread.h"

namespace shoal {
namespace {

constexpr int64_t kRequestNanos = 5'000;
constexpr int64_t kSecond = 1'000'000'000;

struct FakePeer : Turns::Peer {
  bool CanWait() const override { return can_wait; }
  void SetWaiting(bool is_waiting) override {
    EXPECT_NE(std::exchange(sleeps, is_waiting), is_waiting);
  }

  bool can_wait = true;
  bool sleeps = false;
  int64_t requests = 0;
  int64_t last_served = 0;
  int64_t longest_wait = 0;
};

// A receive thread on a clock of its own.
struct Host {
  explicit Host(size_t seats) : turns(seats) {}

  // False if the peer has to wait.
  bool Serve(FakePeer& peer) {
    if (peer.is_waiting()) return false;
    now += kRequestNanos;
    if (peer.requests++ != 0)
      peer.longest_wait = std::max(peer.longest_wait, now - peer.last_served);
    peer.last_served = now;
    turns.NoteServed(peer, now);
    return true;
  }
  void Idle(int64_t nanos) { turns.NoteSurvey(now += nanos); }

  // Each peer asks again `delay` after it was served. Returns how many were served.
  int64_t Run(std::span<FakePeer> peers, int64_t delay, int64_t duration) {
    int64_t served = 0;
    for (const int64_t end = now + duration; now < end; Idle(kRequestNanos / 5)) {
      for (FakePeer& peer : peers) served += now >= peer.last_served + delay && Serve(peer) ? 1 : 0;
    }
    return served;
  }

  Turns turns;
  int64_t now = kSecond;
};

TEST(Turns, NobodyWaitsWhileThereAreSeats) {
  Host host(3);
  std::array<FakePeer, 3> peers;
  for (int i = 0; i < 10'000; ++i) {
    for (FakePeer& peer : peers) ASSERT_TRUE(host.Serve(peer));
  }
}

TEST(Turns, BusyPeersGetEqualSharesAndBoundedWaits) {
  for (const auto& [seats, count] : {std::pair(1, 2), {1, 16}, {1, 128}, {3, 64}, {7, 100}}) {
    Host host(seats);
    std::vector<FakePeer> peers(count);
    host.Run(peers, 0, 4 * kSecond);
    EXPECT_EQ(std::ranges::count(peers, false, &FakePeer::sleeps), seats);
    const auto [least, most] = std::ranges::minmax_element(peers, {}, &FakePeer::requests);
    EXPECT_GT(least->requests, most->requests * 9 / 10);
    for (const FakePeer& peer : peers) EXPECT_LT(peer.longest_wait, Turns::kRoundNanos * 11 / 10);
  }
}

TEST(Turns, APeerThatCannotWaitIsNeverKeptWaiting) {
  Host host(1);
  std::array<FakePeer, 4> busy;
  FakePeer hasty;
  hasty.can_wait = false;
  for (int step = 0; step < 10'000; ++step) {
    for (FakePeer& peer : busy) host.Serve(peer);
    ASSERT_TRUE(host.Serve(hasty));
    ASSERT_TRUE(host.turns.has_queue());
  }
}

TEST(Turns, APeerThatWithdrawsItsOfferIsLetGo) {
  Host host(1);
  std::array<FakePeer, 4> peers;
  host.Run(peers, 0, Turns::kReviewNanos);
  ASSERT_TRUE(peers[2].sleeps);
  peers[2].can_wait = false;
  host.Run(peers, 0, 2 * Turns::kReviewNanos);
  EXPECT_FALSE(peers[2].sleeps);
  EXPECT_TRUE(peers[1].sleeps && peers[3].sleeps);
}

TEST(Turns, SeatsAreAddedWhileTheCoreIsIdleAndTakenAwayAfterwards) {
  constexpr int64_t kDelay = 800'000;
  constexpr int64_t kSettlingNanos = kSecond / 2;
  Host host(1);
  std::array<FakePeer, 16> peers;
  host.Run(peers, kDelay, kSettlingNanos);
  EXPECT_GT(host.Run(peers, kDelay, kSecond), std::ssize(peers) * kSecond / kDelay * 9 / 10);
  host.Run(peers, 0, kSettlingNanos);
  EXPECT_EQ(host.turns.seated().size(), 1);
}

TEST(SeatCount, AWaitCountsOnlyIfItIsLongAndNothingElseUsedTheCore) {
  const auto seats_after = [](int64_t between_looks, int64_t since_served, size_t taken) {
    SeatCount seats(2);
    for (int64_t now = kSecond; now < kSecond + 3 * SeatCount::kPeriodNanos; now += between_looks)
      seats.NoteLook(now, now - since_served, taken);
    return seats.get();
  };
  EXPECT_EQ(seats_after(kRequestNanos, 2 * SeatCount::kUsableWaitNanos, 2), 4);
  EXPECT_EQ(seats_after(kRequestNanos, 2 * SeatCount::kUsableWaitNanos, 1), 2);
  EXPECT_EQ(seats_after(kRequestNanos, SeatCount::kUsableWaitNanos / 2, 2), 2);
  EXPECT_EQ(seats_after(2 * SeatCount::kIdleLookNanos, kSecond, 2), 2);
}

TEST(Turns, AnIdleOrForgottenSeatGoesToTheNextInTheQueue) {
  Host host(1);
  std::array<FakePeer, 4> peers;
  for (FakePeer& peer : peers) host.Serve(peer);
  host.Idle(Turns::kIdleSeatNanos / 2);
  EXPECT_TRUE(peers[1].sleeps);
  host.Idle(Turns::kIdleSeatNanos);
  EXPECT_FALSE(peers[1].sleeps);
  host.turns.Forget(peers[2], host.now);
  EXPECT_FALSE(peers[2].sleeps);
  EXPECT_TRUE(peers[3].sleeps);
  host.turns.Forget(peers[1], host.now);
  EXPECT_FALSE(peers[3].sleeps);
}

TEST(Turns, PeersThatNeedEachOtherLoseLittleTime) {
  Host host(1);
  std::array<FakePeer, 3> peers;
  int64_t idle = 0;
  while (host.now < 6 * kSecond) {
    for (FakePeer& peer : peers) {
      for (; !host.Serve(peer); idle += kRequestNanos) host.Idle(kRequestNanos);
      host.Idle(0);
    }
  }
  EXPECT_GT(idle, 0);
  EXPECT_LT(idle, 5 * kSecond / 100);
}

TEST(Turns, WhateverHappensEachWaitingPeerIsWoken) {
  std::mt19937 random(7);
  Host host(2);
  std::array<FakePeer, 9> peers;
  for (int i = 0; i < 50'000; ++i) {
    FakePeer& peer = peers[random() % peers.size()];
    const uint32_t event = random() % 100;
    if (event < 85) host.Run({&peer, 1}, 0, 10 * kRequestNanos);
    if (event >= 85 && event < 90) peer.can_wait = random() % 4 != 0;
    if (event >= 90 && event < 95) host.turns.Forget(peer, host.now);
    if (event >= 95) host.Idle(static_cast<int64_t>(random() % (2 * Turns::kIdleSeatNanos)));
    ASSERT_EQ(peer.sleeps, peer.is_waiting());
    ASSERT_TRUE(!host.turns.has_queue() || host.turns.seated().size() >= 2);
  }
  for (int i = 0; i < 2; ++i) host.Idle(2 * Turns::kIdleSeatNanos);
  EXPECT_EQ(std::ranges::count(peers, true, &FakePeer::sleeps), 0);
}

TEST(Pace, IsSteadyAfterStepsInARowHoweverLongTheyTakeAndUntilAPause) {
  Pace pace;
  int64_t now = kSecond;
  const auto step_after = [&](int64_t pause) {
    pace.NoteWaitBegins(now += pause);
    pace.NoteWaitEnds(now += kSecond);
    return pace.is_steady();
  };
  for (int i = 0; i < Pace::kSteadyWaits; ++i) EXPECT_FALSE(step_after(kRequestNanos));
  EXPECT_TRUE(step_after(kRequestNanos));
  EXPECT_FALSE(step_after(Pace::kPauseNanos));
  EXPECT_FALSE(step_after(kRequestNanos));
}

// The test plays the receive thread of `theirs`, and a caller that polls `ours`.
class WaitingTest : public ::testing::Test {
 protected:
  WaitingTest() {
    ours_.BeginPolling();
    theirs_.BeginPolling();
    theirs_.SetWaiting(true);
  }
  ~WaitingTest() override {
    ours_.EndPolling();
    theirs_.EndPolling();
  }

  const LinkPair pair_{LinkKind::kSharedMemory};
  Link& ours_ = *pair_.ours;
  WatchedLink& theirs_ = static_cast<WatchedLink&>(*pair_.theirs);
  const std::shared_ptr<Recorder> answers_ = Recorder::On(ours_);
  const std::shared_ptr<Recorder> requests_ = Recorder::On(theirs_);
};

TEST_F(WaitingTest, APeerCanWaitOnlyWhileItOffersTo) {
  EXPECT_FALSE(theirs_.CanWait());
  ours_.OfferToTakeTurns(true);
  EXPECT_TRUE(theirs_.CanWait());
  ours_.OfferToTakeTurns(false);
  EXPECT_FALSE(theirs_.CanWait());
}

TEST_F(WaitingTest, ACallerSleepsOnlyWithARequestUnreadAndNoAnswerToRead) {
  EXPECT_FALSE(ours_.MustAwaitTurn());
  ASSERT_TRUE(IsOk(ours_.Send({"request"})));
  EXPECT_TRUE(ours_.MustAwaitTurn());
  ASSERT_TRUE(IsOk(theirs_.Send({"answer"})));
  EXPECT_FALSE(ours_.MustAwaitTurn());
  EXPECT_TRUE(ours_.Poll());
  EXPECT_TRUE(ours_.MustAwaitTurn());
  theirs_.SetWaiting(false);
  EXPECT_FALSE(ours_.MustAwaitTurn());
}

TEST_F(WaitingTest, ASleepEndsAtItsLimitOrItsTurnAndLeavesTheThreadItsCores) {
  using namespace std::chrono_literals;
  ASSERT_TRUE(IsOk(ours_.Send({"request"})));
  ours_.AwaitTurn(-1ms);
  ours_.AwaitTurn(1ms);
  EXPECT_TRUE(ours_.MustAwaitTurn());

  auto sleeper = std::async(std::launch::async, [&] {
    cpu_set_t before;
    cpu_set_t after;
    sched_getaffinity(0, sizeof(before), &before);
    ours_.AwaitTurn(60s);
    // From the waker's own core, which it has to leave.
    theirs_.SetWaiting(false);
    ours_.AwaitTurn(60s);
    sched_getaffinity(0, sizeof(after), &after);
    return CPU_EQUAL(&before, &after);
  });
  EXPECT_EQ(sleeper.wait_for(20ms), std::future_status::timeout);
  theirs_.SetWaiting(false);
  ASSERT_EQ(sleeper.wait_for(30s), std::future_status::ready);
  EXPECT_TRUE(sleeper.get());
}

}  // namespace
}  // namespace shoal
