#include "windowed/windows.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "io/mapping.hpp"

namespace treefold::windowed {
namespace {

/// Copies `count` elements, from number `first` in row-major order, to dense memory. The axes of
/// `x` before `axis` have one index, and a "slab" is all that lies at one index of `axis`.
///
/// A range is some whole slabs, with part of a slab at either end, and those parts recurse. When
/// `x` is transposed, each `gather` crosses the whole file however little it takes. So the parts
/// of short slabs are not gathered on their own: the range is widened to whole slabs, which writes
/// up to `margin` more elements before and after it.
void gather_range(const TensorView& x, int axis, std::int64_t first, std::int64_t count, void* to,
                  std::int64_t margin, std::int64_t window_bytes) {
  const std::int64_t slab = x.size() / x.shape[axis];
  if (count > 0 && slab <= margin) {
    to = advance(to, -(first % slab) * size_of(x.dtype));
    count = round_up(first % slab + count, slab);
    first -= first % slab;
  }
  while (count > 0) {
    const std::int64_t whole_slabs = first % slab == 0 ? count / slab : 0;
    const TensorView part = x.slice(axis, first / slab, std::max<std::int64_t>(whole_slabs, 1));
    const std::int64_t taken = std::min(count, part.size() - first % slab);
    if (whole_slabs > 0) {
      gather(part, TensorView::contiguous(to, x.dtype, part.shape), window_bytes);
    } else {
      gather_range(part, axis + 1, first % slab, taken, to, margin, window_bytes);
    }
    first += taken;
    count -= taken;
    to = advance(to, taken * size_of(x.dtype));
  }
}

}  // namespace

void check_input(const TensorView& x, const WindowOptions& windows) {
  byte_range(x);
  if (x.device != Device{}) {
    fail(ErrorKind::InvalidArgument, "only host tensors are read in windows, not those on {}",
         to_string(x.device));
  }
  if (windows.bytes < 1) {
    fail(ErrorKind::InvalidArgument, "a window must have at least 1 byte, not {}", windows.bytes);
  }
}

Dims axes_in_order(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims axes_in_memory_order(const TensorView& view) {
  Dims order = axes_in_order(view.rank());
  std::ranges::stable_sort(order, std::greater{},
                           [&](int axis) { return std::abs(view.byte_strides[axis]); });
  return order;
}

int widest_axis(const TensorView& view) {
  int widest = -1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] < 2) continue;
    if (widest < 0 || std::abs(view.byte_strides[axis]) > std::abs(view.byte_strides[widest])) {
      widest = axis;
    }
  }
  return widest;
}

TensorView dense_like(const TensorView& x, void* data) {
  const Dims order = axes_in_memory_order(x);
  Dims back = order;
  for (int i = 0; i < x.rank(); ++i) back[static_cast<int>(order[i])] = i;
  return TensorView::contiguous(data, x.dtype, x.permute(order).shape).permute(back);
}

void gather(const TensorView& from, const TensorView& to, std::int64_t window_bytes) {
  const int axis = widest_axis(from);
  if (axis < 0 || byte_range(from).size() <= window_bytes) {
    copy(from, to);
    return io::release(from);
  }
  const std::int64_t left = from.shape[axis] / 2;
  const std::int64_t right = from.shape[axis] - left;
  gather(from.slice(axis, 0, left), to.slice(axis, 0, left), window_bytes);
  gather(from.slice(axis, left, right), to.slice(axis, left, right), window_bytes);
}

Dims coordinates_of(std::int64_t element, const Dims& shape) {
  Dims coordinates = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    coordinates[axis] = element % shape[axis];
    element /= shape[axis];
  }
  return coordinates;
}

FlatWindows::FlatWindows(const TensorView& x, const WindowOptions& windows)
    : x_(x),
      window_bytes_(windows.bytes),
      length_(floor_pow2(windows.bytes / size_of(x.dtype))),
      view_(TensorView::contiguous(nullptr, x.dtype, {0})) {
  check_input(x, windows);
  if (x.is_contiguous()) return;
  buffer_ = Tensor::empty({x.dtype, {std::min(length_, x.size()) + 2 * margin()}});
}

std::int64_t FlatWindows::margin() const { return std::min(length_, x_.size()) / 16; }

FlatWindows::~FlatWindows() { io::release(view_); }

bool FlatWindows::next() {
  io::release(view_);
  first_ += view_.size();
  const std::int64_t length = std::min(length_, x_.size() - first_);
  if (buffer_.data() == nullptr) {
    view_ = x_.reshape({x_.size()}).slice(0, first_, length);
  } else {
    view_ = buffer_.view().slice(0, margin(), length);
    gather_range(x_, 0, first_, length, view_.data, margin(), window_bytes_);
  }
  return length > 0;
}

Dims FlatWindows::coordinates(std::int64_t index) const {
  return coordinates_of(first_ + index, x_.shape);
}

}  // namespace treefold::windowed
