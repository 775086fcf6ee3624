#include "backend/cpu/schedule/skewed_columns.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/cpu/layout/input_transpose.hpp"
#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/traits.hpp"
#include "backend/cpu/tile/folds.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

constexpr std::int64_t group = SkewedLines::count;

/// The main input with each slab as a row, in the order of their lanes.
struct Slabs {
  /// They share an index along the reduced axes up to `last`. The densest of their axes goes last.
  Slabs(const graph::Layout& whole, int last)
      : layout(slabs_as_rows(whole, last)),
        numbers(TensorView::contiguous(nullptr, DType::UInt8, layout.kept).byte_strides) {
    Dims& strides = layout.operands[0].kept_strides;
    const int dense = graph::densest_axis(strides);
    if (dense + 1 < strides.size()) step = layout.kept[dense];
    for (Dims* dims : {&layout.kept, &strides, &numbers}) {
      std::rotate(dims->begin() + dense, dims->begin() + dense + 1, dims->end());
    }
  }

  graph::Layout layout;
  Dims numbers;           ///< The strides of a slab's number in the order of rows and positions.
  std::int64_t step = 1;  ///< Lanes from a slab to the next one, unless an axis ends there.
};

bool are_close(std::int64_t stride, int size) {
  return stride != 0 && std::abs(stride) <= skew_policy.max_gathered_stride * size;
}

/// The reduced axes at which slabs could end, the best first. A short densest axis, kept or
/// reduced, shares the lanes with the axis that goes on from it in memory. If it is the last axis,
/// any other may have slabs that lie close together.
std::vector<int> last_axes(const graph::Layout& layout, int size) {
  const Dims& strides = layout.operands[layout.main].reduced_strides;
  const bool is_kept = layout.kind == graph::LayoutClass::Columns;
  const int dense = is_kept ? -1 : layout.densest_reduced_axis();
  const std::int64_t run = (is_kept ? layout.kept.back() : layout.reduced[dense]) * size;
  std::vector<int> axes;
  for (int axis = dense + 1; axis + 1 < strides.size(); ++axis) {
    if (strides[axis] == run &&
        run <= (is_kept ? skew_policy.short_kept_bytes : skew_policy.short_reduced_bytes)) {
      axes.push_back(axis);
    }
  }
  if (layout.kind == graph::LayoutClass::Transposed) axes.push_back(dense);
  for (int axis = 0; layout.kind == graph::LayoutClass::Rows && axis + 1 < dense; ++axis) {
    if (are_close(strides[axis], size)) axes.push_back(axis);
  }
  return axes;
}

/// One fold's part of a thread's scratch.
struct FoldScratch {
  template <std::int64_t count>
  struct Fields {
    alignas(cache_line) std::array<std::array<std::byte, count * 8>, 2> bytes;

    States states() { return {bytes[0].data(), bytes[1].data()}; }
  };

  Fields<skew_policy.max_lanes> done;
  Fields<(skew_policy.max_lanes + packet) * 2 * ceil_log2(skew_policy.max_subtree)> carries;
};

struct Geometry {
  int main;
  std::size_t input_count;
  Access rows;
  Access slabs;  ///< Its rows are slabs, and its positions their columns.
  FlatAxes numbers;
  std::int64_t step;
  std::int64_t length;
  std::int64_t slab;
  std::int64_t subtree;
  std::int64_t run = slabs.kept().last().length;  ///< The slabs that lie side by side.
  std::vector<FoldChoice> folds{};

  bool gathers() const { return !slabs.has_dense_lines(false); }
  std::int64_t number_of(std::int64_t lane) const { return numbers.leading({lane, 1}).offset; }
};

/// A buffer for gathered columns. It reuses a line only after the group of that line is folded.
class Ring {
 public:
  static std::int64_t bytes(std::int64_t width) { return capacity * padded(width); }

  Ring(std::byte* data, std::int64_t width) : lines_{data, padded(width)} {}

  /// Room for up to `gathered_columns`.
  TileView take(std::int64_t count) {
    if (used_ + count > capacity) used_ = 0;
    return {lines_.data + std::exchange(used_, used_ + count) * lines_.line, lines_.line};
  }

 private:
  static constexpr std::int64_t capacity = group + 2 * skew_policy.gathered_columns;

  /// Lines that are an odd number of cache lines apart do not compete for cache sets.
  static std::int64_t padded(std::int64_t width) {
    return round_up(width, cache_line) | cache_line;
  }

  TileView lines_;
  std::int64_t used_ = 0;
};

/// Folds the subtrees that start in some columns of neighbouring slabs.
class Walk {
 public:
  Walk(const Geometry& geometry, std::span<void* const> operands, Range lanes, Range columns)
      : geometry_(geometry),
        base_(static_cast<std::byte*>(operands[geometry.main])),
        arrays_(operands.subspan(geometry.input_count)),
        lanes_(lanes),
        columns_(columns),
        scratch_(reinterpret_cast<FoldScratch*>(thread_scratch(scratch_bytes())),
                 geometry.folds.size()),
        ring_(std::as_writable_bytes(scratch_).data() + scratch_.size_bytes(), lane_bytes()) {
    const std::int64_t subtrees = ceil_div(geometry.length, geometry.subtree);
    const int levels = ceil_log2(geometry.subtree);
    for (std::int64_t lane = 0; lane < lanes.count;) {
      const FlatAxes::StridedRange part =
          geometry.numbers.leading({lanes.first + lane, lanes.count - lane});
      const auto [count, stride] = part.axes[0];
      const auto [rows, positions] = std::div(stride * geometry.slab, geometry.length);
      auto [row, position] = std::div(part.offset * geometry.slab, geometry.length);
      for (const std::int64_t end = lane + count; lane < end; ++lane) {
        phases_[lane] = static_cast<std::int32_t>(position & (geometry.subtree - 1));
        first_subtrees_[lane] = row * subtrees + (position >> levels);
        const bool carries = position + positions >= geometry.length;
        position += positions - (carries ? geometry.length : 0);
        row += rows + (carries ? 1 : 0);
      }
    }
  }

  void run() {
    const std::int64_t subtree = geometry_.subtree;
    const std::int64_t overhang = subtree - std::gcd(geometry_.slab, subtree);
    const std::int64_t end = round_up(columns_.end() + overhang, subtree);
    const std::int64_t ahead = round_up(skew_policy.prefetch_bytes / lane_bytes(), group);
    const std::int64_t readings = std::ssize(scratch_) + (geometry_.gathers() ? 1 : 0);
    for (std::int64_t first = columns_.first; first < end; first += ahead) {
      const std::int64_t next = std::min(first + ahead, end);
      prefetcher_.clear();
      geometry_.slabs.prefetch(
          base_, {lanes_, {next, std::min({ahead, end - next, geometry_.slab - next})}},
          prefetcher_);
      prefetcher_.allow(Prefetcher::whole, lanes_.count * ahead * readings);
      for (std::int64_t column = first; column < next; column += group) {
        fold_group(column);
        if (((column + group) & (subtree - 1)) == 0) save_subtrees(column / subtree);
      }
      prefetcher_.flush();
    }
    refold_slab_ends();
  }

 private:
  /// Columns that are evenly spaced in memory.
  struct Run {
    const std::byte* next = nullptr;
    std::int64_t stride = 0;
    std::int64_t left = 0;
  };

  std::int64_t lane_bytes() const { return lanes_.count * geometry_.slabs.size(); }

  std::size_t scratch_bytes() const {
    return geometry_.folds.size() * sizeof(FoldScratch) +
           (geometry_.gathers() ? Ring::bytes(lane_bytes()) : 0);
  }

  /// Columns past the end of a slab are those of the next. No wanted subtree reaches the last of
  /// those, whose next slab may lie outside the input.
  Run run_from(std::int64_t first) const {
    const bool wraps = first >= geometry_.slab;
    const std::int64_t end = geometry_.slab - (wraps ? 1 : 0);
    const std::int64_t column = std::min(first - (wraps ? geometry_.slab : 0), end - 1);
    const auto part = geometry_.slabs.reduced().leading({column, end - column});
    const std::int64_t offset = part.offset + (wraps ? geometry_.step * geometry_.slabs.size() : 0);
    return {geometry_.slabs.address(base_, lanes_.first, 0) + offset, part.axes[0].stride,
            part.axes[0].length};
  }

  /// The same from a copy. Lanes whose next slab would lie beyond their run keep stale values.
  Run gathered_from(std::int64_t first) {
    const std::int64_t column = first % geometry_.slab;
    const std::int64_t most = std::min(geometry_.slab - column, skew_policy.gathered_columns);
    const Range columns{column, geometry_.slabs.reduced().leading({column, most}).count};
    const std::int64_t lane = lanes_.first + (first >= geometry_.slab ? geometry_.step : 0);
    const Range lanes{lane, std::min(lanes_.count, run_end() - lane)};
    const TileView lines = ring_.take(columns.count);
    geometry_.slabs.gather(base_, {lanes, columns}, lines, prefetcher_);
    return {lines.data, lines.line, columns.count};
  }

  std::int64_t run_end() const { return round_up(lanes_.end(), geometry_.run); }

  /// Each group follows the one before.
  void fold_group(std::int64_t first) {
    group_.index = first / group;
    for (std::int64_t line = 0; line < group;) {
      if (run_.left == 0) {
        run_ = geometry_.gathers() ? gathered_from(first + line) : run_from(first + line);
      }
      const auto [next, stride, left] = run_;
      const std::int64_t count = std::min(left, group - line);
      for (std::int64_t i = 0; i < count; ++i) group_.lines[line + i] = next + i * stride;
      run_ = {count < left ? next + count * stride : nullptr, stride, left - count};
      line += count;
    }
    for (std::size_t i = 0; i < scratch_.size(); ++i) {
      geometry_.folds[i].kernel.fold_skewed(scratch_[i].done.states(), scratch_[i].carries.states(),
                                            group_, prefetcher_);
    }
  }

  /// Each lane has just finished the subtree that starts at column `index * subtree` minus its
  /// phase. This saves those that start within this walk's columns.
  void save_subtrees(std::int64_t index) {
    const std::int64_t least = index * geometry_.subtree - columns_.end() + 1;
    const std::int64_t most = index * geometry_.subtree - columns_.first;
    for_each_field([&]<typename T>(T* to, const T* from) {
      for (std::int64_t lane = 0, count = lanes_.count; lane < count; ++lane) {
        if (phases_[lane] >= least && phases_[lane] <= most) {
          to[first_subtrees_[lane] + index] = from[lane];
        }
      }
    });
  }

  template <typename Visit>
  void for_each_field(Visit visit) {
    auto array = arrays_.begin();
    for (std::size_t i = 0; i < scratch_.size(); ++i) {
      const std::vector<DType>& fields = geometry_.folds[i].fields;
      for (std::size_t field = 0; field < fields.size(); ++field, ++array) {
        const void* const from = scratch_[i].done.states()[field];
        if (fields[field] == DType::Float32) {
          visit(static_cast<float*>(*array), static_cast<const float*>(from));
        } else {
          visit(static_cast<double*>(*array), static_cast<const double*>(from));
        }
      }
    }
  }

  /// Lanes assume that the next slab lies `step` lanes further. That is false at the end of a row,
  /// of the slabs' own axis, or of a run of memory, so the subtrees that cross such ends are folded
  /// again.
  void refold_slab_ends() {
    // Only a subtree that starts near a slab's end crosses it.
    if (columns_.end() + geometry_.subtree <= geometry_.slab) return;
    const std::int64_t per_row = geometry_.length / geometry_.slab;
    for (std::int64_t lane = lanes_.first; lane < lanes_.end(); ++lane) {
      const std::int64_t next = geometry_.number_of(lane) + 1;
      const std::int64_t beside = lane + geometry_.step;
      if (next % per_row == 0 || beside >= run_end() || geometry_.number_of(beside) != next) {
        const auto [row, before] = std::div(next - 1, per_row);
        refold(row, (before + 1) * geometry_.slab);
      }
    }
  }

  /// If a subtree of this walk crosses `position`, where a slab ends, folds it again from a copy.
  void refold(std::int64_t row, std::int64_t position) {
    const std::int64_t first = position & -geometry_.subtree;
    const std::int64_t column = geometry_.slab - (position - first);
    if (column < columns_.first || column >= columns_.end()) return;
    const std::int64_t count = std::min(geometry_.subtree, geometry_.length - first);
    std::array<std::byte, (skew_policy.max_subtree + packet) * 8> leaves{};
    geometry_.rows.gather(base_, {{row, 1}, {first, count}, true}, {leaves.data()}, prefetcher_);
    for (std::size_t i = 0; i < scratch_.size(); ++i) {
      fold_ragged(geometry_.folds[i].kernel, scratch_[i].done.states(), leaves.data(), count);
    }
    const std::int64_t index =
        row * ceil_div(geometry_.length, geometry_.subtree) + first / geometry_.subtree;
    for_each_field([&]<typename T>(T* to, const T* from) { to[index] = *from; });
  }

  /// The leaves make one full subtree for each bit of their count, which join from the last.
  void fold_ragged(const FoldKernel& kernel, const States& out, std::byte* leaves,
                   std::int64_t count) {
    FoldScratch::Fields<packet> later{};
    for (std::int64_t rest = count; rest > 0; rest &= rest - 1) {
      const std::int64_t length = rest & -rest;
      const TileView in{leaves + (rest - length) * geometry_.rows.size()};
      kernel.fold(out, {.in = {in}, .extent = {1, length}}, prefetcher_);
      if (rest < count) kernel.merge(out, later.states(), {1, length, count - rest});
      for (int field = 0; field < 2; ++field) std::memcpy(later.states()[field], out[field], 8);
    }
  }

  const Geometry& geometry_;
  std::byte* base_;
  std::span<void* const> arrays_;
  Range lanes_;
  Range columns_;
  std::span<FoldScratch> scratch_;
  Ring ring_;
  std::array<std::int32_t, skew_policy.max_lanes> phases_;
  /// In the arrays, of the subtree that has each slab's first column.
  std::array<std::int64_t, skew_policy.max_lanes> first_subtrees_;
  Run run_;
  SkewedLines group_{
      .width = lanes_.count, .phases = phases_.data(), .levels = ceil_log2(geometry_.subtree)};
  Prefetcher prefetcher_;
};

class SkewedExecutable final : public backend::Executable {
 public:
  SkewedExecutable(Geometry geometry, std::int64_t slabs, int threads)
      : geometry_(std::move(geometry)), threads_(threads) {
    const std::int64_t line_bytes = geometry_.slab < skew_policy.short_slab
                                        ? skew_policy.short_line_bytes
                                        : skew_policy.line_bytes;
    const std::int64_t stride = std::abs(geometry_.slabs.kept().last().stride);
    blocks_per_run_ = ceil_div(geometry_.run, std::min(skew_policy.max_lanes, line_bytes / stride));
    blocks_ = slabs / geometry_.run * blocks_per_run_;
    const std::int64_t parts =
        threads == 1 ? 1 : ceil_div(skew_policy.parts_per_thread * threads, blocks_);
    part_columns_ = round_up(std::max(ceil_div(geometry_.slab, parts),
                                      skew_policy.min_part_subtrees * geometry_.subtree),
                             geometry_.subtree);
  }

  backend::Schedule schedule() const override {
    return {.strategy = {.use_planes = false, .shared = true},
            .description =
                fmt::format("skewed-columns tile={}x{} subtree={} threads={}",
                            ceil_div(geometry_.run, blocks_per_run_),
                            std::min(part_columns_, geometry_.slab), geometry_.subtree, threads_)};
  }

  std::string source() const override {
    std::string text = "for each subtree:\n";
    for (const FoldChoice& fold : geometry_.folds) {
      text += fmt::format("  fold input {} to its {}\n", geometry_.main, fold.name);
    }
    return text;
  }

  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const std::int64_t parts = ceil_div(geometry_.slab, part_columns_);
    parallel_for(blocks_ * parts, threads_, [&](std::int64_t item) {
      const std::int64_t block = item / parts;
      Range lanes = part_of(geometry_.run, blocks_per_run_, block % blocks_per_run_);
      lanes.first += block / blocks_per_run_ * geometry_.run;
      const std::int64_t first = item % parts * part_columns_;
      Walk(geometry_, operands, lanes, {first, std::min(part_columns_, geometry_.slab - first)})
          .run();
    });
  }

 private:
  Geometry geometry_;
  int threads_;
  std::int64_t blocks_per_run_ = 1;
  std::int64_t blocks_ = 1;
  std::int64_t part_columns_ = 0;  ///< The columns that a thread takes at once.
};

}  // namespace

std::optional<SkewedColumns> choose_skewed_columns(const graph::FoldTask& task,
                                                   const InstructionSet& isa,
                                                   std::int64_t shortest) {
  const auto& [graph, layout] = task;
  if (layout.operands[layout.main].byte_swapped) return std::nullopt;
  for (const graph::Value fold : graph.folds()) {
    const FoldChoice choice = choose_fold(task, fold, isa, true);
    if (choice.kernel.fold_skewed == nullptr || choice.sources[0] != graph.inputs()[layout.main]) {
      return std::nullopt;
    }
  }
  const int size = size_of(graph.operand_type(layout.main));
  for (const int last : last_axes(layout, size)) {
    const Slabs slabs(layout, last);
    const graph::Operand& operand = slabs.layout.operands[0];
    const FlatAxes::Axis run = FlatAxes(slabs.layout.kept, operand.kept_strides).last();
    const bool can_read = run.stride == size
                              ? std::ranges::min(operand.reduced_strides) >= slabs.step * size
                              : are_close(run.stride, size);
    const bool lie_side_by_side =
        can_read && run.length >= std::max(skew_policy.min_lanes, 2 * slabs.step);
    const std::int64_t slab = slabs.layout.length;
    const std::int64_t subtree =
        std::max(ceil_pow2(shortest), std::clamp(floor_pow2(slab / skew_policy.subtrees_per_slab),
                                                 packet, skew_policy.max_subtree));
    if (lie_side_by_side && subtree <= skew_policy.max_subtree &&
        (slabs.step > 1 ? skew_policy.min_shared_half_subtrees : skew_policy.min_half_subtrees) *
                subtree <=
            2 * slab &&
        layout.reduced[last] * slab >= skew_policy.min_subtrees_per_axis * subtree) {
      return SkewedColumns{last, subtree};
    }
  }
  return std::nullopt;
}

std::unique_ptr<backend::Executable> compile_skewed_columns(const graph::FoldTask& task,
                                                            SkewedColumns choice,
                                                            const backend::TuningConfig& config,
                                                            const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  const Slabs slabs(layout, choice.last);
  const DType type = graph.operand_type(layout.main);
  Geometry geometry{.main = layout.main,
                    .input_count = graph.inputs().size(),
                    .rows = {layout, layout.main, type, isa},
                    .slabs = {slabs.layout, 0, type, isa},
                    .numbers = {slabs.layout.kept, slabs.numbers},
                    .step = slabs.step,
                    .length = layout.length,
                    .slab = slabs.layout.length,
                    .subtree = choice.subtree};
  for (const graph::Value fold : graph.folds()) {
    geometry.folds.push_back(choose_fold(task, fold, isa, true));
  }
  const int threads = useful_threads(
      config, static_cast<double>(graph::bytes_moved(task)) / skew_policy.bytes_per_cycle);
  return std::make_unique<SkewedExecutable>(std::move(geometry), slabs.layout.rows, threads);
}

}  // namespace treefold::cpu
