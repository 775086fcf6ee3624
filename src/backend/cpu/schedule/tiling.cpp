#include "backend/cpu/schedule/tiling.hpp"

#include <algorithm>

#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/split_points.hpp"
#include "core/fail.hpp"

namespace treefold::cpu {
namespace {

using graph::LayoutClass;

class Planner {
 public:
  Planner(const graph::FoldTask& task, const backend::TuningConfig& config,
          const InstructionSet& isa)
      : task_(task), layout_(task.layout), config_(config), isa_(isa), traits_(task, config, isa) {
    tiling_.threads = traits_.threads;
  }

  Tiling plan() && {
    shape() = shape_tiles(task_, config_, traits_);
    if (!transposes_input()) split();
    share();
    describe();
    return tiling_;
  }

  Tiling plan_macro_tile(bool one_block) && {
    shape() = (one_block ? shape_one_block : shape_tiles)(task_, config_, traits_);
    tiling_.piece = layout_.length;
    share();
    tiling_.prefetches = !tiling_.is_streamed();
    describe();
    return tiling_;
  }

 private:
  TileShape& shape() { return tiling_; }

  std::int64_t batches_per_thread() const {
    if (config_.oversubscribe > 0) return config_.oversubscribe;
    return counts_as_cached() ? tiling_policy.cached_batches_per_thread
                              : tiling_policy.batches_per_thread;
  }

  /// Such an input was most likely just written, and prefetching it again would only cost time.
  /// Intel's processors do too badly on a transposed one that was not.
  bool counts_as_cached() const {
    const bool needs_help = layout_.kind == LayoutClass::Transposed && !prefers_one_stream();
    return traits_.bytes <= (needs_help ? tiling_policy.cached_transposed_bytes
                                        : traits_.threads * tiling_policy.second_level_bytes);
  }

  bool transposes_input() {
    if (layout_.kind == LayoutClass::Columns || !tiling_.along) return false;
    if (layout_.main >= std::ssize(task_.graph.inputs())) return false;
    if (config_.strategy && !config_.strategy->shared) return false;
    if (traits_.folds_inputs && layout_.kind == LayoutClass::Transposed &&
        contiguous_bytes_when_transposing(task_) >= tiling_policy.tolerable_run_bytes) {
      return false;
    }
    const std::int64_t share =
        std::max(traits_.main.footprint() / traits_.threads, tiling_policy.min_panel_bytes);
    tiling_.input_transpose = InputTranspose::plan(
        task_, isa_, traits_.shortest_piece(true),
        std::min({traits_.scratch_allowance(), tiling_policy.max_panel_bytes, share}));
    if (!tiling_.input_transpose) return false;
    tiling_.piece = tiling_.input_transpose->piece();
    tiling_.pieces = ceil_div(layout_.length, tiling_.piece);
    shape() = {
        .along = true, .positions = tiling_.piece, .period = layout_.rows, .blocks = layout_.rows};
    return true;
  }

  void split() {
    const std::int64_t threads = tiling_.threads;
    // Split rows leave the cache between passes, so graphs with several avoid it for longer.
    const bool too_few =
        threads > 1 &&
        tiling_.blocks <
            (traits_.has_several_passes ? 1 : tiling_policy.min_blocks_per_thread) * threads;
    tiling_.piece = layout_.length;
    if (config_.strategy ? !config_.strategy->shared : !too_few) return;

    const std::int64_t wanted =
        std::max(2L, ceil_div(threads * batches_per_thread(), tiling_.blocks));
    std::int64_t piece =
        std::max(floor_pow2(layout_.length / wanted), traits_.shortest_piece(tiling_.along));
    const std::int64_t least_tiles = counts_as_cached() ? 1 : 2;  // One fetches the next.
    if (!traits_.is_forced_to_share) {
      piece = std::max(piece, ceil_pow2(least_tiles * tiling_.positions));
    }
    if (piece >= layout_.length) return;
    tiling_.piece = piece;
    tiling_.pieces = ceil_div(layout_.length, piece);
    tiling_.positions = std::min(floor_pow2(tiling_.positions), piece);
    if (tiling_.along) tiling_.positions = std::max(tiling_.positions, packet);
  }

  void share() {
    const std::int64_t threads =
        std::min<std::int64_t>(tiling_.threads, tiling_.blocks * tiling_.parts());
    tiling_.threads = static_cast<int>(threads);
    tiling_.prefetches = !counts_as_cached() && !tiling_.input_transpose && !tiling_.is_streamed();
    tiling_.stays_in_cache =
        tiling_.pieces == 1 &&
        tiling_.rows * layout_.length <= tiling_policy.cached_block_bytes / traits_.main.size();
    if (tiling_.pieces == 1) tiling_.spare_bytes = traits_.scratch_allowance();
    // What a batch starts with is not prefetched: a tile, or a block if it has several passes.
    const std::int64_t tiles =
        traits_.has_several_passes ? 1 : ceil_div(layout_.length, tiling_.positions);
    const std::int64_t most =
        std::min(tiling_.blocks * std::min<std::int64_t>(tiles, tiling_policy.min_batch_tiles) /
                     tiling_policy.min_batch_tiles,
                 threads * batches_per_thread());
    tiling_.batches = threads == 1 ? 1 : std::max(most, threads);
  }

  std::string_view name() const {
    if (layout_.kind == LayoutClass::Elementwise) return "elementwise";
    if (tiling_.input_transpose) return "transposed";
    if (layout_.kind == LayoutClass::Columns) return tiling_.along ? "narrow-columns" : "columns";
    return tiling_.along ? "rows" : "short-rows";
  }

  void describe() {
    backend::Schedule& schedule = tiling_.schedule;
    schedule.strategy = {.use_planes = tiling_.along, .shared = tiling_.pieces > 1};
    schedule.description =
        fmt::format("{}{} tile={}x{} pieces={} batches={} threads={}",
                    tiling_.pieces > 1 && !tiling_.input_transpose ? "split-" : "", name(),
                    tiling_.rows, tiling_.positions, tiling_.pieces,
                    tiling_.pieces > 1 ? tiling_.blocks : tiling_.batches, tiling_.threads);
    if (!config_.strategy) return;
    if (config_.strategy->use_planes && !tiling_.along) {
      schedule.notes.emplace_back("planes go unused: a row of one element cannot fill a vector");
    }
    if (config_.strategy->shared && tiling_.pieces == 1) {
      schedule.notes.emplace_back("threads take whole rows: these are too short to share");
    }
  }

  const graph::FoldTask& task_;
  const graph::Layout& layout_;
  const backend::TuningConfig& config_;
  const InstructionSet& isa_;
  TaskTraits traits_;
  Tiling tiling_;
};

}  // namespace

Tiling choose_tiling(const graph::FoldTask& task, const backend::TuningConfig& config,
                     const InstructionSet& isa) {
  return Planner(task, config, isa).plan();
}

Tiling choose_macro_tile_tiling(const graph::FoldTask& macro_tile,
                                const backend::TuningConfig& config, const InstructionSet& isa,
                                bool one_block) {
  return Planner(macro_tile, {.threads = 1, .loads = config.loads}, isa).plan_macro_tile(one_block);
}

}  // namespace treefold::cpu
