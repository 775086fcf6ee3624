#include "backend/gpu/segments/shape.hpp"

#include <algorithm>

#include "backend/gpu/codegen/fold_source.hpp"
#include "core/integers.hpp"

namespace treefold::gpu::segments {
namespace {

struct Policy {
  int threads = 256;
  /// Along. With more, a plane's loads would meet in too few banks of the first-level cache.
  int pack_bytes = 64;
  int slots = 1024;
  int slots_per_piece = 4;
  int resident_blocks = 4;
  int group_state_bytes = 32;  ///< Across: bounds the width.
  int across_depth = 8;
  int across_piece = 64;
  int light_state_bytes = 16;  ///< Heavier states get shallow packs, or their code would be huge.
  int shared_bytes = 30 << 10;
  int merge_bytes = 128;  ///< Of the states that a merging thread loads at once.
};

constexpr Policy policy;

}  // namespace

Shape choose_shape(const graph::SegmentTask& task, const Capabilities& capabilities) {
  const int size = size_of(task.graph.operand_type(0));
  const int state = state_bytes(task.graph);
  const bool is_light = state <= policy.light_state_bytes;
  Shape shape{.along = task.layout.kind != graph::LayoutClass::Columns,
              .threads = std::min<int>(policy.threads, floor_pow2(capabilities.max_block_threads))};
  if (shape.along) {
    shape.depth = std::min(policy.pack_bytes / size, is_light ? 32 : 8);
    shape.slots = policy.slots;
    // Beside its state, a slot has room for an offset and a note.
    while (shape.slots > shape.threads && shape.slots * (state + 12) > policy.shared_bytes) {
      shape.slots /= 2;
    }
    shape.piece = shape.slots / policy.slots_per_piece * shape.depth;
    shape.resident_blocks = is_light ? policy.resident_blocks : 1;
  } else {
    if (task.layout.operands[0].kept_strides.back() == size) {
      shape.width =
          static_cast<int>(floor_pow2(std::min(16 / size, policy.group_state_bytes / state)));
      while (task.layout.kept.back() % shape.width != 0) shape.width /= 2;
    }
    shape.depth = is_light ? policy.across_depth : policy.across_depth / 2;
    shape.piece = policy.across_piece;
  }
  shape.merge_loads = static_cast<int>(
      std::clamp<std::int64_t>(floor_pow2(policy.merge_bytes / (state * shape.width)), 2, 32));
  return shape;
}

}  // namespace treefold::gpu::segments
