#include "backend/cpu/matmul/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/schedule/traits.hpp"

namespace treefold::cpu {
namespace {

using graph::MatmulStep;
using graph::MatmulTask;

/// Each tile packs its operands afresh, which at this size takes a few percent of its time.
constexpr std::int64_t longest_side = 1152;
constexpr std::int64_t default_band_bytes = 128 * kib;
/// For the sums of one thread, and of all together.
constexpr std::int64_t sums_bytes = 8 * mib;
constexpr std::int64_t team_sums_bytes = 48 * mib;
/// `StreamRows` passes over its sums again and again, so they must stay in the second-level cache.
constexpr std::int64_t streamed_sums_bytes = 128 * kib;
constexpr std::int64_t most_rows_in_place = 24;
constexpr std::int64_t most_terms_for_thin_bands = 16;
/// With so few terms, a tile may be as wide as this, and so write long runs of the result.
constexpr std::int64_t thin_row_bytes = 16 * kib;
constexpr std::int64_t fewest_thin_rows = 32;

/// The least share of the threads that must be busy, on average, while the tiles are worked off.
/// Streaming is bound by memory, which fewer threads can keep busy.
constexpr double least_use = 0.9;
constexpr double least_streaming_use = 0.75;

/// Tiles below these sizes make it worth splitting k: the results of a packed tile, and the bytes
/// of a streamed row of b.
constexpr std::int64_t good_tile_results = 160 * 160;
constexpr std::int64_t good_strip_bytes = 4 * kib;
constexpr std::int64_t fewest_split_terms = 256;
constexpr std::int64_t most_split_bytes = 32 * mib;

MatmulRoute choose_route(const MatmulTask& task, const MatmulKernels& kernels) {
  const std::int64_t size = size_of(task.accumulator);
  if (task.b.type != task.accumulator || task.b.byte_swapped) return MatmulRoute::Packed;
  if (task.b.column_stride == size && task.m <= most_rows_in_place) return MatmulRoute::StreamRows;
  const bool transposes = kernels.multiply_transposed != nullptr && task.b.row_stride == size &&
                          task.m <= MatmulKernels::most_streamed_rows;
  return transposes ? MatmulRoute::StreamColumns : MatmulRoute::Packed;
}

/// A panel of one slice takes half of the first-level cache, with its exponents if it has any.
std::int64_t longest_slice(const MatmulTask& task, MatmulRoute route) {
  if (route == MatmulRoute::StreamColumns) return 1024;
  return task.step == MatmulStep::Group ? 128 : 256;
}

double estimate_cycles(const MatmulTask& task, const MatmulKernels& kernels) {
  const double vectors = static_cast<double>(element_count(task.batch)) *
                         static_cast<double>(ceil_div(task.n, kernels.panel_width));
  const double steps = static_cast<double>(task.m) * (task.step == MatmulStep::Fma ? 1 : 4);
  const double loads = 4;
  return vectors * (steps + loads) * (static_cast<double>(task.k) + loads);
}

/// Cuts the result into tiles that fit `most_sums` elements and share out evenly.
void choose_tile(MatmulTiling& tiling, const MatmulTask& task, const MatmulKernels& kernels,
                 std::int64_t most_sums, std::int64_t least_tiles) {
  const bool is_packed = tiling.route == MatmulRoute::Packed;
  const bool is_thin = is_packed && task.k <= most_terms_for_thin_bands;
  std::int64_t widest = is_thin ? thin_row_bytes / size_of(task.accumulator) : longest_side;
  if (tiling.route == MatmulRoute::StreamRows) widest = most_sums;
  // Two tiles for each thread make it start on the same ones in every call; see platform/pool.cpp.
  if (is_thin && tiling.threads > 1) least_tiles = std::max(least_tiles, 2L * tiling.threads);
  std::int64_t down = ceil_div(task.m, longest_side);
  std::int64_t across = ceil_div(task.n, widest);
  while (true) {
    tiling.rows = std::min(task.m, round_up(ceil_div(task.m, down), kernels.rows));
    tiling.columns = round_up(ceil_div(task.n, across), kernels.panel_width);
    const std::int64_t tiles = element_count(task.batch) * down * across;
    const double use =
        static_cast<double>(tiles) / static_cast<double>(round_up(tiles, tiling.threads));
    const bool is_even = use >= (is_packed ? least_use : least_streaming_use);
    if (is_even && tiles >= least_tiles && tiling.rows * tiling.columns <= most_sums) return;
    const bool can_narrow = tiling.columns > kernels.panel_width;
    if (tiling.rows > kernels.rows &&
        (tiling.rows > (is_thin ? fewest_thin_rows : tiling.columns) || !can_narrow)) {
      ++down;
    } else if (can_narrow) {
      ++across;
    } else {
      return;
    }
  }
}

}  // namespace

bool prefers_transposed(const MatmulTask& task, const MatmulKernels& kernels) {
  return task.n < task.m && task.n < kernels.panel_width;
}

MatmulTask transposed(MatmulTask task) {
  std::swap(task.m, task.n);
  std::swap(task.a, task.b);
  for (graph::MatrixOperand* operand :
       {&task.a, &task.b, &task.result, task.bias ? &*task.bias : nullptr}) {
    if (operand != nullptr) std::swap(operand->row_stride, operand->column_stride);
  }
  return task;
}

MatmulTiling choose_tiling(const MatmulTask& task, const backend::TuningConfig& config,
                           const MatmulKernels& kernels) {
  const std::int64_t size = size_of(task.accumulator);
  MatmulTiling tiling{.route = choose_route(task, kernels),
                      .levels = std::max(1, ceil_log2(task.chains() + 1)),
                      .threads = useful_threads(config, estimate_cycles(task, kernels))};

  const std::int64_t chain = std::clamp<std::int64_t>(task.k, 1, task.block);
  const std::int64_t slices = ceil_div(chain, longest_slice(task, tiling.route));
  tiling.slice = round_up(ceil_div(chain, slices), graph::group_size);

  std::int64_t bytes = std::min(sums_bytes, team_sums_bytes / tiling.threads) / tiling.levels;
  if (tiling.route == MatmulRoute::StreamRows) bytes = std::min(bytes, streamed_sums_bytes);
  choose_tile(tiling, task, kernels, bytes / size,
              std::int64_t{config.oversubscribe} * tiling.threads);

  // With few terms the time goes to the sums, which a thin band keeps in the first-level cache.
  const std::int64_t band_bytes = config.loads > 0 ? config.loads * kib : default_band_bytes;
  const std::int64_t row_bytes = size * std::max<std::int64_t>(tiling.slice, 256);
  const std::int64_t bands = task.k <= most_terms_for_thin_bands
                                 ? tiling.rows
                                 : ceil_div(tiling.rows * row_bytes, band_bytes);
  tiling.band = std::min(tiling.rows, round_up(ceil_div(tiling.rows, bands), kernels.rows));
  return tiling;
}

std::int64_t choose_split(const MatmulTask& task, const MatmulTiling& unsplit) {
  if (unsplit.threads == 1 || task.chains() < 2 || !is_float(task.accumulator)) return task.k;
  const std::int64_t size = size_of(task.accumulator);
  const std::int64_t results = element_count(task.batch) * task.m * task.n;
  const std::int64_t of_tile = unsplit.rows * std::min(unsplit.columns, task.n);
  std::int64_t good = unsplit.route == MatmulRoute::Packed ? good_tile_results : of_tile;
  if (unsplit.route == MatmulRoute::StreamRows) good = task.m * good_strip_bytes / size;
  const std::int64_t wanted = std::max(std::min(good, task.m * task.n) / of_tile,
                                       unsplit.threads / ceil_div(results, of_tile));
  // Rounding down to a power of two of chains may double the splits.
  const std::int64_t splits = std::min(wanted, most_split_bytes / 2 / size / results);
  if (splits < 2) return task.k;
  const auto chains = static_cast<std::uint64_t>(ceil_div(task.chains(), splits));
  const std::int64_t terms = static_cast<std::int64_t>(std::bit_floor(chains)) * task.block;
  // Each split stores all results once more, which only enough terms repay.
  return terms >= fewest_split_terms ? terms : task.k;
}

std::string to_string(const MatmulTiling& tiling) {
  constexpr std::array routes{"packed", "streaming rows", "streaming columns"};
  return fmt::format("matmul {} tile={}x{} band={} slice={} threads={}",
                     routes[static_cast<int>(tiling.route)], tiling.rows, tiling.columns,
                     tiling.band, tiling.slice, tiling.threads);
}

}  // namespace treefold::cpu
