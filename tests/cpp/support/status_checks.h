#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "base/errors.h"

namespace shoal {

inline ::testing::AssertionResult IsOk(const Status& status) {
  if (status.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << ToString(status);
}

// EXPECT_TRUE(FailsWith(status, Code::kNotFound, "part of the message"));
inline ::testing::AssertionResult FailsWith(const Status& status, Code code,
                                            std::string_view text = "") {
  if (status.code() == code && status.message().find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << ToString(status);
}

// What `action` throws, or OK.
template <typename Action>
Status Thrown(const Action& action) {
  try {
    action();
    return OkStatus();
  } catch (const Error& error) {
    return error.status();
  }
}

}  // namespace shoal
