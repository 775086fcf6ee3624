// Chooses a schedule in two steps: the pack, from how the main input lies in memory, and then how
// to spread the packs so that the whole device has loads in flight. The constants were measured on
// an H100.
#include "backend/gpu/heuristic.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "backend/gpu/access.hpp"
#include "backend/gpu/fold_source.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

using plan::LayoutClass;

constexpr int vector_bytes = 16;
constexpr int max_lanes = 32;
constexpr int max_direct_pack_bytes = 64;  // Beyond it, threads' loads are too far apart for L1.
constexpr int max_staged_pack_bytes = 512;
constexpr int max_staged_pack_elements = 128;
constexpr int max_thread_state_bytes = 128;
constexpr std::int64_t max_blocks = (std::int64_t{1} << 31) - 1;

int narrow(std::int64_t value) { return static_cast<int>(value); }
int lowest_bit(std::int64_t value) {
  return narrow(std::min<std::int64_t>(value & -value, 1 << 20));
}

class Chooser {
 public:
  Chooser(const plan::Task& task, const backend::Tactic& tactic, const Target& target,
          bool may_split)
      : task_(task),
        layout_(task.layout),
        main_(layout_.operands[layout_.main]),
        tactic_(tactic),
        limits_(target.capabilities),
        units_(target.info.compute_units),
        plane_(ReduceStrategy::for_device(target.info, false).use_planes
                   ? target.info.max_plane_width
                   : 1),
        size_(size_of(task.graph.operand_type(layout_.main))),
        state_bytes_(std::max(state_bytes(task.graph), 4)),
        passes_(task.graph.rounds() + (task.graph.has_element_output() ? 1 : 0)),
        may_use_planes_(plane_ > 1 &&
                        tactic.strategy.value_or(ReduceStrategy{true, true}).use_planes),
        may_share_(tactic.strategy.value_or(ReduceStrategy{true, true}).shared),
        must_share_(tactic.strategy && tactic.strategy->shared),
        may_split_(may_split && may_share_) {}

  Schedule choose() const {
    const bool may_be_alone = !tactic_.strategy || *tactic_.strategy == ReduceStrategy{};
    if (const auto schedule = may_be_alone ? short_rows() : std::nullopt) return *schedule;
    if (is_narrow()) return along(Shape::NarrowColumns, narrow(layout_.kept.back()));
    return reads_across() ? across() : along(Shape::Rows, 1);
  }

 private:
  // ---- What the layout allows ----

  std::int64_t row_step() const { return main_.kept_strides.back(); }
  std::int64_t position_step() const { return main_.reduced_strides.back(); }
  std::int64_t total_bytes() const {
    return std::min(layout_.rows * layout_.length, max_blocks << 16) * size_;
  }

  int block_threads(int usual) const {
    return narrow(floor_pow2(
        std::min(tactic_.threads > 0 ? tactic_.threads : usual, limits_.max_block_threads)));
  }

  int max_width() const { return narrow(floor_pow2(max_thread_state_bytes / state_bytes_)); }

  /// The most rows whose results a thread can store without leaving gaps between its neighbours'.
  int max_stored_width() const {
    int widest = 1;
    for (const plan::Graph::Output& output : task_.graph.outputs()) {
      widest = std::max(widest, size_of(task_.graph[output.value].type));
    }
    return std::min(max_width(), 2 * vector_bytes / widest);
  }

  /// A few rows that are interleaved densely, so that a vector holds several positions of each.
  bool is_interleaved() const {
    return layout_.kind == LayoutClass::Columns && row_step() == size_ &&
           position_step() == layout_.kept.back() * size_ && layout_.kept.back() <= max_width();
  }

  bool is_narrow() const {
    return is_interleaved() && may_use_planes_ && layout_.kept.back() < 8 && position_step() < 64 &&
           layout_.length >= 16;
  }

  /// Whether the next row is nearer in memory than the next stretch of this one.
  bool reads_across() const {
    if (layout_.kind == LayoutClass::Columns || layout_.kind == LayoutClass::Elementwise)
      return true;
    const bool short_stretches =
        layout_.reduced.size() > 1 && (layout_.kind == LayoutClass::Transposed ||
                                       layout_.reduced.back() * std::abs(position_step()) < 64);
    return short_stretches && row_step() != 0 && row_step() <= 64 && layout_.kept.back() >= 8;
  }

  /// The most positions, up to `wanted`, that never straddle the end of the last reduced axis.
  int depth_up_to(std::int64_t wanted) const {
    wanted = floor_pow2(std::min(wanted, layout_.length));
    if (layout_.reduced.size() == 1) return narrow(wanted);
    return lowest_bit(wanted | layout_.reduced.back() | layout_.first);
  }

  // ---- Short rows ----

  std::optional<Schedule> short_rows() const {
    const bool is_dense_row = layout_.kind == LayoutClass::Rows && position_step() == size_;
    if (layout_.reduced.size() > 1 || layout_.length > max_staged_pack_elements) return {};
    if (!is_dense_row && !is_interleaved()) return {};

    Schedule s{
        .shape = Shape::ShortRows, .depth = narrow(layout_.length), .row_major = is_dense_row};
    const int row_bytes = s.depth * size_;
    const std::int64_t wanted =
        tactic_.loads > 0 ? tactic_.loads * vector_bytes : max_direct_pack_bytes;
    s.width =
        narrow(is_dense_row ? floor_pow2(std::min<std::int64_t>(
                                  {wanted / row_bytes, layout_.kept.back(), max_stored_width()}))
                            : layout_.kept.back());
    s.teams = block_threads(256);
    const int bytes = s.width * row_bytes;
    const bool is_small = bytes <= max_direct_pack_bytes;
    if (is_small && std::min(access_of(task_, layout_.main, s).alignment, lowest_bit(bytes)) >= 8)
      return s;

    // Threads read the stage a word at a time, so packs of whole 32-byte sectors would share banks.
    if (is_dense_row && is_small && bytes % 32 == 0 && s.width > 1) s.width /= 2;
    const int staged_bytes = s.width * row_bytes;
    const bool is_stageable = layout_.main < std::ssize(task_.graph.inputs()) &&
                              packs_are_adjacent(s) && staged_bytes % 32 != 0 &&
                              staged_bytes <= max_staged_pack_bytes &&
                              s.width * s.depth <= max_staged_pack_elements &&
                              (is_small || !task_.graph.has_element_output());
    if (!is_stageable) return is_small ? std::optional(s) : std::nullopt;
    s.shape = Shape::StagedRows;
    s.teams = block_threads(staged_bytes > 128 ? 64 : 128);
    while (s.teams * staged_bytes + 64 + s.teams * 4 > limits_.max_shared_bytes) s.teams /= 2;
    return s;
  }

  bool packs_are_adjacent(const Schedule& s) const {
    const std::int64_t row_bytes = layout_.length * size_;
    if (s.row_major) return layout_.kept.size() == 1 && row_step() == row_bytes;
    return layout_.kept.size() == 2 && main_.kept_strides[0] == s.width * row_bytes;
  }

  // ---- Threads side by side along a row ----

  Schedule along(Shape shape, int width) const {
    Schedule s{.shape = shape, .width = width};
    const bool is_dense = std::abs(position_step()) == width * size_ || position_step() == 0;
    s.depth = is_dense ? depth_up_to(vector_bytes / lowest_bit(width * size_ | vector_bytes))
                       : depth_up_to(2);
    const std::int64_t packs = ceil_div(layout_.length, s.depth);

    s.loads = loads_along(s);
    if (may_use_planes_) {
      // A short row trades lanes for loads, down to 64 bytes a thread and 64 bytes a run.
      const std::int64_t span = ceil_pow2(packs);
      const std::int64_t usual =
          std::max<std::int64_t>(span / std::min(s.loads, 4), std::min<std::int64_t>(span, 4));
      s.lanes = narrow(std::clamp<std::int64_t>(tactic_.lanes > 0 ? tactic_.lanes : usual, 2,
                                                std::min(plane_, max_lanes)));
      if (packs > s.lanes * s.loads || must_share_) s.lanes = std::min(plane_, max_lanes);
      s.loads = std::min(s.loads, s.lanes);
    }
    s.loads = narrow(std::min<std::int64_t>(s.loads, ceil_pow2(ceil_div(packs, s.lanes))));
    while (must_share_ && s.loads > 1 && chunks(s) < 2) s.loads /= 2;

    const int threads = std::max(block_threads(256), plane_);
    if (may_share_ && !hold_on_chip(s, threads)) spread(s, threads / s.lanes);
    if (s.cluster == 1)
      s.teams = std::max(std::min(threads, block_threads(128)) / (s.lanes * s.workers), 1);
    if (s.lanes > 1) s.teams = narrow(round_up(s.teams, ceil_div(plane_, s.lanes)));
    if (!may_share_) s.steps = ceil_pow2(chunks(s));
    return fit(s);
  }

  /// 128 bytes a thread, or less where registers are short or the task is too small to fill the
  /// device.
  int loads_along(const Schedule& s) const {
    if (tactic_.loads > 0) return narrow(floor_pow2(tactic_.loads));
    const int elements = s.width * s.depth;
    int loads = narrow(floor_pow2(std::min(160 / (elements * size_), 96 / elements)));
    if (task_.graph.has_element_output())
      loads = std::min(loads, narrow(floor_pow2(32 / elements)));
    loads = std::min(loads, 8);
    while (loads > 1 && total_bytes() < std::int64_t{units_} * 128 * loads * elements * size_ &&
           layout_.length / (s.depth * (loads / 2)) <= 1024 * limits_.max_cluster_blocks / 4)
      loads /= 2;
    return loads;
  }

  /// Gives a row one team whose every worker has one chunk, if that pays: the chunk stays in
  /// registers between passes, and a small task needs no second launch.
  bool hold_on_chip(Schedule& s, int threads) const {
    const bool is_small = total_bytes() <= (3 << 20);
    if (task_.graph.rounds() == 0 || (passes_ == 1 && !is_small)) return false;
    const int max_cluster = s.lanes >= limits_.max_cluster_blocks ? limits_.max_cluster_blocks : 1;
    const int usual_cluster = is_small ? max_cluster : std::min(max_cluster, 8);
    const int most_workers = std::min(limits_.max_block_threads, is_small ? 1024 : 512) / s.lanes;
    std::int64_t workers = threads / s.lanes;
    if (chunks(s) <= 2 * workers) workers *= 2;
    if (tactic_.threads == 0)
      workers = std::max(workers, ceil_pow2(ceil_div(chunks(s), usual_cluster)));
    workers = std::min<std::int64_t>(workers, std::max(most_workers, threads / s.lanes));
    Schedule held = s;
    held.cluster = narrow(std::min<std::int64_t>(ceil_div(chunks(s), workers), max_cluster + 1));
    held.workers = narrow(std::min(workers, chunks(s)));
    if (held.cluster > max_cluster || shared_bytes(held) > limits_.max_shared_bytes) return false;
    held.resident_blocks =
        is_small ? 1
                 : std::max(1024 / (held.lanes * held.workers * std::max(1, 4 / held.workers)), 1);
    s = held;
    return true;
  }

  // ---- Threads side by side across rows ----

  Schedule across() const {
    Schedule s{.shape = Shape::Columns, .row_major = true};
    if (layout_.kind == LayoutClass::Rows && position_step() == size_)
      s.depth = depth_up_to(vector_bytes / size_);
    if (row_step() == s.depth * size_) s.width = width_across(s);
    const int pack_bytes = s.width * s.depth * size_;
    const std::int64_t usual_loads = pack_bytes <= 4 ? 16 : 8;
    s.loads = narrow(std::min(floor_pow2(tactic_.loads > 0 ? tactic_.loads : usual_loads),
                              ceil_pow2(ceil_div(layout_.length, s.depth))));
    while (must_share_ && s.loads > 1 && chunks(s) < 2) s.loads /= 2;

    const int threads = block_threads(256);
    const std::int64_t groups = s.groups(layout_);
    const bool has_enough_groups =
        groups >= std::int64_t{units_} * 2048 && (passes_ == 1 || chunks(s) == 1);
    if (!may_share_ || chunks(s) == 1 || (has_enough_groups && !must_share_)) {
      s.teams = threads;
      s.steps = ceil_pow2(chunks(s));
      return fit(s);
    }
    const std::int64_t side_by_side = std::min(tactic_.lanes > 0 ? tactic_.lanes : 32, threads / 2);
    s.teams = narrow(groups < 2 * side_by_side ? groups : side_by_side);
    spread(s, narrow(floor_pow2(threads / s.teams)));
    if (groups >= 2 * side_by_side) s.teams = narrow(floor_pow2(threads / s.workers));
    return fit(s);
  }

  /// A vector of rows where they are aligned; otherwise as few as make a load worth its while.
  int width_across(Schedule s) const {
    const int bytes = s.depth * size_;
    const std::int64_t most = std::min<std::int64_t>(
        {vector_bytes / bytes, max_width() / 2,
         layout_.length > 32 ? vector_bytes : max_stored_width(), layout_.kept.back()});
    for (s.width = narrow(floor_pow2(most)); s.width > 1; s.width /= 2) {
      if (access_of(task_, layout_.main, s).alignment >= s.width * bytes) break;
    }
    const bool is_wide = layout_.kept.back() >= 64;
    const int least_bytes = layout_.length < 8 ? vector_bytes : s.width * bytes < 4 ? 8 : 4;
    return is_wide ? std::max(s.width,
                              narrow(floor_pow2(std::min<std::int64_t>(least_bytes / bytes, most))))
                   : s.width;
  }

  // ---- Spreading a row's chunks ----

  std::int64_t chunks(const Schedule& s) const {
    return ceil_div(layout_.length, s.chunk_positions());
  }

  /// The most pieces whose states stay within 1.6% of the input and most of a MiB.
  std::int64_t max_pieces() const {
    if (!may_split_) return 1;
    if (task_.graph.rounds() == 0) return max_blocks;
    return (total_bytes() / 64 + (7 << 17)) / layout_.rows / state_bytes_ - 1;
  }

  /// Shares each row among up to `workers` workers, and splits it until there are enough blocks.
  void spread(Schedule& s, int workers) const {
    while (workers > 1 && shared_bytes(with_workers(s, workers)) > limits_.max_shared_bytes)
      workers /= 2;
    const auto pieces = [&](std::int64_t steps) { return ceil_div(chunks(s), workers * steps); };
    const std::int64_t teams = s.team_blocks(layout_);
    // Splitting costs a launch per pass, so a row stays whole if the rows alone fill the device.
    const int per_unit = tactic_.oversubscribe > 0 ? tactic_.oversubscribe
                         : teams >= 4 * units_     ? 1
                                                   : 32;
    const bool is_tiny = total_bytes() <= (1 << 18) * std::min<std::int64_t>(teams, 8);
    const std::int64_t step_bytes = s.chunk_positions() * s.width * s.teams * workers * size_;
    const std::int64_t least_steps =
        total_bytes() >= (16 << 20) ? ceil_div(24 << 10, step_bytes) : 1;
    s.steps = ceil_pow2(ceil_div(chunks(s), workers));
    while (s.steps / 2 >= least_steps && !is_tiny &&
           teams * pieces(s.steps) < std::int64_t{units_} * per_unit &&
           pieces(s.steps / 2) <= max_pieces()) {
      s.steps /= 2;
    }
    s.pieces = pieces(s.steps);
    s.workers = narrow(std::min<std::int64_t>(workers, ceil_div(chunks(s), s.steps)));
  }

  static Schedule with_workers(Schedule s, int workers) {
    s.workers = workers;
    return s;
  }

  std::int64_t shared_bytes(const Schedule& s) const {
    const std::int64_t places =
        s.lanes > 1 ? s.workers * s.cluster * task_.graph.rounds() : (s.workers + 1) / 2;
    return places * s.teams * s.width * state_bytes_ + 4 * s.threads() + 64;
  }

  /// Sheds teams that have no rows or no shared memory.
  Schedule fit(Schedule s) const {
    const int least = s.lanes > 1 ? narrow(ceil_div(plane_, s.lanes)) : 1;
    const auto is_excessive = [&] {
      return s.teams / 2 >= s.groups(layout_) ||
             (s.workers > 1 && shared_bytes(s) > limits_.max_shared_bytes);
    };
    while (s.teams >= 2 * least && s.teams * s.lanes * s.workers > max_lanes && is_excessive())
      s.teams /= 2;
    return s;
  }

  const plan::Task& task_;
  const plan::Layout& layout_;
  const plan::Operand& main_;
  const backend::Tactic& tactic_;
  const Capabilities& limits_;
  int units_;
  int plane_;  ///< 1 on a device without planes of a fixed width.
  int size_;   ///< Of an element of the main operand.
  int state_bytes_;
  int passes_;
  bool may_use_planes_;
  bool may_share_;
  bool must_share_;
  bool may_split_;
};

}  // namespace

Schedule choose_schedule(const plan::Task& task, const backend::Tactic& tactic,
                         const Target& target, bool may_split) {
  return Chooser(task, tactic, target, may_split).choose();
}

std::span<const backend::Tactic> tuning_tactics() {
  static constexpr auto tactics = std::to_array<backend::Tactic>({
      {},
      {.strategy = ReduceStrategy{false, false}},
      {.strategy = ReduceStrategy{true, false}},
      {.strategy = ReduceStrategy{false, true}},
      {.strategy = ReduceStrategy{true, true}},
      {.loads = 2},
      {.loads = 4},
      {.loads = 8},
      {.threads = 128},
      {.threads = 512},
      {.threads = 128, .loads = 4},
      {.threads = 512, .loads = 4},
      {.lanes = 8},
      {.lanes = 128},
      {.oversubscribe = 4},
      {.oversubscribe = 16},
      {.oversubscribe = 128},
      {.loads = 4, .oversubscribe = 16},
  });
  return tactics;
}

}  // namespace treefold::gpu
