#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "ops/math/einsum_equation.h"
#include "shoal/attrs.h"

namespace shoal {

// Evaluates an einsum as transposes, sums and matrix products. The kernel of Einsum does so on
// tensors, and the builder on the outputs of nodes. `Algebra` has these static members:
//   Value, Size                  a tensor, and the size of an axis
//   Apply(op, values, attrs)     an op whose only type attr is T
//   Along(op, value, axes)       Transpose or Sum
//   IsReal(value), SizeOf(value, axis), One(), Times(size, size), Larger(size, size),
//   Reshape(value, sizes)
template <typename Algebra>
class Contraction {
 public:
  using Value = typename Algebra::Value;

  // The operands' shapes must fit the equation.
  static Value Evaluate(const EinsumEquation& equation, const std::vector<Value>& operands) {
    std::vector<Term> terms;
    for (size_t i = 0; i < operands.size(); ++i) {
      terms.push_back(WithoutRepeats({operands[i], equation.inputs[i]}));
    }
    const auto take = [&](auto position) {
      Term term = std::move(*position);
      terms.erase(position);
      return term;
    };
    Term result = take(terms.begin());
    while (!terms.empty()) {
      // A term that shares no axis would make an outer product, so it waits.
      const auto related = std::ranges::find_if(terms, [&](const Term& term) {
        return !LabelsAmong(term.labels, result.labels).empty();
      });
      const Term next = take(related == terms.end() ? terms.begin() : related);
      AxisLabels kept = equation.output;
      for (const Term& later : terms) kept += later.labels;
      const Term left = SummedTo(result, kept + next.labels);
      result = Product(left, SummedTo(next, kept + left.labels), kept);
    }
    return Arranged(SummedTo(result, equation.output), equation.output).value;
  }

 private:
  using Size = typename Algebra::Size;

  struct Term {
    Size SizeOf(char32_t label) const {
      if (!HasLabel(labels, label)) return Algebra::One();
      return Algebra::SizeOf(value, static_cast<int>(labels.find(label)));
    }
    std::vector<int64_t> AxesOf(const AxisLabels& some) const {
      std::vector<int64_t> axes;
      for (const char32_t label : some) axes.push_back(static_cast<int64_t>(labels.find(label)));
      return axes;
    }
    std::vector<Size> SizesOf(const AxisLabels& some) const {
      std::vector<Size> sizes;
      for (const char32_t label : some) sizes.push_back(SizeOf(label));
      return sizes;
    }

    Value value;
    AxisLabels labels;
  };

  static Term Arranged(const Term& term, const AxisLabels& order) {
    if (term.labels == order) return term;
    return {Algebra::Along("Transpose", term.value, term.AxesOf(order)), order};
  }

  // Takes the diagonal of any two axes with one label.
  static Term WithoutRepeats(Term term) {
    constexpr char32_t kTwin = 1;
    for (const char32_t label : AxisLabels(term.labels)) {
      const size_t last = term.labels.rfind(label);
      if (term.labels.find(label) == last) continue;
      std::vector<int64_t> order;
      AxisLabels marked = term.labels;
      marked[marked.find(label)] = marked[last] = kTwin;
      for (const bool twins : {false, true}) {
        for (int64_t axis = 0; axis < std::ssize(marked); ++axis) {
          if ((marked[axis] == kTwin) == twins) order.push_back(axis);
        }
      }
      std::erase(marked, kTwin);
      const Value matrices = Algebra::Along("Transpose", term.value, order);
      term = {Algebra::Apply("MatrixDiagPart", {matrices}, {}), marked + label};
    }
    return term;
  }

  static Term SummedTo(const Term& term, const AxisLabels& kept) {
    const AxisLabels summed = LabelsAmong(term.labels, kept, false);
    if (summed.empty()) return term;
    return {Algebra::Along("Sum", term.value, term.AxesOf(summed)), LabelsAmong(term.labels, kept)};
  }

  // `term` with exactly the axes `order`; those that it lacks have size 1.
  static Value Aligned(const Term& term, const AxisLabels& order) {
    const Term arranged = Arranged(term, LabelsAmong(order, term.labels));
    if (order.ends_with(arranged.labels)) return arranged.value;
    return Algebra::Reshape(arranged.value, term.SizesOf(order));
  }

  static Size Joined(const std::vector<Size>& sizes) {
    Size product = Algebra::One();
    for (const Size& size : sizes) product = Algebra::Times(product, size);
    return product;
  }

  // A batch of matrices, which are stored transposed if that spares moving the elements.
  struct Matrices {
    Matrices(const Term& term, const AxisLabels& batch, const AxisLabels& rows,
             const AxisLabels& columns, Size row_count, Size column_count)
        : is_flipped(term.labels != batch + rows + columns &&
                     term.labels == batch + columns + rows && Algebra::IsReal(term.value)),
          value(is_flipped ? term.value : Arranged(term, batch + rows + columns).value) {
      if (rows.size() == 1 && columns.size() == 1) return;
      std::vector<Size> sizes = term.SizesOf(batch);
      sizes.push_back(is_flipped ? column_count : row_count);
      sizes.push_back(is_flipped ? row_count : column_count);
      value = Algebra::Reshape(value, sizes);
    }

    bool is_flipped;
    Value value;
  };

  static Term Product(const Term& a, const Term& b, const AxisLabels& kept) {
    const AxisLabels shared = LabelsAmong(a.labels, b.labels);
    const AxisLabels batch = LabelsAmong(shared, kept);
    const AxisLabels summed = LabelsAmong(shared, kept, false);
    const AxisLabels rows = LabelsAmong(a.labels, shared, false);
    const AxisLabels columns = LabelsAmong(b.labels, shared, false);
    if (summed.empty() || (rows.empty() && columns.empty())) {
      const AxisLabels all = a.labels + columns;
      return SummedTo({Algebra::Apply("Mul", {Aligned(a, all), Aligned(b, all)}, {}), all}, kept);
    }
    // With the larger of each pair, a reshape fails if the two differ, even with equal products.
    std::vector<Size> depths;
    for (const char32_t label : summed) {
      depths.push_back(summed.size() == 1 ? a.SizeOf(label)
                                          : Algebra::Larger(a.SizeOf(label), b.SizeOf(label)));
    }
    const Size depth = Joined(depths);
    const Matrices left(a, batch, rows, summed, Joined(a.SizesOf(rows)), depth);
    const Matrices right(b, batch, summed, columns, depth, Joined(b.SizesOf(columns)));
    const Attrs flips = {{batch.empty() ? "transpose_a" : "adj_x", left.is_flipped},
                         {batch.empty() ? "transpose_b" : "adj_y", right.is_flipped}};
    const Term product = {Algebra::Apply(batch.empty() ? "MatMul" : "BatchMatMulV2",
                                         {left.value, right.value}, flips),
                          batch + rows + columns};
    if (rows.size() == 1 && columns.size() == 1) return product;
    std::vector<Size> sizes = product.SizesOf(batch);
    for (const char32_t label : rows) sizes.push_back(a.SizeOf(label));
    for (const char32_t label : columns) sizes.push_back(b.SizeOf(label));
    return {Algebra::Reshape(product.value, sizes), product.labels};
  }
};

}  // namespace shoal
