#include "backend/gpu/segments/shape.hpp"

#include <algorithm>

#include "backend/gpu/codegen/fold_source.hpp"
#include "core/integers.hpp"

namespace treefold::gpu::segments {
namespace {

// These come from timings on an H100.

/// Heavier states get shallow packs, or their code would be huge, and all the registers they want.
constexpr int light_state_bytes = 16;
constexpr int merge_bytes = 128;  ///< Of the states that a merging thread loads at once.

struct AlongPolicy {
  /// With more, a plane's loads would meet in too few banks of the first-level cache.
  int pack_bytes = 64;
  int light_depth = 32;
  int heavy_depth = 8;
  int slots = 512;
  int short_length = 12;  ///< Below this mean length, a block needs twice the slots to keep busy.
  int slots_per_piece = 4;
  int slot_bytes = 20;  ///< A slot's note and its share of the list.
  int shared_bytes = 30 << 10;
  int blocks = 8;
  int lean_blocks = 12;  ///< For one input, and a state of one word.
};

struct AcrossPolicy {
  int width = 4;
  int group_state_bytes = 32;
  int light_depth = 8;
  int heavy_depth = 4;
  int piece = 64;
  int blocks = 6;
};

Shape shape_along(const graph::SegmentTask& task, int size, int state) {
  constexpr AlongPolicy policy;
  const bool is_light = state <= light_state_bytes;
  const bool is_lean = state == 4 && task.inputs() == 1;
  const bool are_short = task.layout.length / task.segments < policy.short_length;
  int slots = are_short && is_lean ? 2 * policy.slots : policy.slots;
  while (slots > block_threads && slots * (state + policy.slot_bytes) > policy.shared_bytes) {
    slots /= 2;
  }
  const int depth =
      std::min(policy.pack_bytes / size, is_light ? policy.light_depth : policy.heavy_depth);
  return {.along = true,
          .depth = depth,
          .piece = slots / policy.slots_per_piece * depth,
          .slots = slots,
          .resident_blocks = is_lean    ? policy.lean_blocks
                             : is_light ? policy.blocks
                                        : 1};
}

Shape shape_across(const graph::SegmentTask& task, int size, int state) {
  constexpr AcrossPolicy policy;
  const bool is_light = state <= light_state_bytes;
  const bool is_dense = task.layout.operands[0].kept_strides.back() == size;
  const int widest = std::min({policy.width, 16 / size, policy.group_state_bytes / state});
  int width = is_dense ? static_cast<int>(floor_pow2(widest)) : 1;
  while (task.layout.kept.back() % width != 0) width /= 2;
  return {.along = false,
          .width = width,
          .depth = is_light ? policy.light_depth : policy.heavy_depth,
          .piece = policy.piece,
          .resident_blocks = is_light && task.inputs() == 1 ? policy.blocks : 1};
}

}  // namespace

Shape choose_shape(const graph::SegmentTask& task) {
  const int size = size_of(task.graph.operand_type(0));
  const int state = state_bytes(task.graph);
  const bool across = task.layout.kind == graph::LayoutClass::Columns;
  Shape shape = across ? shape_across(task, size, state) : shape_along(task, size, state);
  shape.merge_loads = static_cast<int>(std::clamp<std::int64_t>(
      floor_pow2(merge_bytes / (state * shape.width)), 2, merge_fan_in / 2));
  return shape;
}

}  // namespace treefold::gpu::segments
