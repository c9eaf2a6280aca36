#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace shoal {

// The numbers are gRPC's and TensorFlow's.
enum class Code {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

std::string_view ToString(Code code);

// Success, or a code with a message and the graph node at fault, if there is one.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message, std::string node = {});

  bool ok() const { return failure_ == nullptr; }
  Code code() const;
  const std::string& message() const;
  const std::string& node() const;

  // The same failure with `context` in front of its message.
  Status Prefixed(std::string_view context) const;
  void ThrowIfError() const;
  void IgnoreError() const {}

 private:
  struct Failure;
  std::shared_ptr<const Failure> failure_;
};

inline Status OkStatus() { return {}; }
std::string ToString(const Status& status);

// What the public API throws.
class Error : public std::exception {
 public:
  explicit Error(Status status);

  const Status& status() const { return status_; }
  Code code() const { return status_.code(); }
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  Status status_;
  std::string text_;
};

// A value, or the failure that prevented it.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(Status failure) : status_(std::move(failure)) {}
  template <typename U = T>
  requires std::is_convertible_v<U&&, T> Result(U&& value) : value_(std::forward<U>(value)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

  T ValueOrThrow() && {
    status_.ThrowIfError();
    return *std::move(value_);
  }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace shoal
