#include "backend/gpu/attention/attention.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>
#include <utility>

#include "backend/gpu/attention/executable.hpp"
#include "backend/gpu/codegen/prelude.hpp"
#include "backend/gpu/matmul/known_answers.hpp"
#include "core/fail.hpp"
#include "core/once_map.hpp"

namespace treefold::gpu {
namespace attention {
namespace {

using graph::AttentionPass;
using graph::AttentionRole;
using graph::AttentionTask;

constexpr std::array<std::string_view, graph::attention_roles> role_names{
    "q",           "k",  "v",  "the mask", "the result's gradient", "the result",
    "the log-sum", "dq", "dk", "dv",       "the scores' gradient"};

/// Why a 16-bit task cannot run on the tensor cores, or nothing if it can.
std::optional<std::string_view> obstacle_to_tensor_cores(Driver& driver,
                                                         const AttentionTask& task) {
  if (!driver.capabilities().has_wgmma) return "only Hopper's are supported, through CUDA";
  if (task.pass == AttentionPass::MaskBackward) return "their kernels store no scores";
  if (task.keys == 0 || task.queries == 0 || task.group == 0) return "there are no scores";
  for (const AttentionRole role : task.roles()) {
    const Matrices matrices = matrices_of(task, role);
    if (matrices.has_vector_rows && !matrices.packed().suits_copy_engine()) {
      return "a tensor has too many rows for the copy engine";
    }
  }
  if (!matmul::are_tensor_cores_trusted(driver, task.type())) {
    return "they failed their known-answer check";
  }
  return std::nullopt;
}

/// A config's tile 1 keeps each query in one block, and tile 2 stores segments.
std::optional<Method> choose_method(Driver& driver, const AttentionTask& task,
                                    const backend::TuningConfig& config) {
  Method method{.on_tensor_cores = task.is_narrow() && !obstacle_to_tensor_cores(driver, task)};
  if (config.tile == 0) {
    method.stores_segments = should_store_segments(task, method.on_tensor_cores, driver);
  } else if (config.tile == 2 && may_store_segments(task)) {
    method.stores_segments = true;
  } else if (config.tile != 1) {
    return std::nullopt;
  }
  return method;
}

backend::Schedule describe_launches(Driver& driver, const AttentionTask& task, Method method,
                                    const Launches& launches, const backend::TuningConfig& config) {
  const Variant variant = variant_for(task, driver.capabilities());
  const int rows = variant.tile_rows(main_kernel(task, method.on_tensor_cores));
  backend::Schedule schedule{
      .strategy = {.shared = true},
      .description =
          fmt::format("{} tile={}x{}{}", method.on_tensor_cores ? "tensor_cores" : "ordinary", rows,
                      variant.columns, method.stores_segments ? " split" : ""),
      .launches = static_cast<int>(launches.kernels.size())};
  for (const AttentionRole role : launches.copied) {
    schedule.notes.push_back(fmt::format(
        "{} goes through a copy: the kernels need {}", role_names[static_cast<int>(role)],
        matrices_of(task, role).has_vector_rows
            ? "dense, native rows that start and end on 16 bytes"
            : "native, aligned elements, less than 2 GiB apart in a row"));
  }
  if (task.is_narrow() && !method.on_tensor_cores) {
    schedule.notes.push_back(
        fmt::format("the group step runs in ordinary arithmetic, not on tensor cores: {}",
                    obstacle_to_tensor_cores(driver, task).value_or("")));
  }
  if (config.strategy.value_or(schedule.strategy) != schedule.strategy) {
    schedule.notes.emplace_back("the strategy goes unused: attention has tiles");
  }
  return schedule;
}

/// Compiles, all at once, every kernel that this pass can need. No later length then waits for the
/// compiler.
void compile_pass(Driver& driver, AttentionPass pass, const Variant& variant, Method method) {
  static OnceMap<bool> compiled;
  const std::string key = fmt::format("{} {} {} {} {} {}", to_string(driver.info().device),
                                      to_string(pass), to_string(variant.type), variant.columns,
                                      static_cast<int>(variant.mask), method.on_tensor_cores);
  compiled.get(key, [&] {
    std::vector<std::string> sources;
    for (const KernelKind kind : kernels_of(pass, method.on_tensor_cores, variant.has_mask())) {
      sources.push_back(kernel_source(kind, variant));
    }
    compile_all(driver, prelude(driver.info(), driver.capabilities()), sources, kernel_entry);
    return true;
  });
}

}  // namespace
}  // namespace attention

std::optional<backend::Schedule> schedule_task(Driver& driver, const graph::AttentionTask& task,
                                               const backend::TuningConfig& config) {
  const std::optional method = attention::choose_method(driver, task, config);
  if (!method) return std::nullopt;
  return attention::describe_launches(driver, task, *method, plan_launches(task, *method, driver),
                                      config);
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::AttentionTask& task,
                                                  const backend::TuningConfig& config) {
  if (task.type() == DType::Float64 && !driver.info().has_float64) {
    fail(ErrorKind::Unavailable, "{} ({}) has no float64 arithmetic, which this call needs",
         to_string(driver.info().device), driver.info().name);
  }
  const std::optional method = attention::choose_method(driver, task, config);
  if (!method) {
    fail(ErrorKind::InvalidArgument, "attention: tile {} does not suit this call", config.tile);
  }
  const attention::Variant variant = attention::variant_for(task, driver.capabilities());
  attention::compile_pass(driver, task.pass, variant, *method);
  attention::Launches launches = plan_launches(task, *method, driver);
  backend::Schedule schedule =
      attention::describe_launches(driver, task, *method, launches, config);
  return make_executable(driver, variant, std::move(launches), std::move(schedule));
}

}  // namespace treefold::gpu
