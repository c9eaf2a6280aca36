// The floor for remote.py, which builds and loads it: one pass over the arrays, on all cores.
#include <cstddef>
#include <thread>
#include <vector>

extern "C" void AddAndScale(const float* x, const float* y, float* out, size_t size, size_t cores) {
  std::vector<std::jthread> threads;
  for (size_t core = 0; core < cores; ++core) {
    threads.emplace_back([=] {
      const size_t end = size * (core + 1) / cores;
      for (size_t i = size * core / cores; i < end; ++i) out[i] = (x[i] + y[i]) * 3;
    });
  }
}
