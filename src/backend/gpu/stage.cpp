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

Stage gathered_stage(const Schedule& s, std::int64_t size, const plan::Layout& layout) {
  const std::int64_t stretch = stretch_of(layout);
  const std::int64_t piece = s.piece_positions();
  // Neighbouring threads write a stretch apart, which may often be the same bank.
  const bool conflicts = stretch * size % (2 * vector_bytes) == 0;
  Stage stage{.stretch_rank = layout.reduced.size() - 1 - layout.densest_reduced_axis()};
  if (s.shape == Shape::Skewed) {
    stage.pitch = piece * size + (conflicts ? vector_bytes : 0);
    stage.loads = std::min<std::int64_t>(s.depth * s.loads, size > 4 ? 8 : 16);
    stage.vectors = s.teams * stage.pitch / vector_bytes;
    return stage;
  }
  stage.swizzles = conflicts;
  stage.stretches = (piece - 2) / stretch + 2;
  stage.loads = choose_loads(stretch, stage.stretches, s.threads(), size > 4 ? 16 : 44);
  stage.margin = round_up(stretch * size, vector_bytes);
  stage.vectors =
      round_up(stage.margin + stage.stretches * stretch * size, bank_bytes) / vector_bytes;
  return stage;
}

}  // namespace

Stage stage_of(const plan::Task& task, const Schedule& s) {
  const std::int64_t size = size_of(task.graph.operand_type(task.layout.main));
  if (s.is_gathered()) return gathered_stage(s, size, task.layout);
  if (s.shape != Shape::StagedRows) return {};
  // The copy starts up to a vector early, and a shifted run reads the word after it.
  return {.vectors = ceil_div(size * s.teams * s.width * s.depth, vector_bytes) + 2};
}

}  // namespace treefold::gpu
