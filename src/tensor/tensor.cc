#include "shoal/tensor.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "base/buffer_pool.h"
#include "base/errors.h"
#include "base/parallel_for.h"
#include "base/step_arena.h"
#include "tensor/elements.h"
#include "tensor/owned_buffer.h"
#include "tensor/resource_handle.h"
#include "tensor/string_arena.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

struct BorrowedBuffer : detail::Buffer {
  std::shared_ptr<const void> owner;
};

struct LeasedBuffer : OwnedBuffer {
  StepArena::Lease lease;
};
static_assert(sizeof(LeasedBuffer) <= kBufferAlignment);

void DestroyLeased(detail::Buffer* buffer) {
  auto* leased = static_cast<LeasedBuffer*>(buffer);
  const StepArena::Lease lease = std::move(leased->lease);
  StepArena::Free(leased, kBufferAlignment + leased->bytes, lease);
}

// For many plain elements. Null if there is no memory.
[[gnu::noinline]] OwnedBuffer* LeaseBuffer(size_t bytes) {
  StepArena::Lease lease;
  void* block = StepArena::Allocate(kBufferAlignment + bytes, lease);
  if (block == nullptr) return nullptr;
  auto* buffer = new (block) LeasedBuffer;
  buffer->destroy = DestroyLeased;
  buffer->bytes = bytes;
  buffer->lease = std::move(lease);
  return buffer;
}

template <typename T>
void DestroyOwned(detail::Buffer* buffer) {
  auto* owned = static_cast<OwnedBuffer*>(buffer);
  std::destroy_n(static_cast<T*>(owned->elements()), owned->bytes / sizeof(T));
  FreeBuffer(owned, kBufferAlignment + owned->bytes);
}

template <typename T>
void ConstructElements(OwnedBuffer& buffer) {
  std::uninitialized_default_construct_n(static_cast<T*>(buffer.elements()),
                                         buffer.bytes / sizeof(T));
  buffer.destroy = DestroyOwned<T>;
}

void DestroyStrings(detail::Buffer* buffer) {
  auto* owned = static_cast<OwnedBuffer*>(buffer);
  std::destroy_at(static_cast<StringArena*>(owned->trailer()));
  FreeBuffer(owned, kBufferAlignment + owned->bytes + sizeof(StringArena));
}

void ZeroBytes(void* data, size_t bytes) {
  ParallelFor(static_cast<int64_t>(bytes), 1 << 20, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(data) + begin, 0, end - begin);
  });
}

void ConstructStrings(OwnedBuffer& buffer) {
  // An empty string is all zeros.
  ZeroBytes(buffer.elements(), buffer.bytes);
  new (buffer.trailer()) StringArena(
      {static_cast<TensorString*>(buffer.elements()), buffer.bytes / sizeof(TensorString)});
  buffer.destroy = DestroyStrings;
}

// Null if there is no memory.
OwnedBuffer* NewBuffer(DType dtype, size_t bytes) {
  void* block = AllocateBuffer(kBufferAlignment + bytes +
                               (dtype == DType::kString ? sizeof(StringArena) : 0));
  if (block == nullptr) return nullptr;
  auto* buffer = new (block) OwnedBuffer;
  buffer->bytes = bytes;
  if (dtype == DType::kString) {
    ConstructStrings(*buffer);
  } else if (dtype == DType::kResource) {
    ConstructElements<ResourceHandle>(*buffer);
  } else if (dtype == kVariantType) {
    ConstructElements<Variant>(*buffer);
  } else {
    buffer->destroy = DestroyOwned<char>;
  }
  return buffer;
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : shape_(std::move(shape)), dtype_(dtype) {
  if (IsPlain(dtype) && byte_size() <= sizeof(bytes_.local)) return;
  if (dtype == DType::kInvalid) throw Error(InvalidArgument("a tensor needs an element type"));
  size_t bytes = 0;
  const bool overflows =
      __builtin_mul_overflow(size(), ElementStride(dtype), &bytes) || bytes > SIZE_MAX / 2;
  OwnedBuffer* buffer = nullptr;
  if (!overflows)
    buffer = bytes >= kSmallestPlannedBytes && IsPlain(dtype) ? LeaseBuffer(bytes)
                                                              : NewBuffer(dtype, bytes);
  if (buffer == nullptr) {
    throw Error(ResourceExhausted("out of memory for a ", dtype, " tensor of shape ", shape_, "; ",
                                  DescribeMemory()));
  }
  buffer_ = buffer;
  bytes_.remote = buffer->elements();
}

Tensor Tensor::Zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  ZeroBytes(tensor.mutable_raw(), tensor.byte_size());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, Shape shape, const void* data,
                      std::shared_ptr<const void> owner) {
  if (!IsPlain(dtype)) throw Error(InvalidArgument("a ", dtype, " tensor cannot be borrowed"));
  auto* buffer = new BorrowedBuffer;
  buffer->destroy = [](detail::Buffer* self) { delete static_cast<BorrowedBuffer*>(self); };
  buffer->kind = detail::Buffer::Kind::kBorrowed;
  buffer->owner = std::move(owner);
  Tensor tensor;
  tensor.buffer_ = buffer;
  tensor.bytes_.remote = const_cast<void*>(data);
  tensor.shape_ = std::move(shape);
  tensor.dtype_ = dtype;
  return tensor;
}

void Tensor::Release() {
  if (buffer_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) buffer_->destroy(buffer_);
  buffer_ = nullptr;
}

void Tensor::SetString(int64_t index, std::string_view text) {
  if (dtype_ != DType::kString) ThrowWrongType(DType::kString);
  if (index < 0 || index >= size()) {
    throw Error(InvalidArgument("a tensor of shape ", shape_, " has no element ", index));
  }
  StringWriter(*this).Set(index, text);
}

void Tensor::CheckFilledBy(size_t count) const {
  if (count != static_cast<size_t>(size())) {
    throw Error(InvalidArgument(count, " values do not fill shape ", shape_));
  }
}

void Tensor::Fill(const void* elements) {
  const int64_t count = size();
  if (dtype_ == DType::kString) {
    StringArena::Of(*this).Copy(mutable_data<TensorString>(),
                                static_cast<const TensorString*>(elements), count);
  } else if (dtype_ == DType::kResource) {
    std::copy_n(static_cast<const ResourceHandle*>(elements), count,
                mutable_data<ResourceHandle>());
  } else if (dtype_ == kVariantType) {
    std::copy_n(static_cast<const Variant*>(elements), count, mutable_data<Variant>());
  } else {
    ParallelCopy(mutable_raw(), elements, byte_size());
  }
}

Tensor Tensor::Copy() const {
  if (!has_value()) return {};
  Tensor copy(dtype_, shape_);
  copy.Fill(raw());
  return copy;
}

Tensor Tensor::Reshaped(Shape shape) const {
  if (shape.num_elements() != size()) {
    throw Error(InvalidArgument("cannot reshape a tensor of shape ", shape_, " to ", shape));
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::Rows(int64_t begin, int64_t end) const {
  if (rank() == 0 || begin < 0 || begin > end || end > dim(0)) {
    throw Error(
        InvalidArgument("a tensor of shape ", shape_, " has no rows [", begin, ", ", end, ")"));
  }
  Shape shape = shape_;
  shape.set_dim(0, end - begin);
  const int64_t first = begin * shape_.Product(1, rank());
  if (IsPlain(dtype_) && shape.num_elements() * SizeOf(dtype_) <= sizeof(bytes_.local)) {
    Tensor small(dtype_, std::move(shape));
    CopyElements(*this, first, small, 0, small.size());
    return small;
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  view.bytes_.remote = static_cast<char*>(bytes_.remote) + first * ElementStride(dtype_);
  return view;
}

void Tensor::ThrowWrongType(DType wanted) const {
  throw Error(InvalidArgument("expected a ", wanted, " tensor, but it is ", dtype_));
}

void Tensor::ThrowNotScalar() const {
  throw Error(InvalidArgument("expected one element, but the shape is ", shape_));
}

std::string ToString(const Tensor& tensor) {
  if (!tensor.has_value()) return "<no tensor>";
  return StrCat(tensor.dtype(), tensor.shape(), " ", Summarize(tensor, 10));
}

}  // namespace shoal
