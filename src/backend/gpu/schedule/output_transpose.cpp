// Handles results that are dense along one kept axis, where the input is dense along another. A
// plane that followed the input alone would write each result to a sector of its own, so it takes a
// 2D `GroupTile` instead.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

/// In columns, each line of a tile costs every load another trip to the cache. Memory's latency
/// hides about one trip for every two bytes of the load, and further ones are weighed against the
/// stores that they save.
int useful_height(const TaskTraits& traits, const Schedule& s, bool per_row) {
  if (s.mapping != Mapping::Columns) return max_lanes;
  const double stores_per_load = s.width / static_cast<double>(per_row ? traits.layout.length : 1);
  return pow2_within({std::max<std::int64_t>(
      {s.width * traits.size / 2, 2,
       std::lround(group_tile_policy.store_weight * std::sqrt(stores_per_load))})});
}

}  // namespace

void tile_for_transposed_output(const TaskTraits& traits, Schedule& s) {
  const graph::Layout& layout = traits.layout;
  const graph::Graph& graph = traits.task.graph;
  const int result = static_cast<int>(graph.inputs().size());
  const bool per_row = graph.operand_scope(result) == graph::Scope::Row;
  if (s.pieces > 1 || (per_row && layout.length * traits.size > group_tile_policy.max_row_bytes))
    return;

  const Dims& strides = layout.operands[result].kept_strides;
  const int axis = graph::densest_axis(strides);
  const int size = size_of(graph.operand_type(result));
  if (axis == layout.kept.size() - 1 || std::abs(strides[axis]) != size) return;

  // A tile is up to a sector of results high, and as wide as fills a plane.
  const int height = even_share(
      layout.kept[axis],
      std::min(size > 2 ? group_tile_policy.max_height : group_tile_policy.max_narrow_height,
               useful_height(traits, s, per_row)));
  const int width = even_share(ceil_div(layout.kept.back(), s.width), max_lanes / s.lanes / height);
  s.tile = {.axis = axis, .width = width, .height = height};
}

}  // namespace treefold::gpu
