#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "treefold/plan.hpp"

namespace treefold::runtime {

/// The options of a call that choose how it runs, and never what it gives.
struct ExecutionOptions {
  Device device{};
  Stream stream{};
  std::optional<ReduceStrategy> strategy{};
  int threads = 0;
  std::optional<TuneMode> tune{};
  std::string_view op = "fused";  ///< The op's name in the key of a tuning.
};

/// Takes them from a `ReduceOptions` or a `ProgramOptions`. `device` serves if that names none.
template <typename Options>
ExecutionOptions execution_of(const Options& options, Device device) {
  return {options.device.value_or(device), options.stream, options.strategy, options.threads,
          options.tune};
}

/// A task of any kind that is scheduled and compiled. Copies share the executable.
class PreparedTask {
 public:
  /// With the forced strategy, else a tuned schedule, else the heuristic's.
  PreparedTask(const graph::Task& task, const ExecutionOptions& execution);

  /// With this config, whatever is stored or forced.
  PreparedTask(const graph::Task& task, Device device, const backend::TuningConfig& config);

  Device device() const { return device_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// Whether tuning was wanted but impossible, as a CUDA graph was being captured. Such a task is
  /// not cached, so that a later call can tune.
  bool is_provisional() const { return provisional_; }

  /// Launches only. `operands` are the `data` of views like those that the task was made with.
  void run(std::span<void* const> operands, void* workspace, Stream stream) const;

  /// The same, with a workspace from the device's allocator.
  void run(std::span<void* const> operands, Stream stream) const;

  Explanation explain() const;

 private:
  struct Alignment {
    std::int64_t offset;
    int bytes;
  };

  PreparedTask(const graph::TaskInfo& info, Device device);
  void compile(const graph::Task& task, const backend::TuningConfig& config);
  void compile_tuned(const graph::Task& task, const ExecutionOptions& execution, TuneMode mode);
  void check_alignment(std::span<void* const> operands) const;

  Device device_;
  std::string_view layout_class_;
  std::string layout_;
  std::vector<Alignment> alignments_;  ///< Of each operand. Empty if there is nothing to write.
  std::vector<int> dropped_;           ///< See `TaskInfo::dropped`.
  std::shared_ptr<const backend::Executable> executable_;  ///< Null if there is nothing to write.
  std::size_t workspace_bytes_ = 0;
  std::string_view origin_ = "default";
  bool provisional_ = false;
};

/// Makes, prepares and runs a task once. All operands are on `execution.device`.
void run_graph(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, const ExecutionOptions& execution,
               std::optional<graph::Window> window = {});

}  // namespace treefold::runtime
