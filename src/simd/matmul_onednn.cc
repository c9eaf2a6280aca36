// oneDNN is loaded on first use: linking it would add 3.5 ms to the start of every process, most of
// which, parameter servers above all, never multiply matrices.

#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.h>

#include "base/errors.h"
#include "base/log.h"
#include "simd/matmul_tile.h"

namespace shoal::simd {
namespace {

struct OneDnn {
  decltype(&dnnl_sgemm) sgemm = nullptr;
  // Null if this build of oneDNN does not run on OpenMP.
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
};

template <typename Function>
void Resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
}

OneDnn Load() {
  OneDnn dnn;
  const std::string name = StrCat("libdnnl.so.", DNNL_VERSION_MAJOR);
  if (void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    Resolve(library, "dnnl_sgemm", dnn.sgemm);
    Resolve(library, "omp_get_max_threads", dnn.get_max_threads);
    Resolve(library, "omp_set_num_threads", dnn.set_num_threads);
  }
  if (dnn.sgemm == nullptr) {
    Log(LogLevel::kWarning, "cannot load ", name,
        ", so float32 matrix products will be several times slower; install oneDNN");
  }
  return dnn;
}

}  // namespace

bool MultiplyWithOneDnn(const ProductTile& tile) {
  static const OneDnn kDnn = Load();
  if (kDnn.sgemm == nullptr) return false;
  // The setting belongs to this thread, which may be the program's own, so it is put back.
  const int threads = kDnn.get_max_threads != nullptr ? kDnn.get_max_threads() : 1;
  if (threads != 1) kDnn.set_num_threads(1);
  const dnnl_status_t status = kDnn.sgemm(
      tile.a.transposed ? 'T' : 'N', tile.b.transposed ? 'T' : 'N', tile.m, tile.n, tile.k, 1,
      static_cast<const float*>(tile.a.data), tile.a_stride, static_cast<const float*>(tile.b.data),
      tile.b_stride, tile.accumulate ? 1 : 0, static_cast<float*>(tile.c), tile.c_stride);
  if (threads != 1) kDnn.set_num_threads(threads);
  if (status == dnnl_out_of_memory)
    throw Error(ResourceExhausted("no memory for a matrix product"));
  if (status != dnnl_success) {
    throw Error(Internal("oneDNN failed with status ", static_cast<int>(status)));
  }
  return true;
}

}  // namespace shoal::simd
