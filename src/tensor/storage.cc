#include "tensor/storage.h"

#include "base/parallel_for.h"
#include "base/shared_block.h"
#include "tensor/elements.h"
#include "tensor/owned_buffer.h"

namespace shoal {
namespace {

using Home = detail::Buffer::Home;

// Copying less than this takes a few dozen microseconds, which is not worth one of the few blocks.
constexpr size_t kMinSharedBytes = size_t{1} << 20;

struct BlockBuffer : OwnedBuffer {
  std::shared_ptr<SharedBlock> block;
};

void DestroyBlockBuffer(detail::Buffer* buffer) {
  const std::unique_ptr<BlockBuffer> self(static_cast<BlockBuffer*>(buffer));
  self->block->Vacate();
}

}  // namespace

Tensor TensorStorage::Keep(Tensor tensor) {
  if (tensor.buffer_ == nullptr) return tensor;
  if (tensor.IsBorrowed()) return tensor.Copy();
  const size_t viewed = tensor.size() * ElementStride(tensor.dtype());
  if (viewed < static_cast<OwnedBuffer*>(tensor.buffer_)->bytes / 2) return tensor.Copy();
  return tensor;
}

void TensorStorage::NoteCopyForPeer(const Tensor& tensor) {
  if (tensor.byte_size() < kMinSharedBytes || IsWorthSharing(tensor)) return;
  if (tensor.buffer_->home == Home::kPrivate && tensor.buffer_->lendable) {
    tensor.buffer_->copies_for_peers.fetch_add(1, std::memory_order_relaxed);
  }
}

bool TensorStorage::MoveToSharedBlock(Tensor& tensor) {
  auto buffer = std::make_unique<BlockBuffer>();
  buffer->block = SharedBlock::Rent(tensor.byte_size());
  if (buffer->block == nullptr) {
    tensor.buffer_->copies_for_peers.store(0, std::memory_order_relaxed);
    return false;
  }
  buffer->destroy = DestroyBlockBuffer;
  buffer->home = Home::kSharedBlock;
  buffer->bytes = tensor.byte_size();
  char* elements = buffer->block->memory().data();
  ParallelCopy(elements, tensor.raw(), tensor.byte_size());
  tensor.Release();
  tensor.buffer_ = buffer.release();
  tensor.bytes_.remote = elements;
  return true;
}

const std::shared_ptr<SharedBlock>& TensorStorage::BlockOf(const Tensor& tensor) {
  static constinit const std::shared_ptr<SharedBlock> kNone;
  if (tensor.buffer_ == nullptr || tensor.buffer_->home != Home::kSharedBlock) return kNone;
  return static_cast<const BlockBuffer*>(tensor.buffer_)->block;
}

bool TensorStorage::MayBeWritten(const Tensor& tensor) {
  const std::shared_ptr<SharedBlock>& block = BlockOf(tensor);
  if (block == nullptr) return tensor.IsExclusive();
  // In this order: whoever lends the block holds a reference until it has noted the loan.
  return tensor.buffer_->references.load(std::memory_order_acquire) == 1 && block->MayBeWritten();
}

}  // namespace shoal
