#include "backend/gpu/matmul/launches.hpp"

#include <algorithm>

#include "backend/gpu/matmul/lines.hpp"
#include "backend/gpu/matmul/source.hpp"
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::matmul {
namespace {

using graph::MatmulTask;

constexpr std::int64_t max_items = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t max_pack_blocks = 1 << 20;
constexpr int result_box_lines = 16;

Strides make_strides(std::int64_t row, std::int64_t column, const Dims& batch) {
  Strides strides{.row = row, .column = column};
  std::ranges::copy(batch, strides.batch);
  return strides;
}

Strides strides_of(const graph::MatrixOperand& operand) {
  return make_strides(operand.row_stride, operand.column_stride, operand.batch_strides);
}

/// The kernels know how a and b lie, and take the pitch for the stride between rows.
Strides strides_of(const Lines& lines) {
  return make_strides(lines.pitch, lines.step, lines.batch_strides);
}

void set_batch(Parameters& parameters, const Dims& batch) {
  ensure(batch.size() <= TF_MAX_BATCH_RANK, "two of a tensor's axes are the matrix");
  parameters.batch_rank = batch.size();
  std::ranges::copy(batch, parameters.batch);
}

/// Adds a launch that packs an operand, and makes `lines` and `place` describe the copy.
void pack(Launches& launches, const MatmulTask& task, Lines& lines, Place& place) {
  const std::int64_t bytes = lines.packed_bytes();
  const std::int64_t items = bytes / max_alignment;
  const std::int64_t blocks = std::min(ceil_div(items, plain_threads), max_pack_blocks);
  KernelLaunch kernel{.source = pack_source(task),
                      .launch = {.blocks = blocks, .threads = plain_threads},
                      .parameters = {.m = lines.count,
                                     .n = lines.length,
                                     .items = items,
                                     .blocks = blocks,
                                     .swaps_bytes = lines.byte_swapped ? 1 : 0,
                                     .a = strides_of(lines),
                                     .result = strides_of(lines.packed())}};
  set_batch(kernel.parameters, lines.batch);
  kernel.pointers[A] = place;
  kernel.pointers[Result] = place = reserve_place(launches.workspace_bytes, bytes);
  launches.kernels.push_back(std::move(kernel));
  lines = lines.packed();
}

/// Hands an operand to the copy engine, which finds a matrix by an index and not by an offset.
void add_boxes(KernelLaunch& kernel, Strides& strides, const Lines& lines, int line_bytes,
               int box_lines) {
  kernel.boxed.push_back(lines.boxed(line_bytes, box_lines));
  for (std::int64_t& stride : strides.batch) stride /= lines.batch_unit();
}

void use_copy_engine(KernelLaunch& kernel, const Tile& tile, const Lines& a, const Lines& b,
                     const Lines& result) {
  Parameters& parameters = kernel.parameters;
  add_boxes(kernel, parameters.a, a, box_line_bytes(a, tile.m),
            (a.is_k_major ? tile.m : tile.k) / tile.cluster_n);
  add_boxes(kernel, parameters.b, b, box_line_bytes(b, tile.n),
            (b.is_k_major ? tile.n : tile.k) / tile.cluster_m);
  // Rows end on 16 bytes too, so that no store has to stop within the engine's smallest piece.
  const bool stores_boxes = parameters.splits == 1 && result.fits_tensor_map() &&
                            result.length * result.element_bytes % max_alignment == 0;
  parameters.is_result_aligned = stores_boxes ? 1 : 0;
  if (stores_boxes) {
    add_boxes(kernel, parameters.result, result, swizzled_line_bytes(tile.n * result.element_bytes),
              result_box_lines);
  }
}

Parameters make_parameters(const MatmulTask& task, const Tiling& tiling) {
  Parameters parameters{.m = task.m,
                        .n = task.n,
                        .k = task.k,
                        .chain_length = tiling.chain_length,
                        .item_terms = tiling.item_terms,
                        .splits = tiling.splits,
                        .tile_rows = tiling.tile_rows,
                        .tile_columns = tiling.tile_columns,
                        .items = tiling.items,
                        .blocks = tiling.blocks,
                        .stored_levels = tiling.stored_levels,
                        .split_bytes = tiling.split_bytes,
                        .is_result_aligned = lines_of_result(task).is_regular() ? 1 : 0,
                        .bias = task.bias ? strides_of(*task.bias) : Strides{},
                        .result = strides_of(task.result)};
  set_batch(parameters, task.batch);
  return parameters;
}

}  // namespace

std::array<bool, 2> needs_packing(const MatmulTask& task, const Tile& tile) {
  const auto needs = [&](const Lines& lines) {
    return task.k > 0 && !(tile.uses_tensor_cores() ? lines.fits_tensor_map() : lines.is_regular());
  };
  return {needs(lines_of_a(task)), needs(lines_of_b(task))};
}

Launches plan_launches(const MatmulTask& task, const Tiling& tiling,
                       const Capabilities& capabilities) {
  const Tile& tile = tiling.tile;
  if (tiling.items > max_items) {
    fail(ErrorKind::InvalidArgument,
         "matmul: {} tiles are more than one launch can have; multiply the batch in parts",
         tiling.items);
  }
  Launches launches;
  std::array<Place, SlotCount> pointers{Place{0}, Place{1}, task.bias ? Place{2} : Place{},
                                        Place{task.bias ? 3 : 2}};
  std::array factors{lines_of_a(task), lines_of_b(task)};
  for (const Slot slot : {A, B}) {
    if (needs_packing(task, tile)[slot]) pack(launches, task, factors[slot], pointers[slot]);
  }
  pointers[Partials] = reserve_place(launches.workspace_bytes, tiling.splits * tiling.split_bytes);
  pointers[Nodes] = reserve_place(launches.workspace_bytes, tiling.node_bytes);

  KernelLaunch multiply{.source = multiply_source(task, tile),
                        .launch = {.blocks = tiling.blocks,
                                   .threads = tile.threads(),
                                   .cluster = tile.cluster(),
                                   .shared_bytes = tile.shared_bytes()},
                        .pointers = pointers,
                        .parameters = make_parameters(task, tiling)};
  multiply.parameters.a = strides_of(factors[A]);
  multiply.parameters.b = strides_of(factors[B]);
  if (tile.uses_tensor_cores()) {
    // It sets itself up while the kernel before it ends. The ordinary kernel must not: its blocks
    // would crowd onto the units that come free first, and stay there.
    multiply.launch.overlaps_previous = capabilities.overlaps_launches;
    use_copy_engine(multiply, tile, factors[A], factors[B], lines_of_result(task));
  }
  launches.kernels.push_back(std::move(multiply));

  if (tiling.splits > 1) {
    const std::int64_t items = element_count(task.batch) * task.m * ceil_div(task.n, 4);
    KernelLaunch join{.source = join_source(task),
                      .launch = {.blocks = ceil_div(items, plain_threads),
                                 .threads = plain_threads,
                                 .overlaps_previous = capabilities.overlaps_launches},
                      .pointers = pointers,
                      .parameters = make_parameters(task, tiling)};
    join.parameters.items = items;
    launches.kernels.push_back(std::move(join));
  }
  return launches;
}

}  // namespace treefold::gpu::matmul
