// The tree takes elements in row-major order. In a Fortran-order file, neighbours in that order lie
// far apart, so windows that followed it would each cross the whole file. Instead many *rows*
// advance together, each with a stack of subtrees of its own, and the windows follow the file:
//
//              window 0   window 1   window 2
//     row 0  [ ........ | ........ | ..... ]  |
//     row 1  [ ........ | ........ | ..... ]  | a *band*: as many rows as there is room for stacks
//     row 2  [ ........ | ........ | ..... ]  |
//
// A row is all that shares an index on each of some leading axes. At the end of a band, the stacks
// of its rows are joined. A row-major tensor is the simplest case, with a single row.
#include "windowed/summary.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/summary/tile_reader.hpp"
#include "core/memory.hpp"
#include "io/mapping.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {
namespace {

using cpu::SubtreeStack;

/// A window has this many bytes for each row of a band. About half as many go to the row's stack.
constexpr std::int64_t window_bytes_per_row = 2048;
/// Shorter rows do not repay the joining of their stacks.
constexpr std::int64_t least_row_length = 2048;
/// What is transposed at once, into the second-level cache.
constexpr std::int64_t tile_bytes = std::int64_t{128} << 10;
/// A tile has enough rows to read runs of this size.
constexpr std::int64_t least_run_bytes = 256;
/// The least work that is handed to another thread.
constexpr std::int64_t least_share_bytes = std::int64_t{256} << 10;

/// A range of indices on each axis. The first `row_axes` axes number its rows, and the elements of
/// each row are the next positions of that row's stack.
struct Box {
  TensorView view;
  int row_axes = 0;
  SubtreeStack* stacks = nullptr;
  Dims stack_strides;  ///< One for each row axis.

  std::int64_t rows() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < row_axes; ++axis) count *= view.shape[axis];
    return count;
  }

  std::int64_t row_length() const { return view.size() / rows(); }
  std::int64_t bytes() const { return view.size() * size_of(view.dtype); }

  /// Rows are numbered in row-major order.
  SubtreeStack& stack(std::int64_t row) const {
    std::int64_t offset = 0;
    for (int axis = row_axes - 1; axis > 0; row /= view.shape[axis--]) {
      offset += row % view.shape[axis] * stack_strides[axis];
    }
    return stacks[row_axes == 0 ? 0 : offset + row * stack_strides[0]];
  }

  Box slice(int axis, std::int64_t start, std::int64_t length) const {
    return {view.slice(axis, start, length), row_axes,
            axis < row_axes ? stacks + start * stack_strides[axis] : stacks, stack_strides};
  }

  /// The only axis whose cutting leaves each row's parts consecutive, or -1 if rows have one
  /// element.
  int column_axis() const {
    for (int axis = row_axes; axis < view.rank(); ++axis) {
      if (view.shape[axis] > 1) return axis;
    }
    return -1;
  }

  /// The row axis to cut so that runs of memory stay long, or -1 if there is one row.
  int row_axis() const {
    TensorView rows = view;
    std::fill(rows.shape.begin() + row_axes, rows.shape.end(), 1);
    return widest_axis(rows);
  }

  /// The axis to cut so that neither the rows nor the runs of memory get short.
  int balanced_axis() const {
    const bool has_many_rows = rows() * size_of(view.dtype) >= 2 * least_run_bytes;
    return has_many_rows || column_axis() < 0 ? row_axis() : column_axis();
  }
};

/// Halves a box along the axes that `axis_of` chooses until each part has at most `bytes`, and
/// visits the parts in order. Cuts fall at powers of two, which keeps subtrees large.
template <typename Visit>
void for_each_part(const Box& box, std::int64_t bytes, int (Box::*axis_of)() const,
                   const Visit& visit) {
  const int axis = (box.*axis_of)();
  if (axis < 0 || box.bytes() <= bytes) return visit(box);
  const std::int64_t left = floor_pow2(box.view.shape[axis] - 1);
  for_each_part(box.slice(axis, 0, left), bytes, axis_of, visit);
  for_each_part(box.slice(axis, left, box.view.shape[axis] - left), bytes, axis_of, visit);
}

/// The rows of a box, cut along its first column axis into shorter rows with stacks of their own.
class SplitRows {
 public:
  /// Each new row has `step` indices of `axis`, or what is left of them.
  SplitRows(const Box& whole, int axis, std::int64_t step)
      : whole_(whole), axis_(axis), step_(step), parts_(ceil_div(whole.view.shape[axis], step)) {
    const std::int64_t length = whole.row_length() / whole.view.shape[axis] * step;
    stacks_.reserve(whole.rows() * parts_);
    for (std::int64_t row = 0, rows = whole.rows(); row < rows; ++row) {
      const std::int64_t start = whole.stack(row).end();
      for (std::int64_t part = 0; part < parts_; ++part)
        stacks_.emplace_back(start + part * length, length);
    }
  }

  /// One of the parts of every row.
  Box part(std::int64_t index) {
    const std::int64_t start = index * step_;
    Box box = whole_.slice(axis_, start, std::min(step_, whole_.view.shape[axis_] - start));
    box.stacks = &stacks_[index];
    for (std::int64_t stride = parts_, i = box.row_axes; i-- > 0;) {
      box.stack_strides[static_cast<int>(i)] = stride;
      stride *= box.view.shape[static_cast<int>(i)];
    }
    return box;
  }

  /// All parts as the rows of one box. `step` is 1, and `axis` follows the row axes.
  Box as_rows() {
    Box box = part(0);
    box.view = whole_.view;
    box.stack_strides.push_back(1);
    ++box.row_axes;
    return box;
  }

  /// Hands what the parts have taken to the stacks of the whole rows.
  void join() const {
    for (std::int64_t row = 0, rows = whole_.rows(); row < rows; ++row) {
      SubtreeStack& stack = whole_.stack(row);
      for (std::int64_t part = 0; part < parts_; ++part) stack.append(stacks_[row * parts_ + part]);
    }
  }

 private:
  Box whole_;
  int axis_;
  std::int64_t step_;
  std::int64_t parts_;
  std::vector<SubtreeStack> stacks_;
};

class Summariser {
 public:
  Summariser(DType type, const cpu::SummaryOptions& options, const WindowOptions& windows)
      : kernel_(cpu::summary_kernel(type)), options_(options), windows_(windows) {}

  const cpu::Tally& tally() const { return tally_; }

  /// Makes rows of further axes for as long as that brings the reading closer to memory's order.
  void add(const Box& box) {
    const int axis = box.row_axes;
    const std::int64_t band = windows_.bytes / window_bytes_per_row / box.rows();
    if (band < 2 || !is_worth_rows(box, axis)) {
      return for_each_part(box, windows_.bytes, &Box::column_axis,
                           [&](const Box& window) { add_window(window); });
    }
    const std::int64_t length = box.view.shape[axis];
    for (std::int64_t start = 0; start < length; start += band) {
      SplitRows split(box.slice(axis, start, std::min(band, length - start)), axis, 1);
      add(split.as_rows());
      split.join();
    }
  }

 private:
  static bool is_worth_rows(const Box& box, int axis) {
    return widest_axis(box.view) > axis && box.bytes() > tile_bytes &&
           box.row_length() / box.view.shape[axis] >= least_row_length;
  }

  void add_window(const Box& window) {
    if (byte_range(window.view).size() <= windows_.bytes) {
      share_among_threads(window);
      io::release(window.view);
    } else {
      Box gathered = window;
      gathered.view = dense_like(window.view, reserve(gathered_, window.bytes()));
      gather(window.view, gathered.view, windows_.bytes / 2);
      share_among_threads(gathered);
    }
    if (windows_.on_progress) windows_.on_progress(window.bytes());
  }

  void share_among_threads(const Box& box) {
    if (box.bytes() < 2 * least_share_bytes) return add_tiles(box, tally_);
    const int threads = num_threads();
    if (threads == 1) return add_tiles(box, tally_);
    const std::int64_t share = std::max(least_share_bytes, box.bytes() / (8 * threads));
    std::vector<Box> shares;
    const auto run = [&] {
      std::vector<cpu::Tally> tallies(shares.size());
      cpu::parallel_for(std::ssize(shares), threads, [&](std::int64_t i) {
        cpu::Tally tally;  // Neighbours in `tallies` share cache lines.
        add_tiles(shares[i], tally);
        tallies[i] = tally;
      });
      for (const cpu::Tally& tally : tallies) tally_.add(tally);
    };

    const int axis = box.column_axis();
    if (axis < 0 || box.rows() * size_of(box.view.dtype) >= 2 * threads * least_run_bytes) {
      for_each_part(box, std::max(share, box.row_length() * least_run_bytes), &Box::row_axis,
                    [&](const Box& part) { shares.push_back(part); });
      return run();
    }
    const std::int64_t length = box.view.shape[axis];
    const std::int64_t step = floor_pow2(share / (box.bytes() / length));
    SplitRows split(box, axis, step);
    for (std::int64_t i = 0; i * step < length; ++i) shares.push_back(split.part(i));
    run();
    split.join();
  }

  void add_tiles(const Box& box, cpu::Tally& tally) const {
    std::vector<Box> tiles;
    for_each_part(box, tile_bytes, &Box::balanced_axis,
                  [&](const Box& tile) { tiles.push_back(tile); });
    cpu::TileReader reader(box.view.dtype, std::min(box.bytes(), tile_bytes));
    for (auto tile = tiles.begin(); tile != tiles.end(); ++tile) {
      const std::byte* data =
          reader.read(tile->view, tile + 1 == tiles.end() ? nullptr : &tile[1].view);
      const std::int64_t length = tile->row_length();
      for (std::int64_t row = 0, rows = tile->rows(); row < rows; ++row) {
        if (row + 1 < rows) tile->stack(row + 1).prefetch();
        kernel_(data + row * length * size_of(box.view.dtype), length, options_, tile->stack(row),
                tally, reader.prefetcher());
      }
    }
  }

  static void* reserve(Tensor& buffer, std::int64_t bytes) {
    if (buffer.data() == nullptr || buffer.view().size() < bytes) {
      buffer = {};
      buffer = Tensor::empty({DType::UInt8, {bytes}});
    }
    return buffer.data();
  }

  cpu::SummaryKernel kernel_;
  const cpu::SummaryOptions& options_;
  const WindowOptions& windows_;
  cpu::Tally tally_;
  Tensor gathered_;  ///< Holds a window that is scattered over more memory than may be resident.
};

}  // namespace

Summary summarise(const TensorView& x, const cpu::SummaryOptions& options,
                  const WindowOptions& windows) {
  check_input(x, windows);
  if (x.size() == 0) return {};
  SubtreeStack stack(0, x.size());
  Summariser summariser(x.dtype, options, windows);
  summariser.add({x.is_contiguous() ? x.reshape({x.size()}) : x, 0, &stack, {}});
  return {stack.root(), summariser.tally()};
}

}  // namespace treefold::windowed
