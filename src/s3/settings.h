#pragma once

#include <map>
#include <string>

namespace shoal::s3 {

// Empty if it is not set.
std::string Variable(const char* name);
// Without the space around it; empty if the file cannot be read.
std::string TextOfFile(const std::string& path);

// The usual AWS settings, from the environment and then from the profile in the shared files.
struct Settings {
  static Settings Read();
  // Empty if the profile lacks it.
  std::string InProfile(const std::string& key) const;

  std::string profile_name;
  std::map<std::string, std::string> profile;
  std::string region;
  // With its scheme, and no '/' at its end. Empty for AWS itself.
  std::string endpoint;
  std::string ca_bundle;
  int max_attempts = 8;
};

}  // namespace shoal::s3
