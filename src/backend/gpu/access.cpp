#include "backend/gpu/access.hpp"

#include <algorithm>
#include <utility>

#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

/// One of a pack's two axes.
struct Side {
  int count;
  std::int64_t stride;
};

/// Every pack starts a sum of these distances from the operand's first element.
std::int64_t pack_distances(const plan::Layout& layout, const plan::Operand& operand, Side rows,
                            Side positions) {
  std::int64_t bits = 0;
  for (int axis = 0; axis + 1 < layout.kept.size(); ++axis) bits |= operand.kept_strides[axis];
  for (int axis = 0; axis + 1 < layout.reduced.size(); ++axis)
    bits |= operand.reduced_strides[axis];
  if (layout.kept.back() > rows.count) {
    bits |= rows.count * rows.stride | (layout.kept.back() - rows.count) * rows.stride;
  }
  if (layout.reduced.back() > positions.count) bits |= positions.count * positions.stride;
  return bits;
}

}  // namespace

Access access_of(const plan::Task& task, int operand, const Schedule& schedule) {
  const plan::Operand& place = task.layout.operands[operand];
  const bool per_row = task.graph.operand_scope(operand) == plan::Scope::Row;
  const Side rows{schedule.width, place.kept_strides.back()};
  const Side positions{per_row ? 1 : schedule.depth, place.reduced_strides.back()};
  auto [inner, outer] =
      schedule.row_major ? std::pair(positions, rows) : std::pair(rows, positions);
  if (inner.count == 1) std::swap(inner, outer);

  Access access{.size = size_of(task.graph.operand_type(operand)), .depth = positions.count};
  std::int64_t distances = place.alignment | pack_distances(task.layout, place, rows, positions);
  if (inner.count == 1 || (inner.stride == access.size && !schedule.straddles(task.layout))) {
    access.run = inner.count;
  } else {
    distances |= inner.stride;
  }
  if (access.run == inner.count && outer.stride == std::int64_t{inner.count} * access.size) {
    access.run *= outer.count;
  } else if (outer.count > 1) {
    distances |= outer.stride;
  }
  access.runs = inner.count * outer.count / access.run;
  access.alignment = alignment_of(distances);
  return access;
}

}  // namespace treefold::gpu
