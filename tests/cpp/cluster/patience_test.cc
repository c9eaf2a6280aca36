#include "cluster/patience.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>
#include <vector>

#include "link/pace.h"

namespace shoal {
namespace {

// Answers as soon as it is told whether its caller takes turns.
class PromptLink final : public Link {
 public:
  void Start(std::shared_ptr<LinkReceiver> /*receiver*/) override {}
  Status Send(Frame /*frame*/) override { return OkStatus(); }
  void Close() override {}
  LinkKind kind() const override { return LinkKind::kSharedMemory; }
  const PeerIdentity& peer() const override { return identity; }
  void OfferToTakeTurns(bool offers) override {
    has_offer = offers;
    arrival->Announce();
  }

  PeerIdentity identity;
  Arrival* arrival = nullptr;
  bool has_offer = false;
};

class CallOnLinks final : public Call {
 public:
  explicit CallOnLinks(std::vector<Link*> links) : links_(std::move(links)) {}
  void Cancel(const Status& /*cause*/) override {}
  std::span<Link* const> links() const override { return links_; }

 private:
  std::vector<Link*> links_;
};

class OfferTest : public testing::Test {
 protected:
  void RunStep(size_t num_peers, std::chrono::milliseconds timeout = {}) {
    Arrival arrival;
    std::vector<Link*> used;
    for (PromptLink& link : std::span(links_).first(num_peers)) {
      link.arrival = &arrival;
      used.push_back(&link);
    }
    CallOnLinks call(used);
    const InterruptCheck never;
    Patience patience(never);
    patience.Limit(timeout);
    arrival.Await(&call, patience);
  }

  // A busy machine may put pauses between the steps, so it can take several tries.
  bool StepUntilOffer() {
    for (int i = 0; i < 1000 * Pace::kSteadyWaits && !has_offer(); ++i) RunStep(1);
    return has_offer();
  }

  bool has_offer() const { return links_[0].has_offer; }

 private:
  std::array<PromptLink, 9> links_;
};

TEST_F(OfferTest, AStepWithOtherPeersWithdrawsIt) {
  for (const size_t num_peers : {2, 9}) {
    ASSERT_TRUE(StepUntilOffer());
    RunStep(num_peers);
    EXPECT_FALSE(has_offer()) << num_peers;
  }
}

TEST_F(OfferTest, AStepWithANearDeadlineWithdrawsIt) {
  ASSERT_TRUE(StepUntilOffer());
  RunStep(1, std::chrono::seconds(1));
  EXPECT_FALSE(has_offer());
}

}  // namespace
}  // namespace shoal
