#include "simd/onednn.h"

#include <dlfcn.h>

#include "base/errors.h"
#include "base/log.h"

namespace shoal::simd {
namespace {

struct Library {
  Library() {
    const std::string name = StrCat("libdnnl.so.", DNNL_VERSION_MAJOR);
    handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) {
      Log(LogLevel::kWarning, "cannot load ", name,
          ", so float32 matrix products and convolutions will be slower; install oneDNN");
      return;
    }
    get_max_threads = reinterpret_cast<int (*)()>(dlsym(handle, "omp_get_max_threads"));
    set_num_threads = reinterpret_cast<void (*)(int)>(dlsym(handle, "omp_set_num_threads"));
  }

  void* handle = nullptr;
  // Null if this build of oneDNN does not run on OpenMP.
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
};

const Library& Loaded() {
  static const Library kLibrary;
  return kLibrary;
}

}  // namespace

OneDnnScope::OneDnnScope() : is_open_(guard_.is_held() && Loaded().handle != nullptr) {
  if (!is_open_ || Loaded().get_max_threads == nullptr) return;
  threads_before_ = Loaded().get_max_threads();
  if (threads_before_ != 1) Loaded().set_num_threads(1);
}

OneDnnScope::~OneDnnScope() {
  if (threads_before_ != 1) Loaded().set_num_threads(threads_before_);
}

void* OneDnnScope::Find(const char* name) { return dlsym(Loaded().handle, name); }

void CheckOneDnn(dnnl_status_t status, std::string_view what) {
  if (status == dnnl_out_of_memory) throw Error(ResourceExhausted("no memory for ", what));
  if (status != dnnl_success) {
    throw Error(Internal("oneDNN failed at ", what, " with status ", static_cast<int>(status)));
  }
}

}  // namespace shoal::simd
