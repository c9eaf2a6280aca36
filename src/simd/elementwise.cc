#include "simd/elementwise.h"

#include <algorithm>

#include "simd/op_traits.h"
#include "tensor/visit.h"

namespace shoal::simd {
namespace {

// Runs the loop of the wide type between two conversions, a piece at a time.
void RunWidened(Op op, DType dtype, void* out, const Operands& in, int64_t count) {
  constexpr int64_t kPiece = 512;
  const DType wide = WideTypeOf(dtype);
  const DType result = IsPredicate(op) ? DType::kBool : dtype;
  const Loop widen = FindCast(dtype, wide);
  const Loop loop = FindLoop(op, wide);
  const Loop narrow = FindCast(WideTypeOf(result), result);
  alignas(64) char pieces[kMaxOperands + 1][kPiece * sizeof(float)];
  for (int64_t begin = 0; begin < count; begin += kPiece) {
    const int64_t size = std::min(kPiece, count - begin);
    for (int i = 0; i < Arity(op); ++i) {
      const bool repeated = ((in.repeated >> i) & 1U) != 0;
      const char* from = static_cast<const char*>(in.data[i]);
      widen(pieces[i], {{repeated ? from : from + begin * SizeOf(dtype)}}, repeated ? 1 : size);
    }
    loop(pieces[kMaxOperands], {{pieces[0], pieces[1], pieces[2]}, in.repeated}, size);
    narrow(static_cast<char*>(out) + begin * SizeOf(result), {{pieces[kMaxOperands]}}, size);
  }
}

template <DType kType>
struct WidenedLoops {
  template <Op kOp>
  static constexpr Loop Get() {
    if constexpr (TypesOf(kOp).Has(kType)) {
      return [](void* out, const Operands& in, int64_t count) {
        RunWidened(kOp, kType, out, in, count);
      };
    }
    return nullptr;
  }
};

// Sums and differences of complex numbers are those of twice as many floats.
template <Op kOp>
void RunOnParts(void* out, const Operands& in, int64_t count) {
  if (in.repeated == 0) return FindLoop(kOp, DType::kFloat32)(out, in, 2 * count);
  FindScalarLoop(kOp, DType::kComplex64)(out, in, count);
}

DType UnsignedOfSize(size_t size) {
  if (size <= 2) return size == 1 ? DType::kUInt8 : DType::kUInt16;
  return size == 4 ? DType::kUInt32 : DType::kUInt64;
}

// One type to stand for all those whose bits `op` treats alike.
DType Representative(Op op, DType dtype) {
  const bool moves_bits = op == Op::kCopy || op == Op::kSelect;
  const bool ignores_sign = op == Op::kAdd || op == Op::kSub || IsBitwise(op);
  return moves_bits || (ignores_sign && IsInteger(dtype)) ? UnsignedOfSize(SizeOf(dtype)) : dtype;
}

}  // namespace

Loop FindLoop(Op op, DType dtype, Target target) {
  if (!TypesOf(op).Has(dtype)) return nullptr;
  if (dtype == DType::kComplex64 && op == Op::kAdd) return RunOnParts<Op::kAdd>;
  if (dtype == DType::kComplex64 && op == Op::kSub) return RunOnParts<Op::kSub>;
  dtype = Representative(op, dtype);
  if (const Loop loop = FindVectorLoop(op, dtype, target)) return loop;
  if (const Loop loop = FindScalarLoop(op, dtype)) return loop;
  constexpr TypeSet kNarrowTypes = {DType::kFloat16, DType::kBFloat16, DType::kInt8,
                                    DType::kUInt8,   DType::kInt16,    DType::kUInt16};
  return VisitType<kNarrowTypes, Loop>(dtype, [op]<typename T>() {
    return kLoopTable<WidenedLoops<DTypeOf<T>()>>[static_cast<size_t>(op)];
  });
}

}  // namespace shoal::simd
