#include "backend/gpu/schedule/outbox.hpp"

#include <algorithm>

#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/policy.hpp"

namespace treefold::gpu {
namespace {

/// Whether each of an operand's rows starts where the one before it ends.
bool has_adjacent_rows(const graph::Layout& layout, int operand, int size) {
  std::int64_t stride = layout.length * size;
  for (int axis = layout.kept.size() - 1; axis >= 0; stride *= layout.kept[axis--]) {
    if (layout.kept[axis] > 1 && layout.operands[operand].kept_strides[axis] != stride)
      return false;
  }
  return true;
}

/// Whether a plane's own stores fill enough of each sector that they touch.
bool is_direct(const Schedule& s, const Access& a) {
  const int wanted =
      s.lanes < outbox_policy.few_lanes ? vector_bytes : outbox_policy.direct_alignment;
  return s.lanes >= outbox_policy.min_direct_lanes &&
         a.alignment >= std::min(a.depth * a.size, wanted);
}

}  // namespace

Outboxes outboxes_of(const graph::FoldTask& task, const Schedule& s) {
  if (s.plane == 0 || task.layout.reduced.size() > 1) return {};
  Outboxes boxes{.loads = s.is_fitted ? s.loads : std::min(s.loads, outbox_policy.max_loads)};
  const std::vector<bool> used = graph::used_operands(task.graph);
  for (auto i = static_cast<int>(task.graph.inputs().size()); i < std::ssize(used); ++i) {
    const Access a = access_of(task, i, s);
    const int bytes = a.depth * a.size;
    const bool is_one_span = s.lanes == s.plane || (s.is_fitted && s.tile.height == 1 &&
                                                    has_adjacent_rows(task.layout, i, a.size));
    if (!used[i] || !is_one_span || is_direct(s, a) || a.runs > 1 || a.alignment < a.size ||
        a.depth == 1 || bytes % word_bytes != 0) {
      continue;
    }
    boxes.operands.push_back(i);
    // A span starts up to a vector into its outbox.
    boxes.vectors = std::max(boxes.vectors, s.plane * boxes.loads * bytes / vector_bytes + 2);
  }
  return boxes;
}

}  // namespace treefold::gpu
