#include "backend/gpu/matmul/matmul.hpp"

#include <fmt/core.h>

#include "backend/gpu/cluster_fallback.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/matmul/choose.hpp"
#include "backend/gpu/matmul/executable.hpp"
#include "backend/gpu/matmul/known_answers.hpp"
#include "backend/gpu/matmul/launches.hpp"
#include "backend/gpu/matmul/source.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/once_map.hpp"

namespace treefold::gpu {
namespace {

using graph::MatmulStep;
using graph::MatmulTask;
using matmul::Policy;
using matmul::Tiling;

/// Why a group step cannot run on the tensor cores, or nothing if it can.
std::optional<std::string_view> tensor_core_obstacle(Driver& driver, const MatmulTask& task) {
  if (!driver.capabilities().has_wgmma) return "only Hopper's are supported, through CUDA";
  if (task.k == 0) return "there are no terms";
  if (task.result.type == DType::Float64) return "their kernel stores no float64";
  if (!matmul::lines_of_a(task).packed().fits_tensor_map() ||
      !matmul::lines_of_b(task).packed().fits_tensor_map()) {
    return "an axis is too long for the copy engine";
  }
  if (!matmul::are_tensor_cores_trusted(driver, task.a.type))
    return "they failed their known-answer check";
  return std::nullopt;
}

const Policy& policy_for(Driver& driver, const MatmulTask& task) {
  if (driver.capabilities().dialect == Dialect::OpenCl) return matmul::opencl_policy;
  if (task.step == MatmulStep::Group) {
    return tensor_core_obstacle(driver, task) ? matmul::group_step_policy
                                              : matmul::tensor_core_policy;
  }
  return task.accumulator == DType::Float32 ? matmul::float32_policy : matmul::wide_sum_policy;
}

backend::Schedule describe(Driver& driver, const MatmulTask& task, const Tiling& tiling,
                           const backend::TuningConfig& config) {
  const bool on_tensor_cores = tiling.tile.uses_tensor_cores();
  backend::Schedule schedule{
      .strategy = {.shared = true},
      .description = fmt::format("{} tile={} splits={} blocks={}",
                                 on_tensor_cores ? "tensor_cores" : "ordinary",
                                 to_string(tiling.tile), tiling.splits, tiling.blocks),
      .launches = tiling.splits > 1 ? 2 : 1};
  const std::array packs = matmul::needs_packing(task, tiling.tile);
  for (std::size_t i = 0; i < packs.size(); ++i) {
    if (!packs[i]) continue;
    ++schedule.launches;
    schedule.notes.push_back(fmt::format(
        "{} is copied first: it needs dense, native rows or columns that start on 16 bytes",
        "ab"[i]));
  }
  if (task.step == MatmulStep::Group && !on_tensor_cores) {
    schedule.notes.push_back(
        fmt::format("the group step runs in ordinary arithmetic, not on tensor cores: {}",
                    tensor_core_obstacle(driver, task).value_or("")));
  }
  if (config.strategy.value_or(schedule.strategy) != schedule.strategy) {
    schedule.notes.emplace_back("the strategy goes unused: matmul has tiles");
  }
  return schedule;
}

void check_float64(const DeviceInfo& device, const MatmulTask& task) {
  const DType bias = task.bias ? task.bias->type : task.accumulator;
  for (const DType type : {task.a.type, task.accumulator, bias, task.result.type}) {
    if (type != DType::Float64 || device.has_float64) continue;
    fail(ErrorKind::Unavailable, "{} ({}) has no float64 arithmetic, which this call needs",
         to_string(device.device), device.name);
  }
}

/// Compiles, all at once, every kernel that the policy can choose for these types and major orders.
/// No later shape then waits for the compiler.
void compile_family(Driver& driver, const MatmulTask& task, const Policy& policy) {
  static OnceMap<bool> compiled;
  const std::string first = matmul::multiply_source(task, policy.tiles[0].tile);
  compiled.get(to_string(driver.info().device) + digest(first), [&] {
    std::vector sources{matmul::pack_source(task)};
    if (policy.splits_k) sources.push_back(matmul::join_source(task));
    for (const matmul::TimedTile& timed : policy.tiles) {
      sources.push_back(matmul::multiply_source(task, timed.tile));
    }
    compile_all(driver, prelude(driver.info(), driver.capabilities()), sources,
                matmul::kernel_entry);
    return true;
  });
}

}  // namespace

std::optional<backend::Schedule> schedule_task(Driver& driver, const MatmulTask& task,
                                               const backend::TuningConfig& config) {
  const std::optional<Tiling> tiling =
      choose_tiling(task, policy_for(driver, task), config, driver.info().compute_units);
  if (!tiling) return std::nullopt;
  return describe(driver, task, *tiling, config);
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const MatmulTask& task,
                                                  const backend::TuningConfig& config) {
  check_float64(driver.info(), task);
  const Policy& policy = policy_for(driver, task);
  const std::optional<Tiling> tiling =
      choose_tiling(task, policy, config, driver.info().compute_units);
  if (!tiling)
    fail(ErrorKind::InvalidArgument, "matmul: tile {} does not suit this product", config.tile);
  compile_family(driver, task, policy);
  auto usual = make_executable(driver, task, *tiling, describe(driver, task, *tiling, config));
  if (tiling->tile.cluster() == 1) return usual;
  return with_cluster_fallback(driver, std::move(usual), [&driver, task, clustered = *tiling] {
    matmul::Tile tile = clustered.tile;
    tile.cluster_m = tile.cluster_n = 1;
    const Tiling plain = make_tiling(task, tile, clustered.splits, driver.info().compute_units);
    return make_executable(driver, task, plain, {});
  });
}

}  // namespace treefold::gpu
