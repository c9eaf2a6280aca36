#include "shoal/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "base/errors.h"
#include "net/host_list.h"
#include "net/settings.h"
#include "net/socket.h"

namespace shoal {
namespace {

using Seconds = std::chrono::duration<double>;
using Overrides = std::map<std::string, std::string>;

// The environment, with some variables replaced. A bad value throws Error.
class Variables {
 public:
  explicit Variables(Overrides overrides = {}) : overrides_(std::move(overrides)) {}

  std::optional<std::string> Find(const char* name) const {
    if (const auto given = overrides_.find(name); given != overrides_.end()) return given->second;
    if (const char* value = std::getenv(name)) return value;
    return std::nullopt;
  }

  // Without the space around it, and empty if it is not set.
  std::string Text(const char* name) const {
    std::string value = Find(name).value_or("");
    absl::StripAsciiWhitespace(&value);
    return value;
  }

  template <typename T>
  void ReadChoice(const char* name, const std::map<std::string, T>& choices, const char* rule,
                  T& value) const {
    if (Text(name).empty()) return;
    const auto chosen = choices.find(absl::AsciiStrToLower(Text(name)));
    if (chosen == choices.end()) Reject(name, rule);
    value = chosen->second;
  }

  void ReadSeconds(const char* name, std::chrono::milliseconds& value) const {
    if (Text(name).empty()) return;
    double seconds = 0;
    const bool is_good = absl::SimpleAtod(Text(name), &seconds) &&
                         seconds >= Seconds(kShortestPeerTimeout).count() &&
                         seconds <= Seconds(kLongestPeerTimeout).count();
    if (!is_good) Reject(name, "a number of seconds, from 0.1 up to a year's worth");
    value = std::chrono::round<std::chrono::milliseconds>(Seconds(seconds));
  }

  void ReadCount(const char* name, int& value) const {
    if (!Text(name).empty() && (!absl::SimpleAtoi(Text(name), &value) || value < 1))
      Reject(name, "a positive number");
  }

  void ReadPort(const char* name, std::optional<int>& value) const {
    if (Text(name).empty()) return;
    if (!absl::SimpleAtoi(Text(name), &value.emplace()) || *value < 0 || *value > UINT16_MAX) {
      Reject(name, "a port, or 0 for any free one");
    }
  }

 private:
  [[noreturn]] void Reject(const char* name, const char* rule) const {
    throw Error(InvalidArgument(name, " is '", Text(name), "'; it must be ", rule));
  }

  const Overrides overrides_;
};

Result<std::string> ReadTokenFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4096;
  std::string text(kMaxBytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) return InvalidArgument("cannot read the token file '", path, "': ", ErrorText(errno));
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kMaxBytes || text.find('\0') != std::string::npos)
    return InvalidArgument("the token file '", path, "' must be UTF-8 text of at most 4 KiB");
  std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (token.empty()) return InvalidArgument("the token file '", path, "' holds no token");
  return token;
}

// A variable that is set but empty is refused, or a slip in a script would drop the token.
Result<std::string> ReadToken(const Variables& variables) {
  const std::optional<std::string> path = variables.Find("SHOAL_TOKEN_FILE");
  if (!variables.Find("SHOAL_TOKEN")) return path ? ReadTokenFile(*path) : std::string();
  if (path) return InvalidArgument("set SHOAL_TOKEN or SHOAL_TOKEN_FILE, not both");
  std::string token = variables.Text("SHOAL_TOKEN");
  if (token.empty()) return InvalidArgument("SHOAL_TOKEN is empty; give it a value, or unset it");
  return token;
}

void ReadCallingOptions(const Variables& variables, ClientOptions& options) {
  options.token = ReadToken(variables).ValueOrThrow();
  variables.ReadChoice(
      "SHOAL_TRANSPORT",
      {{"auto", Transport::kAuto}, {"shm", Transport::kSharedMemory}, {"tcp", Transport::kTcp}},
      "auto, shm or tcp", options.transport);
  variables.ReadSeconds("SHOAL_PEER_TIMEOUT", options.peer_timeout);
  variables.ReadChoice("SHOAL_STOCK_DIALECT",
                       {{"1.14", StockDialect::k1_14}, {"2", StockDialect::k2}}, "1.14 or 2",
                       options.stock_dialect);
}

void ReadStepOptions(const Variables& variables, ServerOptions& options) {
  options.file_root = variables.Find("SHOAL_FILE_ROOT");
  variables.ReadSeconds("SHOAL_STALL_SECONDS", options.stall_time);
  variables.ReadChoice("SHOAL_OPTIMIZE", {{"0", false}, {"1", true}}, "0 or 1", options.optimize);
}

Status CheckDuration(std::string_view name, std::chrono::milliseconds value) {
  if (value >= kShortestPeerTimeout && value <= kLongestPeerTimeout) return OkStatus();
  return InvalidArgument(name, " is ", InSeconds(value), "; it must be from 0.1 s up to a year");
}

}  // namespace

ClientOptions ClientOptions::FromEnvironment() {
  ClientOptions options;
  ReadCallingOptions(Variables(), options);
  return options;
}

ServerOptions ServerOptions::FromEnvironment(const Overrides& overrides) {
  const Variables variables(overrides);
  ServerOptions options;
  ReadCallingOptions(variables, options);
  ReadStepOptions(variables, options);
  options.allow_hosts = variables.Text("SHOAL_ALLOW_HOSTS");
  options.allow_grpc = variables.Text("SHOAL_ALLOW_GRPC");
  options.bind = variables.Text("SHOAL_BIND");
  variables.ReadChoice(
      "SHOAL_BACKUP",
      {{"off", BackupMode::kOff}, {"bounded", BackupMode::kBounded}, {"exact", BackupMode::kExact}},
      "off, bounded or exact", options.backup);
  variables.ReadPort("SHOAL_METRICS", options.metrics_port);
  if (!absl::SimpleAtoi(variables.Text("SHOAL_RESTARTS"), &options.restarts)) options.restarts = 0;
  variables.ReadCount("SHOAL_MAX_CONNECTIONS", options.max_connections);
  CheckOptions(options).ThrowIfError();
  return options;
}

ServerOptions PrivateTaskOptionsFromEnvironment() {
  ServerOptions options;
  ReadStepOptions(Variables(), options);
  return options;
}

Status CheckOptions(const ClientOptions& options) {
  return CheckDuration("peer_timeout", options.peer_timeout);
}

Status CheckOptions(const ServerOptions& options) {
  SHOAL_RETURN_IF_ERROR(CheckOptions(static_cast<const ClientOptions&>(options)));
  SHOAL_RETURN_IF_ERROR(CheckDuration("stall_time", options.stall_time));
  SHOAL_RETURN_IF_ERROR(HostList::Parse(options.allow_hosts)
                            .status()
                            .Prefixed("SHOAL_ALLOW_HOSTS or --allow-hosts: "));
  SHOAL_RETURN_IF_ERROR(
      HostList::Parse(options.allow_grpc).status().Prefixed("SHOAL_ALLOW_GRPC or --allow-grpc: "));
  if (!options.bind.empty() && EndpointsWithoutLookUp({WithoutBrackets(options.bind)}).empty()) {
    return InvalidArgument("SHOAL_BIND or --bind is '", options.bind,
                           "'; it must be localhost or an IP address, without a port");
  }
  if (options.max_connections < 1) return InvalidArgument("max_connections must be positive");
  return OkStatus();
}

std::string InSeconds(std::chrono::milliseconds duration) {
  return StrCat(Seconds(duration).count(), " s");
}

}  // namespace shoal
