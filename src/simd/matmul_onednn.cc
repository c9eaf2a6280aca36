// oneDNN is loaded on first use: linking it would add 3.5 ms to the start of every process, most of
// which, parameter servers above all, never multiply matrices.

#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "base/errors.h"
#include "base/exit_guard.h"
#include "base/log.h"
#include "shoal/tensor.h"
#include "simd/matmul_tile.h"

namespace shoal::simd {
namespace {

struct OneDnn {
  decltype(&dnnl_sgemm) sgemm = nullptr;
  // Null if this build of oneDNN does not run on OpenMP.
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
  // Its AVX2 kernels read a tile's operands where they lie, rather than packing them.
  bool reads_in_place = false;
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
    decltype(&dnnl_get_effective_cpu_isa) get_isa = nullptr;
    Resolve(library, "dnnl_get_effective_cpu_isa", get_isa);
    dnn.reads_in_place = get_isa != nullptr &&
                         (get_isa() == dnnl_cpu_isa_avx2 || get_isa() == dnnl_cpu_isa_avx2_vnni);
  }
  if (dnn.sgemm == nullptr) {
    Log(LogLevel::kWarning, "cannot load ", name,
        ", so float32 matrix products will be slower; install oneDNN");
  }
  return dnn;
}

void Sgemm(const OneDnn& dnn, const ProductTile& tile) {
  // The setting belongs to this thread, which may be the program's own, so it is put back.
  const int threads = dnn.get_max_threads != nullptr ? dnn.get_max_threads() : 1;
  if (threads != 1) dnn.set_num_threads(1);
  const dnnl_status_t status = dnn.sgemm(
      tile.a.transposed ? 'T' : 'N', tile.b.transposed ? 'T' : 'N', tile.m, tile.n, tile.k, 1,
      static_cast<const float*>(tile.a.data), tile.a_stride, static_cast<const float*>(tile.b.data),
      tile.b_stride, tile.accumulate ? 1 : 0, static_cast<float*>(tile.c), tile.c_stride);
  if (threads != 1) dnn.set_num_threads(threads);
  if (status == dnnl_out_of_memory)
    throw Error(ResourceExhausted("no memory for a matrix product"));
  if (status != dnnl_success) {
    throw Error(Internal("oneDNN failed with status ", static_cast<int>(status)));
  }
}

// Whether to copy an operand that is read down its columns, `uses` times over. Rows that lie a
// multiple of 1 or 2 KiB apart share a few sets of the first cache, and evict one another.
bool PaysToRespace(int64_t stride, int64_t rows, int64_t uses) {
  return rows >= 16 && uses >= 16 && stride % (uses >= 128 ? 256 : 512) == 0;
}

// Copies rows so that they lie an odd number of cache lines apart.
Tensor Respaced(const void* data, int64_t stride, int64_t rows, int64_t width) {
  constexpr int64_t kLine = 64 / sizeof(float);
  Tensor copy(DType::kFloat32, {rows, ((width + kLine - 1) / kLine | 1) * kLine});
  float* const out = copy.mutable_values<float>().data();
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(static_cast<const float*>(data) + row * stride, width, out + row * copy.dim(1));
  return copy;
}

// Works in layers, so that the copies stay in the cache.
void SgemmRespaced(const OneDnn& dnn, const ProductTile& tile, bool copies_a, bool copies_b) {
  constexpr int64_t kDepth = 256;
  for (int64_t first = 0; first < tile.k; first += kDepth) {
    ProductTile layer = CutLayer(tile, first, kDepth);
    Tensor a;
    Tensor b;
    if (copies_a) {
      a = Respaced(layer.a.data, layer.a_stride, layer.k, layer.m);
      layer.a.data = a.raw();
      layer.a_stride = a.dim(1);
    }
    if (copies_b) {
      b = Respaced(layer.b.data, layer.b_stride, layer.k, layer.n);
      layer.b.data = b.raw();
      layer.b_stride = b.dim(1);
    }
    Sgemm(dnn, layer);
  }
}

}  // namespace

bool MultiplyWithOneDnn(const ProductTile& tile) {
  const ExitGuard guard;
  if (!guard.is_held()) return false;
  static const OneDnn kDnn = Load();
  if (kDnn.sgemm == nullptr) return false;
  const bool copies_a = tile.a.transposed && PaysToRespace(tile.a_stride, tile.k, tile.n);
  const bool copies_b = !tile.b.transposed && PaysToRespace(tile.b_stride, tile.k, tile.m);
  if (kDnn.reads_in_place && (copies_a || copies_b)) {
    SgemmRespaced(kDnn, tile, copies_a, copies_b);
  } else {
    Sgemm(kDnn, tile);
  }
  return true;
}

}  // namespace shoal::simd
