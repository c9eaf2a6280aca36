#pragma once

#include "base/str_cat.h"
#include "shoal/status.h"

namespace shoal {

// `InvalidArgument("bias ", shape, " must be a vector")`, and so on for each code.
#define SHOAL_DEFINE_ERROR(Name)                                      \
  template <typename... Pieces>                                       \
  [[gnu::cold, gnu::noinline]] Status Name(const Pieces&... pieces) { \
    return Status(Code::k##Name, StrCat(pieces...));                  \
  }
SHOAL_DEFINE_ERROR(Cancelled)
SHOAL_DEFINE_ERROR(Unknown)
SHOAL_DEFINE_ERROR(InvalidArgument)
SHOAL_DEFINE_ERROR(DeadlineExceeded)
SHOAL_DEFINE_ERROR(NotFound)
SHOAL_DEFINE_ERROR(AlreadyExists)
SHOAL_DEFINE_ERROR(PermissionDenied)
SHOAL_DEFINE_ERROR(ResourceExhausted)
SHOAL_DEFINE_ERROR(FailedPrecondition)
SHOAL_DEFINE_ERROR(Aborted)
SHOAL_DEFINE_ERROR(OutOfRange)
SHOAL_DEFINE_ERROR(Unimplemented)
SHOAL_DEFINE_ERROR(Internal)
SHOAL_DEFINE_ERROR(Unavailable)
SHOAL_DEFINE_ERROR(DataLoss)
#undef SHOAL_DEFINE_ERROR

// The exception in flight, as a Status. Call it only inside a catch block.
Status CurrentExceptionStatus();

[[noreturn]] void DieOnBrokenInvariant(const char* condition, const char* file, int line);

}  // namespace shoal

#define SHOAL_RETURN_IF_ERROR(...)                                                     \
  do {                                                                                 \
    if (::shoal::Status shoal_status = (__VA_ARGS__); !shoal_status.ok()) [[unlikely]] \
      return shoal_status;                                                             \
  } while (false)

#define SHOAL_PASTE_AGAIN(a, b) a##b
#define SHOAL_PASTE(a, b) SHOAL_PASTE_AGAIN(a, b)
#define SHOAL_ASSIGN_OR_RETURN_AS(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) [[unlikely]]                       \
    return result.status();                            \
  target = *std::move(result)
// SHOAL_ASSIGN_OR_RETURN(const Shape shape, ShapeFromTensor(dims));
#define SHOAL_ASSIGN_OR_RETURN(target, ...) \
  SHOAL_ASSIGN_OR_RETURN_AS(SHOAL_PASTE(shoal_result_, __LINE__), target, __VA_ARGS__)

// For Shoal's own bugs only: never for input, files or a peer's bytes.
#define SHOAL_CHECK(...) \
  ((__VA_ARGS__) ? void() : ::shoal::DieOnBrokenInvariant(#__VA_ARGS__, __FILE__, __LINE__))
