#include "client/feed_loans.h"

#include <chrono>
#include <thread>

namespace shoal {

FeedLoans::FeedLoans(std::vector<Tensor>& feeds, bool has_deadline) {
  for (Tensor& feed : feeds) {
    if (!feed.IsBorrowed()) continue;
    if (has_deadline) {
      feed = feed.Copy();
      continue;
    }
    const auto lent = std::make_shared<const Tensor>(std::move(feed));
    loans_.push_back(lent);
    feed = Tensor::Borrow(lent->dtype(), lent->shape(), lent->raw(), lent);
  }
}

FeedLoans::~FeedLoans() {
  for (const std::weak_ptr<const Tensor>& loan : loans_) {
    while (!loan.expired()) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace shoal
