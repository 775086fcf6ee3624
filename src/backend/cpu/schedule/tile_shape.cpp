// The heuristic first decides whether lines are rows or positions, and then sizes the tile. It
// tries to let kernels read the input *in place*, without a copy, which needs a tile that stays
// within one *run* of evenly spaced elements along each side. The thresholds are in policy.hpp.
#include "backend/cpu/schedule/tile_shape.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/split_points.hpp"

namespace treefold::cpu {
namespace {

using graph::LayoutClass;

/// The lines of this stride that a tile may have. Those that are a large power of two apart share
/// their cache sets, which must hold this tile and the next.
std::int64_t most_lines(std::int64_t stride) {
  return tile_policy.cache_ways *
         (tile_policy.cache_way_bytes / std::gcd(stride, tile_policy.cache_way_bytes));
}

class Shaper {
 public:
  Shaper(const graph::FoldTask& task, const backend::TuningConfig& config, const TaskTraits& traits)
      : task_(task),
        graph_(task.graph),
        kind_(task.layout.kind),
        config_(config),
        traits_(traits),
        main_(traits.main),
        run_of_rows_(main_.kept().last()) {}

  TileShape shape() && {
    shape_.along = runs_along();
    shape_.along ? shape_along() : shape_across();
    shape_.prefetch_tiles = prefetch_tiles();
    return shape_;
  }

  TileShape one_block() && {
    shape_.rows = shape_.period = traits_.rows;
    shape_.positions = std::min(
        traits_.length, std::max<std::int64_t>(tile_policy.min_one_block_lines,
                                               floor_pow2(tile_elements(false) / traits_.rows)));
    return shape_;
  }

 private:
  bool is_columns() const { return kind_ == LayoutClass::Columns; }

  /// Whether the neighbouring columns would waste too much of a vector.
  bool has_narrow_runs() const {
    const bool in_place =
        traits_.folds_inputs && main_.has_dense_lines(false) && main_.reduced().axes().size() == 1;
    if (!in_place) return run_of_rows_.length < tile_policy.narrow_run;
    const bool are_packed = main_.reduced().last().stride == run_of_rows_.length * main_.size();
    return run_of_rows_.length < std::clamp((are_packed ? tile_policy.narrow_packed_bytes
                                                        : tile_policy.narrow_in_place_bytes) /
                                                main_.size(),
                                            tile_policy.min_narrow_run, tile_policy.max_narrow_run);
  }

  /// Whether rows are whole subtrees that lie end to end, and are folded there.
  bool has_packed_rows() const {
    return traits_.folds_inputs && traits_.folds_packed_rows && main_.has_dense_lines(true) &&
           traits_.length == floor_pow2(main_.reduced().last().length) &&
           run_of_rows_.stride == traits_.length * main_.size() &&
           run_of_rows_.length >= tile_policy.min_packed_rows;
  }

  /// Whether rows take turns in memory: a few elements of one row, a few of the next, and so on,
  /// with the first row going on only after all the others.
  bool has_interleaved_rows() const {
    const auto [rows, stride] = run_of_rows_;
    if (rows < tile_policy.min_interleaved_rows || stride <= 0) return false;
    if (kind_ == LayoutClass::Transposed) {
      return stride <= tile_policy.max_interleaved_elements * main_.size() &&
             main_.reduced().last().stride >= rows * stride;
    }
    return kind_ == LayoutClass::Rows && traits_.folds_inputs && main_.has_dense_lines(true) &&
           stride <= tile_policy.max_interleaved_bytes && main_.reduced().last().length < packet &&
           std::abs(main_.reduced().before_last().stride) >= rows * stride;
  }

  /// Lines follow memory unless they would be too short; then the tile is transposed on loading.
  bool runs_along() const {
    if (kind_ == LayoutClass::Elementwise) return false;
    if (config_.strategy) return config_.strategy->use_planes;
    if (is_columns()) {
      // With a short last axis, neighbours in memory are in the next runs, not in longer lines.
      const bool has_runs = main_.kept().axes().size() > 1;
      return has_narrow_runs() && (has_runs ? main_.reduced().last().length : traits_.length) >=
                                      tile_policy.min_narrow_line;
    }
    if (has_packed_rows()) return true;
    if (has_interleaved_rows()) return false;
    // Only dense lines are transposed in vectors.
    std::int64_t shortest = packet;
    if (main_.has_dense_lines(true)) {
      // Rows that are folded where they lie need no padding to a packet.
      const bool are_in_place =
          traits_.folds_inputs && traits_.folds_packed_rows && main_.reduced().axes().size() == 1;
      shortest =
          std::max(are_in_place ? tile_policy.min_in_place_row : packet, traits_.line_overhead);
    }
    // Results for every position would have to be transposed back, but padding is work too.
    if (graph_.has_element_output()) {
      shortest = traits_.length % packet == 0 ? packet
                                              : std::max(tile_policy.min_padded_row, shortest / 2);
    }
    return traits_.length >= std::min(shortest, tile_policy.max_aspect * traits_.rows);
  }

  std::int64_t tile_elements(bool in_place) const {
    const bool is_reread = !traits_.folds_inputs || (shape_.along && graph_.folds().size() > 2);
    const std::int64_t copied_kib = shape_.along && !is_columns() ? tile_policy.copied_rows_kib
                                                                  : tile_policy.copied_columns_kib;
    std::int64_t tile_kib = is_reread  ? tile_policy.reread_kib
                            : in_place ? tile_policy.in_place_kib
                                       : copied_kib;
    if (traits_.has_several_passes && shape_.along && in_place) {
      tile_kib =
          std::clamp<std::int64_t>(traits_.scratch_allowance() / kib / tile_policy.tiles_in_scratch,
                                   tile_kib, tile_policy.in_place_kib);
    }
    if (shape_.streaming == Streaming::Pixels) tile_kib = tile_policy.pixels_kib;
    const std::int64_t share = traits_.bytes / traits_.threads / (tile_policy.large_tiles * kib);
    if (shape_.streaming == Streaming::Rows) {
      tile_kib = std::clamp(share, tile_kib, tile_policy.max_streamed_kib);
    } else if (prefers_one_stream() && shape_.along && !is_columns() && !in_place && !is_reread) {
      tile_kib = std::clamp(std::min(share, traits_.scratch_allowance() / kib), tile_kib,
                            tile_policy.max_copied_rows_kib);
    }
    if (config_.loads > 0) tile_kib = config_.loads;
    return floor_pow2(tile_kib * kib / (traits_.folds_inputs ? main_.size() : traits_.widest));
  }

  /// Tiles that are small, to keep their copy in the first-level cache, are prefetched several at a
  /// time.
  std::int64_t prefetch_tiles() const {
    if (!traits_.folds_inputs || !shape_.along) return 1;
    std::int64_t bytes =
        kind_ == LayoutClass::Transposed ? transposed_prefetch_bytes : tile_policy.prefetch_bytes;
    // Where rows go back and forth in memory, more of them make longer runs of it.
    const auto run = [&](std::int64_t room) {
      return contiguous_bytes(task_, 0, room / main_.size());
    };
    if (run(bytes) < tile_policy.short_run_bytes &&
        run(tile_policy.scattered_prefetch_bytes) > run(bytes)) {
      bytes = tile_policy.scattered_prefetch_bytes;
    }
    const std::int64_t tile = shape_.rows * shape_.positions * main_.size();
    return std::clamp<std::int64_t>(floor_pow2(std::max(bytes / tile, 1L)), 1,
                                    bytes / tile_policy.min_prefetched_tile_bytes);
  }

  bool is_run_worth_a_tile(std::int64_t positions) const {
    return run_of_rows_.length * positions * main_.size() >= tile_policy.min_in_place_bytes;
  }

  /// Blocks are narrow enough that, with the pieces of their rows, each thread has several.
  std::int64_t rows_for_each_thread() const {
    const std::int64_t pieces =
        config_.strategy ? 1 : std::max(traits_.length / traits_.shortest_piece(shape_.along), 1L);
    const std::int64_t share = ceil_div(traits_.rows * pieces, traits_.threads);
    const std::int64_t narrowest = page_bytes / std::max(std::abs(run_of_rows_.stride), 1L);
    return traits_.threads == 1
               ? share
               : std::min(share, std::max({share / tile_policy.blocks_per_thread, narrowest, 1L}));
  }

  /// Blocks of at most `most` rows, as equal as multiples of `unit` can be. Those that are read in
  /// place end where the main input's runs of rows do.
  void set_blocks(std::int64_t most, std::int64_t unit, bool within_runs) {
    shape_.period = within_runs || run_of_rows_.length >= most ? run_of_rows_.length : traits_.rows;
    const std::int64_t per_period = ceil_div(shape_.period, round_up(most, unit));
    shape_.rows = std::min(shape_.period, round_up(ceil_div(shape_.period, per_period), unit));
    shape_.blocks = traits_.rows / shape_.period * ceil_div(shape_.period, shape_.rows);
  }

  /// Blocks of whole runs that are evenly spaced, with at most `most` rows or one run.
  void set_blocks_of_runs(std::int64_t most) {
    const std::int64_t run = run_of_rows_.length;
    const std::int64_t runs = main_.kept().before_last().length;
    const std::int64_t per_period = ceil_div(runs, std::max<std::int64_t>(most / run, 1));
    shape_.period = run * runs;
    shape_.rows = run * ceil_div(runs, per_period);
    shape_.blocks = traits_.rows / shape_.period * ceil_div(shape_.period, shape_.rows);
  }

  // ---- Lines that are rows ----

  /// The rows that share cache lines, in the main input or in a result that has every position. A
  /// single pass takes enough of them to read whole pages; with several, they would leave the
  /// cache.
  std::int64_t rows_to_read_together(std::int64_t elements) const {
    std::int64_t rows = neighbouring_rows(main_);
    if (kind_ == LayoutClass::Transposed && !graph_.has_element_output()) {
      // A tile's first need is the whole of the densest axis.
      const graph::Layout& layout = task_.layout;
      const int dense = layout.densest_reduced_axis();
      const std::int64_t whole = layout.reduced[dense] * layout.positions_after(dense);
      return std::clamp<std::int64_t>(elements / whole, 1, std::min(rows, elements / packet));
    }
    if (graph_.has_element_output()) rows = std::max(rows, neighbouring_rows(traits_.result));
    const auto [length, stride] = run_of_rows_;
    if (!traits_.has_several_passes && stride != 0) {
      rows = std::max(
          rows, std::min({length, page_bytes / std::abs(stride), elements / tile_policy.min_line}));
    }
    return std::min(rows, elements / packet);
  }

  /// A tile that crosses the end of a run of memory must be copied. This is a length at which no
  /// tile does, or few do. It is 0 if such a tile would be small or scattered.
  std::int64_t positions_within_runs() const {
    const std::int64_t run = main_.reduced().last().length;
    if (!main_.has_dense_lines(true)) return 0;
    if (run == traits_.length) return ceil_pow2(run);
    const std::int64_t part = std::max(run & -run, floor_pow2(run / tile_policy.tiles_per_run));
    const std::int64_t bytes = part * main_.size();
    if (bytes >= tile_policy.whole_tile_bytes) return part;
    if (traits_.has_several_passes || part < std::max(packet, traits_.tile_overhead / 2)) return 0;
    const bool is_close = part == run && std::abs(run_of_rows_.stride) <= 2 * bytes;
    const bool is_long = bytes >= tile_policy.long_part_bytes &&
                         most_lines(run_of_rows_.stride) * bytes >= tile_policy.min_part_tile_bytes;
    return (is_close || is_long) && is_run_worth_a_tile(part) ? part : 0;
  }

  void shape_along() {
    shape_.streaming = streaming_along(traits_);
    const std::int64_t within_runs = positions_within_runs();
    const std::int64_t elements = tile_elements(within_runs > 0);
    const std::int64_t together = rows_to_read_together(elements);
    std::int64_t longest = std::max(packet, floor_pow2(elements / together));
    if (within_runs > 0) longest = std::min(longest, std::max(packet, within_runs));
    shape_.positions = std::min(traits_.length, longest);
    const bool is_whole = longest >= traits_.length;
    shape_.packs_lines = traits_.folds_inputs && is_whole && !traits_.is_forced_to_share;

    const std::int64_t line = round_up(shape_.positions, shape_.packs_lines ? 1 : packet);
    const std::int64_t shared =
        is_whole || traits_.has_several_passes
            ? ceil_div(traits_.rows, traits_.threads)
            : std::min(rows_for_each_thread(), most_lines(run_of_rows_.stride));
    const std::int64_t rows =
        std::max(together, std::min({elements / line, shared, tile_policy.max_rows}));
    if (is_columns() && is_whole && rows >= tile_policy.many_runs * run_of_rows_.length) {
      return set_blocks_of_runs(rows);
    }
    const std::int64_t unit = rows < 2 * packet ? 1 : packet;
    set_blocks(rows / unit * unit, unit,
               is_columns() || (within_runs > 0 && is_run_worth_a_tile(shape_.positions)));
  }

  // ---- Lines that are positions ----

  /// Whether a reduced axis lies between one run of columns and the next.
  bool do_lines_follow_runs() const {
    const std::vector<FlatAxes::Axis>& kept = main_.kept().axes();
    return kept.size() > 1 && std::ranges::any_of(main_.reduced().axes(), [&](const auto& axis) {
             return std::abs(axis.stride) < std::abs(kept[kept.size() - 2].stride);
           });
  }

  /// Whether blocks of columns should end with the main input's runs. Short runs are better copied
  /// side by side.
  bool keeps_to_runs() const {
    if (!is_columns() && kind_ != LayoutClass::Elementwise) return false;
    if (main_.kept().axes().size() == 1) return true;
    const bool is_long = do_lines_follow_runs() ? !has_narrow_runs()
                                                : run_of_rows_.length * run_of_rows_.stride >=
                                                      tile_policy.own_block_run_bytes;
    return is_long && is_run_worth_a_tile(traits_.length);
  }

  /// Whether runs that are too short for a block each can yet be folded without a copy.
  bool folds_runs_in_place() const {
    const std::int64_t run = run_of_rows_.length;
    return is_columns() && traits_.folds_main_alone && main_.has_dense_lines(false) &&
           !do_lines_follow_runs() && run >= packet &&
           run * main_.size() >= tile_policy.min_folded_run_bytes &&
           run * main_.kept().before_last().length * main_.size() >= long_run_bytes &&
           (main_.reduced().axes().size() == 1 ||
            main_.reduced().last().length >= 4 * tile_policy.lines);
  }

  /// A short row is held whole, so that it is transposed once and later passes find it there.
  std::int64_t fewest_lines(bool within_runs) const {
    if (has_interleaved_rows()) {
      const std::int64_t runs =
          ceil_pow2(tile_policy.interleaved_runs * main_.reduced().last().length);
      return kind_ == LayoutClass::Rows ? runs : tile_policy.lines;
    }
    if (!is_columns() || (!within_runs && do_lines_follow_runs())) {
      return traits_.length <= tile_policy.max_whole_row ? traits_.length
                                                         : tile_policy.transposed_lines;
    }
    if (traits_.length <= (graph_.rounds() > 1 ? packet : tile_policy.max_whole_columns)) {
      return traits_.length;
    }
    return std::min(traits_.folds_inputs ? tile_policy.lines : tile_policy.lines / 2,
                    most_lines(main_.reduced().last().stride));
  }

  /// Few lines leave most of the work to the steps for each row, whose values should stay in the
  /// first-level cache.
  std::int64_t most_columns(std::int64_t elements, std::int64_t lines) const {
    std::int64_t widest = lines < tile_policy.few_lines ? tile_policy.max_columns_of_few_lines
                          : traits_.folds_inputs        ? tile_policy.max_columns
                                                        : tile_policy.max_mapped_columns;
    // Each tile waits for the stores of the last, so a map with few values takes longer ones.
    if (kind_ == LayoutClass::Elementwise) {
      const std::int64_t values = graph_.size() - std::ssize(graph_.inputs());
      widest = std::max(widest, floor_pow2(elements / std::max<std::int64_t>(values, 1)));
    }
    return std::clamp(elements / lines / packet * packet, packet, widest);
  }

  /// Whether a block of `width` columns has enough runs to take only whole ones, which are then
  /// copied side by side in one strided copy.
  bool has_many_runs(std::int64_t width) const {
    const std::int64_t run = run_of_rows_.length;
    return tile_policy.many_copied_runs * run <= width &&
           run * main_.kept().before_last().length >= 2 * width;
  }

  /// Whether a tile that is read in place is a few lines of about a page or more, which use at
  /// least half of the memory that they cover.
  bool has_long_lines() const {
    const std::int64_t pitch = main_.kept().before_last().stride;
    return shape_.rows * main_.size() >= tile_policy.min_followed_line_bytes &&
           (shape_.run == 0 || pitch <= 2 * shape_.run * main_.size()) &&
           shape_.positions >= tile_policy.min_followed_lines &&
           shape_.positions <= tile_policy.max_followed_lines;
  }

  /// A tile that crosses the end of a run of positions must be copied. Where tiles of `most` lines
  /// mostly would, this is a count at which none does, or else one whose copy stays in cache.
  std::int64_t lines_for_runs(std::int64_t most, std::int64_t line_bytes) const {
    const std::int64_t run = main_.reduced().last().length;
    if (run >= std::min(2 * most, traits_.length)) return most;
    // Short runs keep their large tiles, so that more of them lie together in memory.
    if (run * line_bytes < tile_policy.min_in_place_bytes) return most;
    const std::int64_t part = std::min(most, run & -run);
    if (part * line_bytes >= tile_policy.min_in_place_bytes) return part;
    return std::min(most, floor_pow2(tile_policy.reread_kib * kib / line_bytes));
  }

  void shape_across() {
    const bool within_runs = keeps_to_runs();
    const bool by_runs = !within_runs && folds_runs_in_place();
    const bool follows_runs = within_runs || by_runs;
    const bool in_place = follows_runs && main_.has_dense_lines(false);
    const std::int64_t elements = tile_elements(in_place);
    std::int64_t lines = fewest_lines(within_runs);
    // Memory is read faster in longer lines, and fastest where whole runs make a tile one piece.
    std::int64_t width =
        most_columns(follows_runs && traits_.folds_inputs ? 2 * elements : elements, lines);
    const std::int64_t run = run_of_rows_.length;
    if (within_runs && lines >= tile_policy.few_lines && run > width &&
        run <= 2 * (width + packet)) {
      width = run;
      // The lines are now longer, so take fewer.
      if (lines == tile_policy.lines && lines < traits_.length) lines /= 2;
    }
    // A few columns too many are not worth halving every line.
    const std::int64_t shared = rows_for_each_thread();
    if (!within_runs || run > shared + shared / 8) width = std::min(width, shared);
    if (by_runs || (!within_runs && has_many_runs(width))) {
      set_blocks_of_runs(width);
    } else {
      set_blocks(width, packet, within_runs);
    }
    shape_.run = by_runs ? run : 0;

    // Lines that lie end to end are copied as one.
    const bool are_packed = main_.reduced().last().stride == shape_.rows * main_.size();
    shape_.packs_lines = traits_.folds_inputs && (shape_.rows < packet || are_packed);
    const std::int64_t line = round_up(shape_.rows, shape_.packs_lines ? 1 : packet);
    std::int64_t most = floor_pow2(elements / line);
    if (in_place && are_packed) most = lines_for_runs(most, line * main_.size());
    // Cache sets limit the lines, but a tile far smaller than it could be would cost more than
    // their collisions do.
    lines = std::max(lines, std::clamp(most_lines(main_.reduced().last().stride), most / 8, most));
    // A row that is only a little longer is not worth a second tile.
    shape_.positions = traits_.length <= lines + lines / 4 ? traits_.length : lines;
    if (!prefers_one_stream() && in_place && traits_.folds_main_alone && !are_packed &&
        has_long_lines()) {
      shape_.streaming = Streaming::Columns;
    }
  }

  const graph::FoldTask& task_;
  const graph::Graph& graph_;
  LayoutClass kind_;
  const backend::TuningConfig& config_;
  const TaskTraits& traits_;
  const Access& main_;
  FlatAxes::Axis run_of_rows_;  ///< The main input's last kept axis.
  TileShape shape_;
};

}  // namespace

TileShape shape_tiles(const graph::FoldTask& task, const backend::TuningConfig& config,
                      const TaskTraits& traits) {
  return Shaper(task, config, traits).shape();
}

TileShape shape_one_block(const graph::FoldTask& task, const backend::TuningConfig& config,
                          const TaskTraits& traits) {
  return Shaper(task, config, traits).one_block();
}

std::int64_t neighbouring_rows(const Access& access) {
  const auto [length, stride] = access.kept().last();
  if (stride == 0) return 1;
  return std::min({length, packet, ceil_div(tile_policy.neighbour_bytes, std::abs(stride))});
}

}  // namespace treefold::cpu
