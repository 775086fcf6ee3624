#include "backend/cpu/layout/output_transpose.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

#include "backend/cpu/layout/strided_copy.hpp"
#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/composite.hpp"
#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/tile/executable.hpp"
#include "backend/cpu/tile/interpreter.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/memory.hpp"

namespace treefold::cpu {
namespace {

std::int64_t magnitude(std::int64_t stride) { return std::abs(stride); }

/// The kept axes of a layout or an operand, and then the reduced ones.
std::vector<std::int64_t> joined(const Dims& kept, const Dims& reduced) {
  std::vector<std::int64_t> all(kept.begin(), kept.end());
  all.insert(all.end(), reduced.begin(), reduced.end());
  return all;
}

std::vector<std::int64_t> strides_of(const graph::Operand& operand) {
  return joined(operand.kept_strides, operand.reduced_strides);
}

std::vector<int> densest_first(std::span<const std::int64_t> strides) {
  std::vector<int> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](int axis) { return magnitude(strides[axis]); });
  return axes;
}

std::int64_t result_bytes_per_row(const graph::FoldTask& task) {
  std::int64_t bytes = 0;
  for (const auto& [value, scope] : task.graph.outputs()) {
    bytes +=
        size_of(task.graph[value].type) * (scope == graph::Scope::Row ? 1 : task.layout.length);
  }
  return bytes;
}

/// Lengthens a macro-tile along an operand's densest axes until it spans `bytes` of it.
void lengthen(Dims& macro_tile, const Dims& kept, const Dims& strides, std::int64_t bytes) {
  for (const int axis : densest_first({strides.begin(), strides.end()})) {
    if (strides[axis] == 0) continue;
    const std::int64_t wanted = ceil_pow2(ceil_div(bytes, magnitude(strides[axis])));
    macro_tile[axis] =
        std::max(macro_tile[axis], ceil_div(kept[axis], ceil_div(kept[axis], wanted)));
  }
}

/// The largest macro-tile of at most `rows`. Its runs of the input are about `ratio` times as long
/// as those of the results.
std::optional<Dims> shape_macro_tile(const graph::Layout& layout, std::int64_t rows,
                                     std::int64_t ratio) {
  std::optional<Dims> largest;
  for (int step = 0; step < 32; ++step) {
    Dims macro_tile = Dims::filled(layout.kept.size(), 1);
    lengthen(macro_tile, layout.kept, layout.operands[layout.main].kept_strides,
             output_policy.min_run_bytes * ratio << (step / 2));
    lengthen(macro_tile, layout.kept, layout.operands.back().kept_strides,
             output_policy.min_run_bytes << ((step + 1) / 2));
    if (element_count(macro_tile) > rows) break;
    largest = macro_tile;
  }
  return largest;
}

/// A dense buffer for an output of a macro-tile, with its axes in the order of the main input's.
graph::Operand buffer_for(const graph::FoldTask& macro_tile, int operand) {
  const auto& [graph, layout] = macro_tile;
  const graph::Operand& main = layout.operands[layout.main];
  const int kept = layout.kept.size();
  graph::Operand buffer{.kept_strides = Dims::filled(kept, 0),
                        .reduced_strides = Dims::filled(layout.reduced.size(), 0)};
  std::int64_t stride = size_of(graph.operand_type(operand));
  for (const int axis : densest_first(strides_of(main))) {
    if (axis < kept) {
      buffer.kept_strides[axis] = std::exchange(stride, stride * layout.kept[axis]);
    } else if (graph.operand_scope(operand) != graph::Scope::Row) {
      buffer.reduced_strides[axis - kept] =
          std::exchange(stride, stride * layout.reduced[axis - kept]);
    }
  }
  return buffer;
}

class MacroTileExecutable final : public backend::Executable {
 public:
  MacroTileExecutable(const graph::FoldTask& task, const Dims& shape, bool is_buffered, int threads,
                      const backend::TuningConfig& config, const InstructionSet& isa)
      : whole_(task.layout), shape_(shape), is_buffered_(is_buffered), threads_(threads) {
    // The last macro-tile along an axis may be short, which is another kind.
    std::vector<Dims> shapes{shape};
    for (int axis = 0; axis < shape.size(); ++axis) {
      count_ *= ceil_div(whole_.kept[axis], shape[axis]);
      const std::int64_t rest = whole_.kept[axis] % shape[axis];
      for (std::size_t i = 0, usual = shapes.size(); rest > 0 && i < usual; ++i) {
        shapes.emplace_back(Dims(shapes[i]))[axis] = rest;
      }
    }
    for (const Dims& kept : shapes) kinds_.push_back(make_kind(task, kept, config, isa));
  }

  backend::Schedule schedule() const override {
    backend::Schedule whole = kinds_.front().code.tiling.schedule;
    const std::string& inner = whole.description;
    whole.description =
        fmt::format("macro-tiled-{} macro-tile={} threads={}",
                    inner.substr(0, inner.find(" pieces")), element_count(shape_), threads_);
    return whole;
  }

  std::string source() const override { return to_string(kinds_.front().code); }
  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    parallel_for(count_, threads_, [&](std::int64_t index) { run_macro_tile(operands, index); });
  }

 private:
  struct Kind {
    graph::Layout layout;
    TileCode code;
  };

  Kind make_kind(graph::FoldTask macro_tile, const Dims& kept, const backend::TuningConfig& config,
                 const InstructionSet& isa) const {
    macro_tile.layout.kept = kept;
    macro_tile.layout.rows = element_count(kept);
    for (int i = 0; i < macro_tile.graph.operand_count(); ++i) {
      macro_tile.layout.operands[i].offset = 0;
      if (is_buffered_ && i >= std::ssize(macro_tile.graph.inputs())) {
        macro_tile.layout.operands[i] = buffer_for(macro_tile, i);
      }
    }
    return {macro_tile.layout,
            compile_tile_code(
                macro_tile, choose_macro_tile_tiling(macro_tile, config, isa, !is_buffered_), isa)};
  }

  void run_macro_tile(std::span<void* const> operands, std::int64_t index) const {
    Dims start = shape_;
    Dims kept = shape_;
    for (int axis = shape_.size() - 1; axis >= 0; --axis) {
      const std::int64_t count = ceil_div(whole_.kept[axis], shape_[axis]);
      start[axis] = index % count * shape_[axis];
      kept[axis] = std::min(shape_[axis], whole_.kept[axis] - start[axis]);
      index /= count;
    }
    std::vector<void*> corners;
    for (const graph::Operand& operand : whole_.operands) {
      const std::int64_t offset = std::inner_product(start.begin(), start.end(),
                                                     operand.kept_strides.begin(), operand.offset);
      corners.push_back(advance(operands[corners.size()], offset));
    }
    const Kind& kind = *std::ranges::find(
        kinds_, kept, [](const Kind& each) -> const Dims& { return each.layout.kept; });
    if (is_buffered_) return run_buffered(kind, corners);
    Interpreter(kind.code, corners, nullptr).run_blocks({0, kind.code.tiling.blocks});
  }

  /// The buffers follow the tile code's own scratch.
  void run_buffered(const Kind& kind, std::span<void* const> corners) const {
    const TileCode& code = kind.code;
    const auto outputs = std::views::iota(code.input_count, static_cast<int>(corners.size()));
    const auto bytes_of = [&](int i) { return round_up(code.operands[i].footprint(), cache_line); };
    std::int64_t bytes = code.scratch_bytes;
    for (const int i : outputs) bytes += bytes_of(i);
    std::byte* next = thread_scratch(bytes) + code.scratch_bytes;
    std::vector<void*> pointers(corners.begin(), corners.end());
    for (const int i : outputs) pointers[i] = std::exchange(next, next + bytes_of(i));

    Interpreter(code, pointers, nullptr).run_blocks({0, code.tiling.blocks});
    for (const int i : outputs) {
      const std::vector<std::int64_t> counts = joined(kind.layout.kept, kind.layout.reduced);
      const std::vector<std::int64_t> to = strides_of(whole_.operands[i]);
      const std::vector<std::int64_t> from = strides_of(kind.layout.operands[i]);
      std::vector<CopyAxis> axes;
      for (std::size_t axis = 0; axis < counts.size(); ++axis) {
        if (counts[axis] > 1 && from[axis] != 0) {
          axes.push_back({counts[axis], to[axis], from[axis]});
        }
      }
      const int size = code.operands[i].size();
      strided_copy_to_uncached(code.isa->copy(size), static_cast<std::byte*>(corners[i]),
                               static_cast<std::byte*>(pointers[i]), axes, size);
    }
  }

  graph::Layout whole_;
  Dims shape_;
  bool is_buffered_;
  int threads_;
  std::int64_t count_ = 1;
  std::vector<Kind> kinds_;  ///< The usual one first.
};

/// From the arrays to the outputs. It takes the task's inputs too, and ignores them.
graph::FoldTask copy_task(const graph::FoldTask& task, std::span<const DType> types) {
  const auto& [graph, layout] = task;
  graph::Graph copy;
  std::vector<TensorView> views;
  for (const graph::Value input : graph.inputs()) {
    copy.input(graph[input].type);
    views.push_back({.dtype = graph[input].type});
  }
  for (const DType type : types) {
    copy.output(copy.input(type), graph::Scope::Element);
    views.push_back(TensorView::contiguous(nullptr, type, layout.kept));
  }
  const auto results = std::span(layout.operands).last(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    views.push_back(
        {.dtype = types[i], .shape = layout.kept, .byte_strides = results[i].kept_strides});
  }
  graph::FoldTask result = graph::make_fold_task(copy, layout.kept, {}, views);
  const auto targets = std::span(result.layout.operands).last(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) targets[i].offset += results[i].offset;
  return result;
}

}  // namespace

bool has_scattered_results(const graph::FoldTask& task, const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  const int last = graph.operand_count() - 1;
  if (std::ranges::is_sorted(layout.operands[last].kept_strides, std::greater(), magnitude)) {
    return false;
  }
  const Access result(layout, last, graph.operand_type(last), isa);
  const bool has_long_rows =
      result.has_dense_lines(true) && layout.length * result.size() >= output_policy.long_run_bytes;
  const bool has_long_runs =
      result.has_dense_lines(false) &&
      result.kept().last().length * result.size() >= output_policy.long_run_bytes;
  const std::int64_t stores = result.footprint() / result.size();
  return !has_long_rows && !has_long_runs && stores >= output_policy.min_stores &&
         stores * output_policy.bytes_per_store > graph::bytes_moved(task);
}

std::unique_ptr<backend::Executable> try_macro_tiles(const graph::FoldTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  if (config.strategy || layout.is_window() || !has_scattered_results(task, isa)) return nullptr;
  const int threads = TaskTraits(task, config, isa).threads;
  const bool is_buffered = !graph.has_element_output() || layout.length <= packet ||
                           layout.kind != graph::LayoutClass::Columns;
  const std::int64_t buffer_bytes =
      std::clamp(graph::bytes_moved(task) / output_policy.buffer_divisor / threads,
                 output_policy.min_buffer_bytes, output_policy.max_buffer_bytes);
  const std::int64_t rows =
      is_buffered ? buffer_bytes / result_bytes_per_row(task) : output_policy.unbuffered_rows;
  const std::optional<Dims> shape = shape_macro_tile(
      layout, std::min(rows, layout.rows / (2 * threads - 1)),
      is_buffered ? output_policy.input_run_ratio : output_policy.unbuffered_input_run_ratio);
  if (!shape) return nullptr;
  return std::make_unique<MacroTileExecutable>(task, *shape, is_buffered, threads, config, isa);
}

std::unique_ptr<backend::Executable> try_buffered_output(const graph::FoldTask& task,
                                                         const backend::TuningConfig& config,
                                                         const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  if (config.strategy || graph.has_element_output() || layout.length < packet ||
      !has_scattered_results(task, isa)) {
    return nullptr;
  }
  graph::FoldTask ordered = task;
  std::vector<DType> types;
  for (auto i = static_cast<int>(graph.inputs().size()); i < graph.operand_count(); ++i) {
    const DType type = types.emplace_back(graph.operand_type(i));
    ordered.layout.operands[i].offset = 0;
    ordered.layout.operands[i].kept_strides =
        TensorView::contiguous(nullptr, type, layout.kept).byte_strides;
  }
  Arrays arrays(types, layout.rows);
  auto first = make_executable(ordered, config, isa);
  if (arrays.bytes + static_cast<std::int64_t>(first->workspace_bytes()) > workspace_budget(task)) {
    return nullptr;
  }
  return in_sequence(task, "buffered-", std::move(first), std::move(arrays),
                     make_executable(copy_task(task, types), {.threads = config.threads}, isa));
}

}  // namespace treefold::cpu
