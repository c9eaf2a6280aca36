#include "cluster/canonical_step.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace shoal {
namespace {

template <typename T>
std::vector<T> SortedSet(std::vector<T> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::vector<Tensor> Rearranged(std::vector<Tensor> values, const std::vector<size_t>& sources) {
  if (sources.empty()) return values;
  std::vector<Tensor> moved;
  moved.reserve(sources.size());
  for (const size_t source : sources) moved.push_back(values[source]);
  return moved;
}

}  // namespace

CanonicalStep::CanonicalStep(const StepSignature& given)
    : signature_{given.feeds, SortedSet(given.fetches), SortedSet(given.targets)} {
  std::ranges::sort(signature_.feeds);
  if (signature_.feeds != given.feeds) {
    feed_sources_.resize(given.feeds.size());
    std::iota(feed_sources_.begin(), feed_sources_.end(), 0);
    std::ranges::sort(feed_sources_, {}, [&](size_t feed) { return given.feeds[feed]; });
  }
  if (signature_.fetches == given.fetches) return;
  for (const Endpoint fetch : given.fetches) {
    fetch_sources_.push_back(std::ranges::lower_bound(signature_.fetches, fetch) -
                             signature_.fetches.begin());
  }
}

std::vector<Tensor> CanonicalStep::ToPlanOrder(std::vector<Tensor> feeds) const {
  return Rearranged(std::move(feeds), feed_sources_);
}

Result<std::vector<Tensor>> CanonicalStep::ToCallerOrder(std::vector<Tensor> fetches) const {
  if (fetches.size() != signature_.fetches.size()) {
    return Internal("the master returned ", fetches.size(), " tensors, not ",
                    signature_.fetches.size());
  }
  return Rearranged(std::move(fetches), fetch_sources_);
}

}  // namespace shoal
