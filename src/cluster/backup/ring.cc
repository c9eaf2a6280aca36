#include "cluster/backup/ring.h"

#include <vector>

#include "base/errors.h"
#include "graph/device_name.h"
#include "net/address.h"

namespace shoal::backup {

Result<Ring> Ring::Of(const ClusterSpec& cluster) {
  Ring ring;
  std::vector<Member> members;
  std::vector<std::string> hosts;
  if (const auto job = cluster.jobs().find(std::string(kJob)); job != cluster.jobs().end()) {
    for (const auto& [index, address] : job->second) {
      SHOAL_ASSIGN_OR_RETURN(const Address parsed, Address::Parse(address));
      members.push_back({TaskName(job->first, index), address});
      hosts.push_back(parsed.host);
      ring.job += StrCat(ring.job.empty() ? "" : ",", ToString(parsed));
    }
  }
  const size_t count = members.size();
  if (count < 2) {
    return InvalidArgument("SHOAL_BACKUP or --backup needs at least two ps, but the cluster has ",
                           count);
  }
  const auto is_apart = [&](size_t i, size_t shift) {
    return hosts[i] != hosts[(i + shift) % count];
  };
  const auto suits_all = [&](size_t shift) {
    for (size_t i = 0; i < count; ++i) {
      if (!is_apart(i, shift)) return false;
    }
    return true;
  };
  size_t common = 1;
  while (common < count && !suits_all(common)) ++common;
  for (size_t i = 0; i < count; ++i) {
    size_t shift = common < count ? common : 1;
    while (shift < count && !is_apart(i, shift)) ++shift;
    ring.holders[members[i].task] = members[(i + (shift < count ? shift : 1)) % count];
  }
  return ring;
}

}  // namespace shoal::backup
