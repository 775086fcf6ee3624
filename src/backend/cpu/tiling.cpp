#include "backend/cpu/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/folds.hpp"
#include "backend/cpu/pool.hpp"
#include "core/fail.hpp"

namespace treefold::cpu {
namespace {

using plan::LayoutClass;

constexpr std::int64_t kib = 1024;
/// Sharing less than this costs more than it saves.
constexpr double cycles_per_thread = 12'000;
/// Lines of a tile of columns: enough to repay the merging of its states, yet long ones.
constexpr std::int64_t lines_at_once = 16;

/// What the choice of tiles depends on.
struct Work {
  bool folds_inputs = true;       ///< Whether no value but the inputs takes up room in a tile.
  bool folds_packed_rows = true;  ///< Whether its folds take subtrees that lie end to end as one.
  int widest = 4;                 ///< The largest element in a tile, in bytes.
  std::int64_t state_bytes = 0;
  std::int64_t line_overhead = 0;   ///< Of folding along a whole row, as in `FoldKernel`.
  std::int64_t block_overhead = 0;  ///< The same for a tile whose length is a power of two.
  std::int64_t bytes = 0;
  double cycles = 0;
};

Work measure(const plan::Task& task, const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  Work work{.folds_inputs = !graph.has_element_output(), .bytes = plan::bytes_moved(task)};
  work.cycles = static_cast<double>(work.bytes) / 8;
  for (plan::Value value = 0; value < graph.size(); ++value) {
    const plan::Node& node = graph[value];
    const bool is_fold = node.op == plan::Op::Fold;
    const bool per_element = is_fold || node.scope == plan::Scope::Element;
    const std::int64_t count = layout.rows * (per_element ? layout.length : 1);
    work.cycles += static_cast<double>(count) * cost_of(node.op, node.type) / chunk;
    if (node.scope == plan::Scope::Element) work.widest = std::max(work.widest, size_of(node.type));
    if (!is_fold) continue;
    const FoldChoice choice = choose_fold(task, value, isa, true);
    const FoldKernel& kernel = choice.kernel;
    const auto [whole, rest] = std::div(layout.length, std::max(kernel.max_ragged, 1L));
    const int subtrees = std::popcount(static_cast<std::uint64_t>(whole)) + (rest > 0 ? 1 : 0);
    const int blocks = kernel.blocks == Blocks::Subtrees ? subtrees : 1;
    work.line_overhead = std::max(work.line_overhead, (blocks + 1) * kernel.overhead / 2);
    work.block_overhead = std::max(work.block_overhead, kernel.overhead);
    work.folds_packed_rows &= kernel.max_ragged > 0;
    for (const DType field : choice.fields) work.state_bytes += size_of(field);
    for (const plan::Value source : choice.sources) {
      work.folds_inputs &= graph[source].op == plan::Op::Input &&
                           !layout.operands[graph[source].immediate].byte_swapped;
    }
  }
  return work;
}

class Planner {
 public:
  Planner(const plan::Task& task, const backend::Tactic& tactic, const InstructionSet& isa)
      : task_(task),
        layout_(task.layout),
        tactic_(tactic),
        isa_(isa),
        main_(layout_, layout_.main, task.graph.operand_type(layout_.main), isa),
        work_(measure(task, isa)) {}

  Tiling plan() {
    tiling_.along = runs_along();
    tiling_.threads =
        team_size(tactic_, is_forced_to_share() ? std::max(work_.cycles, 2 * cycles_per_thread)
                                                : work_.cycles);
    if (!use_panels()) {
      tiling_.along ? shape_along() : shape_across();
      split();
    }
    share();
    describe();
    return tiling_;
  }

  Tiling plan_patch(bool one_block) {
    tiling_.along = !one_block && runs_along();
    if (one_block) {
      tiling_.rows = tiling_.period = layout_.rows;
      tiling_.positions =
          std::min(layout_.length, std::max(4L, floor_pow2(tile_elements(false) / layout_.rows)));
    } else {
      tiling_.along ? shape_along() : shape_across();
    }
    split();
    share();
    tiling_.prefetches = true;
    describe();
    return tiling_;
  }

 private:
  bool is_forced_to_share() const { return tactic_.strategy && tactic_.strategy->shared; }
  bool has_several_passes() const {
    return task_.graph.rounds() + (task_.graph.has_element_output() ? 1 : 0) > 1;
  }
  bool is_columns() const { return layout_.kind == LayoutClass::Columns; }
  std::int64_t batches_per_thread() const {
    return tactic_.oversubscribe > 0 ? tactic_.oversubscribe : 8;
  }

  /// Whether the neighbouring columns would waste too much of a vector.
  bool has_narrow_runs() const {
    const bool in_place =
        work_.folds_inputs && main_.has_dense_lines(false) && main_.reduced().axes().size() == 1;
    return main_.kept().last().length < (in_place ? std::clamp(18 / main_.size(), 5, 12) : 12);
  }

  /// Whether rows are whole subtrees that lie end to end, and are folded there.
  bool has_packed_rows() const {
    return work_.folds_inputs && work_.folds_packed_rows && main_.has_dense_lines(true) &&
           layout_.length == floor_pow2(main_.reduced().last().length) &&
           main_.kept().last().stride == layout_.length * main_.size() &&
           main_.kept().last().length >= 4 * chunk;
  }

  /// Lines follow memory unless they would be too short; then the tile is transposed on loading.
  bool runs_along() const {
    if (layout_.kind == LayoutClass::Elementwise) return false;
    if (tactic_.strategy) return tactic_.strategy->use_planes;
    if (is_columns()) return has_narrow_runs() && layout_.length >= 2 * chunk;
    if (has_packed_rows()) return true;
    // Only dense lines are transposed in vectors.
    std::int64_t shortest = std::max(chunk, main_.has_dense_lines(true) ? work_.line_overhead : 0);
    // Results for every position would have to be transposed back, but padding is work too.
    if (task_.graph.has_element_output()) {
      shortest = layout_.length % chunk == 0 ? chunk : std::max(3 * chunk, shortest / 2);
    }
    return layout_.length >= std::min(shortest, 4 * layout_.rows);
  }

  /// In the main input, or in a result that has every position. A single pass takes enough of them
  /// to read whole pages; with several, they would leave the cache.
  std::int64_t rows_to_read_together(std::int64_t elements) const {
    if (layout_.kind == LayoutClass::Transposed && !task_.graph.has_element_output()) return 1;
    std::int64_t rows = neighbouring_rows(main_);
    const int last = task_.graph.operand_count() - 1;
    if (task_.graph.operand_scope(last) != plan::Scope::Row) {
      rows =
          std::max(rows, neighbouring_rows({layout_, last, task_.graph.operand_type(last), isa_}));
    }
    const auto [length, stride] = main_.kept().last();
    if (!has_several_passes() && stride != 0) {
      rows = std::max(rows, std::min({length, 4 * kib / std::abs(stride), elements / 256}));
    }
    return std::min(rows, elements / chunk);
  }

  /// A tile that crosses the end of a run of memory must be copied. With these many positions, none
  /// does or few do. It is 0 if such a tile would be small, or scattered.
  std::int64_t positions_within_runs() const {
    const std::int64_t run = main_.reduced().last().length;
    if (!main_.has_dense_lines(true)) return 0;
    if (run == layout_.length) return ceil_pow2(run);
    const std::int64_t part = std::max(run & -run, floor_pow2(run / 6));
    const std::int64_t bytes = part * main_.size();
    if (bytes >= 32 * kib) return part;
    if (has_several_passes() || part < std::max(chunk, work_.block_overhead / 2)) return 0;
    const auto [rows, stride] = main_.kept().last();
    const bool is_close = part == run && std::abs(stride) <= 2 * bytes;
    return (is_close || bytes >= kib) && rows * bytes >= 8 * kib ? part : 0;
  }

  /// Tiles are large, since the steps between them are slow while memory is busy. One that is
  /// folded where it lies is only a unit of prefetching; others have values to hold in the nearest
  /// caches.
  std::int64_t tile_elements(bool in_place) const {
    std::int64_t tile_kib = !work_.folds_inputs ? 16 : in_place ? 64 : 32;
    if (has_several_passes() && tiling_.along && in_place) {
      tile_kib = std::clamp<std::int64_t>(scratch_allowance() / kib / 4, tile_kib, 64);
    }
    if (tactic_.loads > 0) tile_kib = tactic_.loads;
    return floor_pow2(tile_kib * kib / (work_.folds_inputs ? main_.size() : work_.widest));
  }

  /// Blocks of at most `most` rows, as equal as multiples of `unit` can be. Those that are read in
  /// place end where the main input's runs of rows do.
  void set_blocks(std::int64_t most, std::int64_t unit, bool within_runs) {
    const std::int64_t run = main_.kept().last().length;
    tiling_.period = within_runs || run >= most ? run : layout_.rows;
    const std::int64_t per_period = ceil_div(tiling_.period, round_up(most, unit));
    tiling_.rows = std::min(tiling_.period, round_up(ceil_div(tiling_.period, per_period), unit));
    tiling_.blocks = layout_.rows / tiling_.period * ceil_div(tiling_.period, tiling_.rows);
  }

  /// Whether a run of rows makes a tile that is not too small.
  bool has_long_runs(std::int64_t positions) const {
    return main_.kept().last().length * positions * main_.size() >= 8 * kib;
  }

  /// Blocks are narrow enough that, with the pieces of their rows, each thread has several.
  std::int64_t rows_for_each_thread() const {
    const std::int64_t pieces =
        tactic_.strategy ? 1 : std::max(layout_.length / shortest_piece(), 1L);
    const std::int64_t share = ceil_div(layout_.rows * pieces, tiling_.threads);
    const std::int64_t narrowest = 2 * kib / std::max(std::abs(main_.kept().last().stride), 1L);
    return tiling_.threads == 1 ? share : std::min(share, std::max({share / 8, narrowest, 1L}));
  }

  std::int64_t scratch_allowance() const {
    return std::min(1024 * kib, (main_.footprint() / 50 + 768 * kib) / tiling_.threads);
  }

  bool use_panels() {
    if (is_columns() || !tiling_.along) return false;
    if (layout_.main >= std::ssize(task_.graph.inputs())) return false;
    if (tactic_.strategy && !tactic_.strategy->shared) return false;
    tiling_.panels =
        Panels::plan(task_, isa_, shortest_piece(), std::min(scratch_allowance(), 600 * kib));
    if (!tiling_.panels) return false;
    tiling_.positions = tiling_.piece = tiling_.panels->piece();
    tiling_.pieces = ceil_div(layout_.length, tiling_.piece);
    tiling_.blocks = tiling_.period = layout_.rows;
    return true;
  }

  void shape_along() {
    const std::int64_t within_runs = positions_within_runs();
    const std::int64_t elements = tile_elements(within_runs > 0);
    const std::int64_t together = rows_to_read_together(elements);
    std::int64_t longest = std::max(chunk, floor_pow2(elements / together));
    if (within_runs > 0) longest = std::min(longest, std::max(chunk, within_runs));
    tiling_.positions = std::min(layout_.length, longest);
    const bool is_whole = longest >= layout_.length;
    tiling_.packs_lines = work_.folds_inputs && is_whole && !is_forced_to_share();

    const std::int64_t line = round_up(tiling_.positions, tiling_.packs_lines ? 1 : chunk);
    const std::int64_t shared = is_whole || has_several_passes()
                                    ? ceil_div(layout_.rows, tiling_.threads)
                                    : rows_for_each_thread();
    const std::int64_t rows = std::max(together, std::min({elements / line, shared, 4096L}));
    const std::int64_t unit = rows < 2 * chunk ? 1 : chunk;
    set_blocks(rows / unit * unit, unit,
               is_columns() || (within_runs > 0 && has_long_runs(tiling_.positions)));
  }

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
    if (!is_columns() && layout_.kind != LayoutClass::Elementwise) return false;
    if (main_.kept().axes().size() == 1) return true;
    if (do_lines_follow_runs()) return !has_narrow_runs() && has_long_runs(layout_.length);
    const auto [length, stride] = main_.kept().last();
    return length * stride >= 1000 && has_long_runs(layout_.length);
  }

  void shape_across() {
    const bool within_runs = keeps_to_runs();
    const std::int64_t elements = tile_elements(within_runs && main_.has_dense_lines(false));
    // A short row is held whole, so that it is transposed once and later passes find it there.
    const bool is_gathered = !is_columns() || (!within_runs && do_lines_follow_runs());
    const std::int64_t whole = is_gathered ? 8 * chunk : task_.graph.rounds() > 1 ? chunk : 24;
    // Lines this far apart share their cache sets, which must hold this tile and the next.
    const bool lines_collide = within_runs && main_.reduced().last().stride % (64 * kib) == 0;
    const std::int64_t usual = lines_at_once / (work_.folds_inputs && !lines_collide ? 1 : 2);
    std::int64_t lines = layout_.length <= whole ? layout_.length : is_gathered ? 2 * chunk : usual;
    std::int64_t widest = lines < 8 ? 1024 : work_.folds_inputs ? 4096 : 2048;
    // Each tile waits for the stores of the last, so a map with few values takes longer ones.
    if (layout_.kind == LayoutClass::Elementwise) {
      const std::int64_t values = task_.graph.size() - std::ssize(task_.graph.inputs());
      widest = std::max(widest, floor_pow2(elements / std::max<std::int64_t>(values, 1)));
    }
    std::int64_t width =
        std::clamp(elements * (within_runs && work_.folds_inputs ? 2 : 1) / lines / chunk * chunk,
                   chunk, widest);
    // Whole runs of columns may make a tile one piece of memory.
    const std::int64_t run = main_.kept().last().length;
    if (within_runs && run > width && lines >= 8 && run <= 2 * (width + chunk)) {
      width = round_up(run, chunk);
      if (lines == lines_at_once && lines < layout_.length && run > 2 * elements / lines)
        lines /= 2;
    }
    set_blocks(std::min(width, round_up(rows_for_each_thread(), chunk)), chunk, within_runs);
    tiling_.packs_lines = work_.folds_inputs && tiling_.rows < chunk;
    const std::int64_t most =
        floor_pow2(elements / round_up(tiling_.rows, tiling_.packs_lines ? 1 : chunk));
    const std::int64_t fitting =
        std::max(lines, lines_collide ? std::min(most / 2, 2 * lines_at_once) : most);
    // A row that is only a little longer is not worth a second tile.
    tiling_.positions = layout_.length <= fitting + fitting / 4 ? layout_.length : fitting;
  }

  /// Keeps the workspace small, or under 2% of the input: a short last piece may double its 1%.
  std::int64_t shortest_piece() const {
    const std::int64_t by_share = ceil_div(100 * work_.state_bytes, main_.size());
    if (!is_forced_to_share()) return ceil_pow2(by_share);
    const std::int64_t affordable = 256 * kib / std::max(1L, work_.state_bytes * layout_.rows);
    const std::int64_t by_size = ceil_div(layout_.length, std::max(1L, affordable));
    return ceil_pow2(std::max(std::min(by_share, by_size), tiling_.along ? chunk : 1));
  }

  void split() {
    const std::int64_t threads = tiling_.threads;
    // Split rows leave the cache between passes, so graphs with several avoid it for longer.

    const bool too_few = threads > 1 && tiling_.blocks < (has_several_passes() ? 1 : 4) * threads;
    tiling_.piece = layout_.length;
    if (tactic_.strategy ? !tactic_.strategy->shared : !too_few) return;

    const std::int64_t wanted =
        std::max(2L, ceil_div(threads * batches_per_thread(), tiling_.blocks));
    std::int64_t piece = std::max(floor_pow2(layout_.length / wanted), shortest_piece());
    if (!is_forced_to_share()) piece = std::max(piece, ceil_pow2(2 * tiling_.positions));
    if (piece >= layout_.length) return;
    tiling_.piece = piece;
    tiling_.pieces = ceil_div(layout_.length, piece);
    tiling_.positions = std::min(floor_pow2(tiling_.positions), piece);
    if (tiling_.along) tiling_.positions = std::max(tiling_.positions, chunk);
  }

  void share() {
    const std::int64_t threads =
        std::min<std::int64_t>(tiling_.threads, tiling_.blocks * tiling_.parts());
    tiling_.threads = static_cast<int>(threads);
    // A map is bound by its stores while it fits the second-level cache, and prefetches slow them.
    const std::int64_t small = layout_.kind == LayoutClass::Elementwise ? 1024 * kib : 192 * kib;
    tiling_.prefetches = work_.bytes > small && !tiling_.panels;
    tiling_.stays_in_cache =
        tiling_.pieces == 1 && tiling_.rows * layout_.length <= 512 * kib / main_.size();
    if (tiling_.pieces == 1) tiling_.spare_bytes = scratch_allowance();
    // What a batch starts with is not prefetched: a tile, or a block if it has several passes.
    const std::int64_t tiles =
        has_several_passes() ? 1 : ceil_div(layout_.length, tiling_.positions);
    const std::int64_t most = std::min(tiling_.blocks * std::min<std::int64_t>(tiles, 4) / 4,
                                       threads * batches_per_thread());
    tiling_.batches = threads == 1 ? 1 : std::max(most, threads);
  }

  std::string_view name() const {
    if (layout_.kind == LayoutClass::Elementwise) return "elementwise";
    if (tiling_.panels) return "transposed";
    if (is_columns()) return tiling_.along ? "narrow-columns" : "columns";
    return tiling_.along ? "rows" : "short-rows";
  }

  void describe() {
    backend::Schedule& schedule = tiling_.schedule;
    schedule.strategy = {.use_planes = tiling_.along, .shared = tiling_.pieces > 1};
    schedule.description =
        fmt::format("{}{} tile={}x{} pieces={} batches={} threads={}",
                    tiling_.pieces > 1 && !tiling_.panels ? "split-" : "", name(), tiling_.rows,
                    tiling_.positions, tiling_.pieces,
                    tiling_.pieces > 1 ? tiling_.blocks : tiling_.batches, tiling_.threads);
    if (!tactic_.strategy) return;
    if (tactic_.strategy->use_planes && !tiling_.along) {
      schedule.notes.emplace_back("planes go unused: a row of one element cannot fill a vector");
    }
    if (tactic_.strategy->shared && tiling_.pieces == 1) {
      schedule.notes.emplace_back("threads take whole rows: these are too short to share");
    }
  }

  const plan::Task& task_;
  const plan::Layout& layout_;
  const backend::Tactic& tactic_;
  const InstructionSet& isa_;
  Access main_;
  Work work_;
  Tiling tiling_;
};

}  // namespace

int team_size(const backend::Tactic& tactic, double cycles) {
  const double useful = cycles / cycles_per_thread;
  if (useful < 2) return 1;
  const int limit = std::min(tactic.threads > 0 ? tactic.threads : thread_limit(), max_threads);
  return static_cast<int>(std::min<double>(useful, limit));
}

std::int64_t neighbouring_rows(const Access& access) {
  const auto [length, stride] = access.kept().last();
  if (stride == 0) return 1;
  return std::min({length, chunk, ceil_div(4 * cache_line, std::abs(stride))});
}

Tiling choose_tiling(const plan::Task& task, const backend::Tactic& tactic,
                     const InstructionSet& isa) {
  return Planner(task, tactic, isa).plan();
}

Tiling choose_patch_tiling(const plan::Task& patch, const backend::Tactic& tactic,
                           const InstructionSet& isa, bool one_block) {
  return Planner(patch, {.threads = 1, .loads = tactic.loads}, isa).plan_patch(one_block);
}

}  // namespace treefold::cpu
