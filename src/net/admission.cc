#include "net/admission.h"

#include <unistd.h>

#include <algorithm>

#include "base/errors.h"
#include "net/local_peer.h"

namespace shoal {
namespace {

// A caller waits at most this long for look-ups.
constexpr std::chrono::milliseconds kLookUpPatience(2000);
// It may go on trying for this long, which outlasts the usual caches of name servers.
constexpr std::chrono::minutes kLongestDoubt(2);

}  // namespace

Applicant Applicant::At(const Descriptor& connection) {
  Applicant caller{.address = SocketAddress::PeerOf(connection).Unmapped()};
  caller.is_on_own_host = IsOwnAddress(caller.address);
  if (caller.is_on_own_host) caller.user = UserOfPeer(connection);
  return caller;
}

void Admission::Check(const Applicant& caller, OnVerdict done) {
  // A cluster spec names this host too, so it says nothing about the host's other users.
  const bool is_other_user = caller.is_on_own_host && caller.user != geteuid();
  if (options_.token.empty()) {
    if (is_other_user) return Consult(List::kAllowedHosts, caller, std::move(done));
    if (caller.is_on_own_host) return done(Origin());
    return Consult(caller.speaks_grpc ? List::kForGrpc : List::kForOwnLink, caller,
                   std::move(done));
  }
  Consult(List::kAllowedGrpc, caller,
          [=, self = shared_from_this(), done = std::move(done)](Result<Origin> verdict) {
            if (!verdict.ok() || !is_other_user) return done(std::move(verdict));
            self->Consult(List::kAllowedHosts, caller, done);
          });
}

void Admission::CheckRelayed(const Origin& guest, OnVerdict done) {
  const auto address = SocketAddress::FromLiteral(guest.guest_address, 0);
  if (!address) return done(InvalidArgument("a session's client has no address"));
  Consult(address->IsLoopback() ? List::kAllowedHosts : List::kForGrpc,
          {.address = *address, .speaks_grpc = true}, std::move(done));
}

std::shared_ptr<const HostList> Admission::ListOf(List which) {
  auto state = state_.Lock();
  std::shared_ptr<const HostList>& known = state->lists[which];
  if (known != nullptr) return known;
  const bool has_grpc = which == List::kAllowedGrpc || which == List::kForGrpc;
  HostList list = HostList::Parse(StrCat(which == List::kAllowedGrpc ? "" : options_.allow_hosts,
                                         ",", has_grpc ? options_.allow_grpc : ""))
                      .ValueOrThrow();
  if (which == List::kForOwnLink || which == List::kForGrpc) {
    for (const std::string& task : list_tasks_()) {
      if (const Result<Address> address = Address::Parse(task); address.ok())
        list.AddHost(address->host);
    }
  }
  return known = std::make_shared<const HostList>(std::move(list));
}

void Admission::Consult(List which, const Applicant& caller, OnVerdict done) {
  // The verdict must reach the caller before its handshake times out.
  const auto patience = std::min(kLookUpPatience, options_.peer_timeout / 2);
  HostList::Find(
      ListOf(which), {caller.address, caller.host, patience},
      [=, self = shared_from_this(), done = std::move(done)](const HostList::Finding& finding) {
        if (!finding.is_listed) {
          const bool may_retry = self->DeservesAnotherTry(caller, finding);
          return done(Status(may_retry ? Code::kUnavailable : Code::kPermissionDenied,
                             self->ExplainRefusal(which, caller, finding)));
        }
        if (!finding.name.empty()) self->state_.Lock()->names_in_use.insert(finding.name);
        const bool is_owner = caller.is_on_own_host && caller.user == geteuid();
        done(is_owner ? Origin() : Origin{caller.address.ToAddress().host});
      });
}

bool Admission::DeservesAnotherTry(const Applicant& caller, const HostList::Finding& finding) {
  auto state = state_.Lock();
  const bool may_be_late =
      caller.is_task &&
      (caller.speaks_grpc ? !finding.unresolved.empty() : finding.unresolved.contains(caller.host));
  // A name that has admitted its task before is not behind NAT, so the task may have moved.
  const bool may_have_moved = !caller.is_on_own_host && state->names_in_use.contains(caller.host);
  if (!may_be_late && !may_have_moved && !finding.awaits_first_answer) return false;
  const TimePoint now = TimePoint::clock::now();
  std::erase_if(state->doubts,
                [&](const auto& entry) { return now - entry.second.last > kLongestDoubt / 4; });
  Doubt& doubt =
      state->doubts.try_emplace(caller.address.ToAddress().host, Doubt{now, now}).first->second;
  doubt.last = now;
  return now - doubt.first < kLongestDoubt;
}

std::string Admission::ExplainRefusal(List which, const Applicant& caller,
                                      const HostList::Finding& finding) const {
  const std::string address = caller.address.ToAddress().host;
  if (which == List::kAllowedGrpc) {
    return "it speaks gRPC, which cannot prove the token. To serve it, list its host in "
           "--allow-grpc or SHOAL_ALLOW_GRPC";
  }
  const std::string list = StrCat("SHOAL_ALLOW_HOSTS=", address, " for that task");
  const std::string token = "the same SHOAL_TOKEN for every task and client";
  const std::string start = StrCat("the task refuses a caller at ", address, ", which is ");
  if (caller.is_on_own_host) {
    return StrCat(
        start, caller.user ? StrCat("another user (", *caller.user, ")") : "an unknown user",
        " of the task's host. To let it in, set ", caller.speaks_grpc ? "" : StrCat(token, ", or "),
        list, ", which admits every user of the host");
  }
  std::string doubt;
  if (finding.unresolved.contains(caller.host)) {
    doubt = StrCat(" ('", caller.host, "' does not resolve there yet)");
  } else if (!finding.unresolved.empty()) {
    doubt = " (some of its names do not resolve there yet)";
  }
  return StrCat(start, "no host of its cluster spec", doubt, ". To let it in, set ", list,
                caller.speaks_grpc ? "" : StrCat(", or ", token));
}

}  // namespace shoal
