// shoal-server: one task of a cluster, with no Python in it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "server/cluster_argument.h"
#include "shoal/server.h"
#include "shoal/status.h"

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

void ServeUntilSignalled(const Flags& flags) {
  shoal::ServerDef def = Define(flags);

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

  int received = 0;
  sigwait(&stop_signals, &received);
  // A second signal ends the process at once.
  pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  server.Stop();
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Serves one task of a cluster, until SIGTERM or SIGINT.", "shoal-server");
  app.footer("Without --cluster, the cluster and the task come from TF_CONFIG.");
  app.set_version_flag("--version", "shoal-server " SHOAL_VERSION);
  CLI::Option* cluster = app.add_option("--cluster", flags.cluster,
                                        R"(Such as {"ps": ["host:2222"], "worker": [...]})")
                             ->type_name("JSON_OR_FILE");
  CLI::Option* job = app.add_option("--job", flags.job, "This task's job")->type_name("NAME");
  app.add_option("--task", flags.task, "This task's number in its job; 0 by default")
      ->type_name("N")
      ->needs(cluster);
  cluster->needs(job);
  job->needs(cluster);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }

  try {
    ServeUntilSignalled(flags);
    return 0;
  } catch (const shoal::Error& error) {
    std::fprintf(stderr, "shoal-server: %s\n", error.status().message().c_str());
    return error.code() == shoal::Code::kInvalidArgument ? kMisused : kFailed;
  }
}
