#include "backend/cpu/topk/topk.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/schedule/traits.hpp"
#include "backend/cpu/topk/methods.hpp"

namespace treefold::cpu {
namespace {

bool is_faster_by_lanes(const graph::TopKTask& task, const backend::TuningConfig& config,
                        const InstructionSet& isa) {
  const double by_lanes = cycles_by_lanes(task, isa);
  if (std::isinf(by_lanes)) return false;
  if (config.strategy) return !config.strategy->use_planes && !config.strategy->shared;
  const double by_filter = cycles_by_filter(task);
  // Only the filter lets threads share a packet of rows.
  const std::int64_t threads =
      std::min<std::int64_t>(useful_threads(config, by_lanes), ceil_div(task.layout.rows, packet));
  return by_lanes / static_cast<double>(threads) < by_filter / useful_threads(config, by_filter);
}

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const graph::TopKTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  return is_faster_by_lanes(task, config, isa) ? top_k_by_lanes(task, config, isa)
                                               : top_k_by_filter(task, config, isa);
}

}  // namespace treefold::cpu
