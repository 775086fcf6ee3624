#include "backend/gpu/stage.hpp"

#include <algorithm>

namespace treefold::gpu {
namespace {

constexpr int bank_bytes = 128;  // Addresses this far apart share a bank.

/// Cuts stretches into equal parts of at most `most` places, which threads copy in the fewest
/// rounds.
std::int64_t choose_loads(std::int64_t stretch, std::int64_t stretches, int threads, int most) {
  const std::int64_t rounds = ceil_div(stretches * ceil_div(stretch, most), threads);
  return ceil_div(stretch, std::min(rounds * threads / stretches, stretch));
}

/// Sets the runs of at most `most` places that a team's `readers` copy with the least work.
void choose_runs(Stage& stage, std::int64_t piece, int readers, std::int64_t most) {
  constexpr int run_overhead = 8;  // In places.
  for (std::int64_t loads = 1; loads <= most; ++loads) {
    const std::int64_t runs = round_up(ceil_div(piece + loads - 1, loads), readers);
    if (loads == 1 || runs * (loads + run_overhead) < stage.runs * (stage.loads + run_overhead)) {
      stage.runs = runs;
      stage.loads = loads;
    }
  }
}

Stage gathered_stage(const Schedule& s, std::int64_t size, const graph::Layout& layout) {
  const std::int64_t stretch = stretch_of(layout);
  const std::int64_t piece = s.piece_positions();
  const bool is_skewed = s.shape == Shape::Skewed;
  const std::int64_t most = std::min(
      size > 4 ? 16L : 44L, s.spans_lines(layout) ? sheet_of(layout) : layout.reduced.back());
  Stage stage;
  if (is_skewed) {
    choose_runs(stage, piece, s.threads() / s.teams, std::min({most, piece, 36L}));
    stage.margin = round_up(stage.loads * size, vector_bytes);
    // Teams write a pitch and a stretch apart. An odd count of vectors spreads them over the banks.
    const std::int64_t least =
        ceil_div(stage.margin + stage.runs * stage.loads * size, vector_bytes);
    stage.pitch = (least + (least + stretch * size / vector_bytes + 1) % 2) * vector_bytes;
    stage.vectors = s.teams * stage.pitch / vector_bytes;
    return stage;
  }
  // Neighbouring threads write a stretch apart, which may often be the same bank.
  stage.swizzles = stretch * size % (2 * vector_bytes) == 0;
  stage.stretches = (piece - 2) / stretch + 2;
  stage.loads = choose_loads(stretch, stage.stretches, s.threads(), static_cast<int>(most));
  stage.margin = round_up(stretch * size, vector_bytes);
  stage.vectors =
      round_up(stage.margin + stage.stretches * stretch * size, bank_bytes) / vector_bytes;
  return stage;
}

}  // namespace

Stage stage_of(const graph::FoldTask& task, const Schedule& s) {
  const std::int64_t size = size_of(task.graph.operand_type(task.layout.main));
  if (s.is_gathered()) return gathered_stage(s, size, task.layout);
  if (s.shape != Shape::StagedRows) return {};
  // The copy starts up to a vector early, and a shifted run reads the word after it.
  return {.vectors = ceil_div(size * s.teams * s.width * s.depth, vector_bytes) + 2};
}

}  // namespace treefold::gpu
