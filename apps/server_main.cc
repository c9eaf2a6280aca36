// shoal-server: one task of a cluster, with no Python in it.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "base/memory_limit.h"
#include "base/printable.h"
#include "server/cluster_argument.h"
#include "shoal/server.h"
#include "shoal/status.h"

namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
constexpr int kSignalled = 128;

struct Flags {
  std::string cluster;
  std::string job;
  int task = 0;
  // By the variables that they override.
  std::map<std::string, std::string> settings;
  std::optional<std::string> memory_limit;
};

shoal::ServerDef Define(const Flags& flags) {
  if (!flags.cluster.empty()) {
    return {shoal::ClusterFromArgument(flags.cluster), flags.job, flags.task};
  }
  const char* config = std::getenv("TF_CONFIG");
  if (config == nullptr || *config == '\0') {
    throw shoal::Error(
        {shoal::Code::kInvalidArgument,
         "there is no cluster to serve: set TF_CONFIG, or give --cluster and --job"});
  }
  return shoal::ServerDef::FromTfConfig(config);
}

// Gives the signal that has stopped the server, or 0.
int ServeUntilStopped(const Flags& flags) {
  if (flags.memory_limit) shoal::MemoryLimit::SetForProcess(*flags.memory_limit).ThrowIfError();
  shoal::ServerDef def = Define(flags);
  const auto options = shoal::ServerOptions::FromEnvironment(flags.settings);

  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // A task outlives whatever was reading its log.
  std::signal(SIGPIPE, SIG_IGN);

  shoal::Server server(std::move(def), options);
  std::printf("serving /job:%s/task:%d at %s\n", server.def().job.c_str(), server.def().task,
              server.target().c_str());
  std::fflush(stdout);

  const int stopped = eventfd(0, EFD_CLOEXEC);
  const int signalled = signalfd(-1, &stop_signals, SFD_CLOEXEC);
  if (stopped < 0 || signalled < 0)
    throw shoal::Error({shoal::Code::kResourceExhausted, "cannot wait for signals"});
  const std::jthread joiner([&] {
    server.Join();
    eventfd_write(stopped, 1);
  });
  std::array<pollfd, 2> events = {{{signalled, POLLIN, 0}, {stopped, POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) < 0 && errno == EINTR) {
  }
  signalfd_siginfo first{};
  if (events[0].revents != 0 && read(signalled, &first, sizeof(first)) > 0) {
    // A second signal ends the process at once.
    pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  }
  server.Stop();
  return static_cast<int>(first.ssi_signo);
}

void AddSettingFlags(CLI::App& app, Flags& flags) {
  const auto add = [&](const char* flag, const char* type, const char* variable, const char* help) {
    const auto set = [&flags, variable](const std::string& value) {
      flags.settings[variable] = value;
    };
    return app.add_option_function<std::string>(flag, set, help)->type_name(type);
  };
  add("--bind", "ADDRESS", "SHOAL_BIND", "Listen on this IP address only");
  add("--token-file", "FILE", "SHOAL_TOKEN_FILE", "Serve only those who know the token in it");
  add("--allow-hosts", "NETWORKS", "SHOAL_ALLOW_HOSTS",
      "Serve these hosts, besides those of the cluster");
  add("--allow-grpc", "NETWORKS", "SHOAL_ALLOW_GRPC",
      "Serve stock TensorFlow on these hosts despite a token");
  add("--file-root", "DIR", "SHOAL_FILE_ROOT", "Confine the files of graphs to this directory");
  add("--backup", "MODE", "SHOAL_BACKUP", "Keep a backup on another ps: bounded or exact")
      ->expected(0, 1)
      ->default_str("bounded");
  add("--metrics", "PORT", "SHOAL_METRICS", "Serve the task's figures to Prometheus");
  app.add_option("--memory-limit", flags.memory_limit, "The most that tensors may take, such as 8G")
      ->type_name("SIZE");
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Serves one task of a cluster, until `shoal stop`, SIGTERM or SIGINT.",
               "shoal-server");
  app.footer("Without --cluster, the cluster and the task come from TF_CONFIG.");
  app.set_version_flag("--version", "shoal-server " SHOAL_VERSION);
  CLI::Option* cluster = app.add_option("--cluster", flags.cluster,
                                        R"(Such as {"ps": ["host:2222"], "worker": [...]})")
                             ->type_name("JSON_OR_FILE");
  CLI::Option* job = app.add_option("--job", flags.job, "This task's job")->type_name("NAME");
  app.add_option("--task", flags.task, "This task's number in its job; 0 by default")
      ->type_name("N")
      ->needs(cluster);
  AddSettingFlags(app, flags);
  cluster->needs(job);
  job->needs(cluster);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }

  try {
    const int signal = ServeUntilStopped(flags);
    // Whoever runs a launched job must not take an evicted task for one that has finished.
    return signal != 0 && std::getenv("SHOAL_JOB_NAME") != nullptr ? kSignalled + signal : 0;
  } catch (const shoal::Error& error) {
    std::fprintf(stderr, "shoal-server: %s\n", shoal::Printable(error.status().message()).c_str());
    return error.code() == shoal::Code::kInvalidArgument ? kMisused : kFailed;
  }
}
