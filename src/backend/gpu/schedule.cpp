#include "backend/gpu/schedule.hpp"

#include <fmt/core.h>

namespace treefold::gpu {

std::string to_string(const Schedule& s) {
  constexpr std::array names{"rows",    "short-rows",     "staged-rows",
                             "columns", "narrow-columns", "transposed"};
  return fmt::format(
      "{} pack={}x{} loads={} lanes={} steps={} workers={} teams={} cluster={} pieces={}",
      names[static_cast<int>(s.shape)], s.width, s.depth, s.loads, s.lanes, s.steps, s.workers,
      s.teams, s.cluster, s.pieces);
}

}  // namespace treefold::gpu
