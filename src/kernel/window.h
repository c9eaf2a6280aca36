#pragma once

#include <cstdint>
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

  int64_t offset = 0;
  std::vector<Axis> axes;
};

// The window's elements under `shape`, which must have as many. It may be a view.
Tensor ReadWindow(const Tensor& from, const Window& window, Shape shape);
// Writes the elements of `from`, in order, to a window of as many distinct elements.
void WriteWindow(const Tensor& from, const Window& window, Tensor& to);

// Index `row` of the first axis, without that axis. It may be a view.
Tensor RowOf(const Tensor& tensor, int64_t row);

// `tensor` repeated to fill `shape`, under NumPy's rules of broadcasting. It may be a view.
Result<Tensor> Broadcast(const Tensor& tensor, Shape shape);

// A new tensor, every element of which is the first element of `value`.
Tensor Filled(const Tensor& value, Shape shape);

}  // namespace shoal
