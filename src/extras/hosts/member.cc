#include <algorithm>

#include "base/errors.h"
#include "extras/hosts/meeting.h"
#include "extras/hosts/start_gate.h"

namespace shoal::hosts {
namespace {

constexpr std::string_view kEveryone = "everyone";

// Sorted. Throws unless they are different tasks of the cluster, and `self` is among them.
std::vector<Host> CheckedHosts(std::vector<Host> hosts, const ClusterSpec& cluster,
                               const Host& self) {
  const auto check_known = [&](const Host& host) {
    if (cluster.FindAddress(host.job, host.task) == nullptr)
      throw Error(InvalidArgument(host, " is not in the cluster"));
  };
  check_known(self);
  for (const Host& host : hosts) check_known(host);
  std::sort(hosts.begin(), hosts.end());
  if (const auto twice = std::adjacent_find(hosts.begin(), hosts.end()); twice != hosts.end())
    throw Error(InvalidArgument(*twice, " is listed twice"));
  if (!std::binary_search(hosts.begin(), hosts.end(), self))
    throw Error(InvalidArgument("this host, ", self, ", is not among those listed"));
  return hosts;
}

std::vector<Host> AllTasks(const ClusterSpec& cluster) {
  std::vector<Host> hosts;
  for (const auto& [job, tasks] : cluster.jobs()) {
    for (const auto& [task, address] : tasks) hosts.push_back({job, task});
  }
  return hosts;
}

Host MasterAmong(const std::vector<Host>& hosts, const std::optional<Host>& chosen) {
  if (chosen) {
    if (std::binary_search(hosts.begin(), hosts.end(), *chosen)) return *chosen;
    throw Error(InvalidArgument("the master, ", *chosen, ", is not one of the hosts"));
  }
  for (const std::string_view job : {"chief", "master", "worker"}) {
    for (const Host& host : hosts) {
      if (host.job == job) return host;
    }
  }
  return hosts.front();
}

}  // namespace

class detail::Membership {
 public:
  Membership(const ClusterSpec& cluster, const Host& self, const MemberOptions& options)
      : hosts(
            CheckedHosts(options.hosts.empty() ? AllTasks(cluster) : options.hosts, cluster, self)),
        master(MasterAmong(hosts, options.master)),
        site(std::make_shared<Site>(cluster, self, options.timeout)) {}
  // A Group may keep the site for longer.
  ~Membership() { site->Stop(); }

  const std::vector<Host> hosts;
  const Host master;
  const std::shared_ptr<Site> site;
  std::atomic<int> num_starts = 0;
  Guarded<std::map<std::string, std::shared_ptr<Meeting>>> meetings;
};

Member::Member(const ClusterSpec& cluster, const Host& self, const MemberOptions& options)
    : state_(std::make_unique<detail::Membership>(cluster, self, options)) {
  MakeGroup(std::string(kEveryone), hosts());
}
Member::Member(Member&& other) noexcept = default;
Member& Member::operator=(Member&& other) noexcept = default;
Member::~Member() = default;

const Host& Member::self() const { return state_->site->self(); }
const Host& Member::master() const { return state_->master; }
const std::vector<Host>& Member::hosts() const { return state_->hosts; }
const Server& Member::server() const { return state_->site->server(); }

std::vector<Host> Member::hosts(std::string_view job) const {
  std::vector<Host> found = hosts();
  std::erase_if(found, [&](const Host& host) { return host.job != job; });
  if (found.empty()) throw Error(InvalidArgument("no host is of the job '", job, "'"));
  return found;
}

void Member::Initialize(const std::function<void()>& initialize, const WaitOptions& options) const {
  state_->site->CheckServing();
  // A wait that fails is not counted, so that a host can wait again after a timeout.
  detail::StartGate gate(*state_->site, master(), state_->num_starts + 1);
  std::string failure;
  if (!is_master()) {
    failure = gate.Pass(options);
    ++state_->num_starts;
    if (failure.empty()) return;
    throw Error(Aborted("the master, ", master(), ", failed to initialise: ", failure));
  }
  ++state_->num_starts;
  try {
    initialize();
  } catch (const std::exception& error) {
    failure = error.what();
    gate.Open(failure.empty() ? "it gave no reason" : failure);
    throw;
  }
  gate.Open("");
}

Session Member::StartSession(const Graph& graph, const SessionOptions& session_options,
                             const WaitOptions& options) const {
  // Built on every host, so that later nodes get the same names everywhere.
  const Operation initializer = GlobalVariablesInitializer(graph);
  Session session(graph, server().target(), session_options);
  const RunOptions limits = {.timeout = state_->site->DeadlineOf(options).remaining(),
                             .interrupted = options.interrupted};
  Initialize([&] { session.Run({}, {}, {initializer}, limits); }, options);
  return session;
}

Group Member::everyone() const {
  return Group(state_->meetings.Lock()->at(std::string(kEveryone)));
}

Group Member::MakeGroup(const std::string& name, std::vector<Host> hosts) const {
  if (name.empty()) throw Error(InvalidArgument("a group needs a name"));
  hosts = CheckedHosts(std::move(hosts), server().def().cluster, self());
  auto meetings = state_->meetings.Lock();
  auto found = meetings->find(name);
  if (found == meetings->end()) {
    found =
        meetings->emplace(name, std::make_shared<detail::Meeting>(state_->site, name, hosts)).first;
  }
  if (found->second->hosts() != hosts)
    throw Error(InvalidArgument("there is already a group '", name, "', of other hosts"));
  return Group(found->second);
}

void Member::Leave(const WaitOptions& options) const {
  detail::Meeting& meeting = *everyone().meeting_;
  try {
    if (!meeting.is_broken() && !state_->site->has_stopped()) {
      meeting.Hold("leave", detail::Deadline(options.timeout), options.interrupted,
                   [](detail::Round& round) { round.CallTheRoll(); });
    }
  } catch (...) {
    Stop();
    throw;
  }
  Stop();
}

void Member::Stop() const { state_->site->Stop(); }

}  // namespace shoal::hosts
