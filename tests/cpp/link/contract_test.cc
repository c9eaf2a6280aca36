// Each promise of link.h, on every kind of link.

#include <thread>

#include "link/fixtures.h"
#include "link/in_process_link.h"
#include "tensor/elements.h"
#include "tensor/resource_handle.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

constexpr size_t kMegabyte = size_t{1} << 20;

class LinkContract : public ::testing::TestWithParam<LinkKind> {
 protected:
  // Sends `frame` there and back, and expects it unchanged.
  void ExpectRoundTrip(const Frame& frame) {
    if (replies_ == nullptr) {
      Echo(pair_.theirs);
      replies_ = Recorder::On(ours_);
    }
    ASSERT_TRUE(IsOk(ours_.Send(frame)));
    const Frame reply = replies_->Next();
    EXPECT_TRUE(reply.header == frame.header);
    ASSERT_EQ(reply.tensors.size(), frame.tensors.size());
    for (size_t i = 0; i < frame.tensors.size(); ++i) {
      ASSERT_TRUE(Identical(reply.tensors[i], frame.tensors[i])) << ToString(frame.tensors[i]);
    }
  }

  LinkPair pair_{GetParam()};
  Link& ours_ = *pair_.ours;
  Link& theirs_ = *pair_.theirs;
  std::shared_ptr<Recorder> replies_;
};

INSTANTIATE_TEST_SUITE_P(All, LinkContract,
                         ::testing::Values(LinkKind::kInProcess, LinkKind::kSharedMemory,
                                           LinkKind::kTcp),
                         NameOf);

TEST_P(LinkContract, EachEndKnowsTheOther) {
  EXPECT_EQ(ours_.kind(), GetParam());
  EXPECT_EQ(theirs_.kind(), GetParam());
  EXPECT_EQ(ours_.peer().task, "/job:ps/task:0");
  EXPECT_EQ(ours_.peer().incarnation, 11);
  EXPECT_EQ(theirs_.peer().task, "/job:worker/task:1");
  EXPECT_EQ(theirs_.peer().incarnation, 22);
}

TEST_P(LinkContract, EveryPlainTypeTravels) {
  for (int number = 1; number < 32; ++number) {
    const std::optional<DType> dtype = DTypeFromNumber(number);
    if (!dtype || !IsPlain(*dtype)) continue;
    ExpectRoundTrip({"types",
                     {Patterned(*dtype, SizeOf(*dtype)).Reshaped({}), Tensor(*dtype, {3, 0, 5}),
                      Patterned(*dtype, 48 * SizeOf(*dtype)).Reshaped({1, 2, 3, 2, 2, 2}),
                      Patterned(*dtype, 100'008).Rows(1, 12'000), Patterned(*dtype, 70'000)}});
  }
}

TEST_P(LinkContract, StringsTravel) {
  ExpectRoundTrip(
      {"",
       {Tensor::Of<std::string>({2, 2}, {"", "a", std::string("\0\xff", 2), "four"}),
        Tensor(DType::kString, {0}), Tensor::Scalar(std::string(3 * kMegabyte + 1, 's'))}});
}

TEST_P(LinkContract, HandlesTravelWithoutWhatTheyResolvedTo) {
  const std::shared_ptr<Resource> resolved(std::make_shared<int>(), nullptr);
  const Tensor handle = Tensor::Scalar(ResourceHandle({"device", "box", "queue", "q"}, resolved));
  ASSERT_TRUE(IsOk(ours_.Send({"", {handle}})));
  const auto got = Recorder::On(theirs_)->Next().tensors.at(0).scalar<ResourceHandle>();
  EXPECT_EQ(got.names(), (ResourceHandle::Names{"device", "box", "queue", "q"}));
  EXPECT_EQ(got.resolved.use_count(), 0);
  EXPECT_GT(handle.scalar<ResourceHandle>().resolved.use_count(), 0);
}

TEST_P(LinkContract, SizesAroundEveryThresholdTravel) {
  ExpectRoundTrip({});
  for (size_t size = 4096; size <= 2 * kMegabyte; size *= 2) {
    for (const int off : {-16, -5, -4, -3, -1, 0, 1}) {
      ExpectRoundTrip({std::string(size + off, 'h')});
      ExpectRoundTrip({"", {Patterned(DType::kUInt8, size + off, off)}});
    }
  }
  ExpectRoundTrip({"", {Patterned(DType::kFloat32, 40 * kMegabyte + 4)}});
}

TEST_P(LinkContract, ThousandsOfTensorsTravelInOneFrame) {
  Frame frame;
  for (int i = 0; i < 4000; ++i) {
    frame.tensors.push_back(Patterned(DType::kFloat32, i % 4 == 0 ? 8200 + i : i % 100, i % 7));
  }
  ExpectRoundTrip(frame);
}

TEST_P(LinkContract, FramesFromBeforeStartAreKept) {
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(IsOk(ours_.Send({StrCat(i)})));
  const auto received = Recorder::On(theirs_);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(received->Next().header, StrCat(i));
}

TEST_P(LinkContract, EachSendersFramesStayInOrderWhileOthersPoll) {
  constexpr int kThreads = 4;
  constexpr int kFrames = 400;
  const auto payload = [](int i) {
    return Patterned(DType::kInt32, i % 50 == 0 ? 700'000 : 4 * i);
  };
  Echo(pair_.theirs);
  const auto replies = Recorder::On(ours_);
  std::vector<std::jthread> senders(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    senders[thread] = std::jthread([&, thread] {
      for (int i = 0; i < kFrames; ++i) {
        ours_.BeginPolling();
        EXPECT_TRUE(IsOk(ours_.Send({StrCat(thread), {Tensor::Scalar(i), payload(i)}})));
        ours_.Poll();
        ours_.EndPolling();
      }
    });
  }
  std::vector<int> next(kThreads);
  for (int count = 0; count < kThreads * kFrames; ++count) {
    const Frame frame = replies->Next();
    const int i = next.at(std::stoi(frame.header))++;
    ASSERT_EQ(frame.tensors.at(0).scalar<int>(), i);
    ASSERT_TRUE(Identical(frame.tensors.at(1), payload(i)));
  }
}

TEST_P(LinkContract, AnUnlendableTensorIsNotShared) {
  Tensor tensor = Patterned(DType::kFloat32, 4096);
  TensorStorage::ForbidLending(tensor);
  ASSERT_TRUE(IsOk(ours_.Send({"", {tensor}})));
  const Frame frame = Recorder::On(theirs_)->Next();
  EXPECT_TRUE(tensor.IsExclusive());
  EXPECT_TRUE(Identical(frame.tensors.at(0), tensor));
}

TEST_P(LinkContract, TensorsThatAreHeldNeverChange) {
  constexpr int kFrames = 150;
  Recorder::On(ours_);
  const auto received = Recorder::On(theirs_);
  std::vector<Tensor> held;
  for (int i = 0; i < kFrames; ++i) {
    ASSERT_TRUE(IsOk(ours_.Send({"", {Patterned(DType::kFloat32, 100'000, i)}})));
    held.push_back(received->Next().tensors.at(0));
  }
  ours_.Close();
  received->WaitUntilClosed().IgnoreError();
  pair_.ours.reset();
  pair_.theirs.reset();
  for (int i = 0; i < kFrames; ++i) {
    EXPECT_TRUE(Identical(held[i], Patterned(DType::kFloat32, 100'000, i)));
  }
}

TEST_P(LinkContract, BothEndsHearOfACloseAndLaterSendsRepeatItsCause) {
  const auto here = Recorder::On(ours_);
  const auto there = Recorder::On(theirs_);
  ours_.Close();
  ours_.Close();
  EXPECT_TRUE(FailsWith(here->WaitUntilClosed(), Code::kUnavailable, "on this side"));
  EXPECT_TRUE(FailsWith(there->WaitUntilClosed(), Code::kUnavailable, "the peer closed"));
  theirs_.Close();
  EXPECT_TRUE(FailsWith(ours_.Send({}), Code::kUnavailable, "on this side"));
  EXPECT_TRUE(FailsWith(theirs_.Send({}), Code::kUnavailable, "the peer closed"));
}

TEST_P(LinkContract, FramesSentBeforeACloseArrive) {
  const Tensor large = Patterned(DType::kInt64, 20 * kMegabyte);
  ASSERT_TRUE(IsOk(theirs_.Send({"never read"})));
  ASSERT_TRUE(IsOk(ours_.Send({std::string(8 * kMegabyte, 'h'), {large}})));
  ASSERT_TRUE(IsOk(ours_.Send({"last"})));
  ours_.Close();
  pair_.ours.reset();
  const auto received = Recorder::On(theirs_);
  EXPECT_TRUE(Identical(received->Next().tensors.at(0), large));
  EXPECT_EQ(received->Next().header, "last");
  EXPECT_FALSE(received->WaitUntilClosed().ok());
}

TEST_P(LinkContract, ACloseBeforeStartIsReported) {
  ours_.Close();
  EXPECT_TRUE(FailsWith(Recorder::On(ours_)->WaitUntilClosed(), Code::kUnavailable, "this side"));
}

TEST_P(LinkContract, DroppingAnUnstartedEndClosesTheLink) {
  const auto here = Recorder::On(ours_);
  pair_.theirs.reset();
  EXPECT_TRUE(FailsWith(here->WaitUntilClosed(), Code::kUnavailable, "the peer closed"));
}

TEST_P(LinkContract, AReceiverMayCloseItsLink) {
  const auto here = Recorder::On(ours_);
  const auto there = Recorder::On(theirs_, [link = pair_.theirs](Frame frame) {
    link->Send(std::move(frame)).IgnoreError();
    link->Close();
  });
  ASSERT_TRUE(IsOk(ours_.Send({"goodbye"})));
  EXPECT_EQ(here->Next().header, "goodbye");
  EXPECT_FALSE(here->WaitUntilClosed().ok());
  EXPECT_FALSE(there->WaitUntilClosed().ok());
}

TEST_P(LinkContract, ALinkHoldsItselfAndItsReceiverUntilItCloses) {
  const std::weak_ptr<Recorder> receiver = Echo(pair_.theirs);
  const std::weak_ptr<Link> link = std::exchange(pair_.theirs, nullptr);
  const auto replies = Recorder::On(ours_);
  ASSERT_TRUE(IsOk(ours_.Send({"still there?"})));
  EXPECT_EQ(replies->Next().header, "still there?");
  ours_.Close();
  WaitUntil([&] { return link.expired() && receiver.expired(); });
}

TEST_P(LinkContract, ALongExchangeBetweenReceiversNeedsNoStack) {
  Echo(pair_.theirs);
  const auto here = Recorder::On(ours_, [link = pair_.ours, left = 50'000](Frame frame) mutable {
    if (--left == 0) return link->Close();
    EXPECT_TRUE(IsOk(link->Send(std::move(frame))));
  });
  ASSERT_TRUE(IsOk(ours_.Send({"ball"})));
  EXPECT_TRUE(FailsWith(here->WaitUntilClosed(), Code::kUnavailable, "on this side"));
}

TEST_P(LinkContract, AThreadThatPollsGetsItsReplyItself) {
  Echo(pair_.theirs);
  std::atomic<std::thread::id> reader;
  Recorder::On(ours_, [&](const Frame& /*reply*/) { reader = std::this_thread::get_id(); });
  ours_.BeginPolling();
  ASSERT_TRUE(IsOk(ours_.Send({"ping"})));
  WaitUntil([&] {
    ours_.Poll();
    return reader.load() != std::thread::id();
  });
  ours_.EndPolling();
  EXPECT_EQ(reader.load(), std::this_thread::get_id());
}

TEST_P(LinkContract, EndPollingLeavesNothingUnattended) {
  const auto here = Recorder::On(ours_);
  for (int i = 0; i < 200; ++i) {
    ours_.BeginPolling();
    ours_.BeginPolling();
    ASSERT_TRUE(IsOk(theirs_.Send({StrCat(i)})));
    ours_.EndPolling();
    ours_.EndPolling();
    ASSERT_EQ(here->Next().header, StrCat(i));
  }
  ours_.BeginPolling();
  ours_.Close();
  ours_.EndPolling();
  EXPECT_FALSE(here->WaitUntilClosed().ok());
}

TEST(InProcessLink, AChainOfReceiversNeedsNoStack) {
  auto [first, last] = MakeInProcessLink({}, {});
  std::vector<std::shared_ptr<Link>> senders = {first};
  const auto received = Recorder::On(*last);
  for (int i = 0; i < 50'000; ++i) {
    auto [sender, relay] = MakeInProcessLink({}, {});
    Recorder::On(*relay, [next = senders.back().get()](Frame frame) {
      next->Send(std::move(frame)).IgnoreError();
    });
    senders.push_back(sender);
  }
  ASSERT_TRUE(IsOk(senders.back()->Send({"baton"})));
  ASSERT_EQ(received->waiting(), 1);
}

}  // namespace
}  // namespace shoal
