#include "tensor/storage.h"

#include "base/parallel_for.h"
#include "base/shared_block.h"
#include "tensor/elements.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

using BufferKind = detail::Buffer::Kind;

// Copying less than this takes a few dozen microseconds, which is not worth one of the few blocks.
constexpr size_t kMinSharedBytes = size_t{1} << 20;

struct BlockBuffer : OwnedBuffer {
  std::shared_ptr<SharedBlock> block;
};

struct SharedBytesBuffer : OwnedBuffer {
  std::shared_ptr<const void> owner;
};

void DestroyBlockBuffer(detail::Buffer* buffer) {
  const std::unique_ptr<BlockBuffer> self(static_cast<BlockBuffer*>(buffer));
  self->block->Vacate();
}

}  // namespace

Tensor KeepInput(Tensor tensor) {
  if (tensor.IsBorrowed()) return tensor.Copy();
  if (TensorStorage::Owned(tensor) == nullptr) return tensor;
  size_t needed = tensor.size() * ElementStride(tensor.dtype());
  if (tensor.dtype() == DType::kString) needed += StringArena::OutsideBytes(tensor);
  if (needed < TensorStorage::HeldBytes(tensor) / 2) return tensor.Copy();
  return tensor;
}

size_t TensorStorage::HeldBytes(const Tensor& tensor) {
  const OwnedBuffer* buffer = Owned(tensor);
  if (buffer == nullptr) return 0;
  return buffer->bytes +
         (tensor.dtype() == DType::kString ? StringArena::Of(tensor).held_bytes() : 0);
}

Tensor TensorStorage::ShareBytes(const void* data, size_t size, std::shared_ptr<const void> owner) {
  auto* buffer = new SharedBytesBuffer;
  buffer->destroy = [](detail::Buffer* self) { delete static_cast<SharedBytesBuffer*>(self); };
  buffer->kind = BufferKind::kShared;
  buffer->bytes = size;
  buffer->owner = std::move(owner);
  Tensor tensor(DType::kUInt8, {0});
  tensor.buffer_ = buffer;
  tensor.bytes_.remote = const_cast<void*>(data);
  tensor.shape_ = {static_cast<int64_t>(size)};
  return tensor;
}

void TensorStorage::NoteCopyForPeer(const Tensor& tensor) {
  if (tensor.byte_size() < kMinSharedBytes || IsWorthSharing(tensor)) return;
  if (tensor.buffer_->kind == BufferKind::kPrivate && IsLendable(tensor)) {
    Owned(tensor)->copies_for_peers.fetch_add(1, std::memory_order_relaxed);
  }
}

bool TensorStorage::MoveToSharedBlock(Tensor& tensor) {
  auto buffer = std::make_unique<BlockBuffer>();
  buffer->block = SharedBlock::Rent(tensor.byte_size());
  if (buffer->block == nullptr) {
    Owned(tensor)->copies_for_peers.store(0, std::memory_order_relaxed);
    return false;
  }
  buffer->destroy = DestroyBlockBuffer;
  buffer->kind = BufferKind::kShared;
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
  if (tensor.buffer_ == nullptr || tensor.buffer_->destroy != DestroyBlockBuffer) return kNone;
  return static_cast<const BlockBuffer*>(tensor.buffer_)->block;
}

bool TensorStorage::MayBeWritten(const Tensor& tensor) {
  const std::shared_ptr<SharedBlock>& block = BlockOf(tensor);
  if (block == nullptr) return tensor.IsExclusive();
  // In this order: whoever lends the block holds a reference until it has noted the loan.
  return tensor.buffer_->references.load(std::memory_order_acquire) == 1 && block->MayBeWritten();
}

}  // namespace shoal
