#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "net/host_list.h"
#include "net/network_thread.h"
#include "net/origin.h"
#include "shoal/options.h"

namespace shoal {

// What is known of a caller that has not proved a token.
struct Applicant {
  static Applicant At(const Descriptor& connection);

  SocketAddress address;
  bool is_on_own_host = false;
  // Only on this host, and only if the system knows.
  std::optional<uid_t> user;
  bool speaks_grpc = false;
  // The caller's own word, which can earn it patience but never admission: that it is a task and,
  // unless it speaks gRPC, the name that its cluster spec gives its host.
  bool is_task = false;
  std::string host;
};

// Decides which callers a task serves, of those that have not proved a token. Thread-safe.
//
// Without a token, it admits its own user on its own host, the other hosts of its cluster and
// everyone at an allowed address. With one, it admits only the gRPC callers that are allowed.
class Admission : public std::enable_shared_from_this<Admission> {
 public:
  // A refusal gives the address seen and the setting that would let it in. It is kUnavailable if
  // the caller's name may be about to resolve, and kPermissionDenied otherwise. It may run before
  // the check returns, or on the network thread.
  using OnVerdict = std::function<void(Result<Origin>)>;
  // Gives the "host:port" of each task. It is called when the first other host turns up.
  using ListTasks = std::function<std::vector<std::string>()>;

  // `options` must have passed CheckOptions.
  Admission(ServerOptions options, ListTasks list_tasks)
      : options_(std::move(options)), list_tasks_(std::move(list_tasks)) {}

  void Check(const Applicant& caller, OnVerdict done);
  // Whether this task would admit a guest that another task has admitted.
  void CheckRelayed(const Origin& guest, OnVerdict done);

 private:
  enum class List { kAllowedHosts, kAllowedGrpc, kForOwnLink, kForGrpc };
  struct Doubt {
    TimePoint first;
    TimePoint last;
  };
  struct State {
    std::map<List, std::shared_ptr<const HostList>> lists;
    // The names by which callers have been admitted.
    std::set<std::string> names_in_use;
    // By address: the callers that have been told to try again.
    std::map<std::string, Doubt> doubts;
  };

  std::shared_ptr<const HostList> ListOf(List which);
  void Consult(List which, const Applicant& caller, OnVerdict done);
  bool DeservesAnotherTry(const Applicant& caller, const HostList::Finding& finding);
  std::string ExplainRefusal(List which, const Applicant& caller,
                             const HostList::Finding& finding) const;

  const ServerOptions options_;
  const ListTasks list_tasks_;
  Guarded<State> state_;
};

}  // namespace shoal
