
#include <atomic>

#include "base/errors.h"
#include "base/module.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "tensorflow/grpc/rpc.h"

namespace shoal::rpc {
namespace {

struct Loaded {
  Result<Runtime*> runtime;
  uint32_t generation = ForkGeneration();
};

constinit std::atomic<const Loaded*> loaded = nullptr;

Result<Runtime*> Load() {
  const Result<void*> start = FindInModule("libshoal_grpc.so", "ShoalStartGrpc");
  if (!start.ok())
    return start.status().Prefixed("cannot load gRPC, which stock TensorFlow speaks: ");
  return reinterpret_cast<decltype(&ShoalStartGrpc)>(*start)();
}

Result<Runtime*> RuntimeOf(const Loaded& module) {
  if (module.generation == ForkGeneration()) return module.runtime;
  return FailedPrecondition(
      "gRPC, which stock TensorFlow speaks, cannot be used after a fork if the parent has used it; "
      "start child processes with 'spawn'");
}

}  // namespace

void WithRuntime(std::function<void(Result<Runtime*>)> done) {
  if (const Loaded* module = loaded.load()) return done(RuntimeOf(*module));
  // gRPC's threads inherit this one's mask, and so take no signals either.
  ScheduleBlocking([done = std::move(done)] {
    static const Loaded* const kModule = new Loaded{Load()};
    loaded = kModule;
    done(RuntimeOf(*kModule));
  });
}

}  // namespace shoal::rpc
