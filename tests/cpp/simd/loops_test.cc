// Each vector loop against its scalar twin, on every target that this CPU has.

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernel/map_elements.h"
#include "simd/accumulate.h"
#include "simd/op_traits.h"
#include "simd/optimizer.h"
#include "simd/philox.h"
#include "simd/reduce.h"
#include "support/status_checks.h"

namespace shoal::simd {
namespace {

constexpr DType kRealAndBoolTypes[] = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16, DType::kInt8,
    DType::kUInt8,   DType::kInt16,   DType::kUInt16,  DType::kInt32,    DType::kUInt32,
    DType::kInt64,   DType::kUInt64,  DType::kBool};

std::vector<Target> Targets() {
  std::vector<Target> targets;
  for (const Target target : {Target::kBaseline, Target::kAvx2, Target::kAvx512}) {
    if (target <= BestTarget()) targets.push_back(target);
  }
  return targets;
}

Tensor Uniform(DType dtype, int64_t count, unsigned seed, double low = -9, double high = 9) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = std::uniform_real_distribution(low, high)(random);
  return ConvertElements(Tensor::Vector<double>(values), dtype);
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kSpecial[] = {
    0,   -0.0, 1,     -1,        0.5,        -2.5,
    6,   88.7, -88.7, 1e-40,     -1e-40,     1e-310,
    200, -200, 3e38,  kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()};
constexpr int64_t kNumSpecial = std::size(kSpecial);
constexpr int64_t kCount = kNumSpecial * kNumSpecial + 137;

// Operands 0 and 1 begin with every pair of special values.
Tensor Operand(Op op, DType dtype, int operand) {
  Tensor values = Uniform(DType::kFloat64, kCount, operand);
  for (int64_t i = 0; i < kNumSpecial * kNumSpecial; ++i) {
    values.mutable_data<double>()[i] = kSpecial[operand == 1 ? i / kNumSpecial : i % kNumSpecial];
  }
  if (op == Op::kSelect && operand == 0) dtype = DType::kBool;
  return ConvertElements(IsFloating(dtype) ? values : ConvertElements(values, DType::kInt64),
                         dtype);
}

// Runs `loop` over pieces of length `piece`.
Tensor RunInPieces(Loop loop, Op op, DType dtype, unsigned repeated, int64_t piece) {
  const Tensor operands[] = {Operand(op, dtype, 0), Operand(op, dtype, 1), Operand(op, dtype, 2)};
  Tensor out(IsPredicate(op) ? DType::kBool : dtype, {kCount});
  for (int64_t at = 0; at < kCount; at += piece) {
    Operands in = {.repeated = repeated};
    for (int i = 0; i < kMaxOperands; ++i) {
      const int64_t index = ((repeated >> i) & 1U) != 0 ? kCount - 1 : at;
      in.data[i] = operands[i].data<char>() + index * SizeOf(operands[i].dtype());
    }
    loop(out.mutable_data<char>() + at * SizeOf(out.dtype()), in, std::min(piece, kCount - at));
  }
  return out;
}

// With no tolerance, the signs of zeros must agree too.
::testing::AssertionResult Agree(const Tensor& found, const Tensor& expected,
                                 double tolerance = 0) {
  if (!IsFloating(found.dtype())) {
    return ::testing::AssertionResult(std::memcmp(found.raw(), expected.raw(), found.byte_size()) ==
                                      0);
  }
  const Tensor wide[] = {ConvertElements(found, DType::kFloat64),
                         ConvertElements(expected, DType::kFloat64)};
  // Denormals have fewer digits.
  const double least = found.dtype() == DType::kFloat64 ? 1e-307 : 1e-37;
  for (int64_t i = 0; i < found.size(); ++i) {
    const double a = wide[0].data<double>()[i];
    const double b = wide[1].data<double>()[i];
    const bool is_same =
        (a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b));
    if (!is_same && !(std::abs(a - b) < tolerance * (std::abs(b) + least))) {
      return ::testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b;
    }
  }
  return ::testing::AssertionSuccess();
}

double Tolerance(Op op, DType dtype) {
  if (!IsSlow(op)) return 0;
  return dtype == DType::kFloat64 ? 1.1e-15 : 6e-7;
}

template <typename Check>
void ForEachLoop(const Check& check) {
  for (size_t number = 0; number < kNumOps; ++number) {
    for (const DType dtype : kRealAndBoolTypes) {
      const auto op = static_cast<Op>(number);
      ASSERT_EQ(FindLoop(op, dtype) != nullptr, TypesOf(op).Has(dtype));
      for (const Target target : TypesOf(op).Has(dtype) ? Targets() : std::vector<Target>()) {
        SCOPED_TRACE(StrCat("op ", number, " on ", dtype, ", target ", static_cast<int>(target)));
        check(op, dtype, target);
      }
    }
  }
}

TEST(Loops, MatchTheirScalarTwins) {
  int compared = 0;
  ForEachLoop([&](Op op, DType dtype, Target target) {
    const Loop vector = FindVectorLoop(op, dtype, target);
    const Loop scalar = FindScalarLoop(op, dtype);
    if (vector == nullptr || scalar == nullptr) return;
    ++compared;
    for (unsigned repeated = 0; repeated < 1U << Arity(op); ++repeated) {
      EXPECT_TRUE(Agree(RunInPieces(vector, op, dtype, repeated, kCount),
                        RunInPieces(scalar, op, dtype, repeated, kCount), Tolerance(op, dtype)));
    }
  });
  EXPECT_EQ(compared > 100, FindVectorLoop(Op::kAdd, DType::kFloat32, BestTarget()) != nullptr);
}

TEST(Loops, ApproximateWellAtEveryMagnitude) {
  constexpr int64_t kSamples = 20'000;
  const auto sample = [](double low, double high) {
    return Uniform(DType::kFloat64, kSamples, 7, low, high);
  };
  const auto exp_of = [](Tensor x) {
    for (double& value : x.mutable_values<double>()) value = std::exp(value);
    return x;
  };
  const Tensor ranges[] = {sample(-1.5, 1.5), sample(-5, 5),          sample(-110, 110),
                           sample(-750, 750), exp_of(sample(-30, 3)), exp_of(sample(-745, 710))};
  ForEachLoop([&](Op op, DType dtype, Target target) {
    const Loop vector = FindVectorLoop(op, dtype, target);
    if (vector == nullptr || !IsSlow(op) || Arity(op) != 1) return;
    for (const Tensor& range : ranges) {
      const Tensor x = ConvertElements(range, dtype);
      Tensor found(dtype, {kSamples});
      Tensor expected(dtype, {kSamples});
      vector(found.mutable_raw(), {{x.raw()}}, kSamples);
      FindScalarLoop(op, dtype)(expected.mutable_raw(), {{x.raw()}}, kSamples);
      EXPECT_TRUE(Agree(found, expected, Tolerance(op, dtype)));
    }
  });
}

TEST(Loops, GiveTheSameWhereverAnElementLies) {
  ForEachLoop([](Op op, DType dtype, Target target) {
    const Loop loop = FindLoop(op, dtype, target);
    const Tensor whole = RunInPieces(loop, op, dtype, 0, kCount);
    for (const int64_t piece : {1, 67})
      EXPECT_TRUE(Agree(RunInPieces(loop, op, dtype, 0, piece), whole));
  });
}

TEST(Loops, ConvertHalvesAsTheirTypeDoes) {
  const Tensor floats = Operand(Op::kCopy, DType::kFloat32, 0);
  Tensor expected(DType::kFloat16, {kCount});
  for (int64_t i = 0; i < kCount; ++i)
    expected.mutable_data<Float16>()[i] = Float16(floats.data<float>()[i]);
  for (const Target target : Targets()) {
    Tensor halves(DType::kFloat16, {kCount});
    FindCast(DType::kFloat32, DType::kFloat16, target)(halves.mutable_raw(), {{floats.raw()}},
                                                       kCount);
    EXPECT_TRUE(Agree(halves, expected));
  }
}

TEST(Loops, CastAnyByteOfABoolToZeroOrOne) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  std::vector<float> expected(bytes.size(), 1);
  expected[0] = 0;
  for (const Target target : Targets()) {
    std::vector<float> floats(bytes.size(), -1);
    FindCast(DType::kBool, DType::kFloat32, target)(floats.data(), {{bytes.data()}},
                                                    std::ssize(bytes));
    EXPECT_EQ(floats, expected);
  }
}

TEST(Accumulate, AddsInPlaceOnAllCores) {
  constexpr int64_t kLarge = 300'001;
  for (const DType dtype : {DType::kFloat32, DType::kInt8, DType::kComplex64}) {
    const Tensor step = Uniform(dtype, kLarge, 1);
    Tensor sum = step.Copy();
    Accumulate(Op::kAdd, dtype, sum.mutable_raw(), step.raw(), kLarge);
    const Tensor two = ConvertElements(Tensor::Scalar(2), dtype);
    EXPECT_TRUE(Agree(sum, MapElements(Op::kMul, step, two)));
  }
  EXPECT_TRUE(
      FailsWith(Thrown([] { Accumulator(Op::kAdd, DType::kString); }), Code::kUnimplemented));
}

TEST(Reduce, MatchesAPlainLoop) {
  for (const int64_t length : {1, 7, 8, 33, 100, 2049, 40'000}) {
    const Tensor x = MapElements(Op::kRound, Uniform(DType::kFloat32, 2 * length, length, -99, 99));
    for (const Op op : {Op::kAdd, Op::kMaximum, Op::kMinimum}) {
      for (const AlongAxis axes : {AlongAxis{2, length, 1}, AlongAxis{1, length, 2}}) {
        float expected[2];
        for (const int64_t row : {0, 1}) {
          const float* first = x.data<float>() + row * (axes.inner == 1 ? length : 1);
          expected[row] = *first;
          for (int64_t i = 1; i < length; ++i) {
            FindScalarLoop(op, DType::kFloat32)(expected + row,
                                                {{expected + row, first + i * axes.inner}}, 1);
          }
        }
        for (const Target target : Targets()) {
          EXPECT_TRUE(Agree(Reduce(op, x, axes, target), Tensor::Vector<float>(expected), 1e-9));
        }
      }
    }
  }
}

// One element at a time, the baseline computes with plain scalars.
TEST(Updater, GivesTheSameOnEveryTargetAndAtEveryPosition) {
  constexpr UpdateSettings kSettings = {.rate = 0.1,
                                        .momentum = 0.9,
                                        .decay = 0.8,
                                        .momentum_power = 0.5,
                                        .decay_power = 0.6,
                                        .epsilon = 0.01,
                                        .l1 = 0.4,
                                        .l2 = 0.1,
                                        .l2_shrinkage = 0.2,
                                        .rate_power = -0.5,
                                        .use_nesterov = true};
  const auto update = [&](int rule, DType dtype, Target target, int64_t piece) {
    Tensor arrays = Uniform(dtype, kMaxUpdatedArrays * kCount, 0, 0.5, 0.7);
    const Tensor gradient = Uniform(dtype, kCount, 1);
    void* starts[kMaxUpdatedArrays];
    for (int i = 0; i < kMaxUpdatedArrays; ++i)
      starts[i] = arrays.mutable_data<char>() + i * kCount * SizeOf(dtype);
    const Updater updater(static_cast<UpdateRule>(rule), dtype, kSettings, starts,
                          kMaxUpdatedArrays, target);
    for (int64_t at = 0; at < kCount; at += piece)
      updater(at, gradient.data<char>() + at * SizeOf(dtype), piece);
    return arrays;
  };
  for (int rule = 0; rule <= static_cast<int>(UpdateRule::kFtrl); ++rule) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16}) {
      for (const Target target : Targets()) {
        EXPECT_TRUE(
            Agree(update(rule, dtype, target, kCount), update(rule, dtype, Target::kBaseline, 1)))
            << "rule " << rule;
      }
    }
  }
}

TEST(Philox, GivesTheKnownFirstBlockAndCarriesIntoTheHighWord) {
  EXPECT_EQ(Philox(1, 2).Peek(), (Philox::Block{0xe73404cf, 0x8cedc5d3, 0x3f071736, 0x0a0afddd}));
  EXPECT_EQ(Philox(1, 2).Skip(~uint64_t{0}).Skip(1).Peek(), Philox(1, 3).Peek());
}

}  // namespace
}  // namespace shoal::simd
