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
#include <string>
#include <thread>

#include "server/cluster_argument.h"
#include "shoal/server.h"
#include "shoal/status.h"
#include "storage/file_policy.h"

namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

struct Flags {
  std::string cluster;
  std::string job;
  int task = 0;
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

void ServeUntilStopped(const Flags& flags) {
  shoal::ServerDef def = Define(flags);
  // A root that is no directory should not go unnoticed until the first save.
  if (const shoal::Status root = shoal::CheckFileUse(shoal::FileUse::kRead, ".");
      root.code() == shoal::Code::kInvalidArgument)
    throw shoal::Error(root);

  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // A task outlives whatever was reading its log.
  std::signal(SIGPIPE, SIG_IGN);

  shoal::Server server(std::move(def));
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
  if (signalfd_siginfo first{};
      events[0].revents != 0 && read(signalled, &first, sizeof(first)) > 0) {
    // A second signal ends the process at once.
    pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  }
  server.Stop();
}

// These settings belong to the process, and the library reads them from the environment.
void AddProcessFlags(CLI::App& app) {
  const auto add = [&](const char* flag, const char* type, const char* variable, const char* help) {
    const auto set = [variable](const std::string& value) { setenv(variable, value.c_str(), 1); };
    return app.add_option_function<std::string>(flag, set, help)->type_name(type);
  };
  add("--bind", "ADDRESS", "SHOAL_BIND", "Listen on this IP address only");
  add("--token-file", "FILE", "SHOAL_TOKEN_FILE", "Serve only those who know the token in it");
  add("--allow-grpc", "NETWORKS", "SHOAL_ALLOW_GRPC",
      "Serve stock TensorFlow on these hosts despite a token");
  add("--file-root", "DIR", "SHOAL_FILE_ROOT", "Confine the files of graphs to this directory");
  add("--memory-limit", "SIZE", "SHOAL_MEMORY_LIMIT", "The most that tensors may take, such as 8G");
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
  AddProcessFlags(app);
  cluster->needs(job);
  job->needs(cluster);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }

  try {
    ServeUntilStopped(flags);
    return 0;
  } catch (const shoal::Error& error) {
    std::fprintf(stderr, "shoal-server: %s\n", error.status().message().c_str());
    return error.code() == shoal::Code::kInvalidArgument ? kMisused : kFailed;
  }
}
