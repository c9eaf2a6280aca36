#include "kernel/window.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "kernel/data_movement.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// A view keeps its whole buffer alive, and makes a variable's next update copy it. Up to this many
// bytes, a copy costs no more than a view.
constexpr int64_t kMaxBytesCopiedFromView = 1024;
// A contiguous run up to this long is moved as one item.
constexpr int64_t kMaxItemBytes = 256;
// A transposition reads this many lines side by side, which stay in the first-level cache.
constexpr int64_t kStripWidth = 16;
// A fill repeats a block of about this size.
constexpr int64_t kFillBlockBytes = 4096;

// One loop of a copy. The steps are in bytes.
struct CopyAxis {
  int64_t size;
  int64_t to_step;
  int64_t from_step;
};

void Repeat(const RowCopier& copy, char* to, const char* item, int64_t count) {
  copy(to, item);
  int64_t block = 1;
  for (int64_t done = 1; done < count;) {
    const int64_t run = std::min(block, count - done);
    copy.CopyRows(to + done * copy.row_bytes(), to, run);
    done += run;
    if (block * copy.row_bytes() < kFillBlockBytes) block = done;
  }
}

// Copies items of `item_elements` elements each, under nested loops.
class LoopNest {
 public:
  LoopNest(Tensor& target, int64_t item_elements) : copy_item_(target, item_elements) {}

  void Run(const std::vector<CopyAxis>& axes, char* to, const char* from) const {
    int64_t items = 1;
    for (const CopyAxis& axis : axes) items *= axis.size;
    ParallelFor(items, GrainOf(copy_item_.row_bytes()),
                [&](int64_t begin, int64_t end) { RunRange(axes, to, from, begin, end); });
  }

 private:
  void RunRange(const std::vector<CopyAxis>& axes, char* to, const char* from, int64_t begin,
                int64_t end) const {
    const CopyAxis line = axes.back();
    const int outer = static_cast<int>(axes.size()) - 1;
    // Every axis has two or more indices, but for a strip's two, and the product fits 63 bits.
    int64_t index[66];
    int64_t to_offset = 0;
    int64_t from_offset = 0;
    int64_t rest = begin / line.size;
    for (int a = outer - 1; a >= 0; --a) {
      index[a] = rest % axes[a].size;
      rest /= axes[a].size;
      to_offset += index[a] * axes[a].to_step;
      from_offset += index[a] * axes[a].from_step;
    }
    for (int64_t first = begin % line.size; begin < end; first = 0) {
      const int64_t count = std::min(line.size - first, end - begin);
      CopyLine(line, to + to_offset + first * line.to_step,
               from + from_offset + first * line.from_step, count);
      begin += count;
      for (int a = outer - 1; a >= 0; --a) {
        to_offset += axes[a].to_step;
        from_offset += axes[a].from_step;
        if (++index[a] < axes[a].size) break;
        index[a] = 0;
        to_offset -= axes[a].size * axes[a].to_step;
        from_offset -= axes[a].size * axes[a].from_step;
      }
    }
  }

  void CopyLine(CopyAxis line, char* to, const char* from, int64_t count) const {
    const int64_t item_bytes = copy_item_.row_bytes();
    if (line.to_step == item_bytes && line.from_step == item_bytes) {
      copy_item_.CopyRows(to, from, count);
    } else if (line.to_step == 1 && line.from_step == 0) {
      std::memset(to, *from, count);
    } else if (line.to_step == item_bytes && line.from_step == 0 && count > 32) {
      Repeat(copy_item_, to, from, count);
    } else {
      copy_item_.Strided(to, line.to_step, from, line.from_step, count);
    }
  }

  RowCopier copy_item_;
};

// The fewest loops that read the window into a dense tensor; none for a single element.
std::vector<CopyAxis> ReadingLoops(const Window& window, int64_t stride) {
  std::vector<CopyAxis> axes;
  axes.reserve(window.axes.size());
  for (const Window::Axis& axis : window.axes) {
    if (axis.size == 1) continue;
    const int64_t step = axis.step * stride;
    if (!axes.empty() && axes.back().from_step == axis.size * step) {
      axes.back() = {axes.back().size * axis.size, 0, step};
    } else {
      axes.push_back({axis.size, 0, step});
    }
  }
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->to_step = stride;
    stride *= axis->size;
  }
  return axes;
}

void RunLoops(Tensor& target, std::vector<CopyAxis> axes, char* to, const char* from) {
  if (axes.empty()) return CopyRun(target, to, from, 1);
  auto item_bytes = static_cast<int64_t>(ElementStride(target.dtype()));
  int64_t item_elements = 1;
  if (const CopyAxis last = axes.back(); axes.size() > 1 && last.to_step == item_bytes &&
                                         last.from_step == item_bytes &&
                                         last.size * item_bytes <= kMaxItemBytes) {
    item_elements = last.size;
    item_bytes *= last.size;
    axes.pop_back();
  }
  const LoopNest nest(target, item_elements);

  const CopyAxis line = axes.back();
  const auto dense = std::find_if(axes.begin(), axes.end() - 1, [&](const CopyAxis& axis) {
    return axis.from_step == item_bytes;
  });
  if (dense == axes.end() - 1 || std::abs(line.from_step) <= item_bytes) {
    return nest.Run(axes, to, from);
  }
  // A transposition: go along the source's dense axis, over a narrow strip of the line at a time.
  const CopyAxis along = *dense;
  axes.erase(dense);
  axes.back() = {line.size / kStripWidth, line.to_step * kStripWidth, line.from_step * kStripWidth};
  axes.push_back(along);
  axes.push_back({kStripWidth, line.to_step, line.from_step});
  nest.Run(axes, to, from);
  const int64_t done = line.size - line.size % kStripWidth;
  if (done == line.size) return;
  axes[axes.size() - 3].size = 1;
  axes.back().size = line.size - done;
  nest.Run(axes, to + done * line.to_step, from + done * line.from_step);
}

// Elements [offset, offset + shape.num_elements()) of `from`.
Tensor ReadRun(const Tensor& from, int64_t offset, Shape shape) {
  const int64_t count = shape.num_elements();
  if (count == from.size()) return from.Reshaped(std::move(shape));
  if (count * ElementStride(from.dtype()) > kMaxBytesCopiedFromView) {
    return from.Reshaped({from.size()}).Rows(offset, offset + count).Reshaped(std::move(shape));
  }
  Tensor copy(from.dtype(), std::move(shape));
  CopyElements(from, offset, copy, 0, count);
  return copy;
}

}  // namespace

Window::Window(const Shape& shape) : axes(shape.rank()) {
  int64_t step = shape.num_elements() == 0 ? 0 : 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    axes[axis] = {shape.dim(axis), step};
    step *= shape.dim(axis);
  }
}

void Window::Narrow(int axis, int64_t start, int64_t size, int64_t step) {
  if (size > 0) offset += start * axes[axis].step;
  if (size > 1) axes[axis].step *= step;
  axes[axis].size = size;
}

void Window::Permute(std::span<const int> order) {
  const std::vector<Axis> before = axes;
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = before[order[axis]];
}

Tensor ReadWindow(const Tensor& from, const Window& window, Shape shape, Tensor place) {
  if (shape.num_elements() == 0) return {from.dtype(), std::move(shape)};
  const bool is_run = [&] {
    int64_t dense_step = 1;
    for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); ++axis) {
      if (axis->size != 1 && axis->step != dense_step) return false;
      dense_step *= axis->size;
    }
    return true;
  }();
  if (is_run) return ReadRun(from, window.offset, std::move(shape));
  Tensor to = place.has_value() ? std::move(place) : Tensor(from.dtype(), std::move(shape));
  const auto stride = static_cast<int64_t>(ElementStride(from.dtype()));
  RunLoops(to, ReadingLoops(window, stride), MutableBytesOf(to),
           BytesOf(from) + window.offset * stride);
  return to;
}

void WriteWindow(const Tensor& from, const Window& window, Tensor& to) {
  if (from.size() == 0) return;
  const auto stride = static_cast<int64_t>(ElementStride(from.dtype()));
  std::vector<CopyAxis> axes = ReadingLoops(window, stride);
  for (CopyAxis& axis : axes) std::swap(axis.to_step, axis.from_step);
  Overwrite(to, from, 1, [&] {
    RunLoops(to, std::move(axes), MutableBytesOf(to) + window.offset * stride, BytesOf(from));
  });
}

Tensor RowOf(const Tensor& tensor, int64_t row) {
  Shape shape = tensor.shape();
  shape.Erase(0);
  const int64_t offset = row * shape.num_elements();
  return ReadRun(tensor, offset, std::move(shape));
}

Result<Tensor> Broadcast(const Tensor& tensor, Shape shape, Tensor place) {
  Window window(tensor.shape());
  bool fits = tensor.rank() <= shape.rank();
  if (fits) window.axes.insert(window.axes.begin(), shape.rank() - tensor.rank(), Window::Axis());
  for (int axis = 0; axis < shape.rank() && fits; ++axis) {
    if (window.axes[axis].size == 1) window.axes[axis] = {shape.dim(axis), 0};
    fits = window.axes[axis].size == shape.dim(axis);
  }
  if (!fits) return InvalidArgument("cannot broadcast shape ", tensor.shape(), " to ", shape);
  return ReadWindow(tensor, window, std::move(shape), std::move(place));
}

Tensor Filled(const Tensor& value, Shape shape) {
  Tensor to(value.dtype(), std::move(shape));
  const auto stride = static_cast<int64_t>(ElementStride(to.dtype()));
  char* const out = MutableBytesOf(to);
  const RowCopier copy(to, 1);
  Overwrite(to, value, to.size(), [&] {
    ParallelFor(to.size(), GrainOf(stride), [&](int64_t begin, int64_t end) {
      Repeat(copy, out + begin * stride, BytesOf(value), end - begin);
    });
  });
  return to;
}

}  // namespace shoal
