#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/guarded.h"
#include "shoal/status.h"

// Memory that comes straight from the system, and goes back to it as soon as it is given up.
namespace shoal {

// A run of bytes that grows without being copied, though it may move. Not thread-safe.
class PageRun {
 public:
  PageRun() = default;
  PageRun(const PageRun&) = delete;
  PageRun& operator=(const PageRun&) = delete;
  ~PageRun();

  // The size to ask for in order to hold `bytes`: whole pages, which are huge for a long run.
  static size_t SizeFor(size_t bytes);
  // How far ahead of its need a run of that size should grow. Clearing a huge page takes longer
  // than a step, so another thread does it meanwhile.
  static size_t LeadFor(size_t bytes);

  char* data() const { return data_; }
  size_t size() const { return size_; }
  // `size` is a result of SizeFor. Only growing can fail, with kResourceExhausted.
  Status Resize(size_t size);

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  // The addresses that it has. Those past size_ take no memory.
  size_t mapped_ = 0;
  // The bytes in use, for the thread that prepares huge pages. They move only under this lock.
  const std::shared_ptr<Guarded<std::span<char>>> shared_ =
      std::make_shared<Guarded<std::span<char>>>();
};

}  // namespace shoal
