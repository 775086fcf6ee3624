#include "backend/cpu/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/folds.hpp"
#include "backend/cpu/interleaving.hpp"
#include "backend/cpu/pool.hpp"
#include "core/fail.hpp"

namespace treefold::cpu {
namespace {

using plan::LayoutClass;

constexpr std::int64_t kib = 1024;
/// Sharing less than this costs more than it saves.
constexpr double cycles_per_thread = 12'000;
/// Lines of a tile that one pass across them can fold in registers.
constexpr std::int64_t lines_at_once = 8;

/// Fewer columns than this waste too much of a vector.
constexpr std::int64_t narrowest = 12;

/// What the choice of tiles depends on.
struct Work {
  bool folds_inputs = true;  ///< Whether no value but the inputs takes up room in a tile.
  int widest = 4;            ///< The largest element in a tile, in bytes.
  std::int64_t state_bytes = 0;
  std::int64_t line_overhead = 0;  ///< Of folding along a whole row, as in `FoldKernel`.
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
    const int blocks = choice.kernel.blocks == Blocks::Full
                           ? std::popcount(static_cast<std::uint64_t>(layout.length))
                           : 1;
    work.line_overhead = std::max(work.line_overhead, blocks * choice.kernel.overhead);
    for (const DType field : choice.fields) work.state_bytes += size_of(field);
    for (const plan::Value source : choice.sources) {
      work.folds_inputs &= graph[source].op == plan::Op::Input;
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

  /// Blocks have `fixed_rows` unless that is 0.
  Tiling plan(std::int64_t fixed_rows) {
    tiling_.along = runs_along();
    tiling_.threads =
        team_size(tactic_, is_forced_to_share() ? std::max(work_.cycles, 2 * cycles_per_thread)
                                                : work_.cycles);
    if (fixed_rows > 0) {
      shape_blocks_of(fixed_rows);
      split();
    } else if (!use_panels()) {
      tiling_.along ? shape_along() : shape_across();
      split();
    }
    share();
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

  /// Lines follow memory unless they would be too short; then the tile is transposed on loading.
  bool runs_along() const {
    if (layout_.kind == LayoutClass::Elementwise) return false;
    if (tactic_.strategy) return tactic_.strategy->use_planes;
    if (is_columns()) return main_.kept().last().length < narrowest && layout_.length >= 2 * chunk;
    std::int64_t shortest = std::max(chunk, work_.line_overhead);
    // Results for every position would have to be transposed back, but padding is work too.
    if (task_.graph.has_element_output()) {
      shortest = layout_.length % chunk == 0 ? chunk : std::max(3 * chunk, shortest / 2);
    }
    return layout_.length >= std::min(shortest, 4 * layout_.rows);
  }

  /// In the main input, or in a result that has every position.
  std::int64_t rows_that_share_lines() const {
    const int last = task_.graph.operand_count() - 1;
    if (task_.graph.operand_scope(last) == plan::Scope::Row) return neighbouring_rows(main_);
    const Access result(layout_, last, task_.graph.operand_type(last), isa_);
    return std::max(neighbouring_rows(main_), neighbouring_rows(result));
  }

  /// A tile that crosses the end of a run of memory must be copied. These many rows make a tile of
  /// `elements` so short that few do.
  std::int64_t rows_within_runs(std::int64_t elements) const {
    const std::int64_t run = main_.reduced().last().length;
    const std::int64_t shortest = kib / main_.size();
    const std::int64_t part = std::max(run & -run, floor_pow2(run / 6));
    if (run == layout_.length || has_several_passes() || !main_.has_dense_lines(true)) return 1;
    if (part < shortest && run < 3 * shortest) return 1;
    return std::min({ceil_div(elements, std::max(part, shortest)), main_.kept().last().length,
                     ceil_div(layout_.rows, tiling_.threads)});
  }

  /// A tile that is folded where it lies is only a unit of prefetching. Others should fit, with the
  /// values made from them, in the first-level cache, unless several passes have so many steps to
  /// start that fewer tiles matter more.
  std::int64_t tile_elements() const {
    const std::int64_t run = (tiling_.along ? main_.reduced() : main_.kept()).last().length;
    const bool one_run = !tiling_.along || run == layout_.length ||
                         (run & -run) * main_.size() >= 32 * kib || run * main_.size() >= 256 * kib;
    const bool in_place = work_.folds_inputs && main_.has_dense_lines(tiling_.along) &&
                          (one_run || rows_within_runs(32 * kib / main_.size()) > 1);
    std::int64_t tile_kib = in_place ? 32 : 16;
    if (has_several_passes() && tiling_.along && main_.has_dense_lines(true) && one_run) {
      tile_kib = std::clamp<std::int64_t>(scratch_allowance() / kib / 4, tile_kib, 64);
    }
    if (tactic_.loads > 0) tile_kib = tactic_.loads;
    return floor_pow2(tile_kib * kib / (work_.folds_inputs ? main_.size() : work_.widest));
  }

  /// Blocks of at most `most` rows, as equal as multiples of `unit` can be.
  void set_blocks(std::int64_t most, std::int64_t unit) {
    const std::int64_t run = main_.kept().last().length;
    tiling_.period =
        run >= std::min(most, narrowest) || (tiling_.along && is_columns()) ? run : layout_.rows;
    const std::int64_t per_period = ceil_div(tiling_.period, round_up(most, unit));
    tiling_.rows = std::min(tiling_.period, round_up(ceil_div(tiling_.period, per_period), unit));
    tiling_.blocks = layout_.rows / tiling_.period * ceil_div(tiling_.period, tiling_.rows);
  }

  std::int64_t scratch_allowance() const {
    return std::min(1024 * kib, (main_.footprint() / 50 + 768 * kib) / tiling_.threads);
  }

  bool use_panels() {
    if (layout_.kind != LayoutClass::Transposed || !tiling_.along) return false;
    if (layout_.main >= std::ssize(task_.graph.inputs())) return false;
    if (tactic_.strategy && !tactic_.strategy->shared) return false;
    tiling_.panels =
        Panels::plan(layout_, task_.graph.operand_type(layout_.main), isa_, tile_elements(),
                     shortest_piece(), std::min(scratch_allowance(), 600 * kib));
    if (!tiling_.panels) return false;
    tiling_.positions = tiling_.piece = tiling_.panels->piece();
    tiling_.pieces = ceil_div(layout_.length, tiling_.piece);
    tiling_.blocks = tiling_.period = layout_.rows;
    return true;
  }

  void shape_blocks_of(std::int64_t rows) {
    tiling_.rows = rows;
    tiling_.period = layout_.rows;
    tiling_.blocks = layout_.rows / rows;
    tiling_.positions = std::min(layout_.length, std::max(4L, floor_pow2(tile_elements() / rows)));
  }

  void shape_along() {
    const std::int64_t elements = tile_elements();
    const std::int64_t together = std::min(rows_that_share_lines(), elements / chunk);
    const std::int64_t longest =
        std::max(chunk, floor_pow2(elements / std::max(together, rows_within_runs(elements))));
    tiling_.positions = std::min(layout_.length, longest);
    const std::int64_t fitting = elements / round_up(tiling_.positions, chunk);
    set_blocks(std::max(together, std::min(fitting, ceil_div(layout_.rows, tiling_.threads))), 1);
  }

  void shape_across() {
    const std::int64_t elements = tile_elements();
    // A short row is held whole, so that it is transposed once and later passes find it there.
    const std::int64_t whole =
        is_columns() ? (task_.graph.rounds() > 1 ? chunk : lines_at_once) : 8 * chunk;
    const std::int64_t lines = layout_.length <= whole ? layout_.length
                               : is_columns()          ? lines_at_once
                                                       : 2 * chunk;
    std::int64_t widest = lines < lines_at_once ? 1024 : 2048;
    // Each tile waits for the stores of the last, so a map with few values takes longer ones.
    if (layout_.kind == LayoutClass::Elementwise) {
      const std::int64_t values = task_.graph.size() - std::ssize(task_.graph.inputs());
      widest = std::max(widest, floor_pow2(elements / std::max<std::int64_t>(values, 1)));
    }
    std::int64_t width = std::clamp(elements / lines / chunk * chunk, chunk, widest);
    // Narrower blocks feed more threads where rows cannot be split.
    if (layout_.length < 2 * shortest_piece()) {
      width = std::min(width, round_up(ceil_div(layout_.rows, tiling_.threads), chunk));
    }
    set_blocks(width, chunk);
    const std::int64_t most = floor_pow2(elements / round_up(tiling_.rows, chunk));
    tiling_.positions = std::min(layout_.length, std::max(lines, most));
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

Tiling choose_tiling(plan::Task& task, const backend::Tactic& tactic, const InstructionSet& isa) {
  const std::int64_t interleaved_rows = tactic.strategy ? 0 : interleave_rows(task);
  return Planner(task, tactic, isa).plan(interleaved_rows);
}

}  // namespace treefold::cpu
