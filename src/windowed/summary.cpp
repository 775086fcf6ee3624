#include "windowed/summary.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/summary/tile_reader.hpp"
#include "core/memory.hpp"
#include "io/mapping.hpp"
#include "windowed/bands.hpp"
#include "windowed/windows.hpp"

namespace treefold::windowed {
namespace {

using cpu::SubtreeStack;

/// A window has this many bytes for each row of a band. About half as many go to the row's stack.
constexpr std::int64_t window_bytes_per_row = 2048;
constexpr std::int64_t least_row_length = 2048;
/// What is transposed at once, into the second-level cache.
constexpr std::int64_t tile_bytes = std::int64_t{128} << 10;
/// A tile has enough rows to read runs of this size.
constexpr std::int64_t least_run_bytes = 256;
/// The least work that is handed to another thread.
constexpr std::int64_t least_share_bytes = std::int64_t{256} << 10;

using SummaryBox = Box<SubtreeStack>;

/// The axis to cut so that neither the rows nor the runs of memory get short.
int balanced_axis(const SummaryBox& box) {
  const bool has_many_rows = box.rows() * size_of(box.view.dtype) >= 2 * least_run_bytes;
  return has_many_rows || box.column_axis() < 0 ? box.row_axis() : box.column_axis();
}

class Summariser {
 public:
  Summariser(DType type, const cpu::SummaryOptions& options, const WindowOptions& windows)
      : kernel_(cpu::summary_kernel(type)), options_(options), windows_(windows) {}

  const cpu::Tally& tally() const { return tally_; }

  void add(const SummaryBox& box) {
    const BandLimits limits{windows_.bytes, windows_.bytes / window_bytes_per_row, least_row_length,
                            tile_bytes};
    for_each_window_in_bands(box, limits, [&](const SummaryBox& window) { add_window(window); });
  }

 private:
  void add_window(const SummaryBox& window) {
    if (byte_range(window.view).size() <= windows_.bytes) {
      share_among_threads(window);
      io::release(window.view);
    } else {
      SummaryBox gathered = window;
      gathered.view = dense_like(window.view, reserve(gathered_, window.bytes()));
      gather(window.view, gathered.view, windows_.bytes / 2);
      share_among_threads(gathered);
    }
    if (windows_.on_progress) windows_.on_progress(window.bytes());
  }

  void share_among_threads(const SummaryBox& box) {
    if (box.bytes() < 2 * least_share_bytes) return add_tiles(box, tally_);
    const int threads = num_threads();
    if (threads == 1) return add_tiles(box, tally_);
    const std::int64_t share = std::max(least_share_bytes, box.bytes() / (8 * threads));
    std::vector<SummaryBox> shares;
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
      for_each_part(box, std::max(share, box.row_length() * least_run_bytes), &SummaryBox::row_axis,
                    [&](const SummaryBox& part) { shares.push_back(part); });
      return run();
    }
    const std::int64_t length = box.view.shape[axis];
    const std::int64_t step = floor_pow2(share / (box.bytes() / length));
    SplitRows split(box, axis, step);
    for (std::int64_t i = 0; i * step < length; ++i) shares.push_back(split.part(i));
    run();
    split.join();
  }

  void add_tiles(const SummaryBox& box, cpu::Tally& tally) const {
    std::vector<SummaryBox> tiles;
    for_each_part(box, tile_bytes, balanced_axis,
                  [&](const SummaryBox& tile) { tiles.push_back(tile); });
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
  summariser.add(SummaryBox::whole(x.is_contiguous() ? x.reshape({x.size()}) : x, stack));
  return {stack.root(), summariser.tally()};
}

}  // namespace treefold::windowed
