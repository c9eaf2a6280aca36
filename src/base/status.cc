#include "shoal/status.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "base/errors.h"

namespace shoal {

struct Status::Failure {
  Code code;
  std::string message;
  std::string node;
};

namespace {

const std::string& EmptyString() {
  static const std::string* const empty = new std::string;
  return *empty;
}

}  // namespace

std::string_view ToString(Code code) {
  static constexpr std::array<std::string_view, 17> kNames = {
      "OK",       "Cancelled",      "Unknown",          "InvalidArgument",   "DeadlineExceeded",
      "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
      "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
      "DataLoss", "Unauthenticated"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "Unknown";
}

Status::Status(Code code, std::string message, std::string node) {
  if (code == Code::kOk) return;
  failure_ = std::make_shared<Failure>(Failure{code, std::move(message), std::move(node)});
}

Code Status::code() const { return ok() ? Code::kOk : failure_->code; }
const std::string& Status::message() const { return ok() ? EmptyString() : failure_->message; }
const std::string& Status::node() const { return ok() ? EmptyString() : failure_->node; }

Status Status::Prefixed(std::string_view context) const {
  return {code(), StrCat(context, message()), node()};
}

void Status::ThrowIfError() const {
  if (!ok()) throw Error(*this);
}

std::string ToString(const Status& status) {
  return status.ok() ? "OK" : StrCat(status.code(), ": ", status.message());
}

Error::Error(Status status) : status_(std::move(status)), text_(ToString(status_)) {}

Status CurrentExceptionStatus() {
  try {
    throw;
  } catch (const Error& error) {
    return error.status();
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("out of memory");
  } catch (const std::length_error&) {
    return ResourceExhausted("out of memory");
  } catch (const std::exception& error) {
    return Internal(error.what());
  }
}

void DieOnBrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: a bug in Shoal: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace shoal
