#include "backend/gpu/schedule/access.hpp"

#include <algorithm>
#include <utility>

#include "backend/gpu/schedule/staging.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

/// One of a pack's two axes.
struct Side {
  int count;
  std::int64_t stride;
  bool is_regular = true;  ///< Whether the stride holds throughout every pack.
};

/// Every pack starts at a sum of certain distances from the operand's first element. This is the
/// bitwise or of those, whose lowest set bit is therefore an alignment that all packs have.
std::int64_t pack_distances(const graph::Layout& layout, const graph::Operand& operand, Side rows,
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

Access access_of(const graph::FoldTask& task, int operand, const Schedule& schedule) {
  const graph::Operand& where = task.layout.operands[operand];
  const bool per_row = task.graph.operand_scope(operand) == graph::Scope::Row;
  const Side rows{schedule.width, where.kept_strides.back()};
  const Side positions{per_row ? 1 : schedule.depth, where.reduced_strides.back(),
                       !schedule.straddles(task.layout)};
  Access access{.size = size_of(task.graph.operand_type(operand)),
                .depth = positions.count,
                .is_staged = operand == task.layout.main && staging_of(task, schedule).vectors > 0};
  if (access.is_staged && schedule.is_gathered()) {
    access.run = access.depth;
    access.alignment = std::min(access.run * access.size, vector_bytes);
    return access;
  }

  auto [inner, outer] =
      schedule.row_major ? std::pair(positions, rows) : std::pair(rows, positions);
  if (inner.count == 1) std::swap(inner, outer);
  std::int64_t distances = where.alignment | pack_distances(task.layout, where, rows, positions);
  if (inner.count == 1 || (inner.stride == access.size && inner.is_regular)) {
    access.run = inner.count;
  } else {
    distances |= inner.stride;
  }
  if (access.run == inner.count && outer.stride == std::int64_t{inner.count} * access.size &&
      outer.is_regular) {
    access.run *= outer.count;
  } else if (outer.count > 1) {
    distances |= outer.stride;
  }
  access.runs = inner.count * outer.count / access.run;
  access.alignment = alignment_of(distances);
  return access;
}

}  // namespace treefold::gpu
