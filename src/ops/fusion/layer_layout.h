#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <vector>

#include "kernel/composite_kernel.h"
#include "ops/fusion/layer_pieces.h"

namespace shoal {

// The sizes of a layer for some particular inputs.
struct LayerLayout {
  struct Output {
    // A shape is complete. Floats are a stand-in, which has only its shape.
    Tensor value;
    // The product's columns that it holds; none for a shape or for the sums.
    std::optional<ColumnRange> columns;
  };

  // For a MatMul, after any transposition.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // Of the pieces of the left operand.
  absl::InlinedVector<int64_t, 8> widths;
  absl::InlinedVector<Output, 2> outputs;
};

// What the members of a _Layer are. They come in this order, and only the product is required:
//   - a ConcatV2 and its Reshape, for the left operand;
//   - the MatMul or Conv2D;
//   - Reshapes, the addition of a bias, and a Relu or a ReluGrad;
//   - a BiasAddGrad or Sum over the rows, or else a Split, a SplitV or some Slices.
// Others may take the Shape of any value.
class LayerMembers {
 public:
  using Member = CompositeKernel::Member;
  static constexpr int kNone = -1;

  // The kernel that owns `members` and `results` must outlive this.
  LayerMembers(std::span<const Member> members, std::span<const int> results,
               const Signature& types);

  // If this is false, nothing else may be used.
  bool is_well_formed() const { return is_well_formed_; }
  // Empty if the members' own kernels must decide.
  std::optional<LayerLayout> LayOut(FunctionRef<const Tensor&(int)> input) const;

  // These are inputs. A left operand that is no concatenation is one piece.
  std::vector<int> pieces;
  int weights = kNone;
  int bias = kNone;
  int gate = kNone;
  bool rectifies = false;
  bool convolves = false;
  bool flips_x = false;
  bool flips_weights = false;
  const Member* product = nullptr;
  const Member* sums = nullptr;
  std::vector<const Member*> splits;

 private:
  bool TakeProduct(const Member& member, int x);
  bool TakeFollower(const Member& member);
  bool AreResultsKnown(const Signature& types) const;
  bool Fits(const Member& member, std::span<const Token> values, int64_t n) const;
  bool LayOutProduct(std::span<const Token> values, LayerLayout& layout) const;
  std::optional<ColumnRange> ColumnsOfPart(int value, std::span<const Token> values,
                                           int64_t rows) const;

  std::span<const Member> members_;
  std::span<const int> results_;
  int num_inputs_;
  // The value of the last member that gives the whole product.
  int whole_ = kNone;
  bool is_well_formed_ = false;
};

}  // namespace shoal
