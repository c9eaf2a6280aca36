#include "base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/errors.h"

namespace shoal {

Result<void*> FindInModule(const char* file_name, const char* function) {
  static constexpr char kInThisLibrary = 0;
  Dl_info library{};
  dladdr(&kInThisLibrary, &library);
  const std::filesystem::path path =
      std::filesystem::path(library.dli_fname != nullptr ? library.dli_fname : "")
          .replace_filename(file_name);
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  void* found = module != nullptr ? dlsym(module, function) : nullptr;
  if (found == nullptr) return FailedPrecondition(dlerror());
  return found;
}

}  // namespace shoal
