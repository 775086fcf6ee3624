// Runs a task of segments on many threads: finds the offsets, folds each window of each part of the
// columns, and merges the segments that have several pieces. folder.hpp defines these terms.
#include "backend/cpu/segments/segments.hpp"

#include <fmt/core.h>

#include <atomic>

#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/traits.hpp"
#include "backend/cpu/segments/folder.hpp"
#include "backend/cpu/segments/sort.hpp"
#include "core/float_environment.hpp"
#include "core/memory.hpp"
#include "graph/rare_rows.hpp"

namespace treefold::cpu::segments {
namespace {

using graph::Grouping;
using graph::SegmentTask;

constexpr double cycles_per_element = 0.4;
constexpr double cycles_per_segment = 4;
constexpr std::int64_t items_per_thread = 8;
constexpr std::int64_t least_item_elements = 1 << 13;
constexpr std::int64_t most_item_elements = 1 << 17;
constexpr std::int64_t most_part_columns = 1024;

int threads_for(const SegmentTask& task, const backend::TuningConfig& config) {
  const auto length = static_cast<double>(task.layout.length);
  const double row =
      length * cycles_per_element + static_cast<double>(task.segments) * cycles_per_segment;
  const double sorting = task.grouping == Grouping::Ids ? length * cycles_per_segment : 0;
  return useful_threads(config, row * static_cast<double>(task.columns()) + sorting);
}

class SegmentExecutable final : public backend::Executable {
 public:
  SegmentExecutable(const SegmentTask& task, const backend::TuningConfig& config,
                    const InstructionSet& isa)
      : task_(task), threads_(threads_for(task, config)), strategy_(config.strategy) {
    if (task.grouping == Grouping::Ids) sort_.emplace(task, threads_);
    const SegmentTask sorted = sort_ ? task.after_sorting(DType::Int64) : task;
    for (int i = 0; i < task.graph.operand_count(); ++i) arrays_.emplace_back(sorted, i, isa);
    if (const auto usual = graph::usual_graph(task.graph)) {
      codes_.push_back(compile_code(sorted, *usual, isa));
    }
    codes_.push_back(compile_code(sorted, task.graph, isa));
    divide_work();
    lay_out_workspace();
  }

  backend::Schedule schedule() const override {
    backend::Schedule schedule{
        .strategy = {.shared = threads_ > 1},
        .description = fmt::format("{}segments piece={} columns={} threads={}",
                                   sort_ ? "sorted-" : "", piece_, part_columns_, threads_)};
    if (strategy_)
      schedule.notes.emplace_back("the strategy goes unused: segments have one schedule");
    return schedule;
  }

  std::string source() const override { return to_string(codes_[0].tiers.back().code); }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    auto* const bytes = static_cast<std::byte*>(workspace);
    const Data data = find_segments(operands, bytes);
    for (const Code& code : codes_) {
      const bool has_alarm = fold(code, data, {bytes, piece_, task_.columns()});
      if (!has_alarm) return;
    }
  }

 private:
  std::int64_t coordinates() const { return task_.layout.length + task_.segments; }

  /// Columns that are neighbours in memory go together. Others do only if they are short.
  void divide_work() {
    const std::int64_t elements = std::clamp<std::int64_t>(
        task_.columns() * (coordinates() / (items_per_thread * threads_) + 1), least_item_elements,
        most_item_elements);
    const bool are_neighbours = task_.layout.kind == graph::LayoutClass::Columns;
    const std::int64_t wanted = are_neighbours ? most_part_columns : elements / coordinates();
    part_columns_ =
        std::clamp<std::int64_t>(wanted, 1, std::min(most_part_columns, task_.layout.kept.back()));
    piece_ = std::max(floor_pow2(elements / part_columns_), max_batched_length);
    parts_per_run_ = ceil_div(task_.layout.kept.back(), part_columns_);
    parts_ = task_.columns() / task_.layout.kept.back() * parts_per_run_;
  }

  /// The states of pieces, then the offsets unless they can be used as they lie, then the sort's.
  void lay_out_workspace() {
    offsets_offset_ =
        round_up(element_count({PieceStates::entries(task_.layout.length, piece_), task_.columns(),
                                codes_.back().tiers.back().code.state_bytes}),
                 cache_line);
    // A plan may be run with an index at any address, so even int64 may have to be copied.
    const std::int64_t offsets = task_.grouping == Grouping::Table ? 0 : task_.segments + 1;
    sort_offset_ = offsets_offset_ + round_up(element_count({offsets, 8}), cache_line);
    workspace_bytes_ = sort_offset_ + (sort_ ? sort_->workspace_bytes() : 0);
  }

  Range columns_of(std::int64_t part) const {
    const std::int64_t run = task_.layout.kept.back();
    const std::int64_t first = part % parts_per_run_ * part_columns_;
    return {part / parts_per_run_ * run + first, std::min(part_columns_, run - first)};
  }

  Data find_segments(std::span<void* const> operands, std::byte* workspace) const {
    const int inputs = task_.inputs();
    Data data{.arrays = arrays_, .inputs = inputs};
    std::ranges::copy(operands.first(inputs), data.pointers.begin());
    std::ranges::copy(operands.subspan(inputs + 1), data.pointers.begin() + inputs);
    const std::size_t count = task_.segments + 1;
    if (task_.grouping == Grouping::Table) {
      data.table = static_cast<const std::int64_t*>(operands[inputs]);
      data.offsets = {data.table + graph::TensorTable::offsets * count, count};
      return data;
    }

    TensorView view = task_.index.view;
    view.data = operands[inputs];
    const graph::HostIndex index(view);
    const std::span buffer(reinterpret_cast<std::int64_t*>(workspace + offsets_offset_), count);
    if (!sort_) {
      data.offsets = read_offsets(index, buffer);
      return data;
    }
    std::byte* const sorted = workspace + sort_offset_;
    sort_->run(index, static_cast<const std::byte*>(operands[0]), buffer, sorted);
    data.offsets = buffer;
    if (task_.sorts_elements()) {
      data.pointers[0] = sorted;
    } else {
      data.order = reinterpret_cast<const std::int64_t*>(sorted);
    }
    return data;
  }

  std::span<const std::int64_t> read_offsets(const graph::HostIndex& index,
                                             std::span<std::int64_t> buffer) const {
    const std::int64_t parts = ceil_div(std::ssize(buffer), most_item_elements);
    parallel_for(parts, threads_, [&](std::int64_t part) {
      const Range range = part_of(std::ssize(buffer), parts, part);
      index.check_offsets(range.first, range.end(), task_.layout.length);
      index.read(range.first, buffer.subspan(range.first, range.count));
    });
    return {index.is_plain() ? index.read(0, {}) : buffer.data(), buffer.size()};
  }

  /// Gives whether the code raised an alarm.
  bool fold(const Code& code, const Data& data, const PieceStates& states) const {
    std::atomic<bool> has_alarm = false;
    std::atomic<bool> has_pieces = false;
    const auto share = [&](std::int64_t count, void (Folder::*work)(std::int64_t)) {
      // The items of one thread follow one another through memory.
      const bool parts_first = task_.layout.kind == graph::LayoutClass::Columns;
      parallel_for(count * parts_, threads_, [&](std::int64_t item) {
        Folder folder(code, data, states, columns_of(parts_first ? item % parts_ : item / count));
        (folder.*work)(parts_first ? item / parts_ : item % count);
        if (folder.has_alarm()) has_alarm = true;
        if (folder.has_saved_states()) has_pieces = true;
      });
    };
    share(ceil_div(coordinates(), piece_), &Folder::fold_window);
    if (has_pieces) share(task_.layout.length / piece_, &Folder::merge_pieces);
    return has_alarm;
  }

  SegmentTask task_;
  int threads_;
  std::optional<ReduceStrategy> strategy_;
  std::optional<IdSort> sort_;
  std::vector<Array> arrays_;
  std::vector<Code> codes_;  ///< Of the usual graph, if there is one, and of the full graph.
  std::int64_t piece_ = 0;
  std::int64_t part_columns_ = 0;
  std::int64_t parts_per_run_ = 0;  ///< Of the last kept axis.
  std::int64_t parts_ = 0;
  std::int64_t offsets_offset_ = 0;
  std::int64_t sort_offset_ = 0;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace
}  // namespace treefold::cpu::segments

std::unique_ptr<treefold::backend::Executable> treefold::cpu::executable_for(
    const graph::SegmentTask& task, const backend::TuningConfig& config,
    const InstructionSet& isa) {
  return std::make_unique<segments::SegmentExecutable>(task, config, isa);
}
