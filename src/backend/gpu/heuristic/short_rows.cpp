// Rows so short that one thread takes several of them whole, with no shuffle at all.
#include "backend/gpu/access.hpp"
#include "backend/gpu/heuristic/situation.hpp"

namespace treefold::gpu {
namespace {

/// Beyond it, neighbouring threads' loads are too far apart for the L1 cache to keep up.
constexpr int max_direct_bytes = 64;
constexpr int max_staged_bytes = 512;
constexpr int max_pack_elements = 128;

bool can_stage(const Situation& at, const Schedule& s) {
  const graph::Layout& layout = at.layout;
  const int bytes = s.width * s.depth * at.size;
  const bool are_adjacent =
      s.row_major
          ? layout.kept.size() == 1 && at.row_step == layout.length * at.size
          : layout.kept.size() == 2 && layout.operands[layout.main].kept_strides[0] == bytes;
  // Threads read the stage a word at a time, so packs of whole sectors would all share banks.
  return are_adjacent && at.is_main_an_input() && bytes % 32 != 0 && bytes <= max_staged_bytes &&
         s.width * s.depth <= max_pack_elements;
}

}  // namespace

std::optional<Schedule> schedule_short_rows(const Situation& at) {
  const graph::Layout& layout = at.layout;
  const bool is_dense = layout.kind == graph::LayoutClass::Rows && at.position_step == at.size;
  if (!is_dense && !at.is_interleaved()) return {};
  if (layout.reduced.size() > 1 || layout.length > max_pack_elements) return {};
  // With few rows, a thread's long chain of combines would be all that there is to wait for.
  if (at.is_small && at.is_heavy && at.plane > 1 && layout.length > 8) return {};

  // Loads a few sectors apart are gathered by the cache, but stores are not.
  const bool emits = at.task.graph.has_element_output();
  const bool is_compact =
      layout.length * at.size <= vector_bytes || layout.length * at.size == 2 * vector_bytes;
  if (emits && is_dense && at.plane > 1 && !is_compact) return {};

  Schedule s{
      .shape = Shape::ShortRows, .depth = static_cast<int>(layout.length), .row_major = is_dense};
  const int row_bytes = s.depth * at.size;
  const int wanted =
      at.config.loads > 0 ? at.config.loads * vector_bytes : max_direct_bytes / (emits ? 2 : 1);
  s.width = is_dense ? pow2_within({wanted / row_bytes, layout.kept.back(), at.max_stored})
                     : static_cast<int>(layout.kept.back());
  s.teams = at.block_threads(256);
  const int bytes = s.width * row_bytes;
  const bool is_direct = bytes <= max_direct_bytes;
  if (is_direct && bytes % 8 == 0 && access_of(at.task, layout.main, s).alignment >= 8) return s;

  if (!can_stage(at, s) || (emits && !is_direct)) {
    return is_direct ? std::optional(s) : std::nullopt;
  }
  s.shape = Shape::StagedRows;
  s.teams = at.block_threads(bytes > 256 ? 64 : bytes < vector_bytes ? 256 : 128);
  at.shed_teams(s);
  return s;
}

}  // namespace treefold::gpu
