// A model with many columns or tables has hundreds of nodes that take microseconds each. Handing
// one to the pool would cost more than running it, so those that are ready together are shared out
// as one parallel loop.

#include "base/parallel_for.h"
#include "base/threads.h"
#include "exec/step_state.h"

namespace shoal {
namespace {

// About what calling a helper costs, a few times over.
constexpr int64_t kNanosWorthSharing = 12'000;
constexpr int64_t kNanosInGrain = 2'000;

}  // namespace

void Step::RunWave() {
  std::vector<WaveMember>& wave = memory_->wave;
  std::vector<int32_t>& nanos = memory_->nanos;
  int64_t expected = 0;
  size_t num_outputs = 0;
  for (WaveMember& member : wave) {
    expected += nanos[member.node.instruction];
    member.first_output = num_outputs;
    num_outputs += program_.instructions[member.node.instruction].num_outputs;
  }
  std::vector<Token>& outputs = memory_->wave_outputs;
  if (outputs.size() < num_outputs) outputs.resize(num_outputs);

  const int64_t count = std::ssize(wave);
  const int64_t grain =
      expected < kNanosWorthSharing ? count : 1 + kNanosInGrain * count / expected;
  ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
    int64_t start = NowNanos();
    for (WaveMember& member : std::span(wave).subspan(begin, end - begin)) {
      if (options_.trace) member.start = TraceStart::Now();
      member.status =
          RunKernel(member.node, outputs.data() + member.first_output, member.suspension);
      const int64_t now = NowNanos();
      member.nanos = now - std::exchange(start, now);
    }
  });

  for (WaveMember& member : wave) {
    const Activation node = member.node;
    nanos[node.instruction] = static_cast<int32_t>(std::min<int64_t>(member.nanos, INT32_MAX));
    if (member.suspension != nullptr || !member.status.ok()) {
      ++num_away_;
      KernelReturn result{.node = node,
                          .status = std::move(member.status),
                          .start = member.start,
                          .suspension = std::move(member.suspension)};
      AbsorbReturn(result);
    } else if (status_.ok()) {
      Complete(node, outputs.data() + member.first_output, member.start,
               member.start.nanos + member.nanos);
    }
  }
  wave.clear();
}

}  // namespace shoal
