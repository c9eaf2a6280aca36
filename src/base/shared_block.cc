#include "base/shared_block.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/buffer_pool.h"
#include "base/memory_limit.h"

namespace shoal {
namespace {

// By number.
using Blocks = std::array<std::weak_ptr<SharedBlock>, SharedBlock::kMaxBlocks>;

}  // namespace

std::shared_ptr<SharedBlock> SharedBlock::Rent(size_t bytes) {
  if (!CountForeignBytes(bytes, MemoryLimit::OfProcess().bytes)) return nullptr;
  auto blocks = PerProcess<Guarded<Blocks>>().Lock();
  std::optional<size_t> vacancy;
  size_t total = bytes;
  for (size_t number = 0; number < kMaxBlocks; ++number) {
    std::shared_ptr<SharedBlock> block = (*blocks)[number].lock();
    if (block == nullptr) {
      vacancy = vacancy.value_or(number);
    } else if (block->memory().size() == bytes && block->TryToRent()) {
      return block;
    } else {
      total += block->memory().size();
    }
  }
  if (vacancy && total <= MemoryLimit::OfProcess().bytes / 2) {
    auto [memory, file] = SharedMemory::Create(bytes, SharedMemory::PeerMay::kRead);
    if (memory != nullptr) {
      auto block = std::make_shared<SharedBlock>(*vacancy, std::move(memory), std::move(file));
      (*blocks)[*vacancy] = block;
      return block;
    }
  }
  UncountForeignBytes(bytes);
  return nullptr;
}

bool SharedBlock::TryToRent() {
  // Without a tenant it cannot be lent anew, so the second answer holds.
  if (is_rented_ || !MayBeWritten()) return false;
  is_rented_ = true;
  return true;
}

void SharedBlock::Vacate() {
  UncountForeignBytes(memory_->size());
  is_rented_ = false;
}

void SharedBlock::NoteLoan(std::shared_ptr<const LoanCount> count) {
  auto loans = loans_.Lock();
  std::erase_if(*loans, [&](const auto& other) { return other == count || *other == 0; });
  loans->push_back(std::move(count));
}

bool SharedBlock::MayBeWritten() {
  if (forks_before_ != ForkCount()) return false;
  auto loans = loans_.Lock();
  std::erase_if(*loans, [](const auto& count) { return *count == 0; });
  return loans->empty();
}

}  // namespace shoal
