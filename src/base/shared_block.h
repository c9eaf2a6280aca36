#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "base/per_process.h"
#include "base/shared_memory.h"

namespace shoal {

// Memory that holds a variable's value where other tasks on this host can read it, so that a read
// copies nothing. It has one tenant at a time, and lasts while a tenant or a link holds it: links
// keep it mapped in their peers, and so for the next tenant, until it falls idle. Thread-safe.
class SharedBlock {
 public:
  // Each takes a descriptor, and a slot on every link that lends it.
  static constexpr size_t kMaxBlocks = 256;

  // How many loans of a block one peer has not returned.
  using LoanCount = std::atomic<uint32_t>;

  // A block of `bytes`, counted against the MemoryLimit until Vacate. Null if none is to
  // be had.
  static std::shared_ptr<SharedBlock> Rent(size_t bytes);
  void Vacate();

  SharedBlock(size_t number, std::shared_ptr<SharedMemory> memory, Descriptor file)
      : number_(number), memory_(std::move(memory)), file_(std::move(file)) {}

  // Below kMaxBlocks, and that of no other live block.
  size_t number() const { return number_; }
  const SharedMemory& memory() const { return *memory_; }
  const Descriptor& file() const { return file_; }
  // Whether it was made before the fork that made this process, which then cannot lend it.
  bool is_inherited() const { return generation_ != ForkGeneration(); }

  // Call it after raising `count`, and before letting go of the tensor that was lent.
  void NoteLoan(std::shared_ptr<const LoanCount> count);
  // False while any other process may be reading. That lasts for good if a peer dies with a loan,
  // and once this process has forked.
  bool MayBeWritten();

 private:
  bool TryToRent();

  const size_t number_;
  const std::shared_ptr<SharedMemory> memory_;
  const Descriptor file_;
  const uint32_t generation_ = ForkGeneration();
  const uint32_t forks_before_ = ForkCount();
  std::atomic<bool> is_rented_ = true;
  Guarded<std::vector<std::shared_ptr<const LoanCount>>> loans_;
};

}  // namespace shoal
