#include "s3/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <iterator>
#include <utility>

namespace shoal::s3 {
namespace {

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

// An indented line belongs to a service's own settings, which are passed over.
void ReadSection(const std::string& path, const std::string& wanted,
                 std::map<std::string, std::string>& values) {
  bool is_wanted = false;
  const std::string text = TextOfFile(path);
  for (const absl::string_view raw : absl::StrSplit(text, '\n')) {
    const absl::string_view line = absl::StripAsciiWhitespace(raw);
    if (absl::StartsWith(line, "[")) is_wanted = line == "[" + wanted + "]";
    if (!is_wanted || line.empty() || !absl::ascii_isalpha(raw[0])) continue;
    const std::pair<absl::string_view, absl::string_view> pair =
        absl::StrSplit(line, absl::MaxSplits('=', 1));
    values[absl::AsciiStrToLower(absl::StripAsciiWhitespace(pair.first))] =
        std::string(absl::StripAsciiWhitespace(pair.second));
  }
}

}  // namespace

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

std::string TextOfFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

Settings Settings::Read() {
  Settings settings;
  const std::string& name = settings.profile_name = FirstOf({Variable("AWS_PROFILE"), "default"});
  const std::string home = Variable("HOME") + "/.aws/";
  ReadSection(FirstOf({Variable("AWS_CONFIG_FILE"), home + "config"}),
              name == "default" ? name : "profile " + name, settings.profile);
  ReadSection(FirstOf({Variable("AWS_SHARED_CREDENTIALS_FILE"), home + "credentials"}), name,
              settings.profile);
  settings.region = FirstOf({Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"),
                             settings.InProfile("region"), "us-east-1"});
  settings.ca_bundle = FirstOf({Variable("AWS_CA_BUNDLE"), settings.InProfile("ca_bundle")});
  // S3_ENDPOINT and S3_USE_HTTPS are TensorFlow's.
  std::string& endpoint = settings.endpoint =
      FirstOf({Variable("AWS_ENDPOINT_URL_S3"), Variable("AWS_ENDPOINT_URL"),
               Variable("S3_ENDPOINT"), settings.InProfile("endpoint_url")});
  if (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.empty() && !absl::StrContains(endpoint, "://")) {
    endpoint.insert(0, Variable("S3_USE_HTTPS") == "0" ? "http://" : "https://");
  }
  if (int given = 0; absl::SimpleAtoi(Variable("AWS_MAX_ATTEMPTS"), &given) && given > 0) {
    settings.max_attempts = given;
  }
  return settings;
}

std::string Settings::InProfile(const std::string& key) const {
  const auto found = profile.find(key);
  return found == profile.end() ? "" : found->second;
}

}  // namespace shoal::s3
