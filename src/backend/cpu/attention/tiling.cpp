#include "backend/cpu/attention/tiling.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cpu/schedule/traits.hpp"

namespace treefold::cpu::attention {
namespace {

using graph::AttentionPass;
using graph::AttentionTask;

// These are multiples of the rows of every product kernel, and of a group.
constexpr std::int64_t band_rows = 48;
constexpr std::int64_t forward_rows = 288;
constexpr std::int64_t backward_rows = 96;

constexpr std::int64_t keys_per_thread = 512;

/// Causal tiles differ in their work, so each thread should have several.
constexpr std::int64_t tiles_per_thread = 8;

// The matrix products of the backward pass.
constexpr std::int64_t products_in_one_pass = 5;
constexpr std::int64_t products_in_two_passes = 7;

double estimate_cycles(const AttentionTask& task) {
  const double cycles_per_term = task.is_narrow() ? 0.4 : 0.07;
  const double cycles_per_read = 0.5;
  const auto elements = static_cast<double>(task.batch * task.key_heads) *
                        static_cast<double>(task.keys * (task.size + task.value_size));
  return elements *
         (cycles_per_read + cycles_per_term * static_cast<double>(task.group * task.queries));
}

/// Tiles shrink to a band to even out the threads' work, and below that only if one would idle.
std::int64_t tile_rows(const AttentionTask& task, std::int64_t threads) {
  const std::int64_t rows = std::max<std::int64_t>(task.group * task.queries, 1);
  const std::int64_t matrices = task.batch * task.key_heads;
  const std::int64_t most = task.pass == AttentionPass::Forward ? forward_rows : backward_rows;
  const std::int64_t for_balance = threads > 1 ? ceil_div(tiles_per_thread * threads, matrices) : 1;
  const std::int64_t tiles =
      std::max({ceil_div(rows, most), std::min(for_balance, ceil_div(rows, band_rows)),
                ceil_div(threads, matrices)});
  const std::int64_t each = ceil_div(rows, tiles);
  return each > band_rows ? round_up(each, band_rows) : each;
}

bool takes_one_pass(const AttentionTask& task, const backend::TuningConfig& config, int threads) {
  // The groups of a query's gradient start at its own first key, which that pass cannot follow.
  if (task.is_narrow()) return false;
  if (config.strategy) return !config.strategy->shared;
  const std::int64_t matrices = task.batch * task.key_heads;
  return round_up(matrices, threads) * products_in_one_pass <= matrices * products_in_two_passes;
}

}  // namespace

Tiling choose_tiling(const AttentionTask& task, const backend::TuningConfig& config) {
  Tiling tiling{.threads = useful_threads(config, estimate_cycles(task))};
  tiling.tile = tile_rows(task, tiling.threads);
  tiling.band = std::min(tiling.tile, band_rows);
  tiling.key_tile = backward_rows;
  tiling.is_one_pass = takes_one_pass(task, config, tiling.threads);
  tiling.owned_keys = tiling.is_one_pass ? std::max<std::int64_t>(task.keys, 1) : keys_per_thread;
  return tiling;
}

std::string to_string(const Tiling& tiling, AttentionPass pass) {
  const char* const passes = tiling.is_one_pass ? " in one pass" : " in two passes";
  return fmt::format("{}{} tile={} threads={}", to_string(pass),
                     pass == AttentionPass::Backward ? passes : "", tiling.tile, tiling.threads);
}

}  // namespace treefold::cpu::attention
