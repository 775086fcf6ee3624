#include "backend/cpu/patches.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "backend/cpu/boxes.hpp"
#include "backend/cpu/machine.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/pool.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/memory.hpp"

namespace treefold::cpu {
namespace {

constexpr std::int64_t kib = 1024;

std::int64_t magnitude(std::int64_t stride) { return std::abs(stride); }

/// The kept axes of a layout or an operand, and then the reduced ones.
std::vector<std::int64_t> joined(const Dims& kept, const Dims& reduced) {
  std::vector<std::int64_t> all(kept.begin(), kept.end());
  all.insert(all.end(), reduced.begin(), reduced.end());
  return all;
}

std::vector<int> densest_first(std::span<const std::int64_t> strides) {
  std::vector<int> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](int axis) { return magnitude(strides[axis]); });
  return axes;
}

std::int64_t result_bytes_per_row(const plan::Task& task) {
  std::int64_t bytes = 0;
  for (const auto& [value, scope] : task.graph.outputs()) {
    bytes += size_of(task.graph[value].type) * (scope == plan::Scope::Row ? 1 : task.layout.length);
  }
  return bytes;
}

/// Whether rows, taken in order, would write short runs of a large result.
bool is_scattered(const plan::Task& task, const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  const int last = graph.operand_count() - 1;
  if (std::ranges::is_sorted(layout.operands[last].kept_strides, std::greater(), magnitude)) {
    return false;
  }
  const Access result(layout, last, graph.operand_type(last), isa);
  const bool has_long_rows = result.has_dense_lines(true) && layout.length * result.size() >= 256;
  const bool has_long_runs =
      result.has_dense_lines(false) && result.kept().last().length * result.size() >= 256;
  const std::int64_t stores = result.footprint() / result.size();
  return !has_long_rows && !has_long_runs && stores >= 8 * kib &&
         stores * 4 * kib > plan::bytes_moved(task);
}

/// Lengthens a patch along an operand's densest axes until it spans `bytes` of it.
void lengthen(Dims& patch, const Dims& kept, const Dims& strides, std::int64_t bytes) {
  for (const int axis : densest_first({strides.begin(), strides.end()})) {
    if (strides[axis] == 0) continue;
    const std::int64_t wanted = ceil_pow2(ceil_div(bytes, magnitude(strides[axis])));
    patch[axis] = std::max(patch[axis], ceil_div(kept[axis], ceil_div(kept[axis], wanted)));
  }
}

/// The largest patch of at most `rows`. Runs of the input are the longer, as more of it is read.
std::optional<Dims> shape_patch(const plan::Layout& layout, std::int64_t rows) {
  std::optional<Dims> largest;
  for (int step = 0; step < 32; ++step) {
    Dims patch = Dims::filled(layout.kept.size(), 1);
    lengthen(patch, layout.kept, layout.operands[layout.main].kept_strides, 256L << (step / 2));
    lengthen(patch, layout.kept, layout.operands.back().kept_strides, 16L << ((step + 1) / 2));
    if (element_count(patch) > rows) break;
    largest = patch;
  }
  return largest;
}

/// A dense buffer for an output of a patch, with its axes in the order of the main input's.
plan::Operand buffer_for(const plan::Task& patch, int operand) {
  const auto& [graph, layout] = patch;
  const plan::Operand& main = layout.operands[layout.main];
  const int kept = layout.kept.size();
  plan::Operand buffer{.kept_strides = Dims::filled(kept, 0),
                       .reduced_strides = Dims::filled(layout.reduced.size(), 0)};
  std::int64_t stride = size_of(graph.operand_type(operand));
  for (const int axis : densest_first(joined(main.kept_strides, main.reduced_strides))) {
    if (axis < kept) {
      buffer.kept_strides[axis] = std::exchange(stride, stride * layout.kept[axis]);
    } else if (graph.operand_scope(operand) != plan::Scope::Row) {
      buffer.reduced_strides[axis - kept] =
          std::exchange(stride, stride * layout.reduced[axis - kept]);
    }
  }
  return buffer;
}

class PatchedExecutable final : public backend::Executable {
 public:
  PatchedExecutable(const plan::Task& task, const Patches& patches, const InstructionSet& isa)
      : whole_(task.layout),
        patches_(patches),
        program_(make_program(patches.patch, patches.tiling, isa)),
        scratch_bytes_(program_.scratch_bytes) {
    for (const Access& buffer : program_.operands | std::views::drop(program_.input_count)) {
      buffer_offsets_.push_back(scratch_bytes_);
      scratch_bytes_ += round_up(buffer.footprint(), cache_line);
    }
  }

  backend::Schedule schedule() const override { return patches_.schedule; }
  std::string source() const override { return to_string(program_); }
  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    parallel_for(patches_.count, patches_.threads,
                 [&](std::int64_t index) { run_patch(operands, index); });
  }

 private:
  /// All patches have one shape, so the last along an axis overlaps the one before. It stores only
  /// the rows that are `fresh`.
  void run_patch(std::span<void* const> operands, std::int64_t index) const {
    const Dims& shape = patches_.patch.layout.kept;
    Dims start = shape;
    Dims fresh = shape;
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      const std::int64_t count = ceil_div(whole_.kept[axis], shape[axis]);
      const std::int64_t first = index % count * shape[axis];
      start[axis] = std::min(first, whole_.kept[axis] - shape[axis]);
      fresh[axis] = shape[axis] - (first - start[axis]);
      index /= count;
    }

    const auto corner_of = [&](int operand) {
      const plan::Operand& place = whole_.operands[operand];
      return advance(
          operands[operand],
          std::inner_product(start.begin(), start.end(), place.kept_strides.begin(), place.offset));
    };
    std::byte* const scratch = thread_scratch(scratch_bytes_);
    std::vector<void*> pointers(operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      const int output = i - program_.input_count;
      pointers[i] = output < 0 ? corner_of(i) : scratch + buffer_offsets_[output];
    }
    Machine(program_, pointers, nullptr).run_blocks({0, program_.tiling.blocks});
    for (int i = program_.input_count; i < std::ssize(operands); ++i) {
      store(i, static_cast<std::byte*>(corner_of(i)), static_cast<std::byte*>(pointers[i]), fresh);
    }
  }

  void store(int operand, std::byte* to, const std::byte* from, const Dims& fresh) const {
    const plan::Layout& patch = patches_.patch.layout;
    const plan::Operand& result = whole_.operands[operand];
    const plan::Operand& buffer = patch.operands[operand];
    std::vector<CopyAxis> axes;
    for (int axis = 0; axis < fresh.size(); ++axis) {
      const CopyAxis along{fresh[axis], result.kept_strides[axis], buffer.kept_strides[axis]};
      to += (patch.kept[axis] - along.count) * along.to;
      from += (patch.kept[axis] - along.count) * along.from;
      axes.push_back(along);
    }
    for (int axis = 0; axis < patch.reduced.size(); ++axis) {
      axes.push_back(
          {patch.reduced[axis], result.reduced_strides[axis], buffer.reduced_strides[axis]});
    }
    std::erase_if(axes, [](const CopyAxis& axis) { return axis.count == 1 || axis.from == 0; });
    const int size = program_.operands[operand].size();
    scatter_box(program_.isa->copy(size), to, from, axes, size);
  }

  plan::Layout whole_;
  Patches patches_;
  Program program_;
  std::int64_t scratch_bytes_;  ///< The program's own, and then the buffers.
  std::vector<std::int64_t> buffer_offsets_;
};

}  // namespace

std::optional<Patches> cut_into_patches(const plan::Task& task, const backend::Tactic& tactic,
                                        const InstructionSet& isa) {
  const auto& [graph, layout] = task;
  const bool is_window = layout.length != element_count(layout.reduced);
  if (tactic.strategy || is_window || !is_scattered(task, isa)) return std::nullopt;
  const int threads = choose_tiling(task, tactic, isa).threads;
  const std::int64_t buffer_bytes =
      std::clamp(plan::bytes_moved(task) / 50 / threads, 128 * kib, 256 * kib);
  const std::optional<Dims> shape = shape_patch(
      layout, std::min(buffer_bytes / result_bytes_per_row(task), layout.rows / (4 * threads - 3)));
  if (!shape) return std::nullopt;

  Patches patches{.patch = task, .threads = threads};
  plan::Layout& patch = patches.patch.layout;
  patch.kept = *shape;
  patch.rows = element_count(*shape);
  for (int axis = 0; axis < shape->size(); ++axis) {
    patches.count *= ceil_div(layout.kept[axis], patch.kept[axis]);
  }
  for (int i = 0; i < graph.operand_count(); ++i) {
    patch.operands[i].offset = 0;
    if (i >= std::ssize(graph.inputs())) patch.operands[i] = buffer_for(patches.patch, i);
  }
  patches.tiling = choose_tiling(patches.patch, {.threads = 1, .loads = tactic.loads}, isa);
  if (patches.tiling.pieces > 1) return std::nullopt;
  patches.tiling.prefetches = true;
  patches.schedule = patches.tiling.schedule;
  const std::string& inner = patches.tiling.schedule.description;
  patches.schedule.description =
      fmt::format("patched-{} patch={} threads={}", inner.substr(0, inner.find(" pieces")),
                  patch.rows, threads);
  return patches;
}

std::unique_ptr<backend::Executable> make_executable(const plan::Task& task, const Patches& patches,
                                                     const InstructionSet& isa) {
  return std::make_unique<PatchedExecutable>(task, patches, isa);
}

}  // namespace treefold::cpu
