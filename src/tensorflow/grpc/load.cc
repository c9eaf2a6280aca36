#include <dlfcn.h>

#include <atomic>
#include <filesystem>

#include "base/errors.h"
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

// The module lies beside this library: in a build folder, a wheel and an installation alike.
Result<Runtime*> Load() {
  Dl_info library{};
  dladdr(&loaded, &library);
  const std::filesystem::path path =
      std::filesystem::path(library.dli_fname != nullptr ? library.dli_fname : "")
          .replace_filename(SHOAL_GRPC_MODULE);
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  void* start = module != nullptr ? dlsym(module, "ShoalStartGrpc") : nullptr;
  if (start == nullptr)
    return FailedPrecondition("cannot load gRPC, which stock TensorFlow speaks: ", dlerror());
  return reinterpret_cast<decltype(&ShoalStartGrpc)>(start)();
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
