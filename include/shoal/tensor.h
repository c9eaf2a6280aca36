#pragma once

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "shoal/dtype.h"
#include "shoal/shape.h"
#include "shoal/tensor_string.h"

namespace shoal {
namespace detail {

// The memory that copies of a tensor have in common.
struct Buffer {
  // Only a private buffer may be written by whoever holds the one reference to it.
  enum class Kind : uint8_t { kPrivate, kShared, kBorrowed };

  void (*destroy)(Buffer*) = nullptr;
  std::atomic<int32_t> references = 1;
  Kind kind = Kind::kPrivate;
};

}  // namespace detail

// A dense, row-major array. Copies of a Tensor share its elements, so write to one only while it
// IsExclusive(), as a new one is. Up to eight bytes live in the Tensor itself: a pointer to the
// elements is good only until that Tensor is moved or destroyed.
class Tensor {
 public:
  // Holds nothing; its dtype is kInvalid.
  Tensor() = default;
  // Numbers start uninitialised and strings empty. Throws Error(kResourceExhausted).
  Tensor(DType dtype, Shape shape);
  static Tensor Zeros(DType dtype, Shape shape);
  template <typename T>
  static Tensor Scalar(T value) {
    Tensor tensor(DTypeOf<T>(), Shape());
    if constexpr (kIsText<T>) {
      tensor.SetString(0, value);
    } else {
      *tensor.mutable_data<T>() = std::move(value);
    }
    return tensor;
  }
  // Throws Error(kInvalidArgument) unless `values` fills `shape`.
  template <typename T>
  static Tensor Of(Shape shape, std::span<const T> values) {
    Tensor tensor(DTypeOf<T>(), std::move(shape));
    tensor.CheckFilledBy(values.size());
    if constexpr (kIsText<T>) {
      for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetString(i, values[i]);
    } else {
      tensor.Fill(values.data());
    }
    return tensor;
  }
  template <typename T>
  static Tensor Of(Shape shape, std::initializer_list<T> values) {
    return Of<T>(std::move(shape), std::span(values.begin(), values.size()));
  }
  template <typename T>
  static Tensor Vector(std::span<const T> values) {
    return Of<T>({static_cast<int64_t>(values.size())}, values);
  }
  template <typename T>
  static Tensor Vector(std::initializer_list<T> values) {
    return Vector<T>(std::span(values.begin(), values.size()));
  }
  // A read-only view of plain elements that belong to `owner`, which is dropped, on any thread,
  // with the last view. `data` must be aligned for the element type.
  static Tensor Borrow(DType dtype, Shape shape, const void* data,
                       std::shared_ptr<const void> owner);

  Tensor(const Tensor& other)
      : buffer_(other.buffer_), bytes_(other.bytes_), shape_(other.shape_), dtype_(other.dtype_) {
    if (buffer_ != nullptr) buffer_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept
      : buffer_(std::exchange(other.buffer_, nullptr)),
        bytes_(other.bytes_),
        shape_(std::move(other.shape_)),
        dtype_(std::exchange(other.dtype_, DType::kInvalid)) {}
  Tensor& operator=(const Tensor& other) {
    if (this == &other) return *this;
    // The old buffer may own `other`.
    if (buffer_ != nullptr) return *this = Tensor(other);
    shape_ = other.shape_;
    buffer_ = other.buffer_;
    bytes_ = other.bytes_;
    dtype_ = other.dtype_;
    if (buffer_ != nullptr) buffer_->references.fetch_add(1, std::memory_order_relaxed);
    return *this;
  }
  Tensor& operator=(Tensor&& other) noexcept {
    if (this == &other) return *this;
    if (buffer_ != nullptr) Release();
    buffer_ = std::exchange(other.buffer_, nullptr);
    bytes_ = other.bytes_;
    shape_ = std::move(other.shape_);
    dtype_ = std::exchange(other.dtype_, DType::kInvalid);
    return *this;
  }
  ~Tensor() {
    if (buffer_ != nullptr) Release();
  }

  bool has_value() const { return dtype_ != DType::kInvalid; }
  void Reset() {
    if (buffer_ != nullptr) Release();
    dtype_ = DType::kInvalid;
  }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t dim(int axis) const { return shape_.dim(axis); }
  int64_t size() const { return shape_.num_elements(); }
  // 0 for strings and resources.
  size_t byte_size() const { return static_cast<size_t>(size()) * SizeOf(dtype_); }

  // Unchecked access. A view, such as Rows(), is aligned only for its element type.
  const void* raw() const { return buffer_ != nullptr ? bytes_.remote : bytes_.local; }
  void* mutable_raw() { return buffer_ != nullptr ? bytes_.remote : bytes_.local; }
  template <typename T>
  const T* data() const {
    static_assert(!kIsText<T>, "read strings with strings()");
    return static_cast<const T*>(raw());
  }
  template <typename T>
  T* mutable_data() {
    static_assert(!kIsText<T>, "write strings with SetString()");
    return static_cast<T*>(mutable_raw());
  }

  // These throw Error(kInvalidArgument) if T is not the element type, or, for scalar(), if there
  // is not exactly one element.
  template <typename T>
  std::span<const T> values() const {
    if (dtype_ != DTypeOf<T>()) ThrowWrongType(DTypeOf<T>());
    return {data<T>(), static_cast<size_t>(size())};
  }
  template <typename T>
  std::span<T> mutable_values() {
    if (dtype_ != DTypeOf<T>()) ThrowWrongType(DTypeOf<T>());
    return {mutable_data<T>(), static_cast<size_t>(size())};
  }
  // scalar<std::string>() is a copy, and scalar<std::string_view>() a view.
  template <typename T>
  std::conditional_t<kIsText<T>, T, const T&> scalar() const {
    if (size() != 1) ThrowNotScalar();
    if constexpr (kIsText<T>) {
      return T(strings()[0].view());
    } else {
      return values<T>()[0];
    }
  }
  std::span<const TensorString> strings() const { return values<TensorString>(); }
  // Makes the element at a flat index a copy of `text`. Throws Error(kInvalidArgument) if there is
  // no such string, or Error(kResourceExhausted).
  void SetString(int64_t index, std::string_view text);

  // Whether nothing else can see these elements. A borrowed tensor is never exclusive.
  bool IsExclusive() const {
    return buffer_ == nullptr || (buffer_->kind == detail::Buffer::Kind::kPrivate &&
                                  buffer_->references.load(std::memory_order_acquire) == 1);
  }
  bool IsBorrowed() const {
    return buffer_ != nullptr && buffer_->kind == detail::Buffer::Kind::kBorrowed;
  }
  // An exclusive tensor with equal elements.
  Tensor Copy() const;
  // The same elements under a shape of equal size. Throws Error(kInvalidArgument).
  Tensor Reshaped(Shape shape) const;
  // A view of indices [begin, end) of the first axis. Throws Error(kInvalidArgument).
  Tensor Rows(int64_t begin, int64_t end) const;

 private:
  friend class TensorStorage;
  void Release();
  void CheckFilledBy(size_t count) const;
  void Fill(const void* elements);
  [[noreturn]] void ThrowWrongType(DType wanted) const;
  [[noreturn]] void ThrowNotScalar() const;

  detail::Buffer* buffer_ = nullptr;
  union {
    void* remote;
    alignas(8) char local[8];
  } bytes_ = {};
  Shape shape_;
  DType dtype_ = DType::kInvalid;
};

// The type, the shape and the first few elements: "float32[2,2] [[1 2][3 4]]".
std::string ToString(const Tensor& tensor);

}  // namespace shoal
