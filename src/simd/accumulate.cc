#include "simd/accumulate.h"

#include "base/errors.h"
#include "base/parallel_for.h"

namespace shoal::simd {

Accumulator::Accumulator(Op op, DType dtype) : loop_(FindLoop(op, dtype)) {
  if (loop_ == nullptr) throw Error(Unimplemented("this update is not defined for type ", dtype));
}

void Accumulate(Op op, DType dtype, void* to, const void* from, int64_t count) {
  const Accumulator accumulate(op, dtype);
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  ParallelFor(count, kGrainBytes / size, [&](int64_t begin, int64_t end) {
    accumulate(static_cast<char*>(to) + begin * size, static_cast<const char*>(from) + begin * size,
               end - begin);
  });
}

}  // namespace shoal::simd
