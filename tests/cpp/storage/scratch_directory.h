#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/random.h"
#include "base/str_cat.h"

namespace shoal {

class InScratchDirectory : public ::testing::Test {
 protected:
  InScratchDirectory() { std::filesystem::create_directories(directory); }
  ~InScratchDirectory() override { std::filesystem::remove_all(directory); }

  const std::string directory = StrCat(::testing::TempDir(), "shoal-", RandomId());
  const std::string prefix = directory + "/model";
};

}  // namespace shoal
