#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// Some of a dense tensor's elements, in an order of their own. A slice, a transposition, a
// reversal and a broadcast are all windows.
struct Window {
  struct Axis {
    int64_t size = 1;
    // Elements from one index to the next; 0 repeats an element.
    int64_t step = 0;
  };

  // All of a tensor, in its own order.
  explicit Window(const Shape& shape);
  // Keeps `size` indices of an axis, from `start` on and `step` apart.
  void Narrow(int axis, int64_t start, int64_t size, int64_t step = 1);
  // Axis i becomes what axis order[i] was.
  void Permute(std::span<const int> order);

  int64_t offset = 0;
  std::vector<Axis> axes;
};

// The window's elements under `shape`, which must have as many. It may be a view; a copy
// goes into `place`, if that has a value.
Tensor ReadWindow(const Tensor& from, const Window& window, Shape shape, Tensor place = {});
// Writes the elements of `from`, in order, to a window of as many distinct elements.
void WriteWindow(const Tensor& from, const Window& window, Tensor& to);

// Index `row` of the first axis, without that axis. It may be a view.
Tensor RowOf(const Tensor& tensor, int64_t row);

// `tensor` repeated to fill `shape`, under NumPy's rules of broadcasting. See ReadWindow.
Result<Tensor> Broadcast(const Tensor& tensor, Shape shape, Tensor place = {});

// A new tensor, every element of which is the first element of `value`.
Tensor Filled(const Tensor& value, Shape shape);

}  // namespace shoal
