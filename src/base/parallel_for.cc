#include "base/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <memory>

#include "base/spin.h"
#include "base/threads.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace shoal {
namespace {

constinit thread_local bool are_cores_taken = false;
constinit thread_local int shared_loops = 0;

// Shared with helpers that may start after the loop is over; they then find nothing to claim and
// never touch `body`.
struct Loop {
  Loop(int64_t count, int64_t chunk, FunctionRef<void(int64_t, int64_t)> body)
      : count(count),
        chunk(chunk),
        body(body),
        unfinished(static_cast<int>((count - 1) / chunk + 1)) {}

  void Work() {
    ++shared_loops;
    for (int64_t begin = 0; (begin = next.fetch_add(chunk, std::memory_order_relaxed)) < count;) {
      const bool were_taken = are_cores_taken;
      are_cores_taken |= count - begin > chunk * AvailableCores();
      try {
        if (!failed.load(std::memory_order_relaxed)) body(begin, std::min(begin + chunk, count));
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
      are_cores_taken = were_taken;
      if (unfinished.fetch_sub(1, std::memory_order_acq_rel) == 1) unfinished.notify_one();
    }
    --shared_loops;
  }

  void Wait() const {
    Spin spin(200'000);
    while (unfinished.load(std::memory_order_acquire) != 0 && spin.Again()) {
    }
    while (const int left = unfinished.load(std::memory_order_acquire)) unfinished.wait(left);
  }

  const int64_t count;
  const int64_t chunk;
  const FunctionRef<void(int64_t, int64_t)> body;
  std::atomic<int64_t> next = 0;
  std::atomic<int> unfinished;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

}  // namespace

void ParallelForInPool(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  // Enough chunks that a helper which starts late, or is descheduled, costs little.
  constexpr int64_t kChunksPerCore = 16;
  const int64_t cores = AvailableCores();
  if (cores == 1 || are_cores_taken) return body(0, count);
  grain = std::max<int64_t>(grain, 1);
  const int64_t chunk = grain * std::max<int64_t>(1, count / grain / (cores * kChunksPerCore));
  const auto loop = std::make_shared<Loop>(count, chunk, body);
  const int64_t helpers = std::min<int64_t>(cores, loop->unfinished.load()) - 1;
  try {
    for (int64_t i = 0; i < helpers; ++i) ScheduleAlongside([loop] { loop->Work(); });
  } catch (const std::exception&) {
    // There is no memory for a helper. Those already called use `body`, so the loop must go on.
  }
  loop->Work();
  loop->Wait();
  if (loop->failure) std::rethrow_exception(std::move(loop->failure));
}

bool AreCoresTaken() { return are_cores_taken; }
bool IsInSharedLoop() { return shared_loops > 0; }

void StreamingCopy(void* to, const void* from, size_t bytes) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
  constexpr size_t kLine = 64;
  if (bytes >= 16 * kLine) {
    const size_t head = -reinterpret_cast<uintptr_t>(out) % kLine;
    std::memcpy(out, in, head);
    size_t done = head;
    for (; done + kLine <= bytes; done += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(in + done);
      auto* target = reinterpret_cast<__m128i*>(out + done);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
    _mm_sfence();
    out += done;
    in += done;
    bytes -= done;
  }
#endif
  if (bytes != 0) std::memcpy(out, in, bytes);
}

void ParallelCopy(void* to, const void* from, size_t bytes) {
  constexpr int64_t kGrainBytes = 512 << 10;
  ParallelFor(static_cast<int64_t>(bytes), kGrainBytes, [&](int64_t begin, int64_t end) {
    char* out = static_cast<char*>(to) + begin;
    const char* in = static_cast<const char*>(from) + begin;
    if (bytes >= kStreamingBytes) {
      StreamingCopy(out, in, end - begin);
    } else {
      std::memcpy(out, in, end - begin);
    }
  });
}

}  // namespace shoal
