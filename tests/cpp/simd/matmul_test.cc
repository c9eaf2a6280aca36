// The vector product against a plain loop, on every target that this CPU has.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "simd/matmul_tile.h"

namespace shoal::simd {
namespace {

// The values are small whole numbers, so that the order of a sum does not matter.
template <typename T>
void CheckRandomTile(Target target, std::mt19937& random) {
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  const auto numbers = [&](int64_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(up_to(9) - 5);
    return values;
  };
  ProductTile tile = {{.a = {nullptr, up_to(2) == 1},
                       .b = {nullptr, up_to(2) == 1},
                       .m = up_to(40),
                       .n = up_to(up_to(330)),
                       .k = up_to(up_to(600)),
                       .accumulate = up_to(2) == 1}};
  tile.a_stride = (tile.a.transposed ? tile.m : tile.k) + up_to(3) - 1;
  tile.b_stride = (tile.b.transposed ? tile.k : tile.n) + up_to(3) - 1;
  tile.c_stride = tile.n + up_to(3) - 1;
  const std::vector<T> a = numbers((tile.a.transposed ? tile.k : tile.m) * tile.a_stride);
  const std::vector<T> b = numbers((tile.b.transposed ? tile.n : tile.k) * tile.b_stride);
  std::vector<T> found = numbers(tile.m * tile.c_stride);
  std::vector<T> expected = found;
  tile.by_dots = !tile.a.transposed && tile.b.transposed && up_to(2) == 1;
  const std::vector<T> bias = numbers(tile.n);
  const std::vector<T> gate = numbers(std::ssize(found));
  if constexpr (std::is_same_v<T, float>) {
    tile.epilogue = {up_to(2) == 1 ? bias.data() : nullptr, up_to(3) == 1,
                     up_to(3) == 1 ? gate.data() : nullptr};
  }
  for (int64_t row = 0; row < tile.m; ++row) {
    for (int64_t column = 0; column < tile.n; ++column) {
      T& sum = expected[row * tile.c_stride + column];
      if (!tile.accumulate) sum = 0;
      for (int64_t i = 0; i < tile.k; ++i) {
        sum += a[tile.a.transposed ? i * tile.a_stride + row : row * tile.a_stride + i] *
               b[tile.b.transposed ? column * tile.b_stride + i : i * tile.b_stride + column];
      }
      if (tile.epilogue.bias != nullptr) sum += bias[column];
      if (tile.epilogue.rectifies) sum = std::max<T>(sum, 0);
      if (tile.epilogue.gate != nullptr && gate[row * tile.c_stride + column] <= 0) sum = 0;
    }
  }
  tile.a.data = a.data();
  // The first piece lies before the tile.
  std::vector<Piece> pieces;
  if constexpr (std::is_same_v<T, float>) {
    pieces = {{nullptr, 0, 3}, {const_cast<float*>(a.data()), 3, 3 + tile.a_stride}};
    if (!tile.by_dots && up_to(3) == 1) tile.a_pieces = {pieces, 0, 3};
  }
  tile.b.data = b.data();
  tile.c = found.data();
  ASSERT_TRUE(MultiplyWithVectors(DTypeOf<T>(), tile, target));
  ASSERT_EQ(found, expected) << tile.m << " by " << tile.k << " by " << tile.n;
}

// A matrix of small whole numbers, and the same in pieces of random widths.
struct PiecedMatrix {
  PiecedMatrix(int64_t rows, int64_t columns, std::mt19937& random) : whole(rows * columns) {
    for (float& value : whole) value = static_cast<float>(random() % 9) - 4;
    const unsigned widest = random() % 2 == 0 ? 40 : 500;
    for (int64_t begin = 0; begin < columns;) {
      const int64_t end = std::min(columns, begin + static_cast<int64_t>(random() % widest));
      std::vector<float>& own = apart.emplace_back();
      for (int64_t row = 0; row < rows; ++row) {
        own.insert(own.end(), whole.begin() + row * columns + begin,
                   whole.begin() + row * columns + end);
      }
      pieces.push_back({own.data(), std::exchange(begin, end), end});
    }
  }

  std::vector<float> whole;
  std::vector<std::vector<float>> apart;
  std::vector<Piece> pieces;
};

TEST(MultiplyLayer, PiecesAndSumsMatchTheDenseProduct) {
  for (unsigned seed = 0; seed < 48; ++seed) {
    std::mt19937 random(seed);
    const auto size = [&] {
      return static_cast<int64_t>(1 + random() % (seed % 2 == 0 ? 50 : 600));
    };
    const int64_t m = size(), n = size(), k = size();
    const bool flips_a = seed % 3 == 0;
    PiecedMatrix a(flips_a ? k : m, flips_a ? m : k, random);
    PiecedMatrix c(m, n, random);
    const PiecedMatrix b(k, n, random), bias(1, n, random);
    LayerProduct product = {{{a.whole.data(), flips_a},
                             {b.whole.data(), random() % 2 == 0},
                             c.whole.data(),
                             m,
                             n,
                             k,
                             false,
                             {bias.whole.data(), true}}};
    Multiply(DType::kFloat32, product);
    const std::vector<float> expected = c.whole;

    if (seed % 4 != 0) product.a_pieces = a.pieces;
    std::vector<float> sums(n);
    if (!flips_a) product.sums = sums.data();
    std::ranges::fill(c.whole, -1);
    MultiplyLayer(product);
    ASSERT_EQ(c.whole, expected) << seed;
    for (int64_t i = 0; i < m * n && !flips_a; ++i) sums[i % n] -= expected[i];
    ASSERT_EQ(sums, std::vector<float>(n)) << seed;

    product.sums = nullptr;
    product.c_pieces = c.pieces;
    MultiplyLayer(product);
    for (const auto [data, begin, end] : c.pieces) {
      for (int64_t row = 0; row < m && begin < end; ++row) {
        ASSERT_TRUE(std::equal(&expected[row * n + begin], expected.data() + row * n + end,
                               data + row * (end - begin)))
            << seed;
      }
    }
  }
}

TEST(MultiplyWithVectors, MatchesAPlainLoop) {
  for (const Target target : {Target::kBaseline, Target::kAvx2, Target::kAvx512}) {
    for (unsigned seed = 0; seed < 60 && target <= BestTarget(); ++seed) {
      std::mt19937 random(seed);
      CheckRandomTile<float>(target, random);
      CheckRandomTile<double>(target, random);
      CheckRandomTile<uint32_t>(target, random);
    }
  }
}

}  // namespace
}  // namespace shoal::simd
