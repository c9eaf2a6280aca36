#pragma once

#include <memory>

#include "data/dataset.h"

namespace shoal::data {

// Runs another iterator in the compute pool, and keeps its elements and failures, in order, until
// they are asked for. Its own Next is quick. Destroying it cancels that iterator's work.
class ReadAhead final : public Iterator {
 public:
  struct Options {
    // It stops once it holds this many elements. With 0 it makes only what is being waited for.
    int64_t capacity = 0;
    // It also stops once it holds this much.
    size_t max_bytes = size_t{64} << 20;
    // Whether it may pass `capacity` in order to get runs as long as those that it is asked for.
    bool is_pure = false;
    // How many elements it asks for at once, until it has been asked for more.
    int64_t run_size = 1;
    // Otherwise it starts when it is first asked.
    bool starts_at_once = false;
  };

  ReadAhead(IteratorContext& context, Dataset::Opener open, const Options& options);
  ~ReadAhead() override;

  Result<Poll> Next(int64_t most, Run& out) override;

  // What it holds now. These may be called from any thread.
  int64_t size() const;
  size_t bytes() const;

 private:
  class Producer;
  std::shared_ptr<Producer> producer_;
};

// The same elements as `input`, of which up to `buffer_size`, or kAutotune, are made in advance.
DatasetPtr Prefetched(const DatasetPtr& input, int64_t buffer_size);

inline Dataset::Opener OpenerOf(DatasetPtr dataset) {
  return
      [dataset = std::move(dataset)](IteratorContext& context) { return dataset->Open(context); };
}

}  // namespace shoal::data
