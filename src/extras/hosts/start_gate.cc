#include "extras/hosts/start_gate.h"

#include "base/errors.h"
#include "shoal/ops.h"

namespace shoal::hosts::detail {

StartGate::StartGate(Site& site, Host master, int number)
    : site_(site),
      master_(std::move(master)),
      queue_(site.SharedQueue(master_, StrCat("start/", number), {DType::kBool})),
      failure_(site.SharedScalar(master_, StrCat("start/", number), DType::kString)) {}

void StartGate::Open(const std::string& failure) {
  const OnHost there(site_.graph(), master_);
  site_.session().Run(ops::AddOp("Assign", {failure_, failure}));
  site_.session().Run(queue_.Close());
}

std::string StartGate::Pass(const WaitOptions& options) {
  const OnHost there(site_.graph(), master_);
  const Deadline deadline = site_.DeadlineOf(options);
  const auto run = [&](const Output& fetch) {
    const RunOptions limits = {.timeout = deadline.remaining(), .interrupted = options.interrupted};
    return site_.session().Run({fetch}, {}, {}, limits)[0];
  };
  try {
    try {
      run(queue_.Dequeue("wait_for_master")[0]);
    } catch (const Error& error) {
      if (error.code() != Code::kOutOfRange) throw;
    }
    return run(ops::Identity(failure_)).scalar<std::string>();
  } catch (const Error& error) {
    site_.CheckServing();
    const std::string subject = StrCat("the wait for the master, ", master_, ", to initialise ");
    if (error.code() == Code::kDeadlineExceeded)
      throw Error(DeadlineExceeded(subject, deadline.Describe()));
    throw Error(error.status().Prefixed(subject + "failed: "));
  }
}

}  // namespace shoal::hosts::detail
