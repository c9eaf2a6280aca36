#pragma once

#include <cstdint>

#include "simd/elementwise.h"

namespace shoal::simd {

// to[i] = op(to[i], from[i]) on this thread. Make one outside a loop over rows: a call then costs a
// few nanoseconds. kAdd, kSub, kMul and kDiv take every number type, kMaximum and kMinimum every
// real one; for anything else the constructor throws Error(kUnimplemented).
class Accumulator {
 public:
  Accumulator(Op op, DType dtype);

  void operator()(void* to, const void* from, int64_t count) const {
    loop_(to, {{to, from}}, count);
  }
  // to[i] = op(to[i], *scalar).
  void WithScalar(void* to, const void* scalar, int64_t count) const {
    loop_(to, {{to, scalar}, 0b10}, count);
  }

 private:
  Loop loop_;
};

// The same on all cores, when `count` warrants it. The caller may hold a lock.
void Accumulate(Op op, DType dtype, void* to, const void* from, int64_t count);

}  // namespace shoal::simd
