// The knobs for `ShortRows` and `StagedRows`: rows so short that one thread takes several of them
// whole, with no shuffle at all. Threads load their packs directly if those are small and aligned.
// Otherwise the block first copies its rows to shared memory in whole vectors.
#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"

namespace treefold::gpu {
namespace {

bool can_be_staged(const TaskTraits& traits, const Schedule& s) {
  const graph::Layout& layout = traits.layout;
  const int bytes = s.width * s.depth * traits.size;
  const bool are_adjacent =
      s.row_major
          ? layout.kept.size() == 1 && traits.row_step == layout.length * traits.size
          : layout.kept.size() == 2 && layout.operands[layout.main].kept_strides[0] == bytes;
  // Threads read the copy a word at a time, so packs of whole sectors would all use the same banks.
  return are_adjacent && traits.is_main_an_input() && bytes % sector_bytes != 0 &&
         bytes <= short_rows_policy.max_staged_bytes &&
         s.width * s.depth <= short_rows_policy.max_pack_elements;
}

}  // namespace

std::optional<Schedule> schedule_short_rows(const TaskTraits& traits) {
  const graph::Layout& layout = traits.layout;
  const bool is_dense =
      layout.kind == graph::LayoutClass::Rows && traits.position_step == traits.size;
  if (!is_dense && !traits.is_interleaved()) return {};
  if (layout.reduced.size() > 1 || layout.length > short_rows_policy.max_pack_elements) return {};
  // With few rows, a thread's long chain of combines would be all that there is to wait for.
  if (traits.is_small && traits.is_heavy && traits.plane > 1 &&
      layout.length > short_rows_policy.max_heavy_length) {
    return {};
  }

  // Loads a few sectors apart are gathered by the cache, but stores are not.
  const bool emits = traits.task.graph.has_element_output();
  const bool is_compact = layout.length * traits.size <= vector_bytes ||
                          layout.length * traits.size == 2 * vector_bytes;
  if (emits && is_dense && traits.plane > 1 && !is_compact) return {};

  Schedule s{.mapping = Mapping::ShortRows,
             .depth = static_cast<int>(layout.length),
             .row_major = is_dense};
  const int row_bytes = s.depth * traits.size;
  const int wanted = traits.config.loads > 0 ? traits.config.loads * vector_bytes
                                             : short_rows_policy.max_direct_bytes / (emits ? 2 : 1);
  s.width = is_dense ? pow2_within({wanted / row_bytes, layout.kept.back(), traits.max_stored})
                     : static_cast<int>(layout.kept.back());
  s.groups_per_block = traits.block_threads(short_rows_policy.threads);
  const int bytes = s.width * row_bytes;
  const bool is_direct = bytes <= short_rows_policy.max_direct_bytes;
  if (is_direct && bytes % 8 == 0 && access_of(traits.task, layout.main, s).alignment >= 8) {
    return s;
  }

  if (!can_be_staged(traits, s) || (emits && !is_direct)) {
    return is_direct ? std::optional(s) : std::nullopt;
  }
  s.mapping = Mapping::StagedRows;
  s.groups_per_block = traits.block_threads(
      bytes > short_rows_policy.large_pack_bytes ? short_rows_policy.large_pack_threads
      : bytes < vector_bytes                     ? short_rows_policy.threads
                                                 : short_rows_policy.staged_threads);
  traits.trim_groups(s);
  return s;
}

}  // namespace treefold::gpu
