#include "io/block_reader.h"

#include <algorithm>

#include "base/errors.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

// Blocks grow from the first size to the usual one, so that a small file takes little memory.
constexpr size_t kFirstBlockBytes = size_t{32} << 10;
constexpr size_t kUsualBlockBytes = size_t{512} << 10;
constexpr size_t kMostItemsInRun = 8192;

}  // namespace

Result<BlockReader::Item> BlockReader::Next() {
  for (bool at_end = false;;) {
    SHOAL_ASSIGN_OR_RETURN(const Item item, Cut(at_end));
    count_ += item.has_value() ? 1 : 0;
    if (item || at_end) return item;
    SHOAL_ASSIGN_OR_RETURN(const bool has_more, Fill());
    at_end = !has_more;
  }
}

Result<Tensor> BlockReader::NextRun() try {
  run_.clear();
  SHOAL_ASSIGN_OR_RETURN(const Item first, Next());
  if (!first) return Tensor(DType::kString, {0});
  run_.push_back(*first);
  while (run_.size() < kMostItemsInRun) {
    const Result<Item> item = Cut(false);
    if (!item.ok() || !item->has_value()) break;  // The next call meets the same failure.
    run_.push_back(**item);
    ++count_;
  }
  Tensor run(DType::kString, {std::ssize(run_)});
  {
    StringWriter writer(run);
    writer.Retain(block_);
    for (size_t i = 0; i < run_.size(); ++i) writer.View(static_cast<int64_t>(i), run_[i]);
  }
  return run;
} catch (const Error& error) {
  return error.status();
}

Result<bool> BlockReader::Skip(uint64_t bytes) {
  while (bytes > pending().size()) {
    bytes -= pending().size();
    Consume(pending().size());
    SHOAL_ASSIGN_OR_RETURN(const bool has_more, Fill());
    if (!has_more) return false;
  }
  Consume(bytes);
  return true;
}

Result<bool> BlockReader::Fill() try {
  if (end_ == block_end_) {
    // Memory follows the bytes that have really come, whatever a header may have announced.
    const std::string_view kept = pending();
    const size_t usual = std::clamp(4 * block_.byte_size(), kFirstBlockBytes, kUsualBlockBytes);
    const size_t size = std::max(usual, kept.size() + kept.size() / 2 + 1);
    Tensor block(DType::kUInt8, {static_cast<int64_t>(size)});
    begin_ = block.mutable_data<char>();
    end_ = std::ranges::copy(kept, begin_).out;
    block_end_ = begin_ + size;
    block_ = std::move(block);
  }
  SHOAL_ASSIGN_OR_RETURN(const size_t count, input_->Read({end_, block_end_}));
  end_ += count;
  return count > 0;
} catch (const Error& error) {
  return error.status().Prefixed(StrCat("cannot read '", name(), "': "));
}

}  // namespace shoal
