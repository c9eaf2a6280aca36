// Products of types that oneDNN lacks, and those too small or skinny to repay its copying. They are
// made in blocks of a few rows and vectors, which stay in registers while a layer of up to kDepth
// terms is added. Operands are read where they lie unless a copy pays.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "shoal/tensor.h"
#include "simd/dispatch.h"
#include "simd/matmul_tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/matmul_vectors.cc"
#include <hwy/foreach_target.h>

#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;
constexpr int kRegisters = kHasMasks || HWY_ARCH_ARM_A64 ? 32 : 16;
constexpr int64_t kDepth = 256;
// The copy of a layer of `b` stays in the second cache.
constexpr int64_t kPackedBytes = 256 << 10;

template <typename T>
constexpr int64_t kLanes = MaxLanes(hn::ScalableTag<T>());
// The widths of blocks, in vectors. Only float32 is worth the code for more than two.
template <typename T>
constexpr int kBestVectors = std::is_same_v<T, float>&& kRegisters == 32 ? 4 : 2;
template <typename T>
constexpr int kMaxVectors = std::is_same_v<T, float> ? kBestVectors<T> + 1 : 2;

constexpr int kMaxHeight = 8;
constexpr int HeightFor(int vectors) {
  return std::min(kMaxHeight, (kRegisters - vectors - 1) / vectors);
}

// An operand, whichever way it is stored.
template <typename T>
struct View {
  static View Of(MatrixOperand operand, int64_t stride) {
    return {static_cast<const T*>(operand.data), operand.transposed ? 1 : stride,
            operand.transposed ? stride : 1};
  }

  HWY_INLINE T operator()(int64_t row, int64_t column) const {
    return data[row * down + column * across];
  }
  View From(int64_t row, int64_t column) const {
    return {data + row * down + column * across, down, across};
  }

  const T* data;
  int64_t down;
  int64_t across;
};

// Some consecutive terms of the sums, for which `a` lies in one array.
template <typename T>
struct Terms {
  View<T> a;
  int64_t count;
};

// Where a block goes, and what is done to it on the way.
template <typename T>
struct Destination {
  Destination From(int64_t row, int64_t column) const {
    Destination rest = *this;
    rest.data += row * stride + column;
    if (epilogue.bias != nullptr) rest.epilogue.bias += column;
    if (epilogue.gate != nullptr) rest.epilogue.gate += row * stride + column;
    return rest;
  }

  T* data;
  int64_t stride;
  bool adds;
  Epilogue epilogue;
};

template <typename V>
HWY_INLINE V AddProduct(V x, V y, V sum) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>())
    return MulAdd(x, y, sum);
  else
    return Add(Mul(x, y), sum);
}

// Calls body(i) for each i below kCount, unrolled so that arrays of vectors stay in registers.
template <int kCount, typename Body>
HWY_INLINE void Unrolled(const Body& body) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) body(i);
}

// Stores sums[row * kVectors + vector] through load(address, vector) and store(sum, address,
// vector).
template <int kHeight, int kVectors, typename D, typename V, typename Load, typename Store>
HWY_INLINE void Finish(D d, V* sums, const Destination<hn::TFromD<D>>& to, const Load& load,
                       const Store& store) {
  const auto each = [&](const auto& body) HWY_ATTR {
    Unrolled<kHeight * kVectors>([&](int i) HWY_ATTR {
      const int64_t column = i % kVectors * MaxLanes(d);
      body(sums[i], i / kVectors * to.stride + column, column, i % kVectors);
    });
  };
  if (to.adds) {
    each([&](V& x, int64_t at, int64_t, int v) HWY_ATTR { x = Add(load(to.data + at, v), x); });
  }
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    const auto [bias, rectifies, gate] = to.epilogue;
    if (const float* const terms = bias) {
      each([&](V& x, int64_t, int64_t at, int v) HWY_ATTR { x = Add(x, load(terms + at, v)); });
    }
    if (rectifies) {
      each([&](V& x, int64_t, int64_t, int) HWY_ATTR { x = IfThenZeroElse(Le(x, Zero(d)), x); });
    }
    if (const float* const inputs = gate) {
      each([&](V& x, int64_t at, int64_t, int v) HWY_ATTR {
        x = Mul(x, IfThenElseZero(Gt(load(inputs + at, v), Zero(d)), Set(d, 1)));
      });
    }
  }
  each([&](V& x, int64_t at, int64_t, int v) HWY_ATTR { store(x, to.data + at, v); });
}

// Finishes sums that lie in rows of `stride`, a vector at a time.
template <typename T>
HWY_NOINLINE HWY_FLATTEN void FinishApart(const T* sums, int64_t stride, int64_t rows,
                                          int64_t columns, const Destination<T>& destination) {
  for (int64_t row = 0; row < rows; ++row) {
    const Destination<T> to = destination.From(row, 0);
    ForEachVector<T>(columns, [&](auto d, int64_t column) HWY_ATTR {
      auto sum = LoadU(d, sums + row * stride + column);
      Finish<1, 1>(
          d, &sum, to.From(0, column), [&](const T* at, int) HWY_ATTR { return LoadU(d, at); },
          [&](auto x, T* at, int) HWY_ATTR { StoreU(x, d, at); });
    });
  }
}

// For the rows of `a` from `top` on. Each row of `b` must have kVectors whole vectors, of which
// `columns` elements count.
template <typename T, int kHeight, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyBlock(std::span<const Terms<T>> left, int64_t top,
                                            const View<T>& right, int64_t columns,
                                            const Destination<T>& destination) {
  const hn::ScalableTag<T> d;
  using V = decltype(Zero(d));
  V sums[kHeight * kVectors];
  Unrolled<kHeight * kVectors>([&](int i) HWY_ATTR { sums[i] = Zero(d); });
  const T* b = right.data;
  const Terms<T>* run = left.data();
  do {
    const T* a = run->a.From(top, 0).data;
    const int64_t down = run->a.down;
    int64_t count = run->count;
    do {
      V terms[kVectors];
      Unrolled<kVectors>([&](int v) HWY_ATTR { terms[v] = LoadU(d, b + v * kLanes<T>); });
      Unrolled<kHeight>([&](int row) HWY_ATTR {
        const V factor = Set(d, a[row * down]);
        Unrolled<kVectors>([&](int v) HWY_ATTR {
          sums[row * kVectors + v] = AddProduct(factor, terms[v], sums[row * kVectors + v]);
        });
      });
      a += run->a.across;
      b += right.down;
    } while (--count != 0);
  } while (++run != left.data() + left.size());

  const Destination<T> to = destination;
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  if constexpr (kHasMasks) {
    const auto last = FirstN(d, columns - (kWidth - kLanes<T>));
    Finish<kHeight, kVectors>(
        d, sums, to,
        [&](const T* at, int v)
            HWY_ATTR { return v + 1 < kVectors ? LoadU(d, at) : MaskedLoad(last, d, at); },
        [&](V x, T* at, int v)
            HWY_ATTR { v + 1 < kVectors ? StoreU(x, d, at) : BlendedStore(x, last, d, at); });
  } else if (columns == kWidth) {
    Finish<kHeight, kVectors>(
        d, sums, to, [&](const T* at, int) HWY_ATTR { return LoadU(d, at); },
        [&](V x, T* at, int) HWY_ATTR { StoreU(x, d, at); });
  } else {
    HWY_ALIGN T block[kHeight * kWidth];
    Unrolled<kHeight * kVectors>([&](int i) HWY_ATTR { Store(sums[i], d, block + i * kLanes<T>); });
    FinishApart(block, kWidth, kHeight, columns, to);
  }
}

// Multiplies `rows` rows of `a`, from `top` on, by one panel of `b`.
template <typename T, int kVectors>
void MultiplyPanel(std::span<const Terms<T>> a, int64_t top, int64_t rows, const View<T>& b,
                   int64_t columns, Destination<T> to) {
  const auto cover = [&]<int kHeight>() {
    for (; rows >= kHeight; rows -= kHeight) {
      MultiplyBlock<T, kHeight, kVectors>(a, top, b, columns, to);
      if (rows == kHeight) continue;
      top += kHeight;
      to = to.From(kHeight, 0);
    }
  };
  cover.template operator()<HeightFor(kVectors)>();
  if constexpr (std::is_same_v<T, float>) {
    cover.template operator()<4>();
    cover.template operator()<2>();
  }
  cover.template operator()<1>();
}

template <typename T, size_t... kIndex>
constexpr auto PanelsOf(std::index_sequence<kIndex...>) {
  return std::array{&MultiplyPanel<T, kIndex + 1>...};
}

// Copies `from`, whose columns are contiguous, into rows of `stride`.
template <typename T>
void CopyTransposed(View<T> from, int64_t rows, int64_t columns, T* to, int64_t stride) {
  int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const hn::Full128<T> d;
    const hn::Full128<uint64_t> pairs;
    for (; column + 4 <= columns && rows >= 4; column += 4) {
      for (int64_t next = 0; next < rows; next += 4) {
        const int64_t row = std::min(next, rows - 4);
        const auto load = [&](int i) HWY_ATTR { return LoadU(d, from.From(row, column + i).data); };
        const auto store = [&](int i, auto x, auto y) HWY_ATTR {
          T* const out = to + (row + i) * stride + column;
          StoreU(BitCast(d, InterleaveLower(pairs, BitCast(pairs, x), BitCast(pairs, y))), d, out);
          StoreU(BitCast(d, InterleaveUpper(pairs, BitCast(pairs, x), BitCast(pairs, y))), d,
                 out + stride);
        };
        const auto w = load(0), x = load(1), y = load(2), z = load(3);
        store(0, InterleaveLower(d, w, x), InterleaveLower(d, y, z));
        store(2, InterleaveUpper(d, w, x), InterleaveUpper(d, y, z));
      }
    }
  }
#endif
  for (; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) to[row * stride + column] = from(row, column);
  }
}

// Copies `from` into rows of `stride`, a whole number of vectors, and fills them up with zeros.
template <typename T>
View<T> Pack(View<T> from, int64_t rows, int64_t columns, T* to, int64_t stride) {
  const hn::ScalableTag<T> d;
  const int64_t whole = columns / kLanes<T> * kLanes<T>;
  for (int64_t row = 0; row < rows; ++row) {
    T* const out = to + row * stride;
    if (whole < columns) Store(Zero(d), d, out + whole);
    if (from.across != 1) continue;
    const T* const in = from.From(row, 0).data;
    for (int64_t i = 0; i < whole; i += kLanes<T>) Store(LoadU(d, in + i), d, out + i);
    if (whole < columns) SafeCopyN(columns - whole, d, in + whole, out + whole);
  }
  if (from.across != 1) CopyTransposed(from, rows, columns, to, stride);
  return {to, stride, 1};
}

template <typename T>
class TileProduct {
 public:
  explicit TileProduct(const ProductTile& tile)
      : tile_(tile),
        a_(View<T>::Of(tile.a, tile.a_stride)),
        b_(View<T>::Of(tile.b, tile.b_stride)),
        depth_(std::min(tile.k, kDepth)) {}

  void Run() {
    for (int64_t column = 0; column < tile_.n; column += kMaxColumns) {
      for (int64_t first = 0; first < tile_.k; first += depth_) {
        const int64_t depth = std::min(depth_, tile_.k - first);
        const Destination<T> to = {static_cast<T*>(tile_.c), tile_.c_stride,
                                   tile_.accumulate || first > 0,
                                   first + depth == tile_.k ? tile_.epilogue : Epilogue()};
        CutPanels(b_.From(first, column), depth, std::min(kMaxColumns, tile_.n - column));
        if constexpr (std::is_same_v<T, float>) {
          if (!tile_.a_pieces.pieces.empty()) {
            RunLayerOfPieces(first, depth, to.From(0, column));
            continue;
          }
        }
        const Terms<T> terms = {a_.From(0, first), depth};
        RunLayer({&terms, 1}, tile_.m, to.From(0, column));
      }
    }
  }

 private:
  static constexpr int64_t kMaxColumns = kPackedBytes / sizeof(T) / kDepth;
  static constexpr auto kPanelProducts = PanelsOf<T>(std::make_index_sequence<kMaxVectors<T>>());
  // So many rows of `a` stay in the first cache. It is a multiple of most heights of blocks.
  static constexpr int64_t kStrip = 24;
  static constexpr int64_t kRoomOnStack = (64 << 10) / sizeof(T);

  struct Panel {
    View<T> b;
    int64_t column;
    int64_t columns;
    int64_t vectors;
  };

  T* Room() {
    const int64_t count = depth_ * std::min(kMaxColumns, tile_.n + kLanes<T> - 1);
    if (count <= kRoomOnStack) return small_room_;
    if (!large_room_.has_value()) large_room_ = Tensor(DTypeOf<T>(), {count});
    return large_room_.mutable_data<T>();
  }

  void CutPanels(View<T> b, int64_t depth, int64_t columns) {
    // Rows that lie far apart share a few sets of the cache, and defeat its prefetching.
    const bool lies_well = b.across == 1 && (tile_.m <= 2 * kMaxHeight || b.down <= 128);
    T* room = nullptr;
    num_panels_ = 0;
    for (int64_t column = 0; column < columns;) {
      const int64_t left = (columns - column + kLanes<T> - 1) / kLanes<T>;
      const int64_t vectors = left <= kMaxVectors<T> ? left : kBestVectors<T>;
      const int64_t width = vectors * kLanes<T>;
      Panel& panel = panels_[num_panels_++];
      panel = {b.From(0, column), column, std::min(width, columns - column), vectors};
      if (!lies_well || panel.columns < width) {
        if (room == nullptr) room = Room();
        panel.b = Pack(panel.b, depth, panel.columns, room, width);
        room += depth * width;
      }
      column += width;
    }
  }

  void RunLayer(std::span<const Terms<T>> a, int64_t rows, const Destination<T>& to) {
    const int64_t strip = num_panels_ == 1 ? rows : kStrip;
    for (int64_t row = 0; row < rows; row += strip) {
      for (const Panel& panel : std::span(panels_, num_panels_)) {
        kPanelProducts[panel.vectors - 1](a, row, std::min(strip, rows - row), panel.b,
                                          panel.columns, to.From(row, panel.column));
      }
    }
  }

  // Each piece has some of every sum's terms or, if `a` is transposed, all those of some rows.
  void RunLayerOfPieces(int64_t first, int64_t depth, const Destination<T>& to) {
    const bool transposed = tile_.a.transposed;
    const int64_t top = tile_.a_pieces.row + (transposed ? first : 0);
    const int64_t left = tile_.a_pieces.column + (transposed ? 0 : first);
    const int64_t right = left + (transposed ? tile_.m : depth);
    Terms<T> runs[kDepth];
    size_t num_runs = 0;
    for (const Piece& piece : tile_.a_pieces.pieces) {
      const int64_t begin = std::max(left, piece.begin);
      const int64_t count = std::min(right, piece.end) - begin;
      if (count <= 0) continue;
      const int64_t stride = piece.end - piece.begin;
      const View<T> a =
          View<T>::Of({piece.data + top * stride + begin - piece.begin, transposed}, stride);
      if (transposed) {
        const Terms<T> terms = {a, depth};
        RunLayer({&terms, 1}, count, to.From(begin - left, 0));
      } else {
        runs[num_runs++] = {a, count};
      }
    }
    if (!transposed) RunLayer({runs, num_runs}, tile_.m, to);
  }

  const ProductTile& tile_;
  const View<T> a_;
  const View<T> b_;
  const int64_t depth_;
  Panel panels_[kMaxColumns / kLanes<T> / kBestVectors<T> + 1];
  size_t num_panels_ = 0;
  Tensor large_room_;
  HWY_ALIGN T small_room_[kRoomOnStack];
};

// For a `b` that is transposed, when there are too few rows or columns to repay its copy: each
// element is the product of two runs of memory.
template <typename T>
void MultiplyByDots(const ProductTile& tile) {
  const hn::ScalableTag<T> d;
  using V = decltype(Zero(d));
  const Destination<T> to = {static_cast<T*>(tile.c), tile.c_stride, tile.accumulate,
                             tile.epilogue};
  const auto dot = [&](const T* x, const T* y) HWY_ATTR {
    V sums[4] = {Zero(d), Zero(d), Zero(d), Zero(d)};
    int64_t i = 0;
    for (; i + 4 * kLanes<T> <= tile.k; i += 4 * kLanes<T>) {
      Unrolled<4>([&](int v) HWY_ATTR {
        const int64_t at = i + v * kLanes<T>;
        sums[v] = AddProduct(LoadU(d, x + at), LoadU(d, y + at), sums[v]);
      });
    }
    V sum = Add(Add(sums[0], sums[1]), Add(sums[2], sums[3]));
    for (; i + kLanes<T> <= tile.k; i += kLanes<T>) {
      sum = AddProduct(LoadU(d, x + i), LoadU(d, y + i), sum);
    }
    if constexpr (kHasMasks) {
      const auto rest = FirstN(d, tile.k - i);
      sum = AddProduct(MaskedLoad(rest, d, x + i), MaskedLoad(rest, d, y + i), sum);
      i = tile.k;
    }
    T total = GetLane(SumOfLanes(d, sum));
    for (; i < tile.k; ++i) total += x[i] * y[i];
    return total;
  };
  const View<T> a = View<T>::Of(tile.a, tile.a_stride);
  const View<T> b = View<T>::Of(tile.b, tile.b_stride);
  constexpr int64_t kCount = 256;
  T sums[kCount];
  const int64_t columns = std::min(tile.n, kCount);
  const int64_t rows = kCount / columns;
  for (int64_t top = 0; top < tile.m; top += rows) {
    for (int64_t left = 0; left < tile.n; left += columns) {
      const int64_t height = std::min(rows, tile.m - top);
      const int64_t width = std::min(columns, tile.n - left);
      for (int64_t i = 0; i < height; ++i) {
        for (int64_t j = 0; j < width; ++j) {
          sums[i * width + j] = dot(a.From(top + i, 0).data, b.From(0, left + j).data);
        }
      }
      FinishApart(sums, width, height, width, to.From(top, left));
    }
  }
}

template <typename T>
void MultiplyAs(const ProductTile& tile) {
  tile.by_dots ? MultiplyByDots<T>(tile) : TileProduct<T>(tile).Run();
}

void FinishTile(const ProductTile& tile) {
  auto* const c = static_cast<float*>(tile.c);
  FinishApart<float>(c, tile.c_stride, tile.m, tile.n, {c, tile.c_stride, false, tile.epilogue});
}

bool MultiplyTile(DType dtype, const ProductTile& tile) {
  switch (dtype) {
    case DType::kFloat32:
      MultiplyAs<float>(tile);
      return true;
    case DType::kFloat64:
      MultiplyAs<double>(tile);
      return true;
    case DType::kUInt32:
      MultiplyAs<uint32_t>(tile);
      return true;
    default:
      return false;
  }
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

bool MultiplyWithVectors(DType dtype, const ProductTile& tile, Target target) {
  return SHOAL_FOR_TARGET(target, MultiplyTile)(dtype, tile);
}

void RunEpilogue(const ProductTile& tile, Target target) {
  const Epilogue& epilogue = tile.epilogue;
  if (epilogue.bias == nullptr && !epilogue.rectifies && epilogue.gate == nullptr) return;
  SHOAL_FOR_TARGET(target, FinishTile)(tile);
}

}  // namespace shoal::simd
#endif
