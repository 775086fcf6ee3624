#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backend/backend.hpp"
#include "treefold/plan.hpp"

namespace treefold::runtime {

/// The options of a call that choose how it runs, and never what it gives.
struct Placement {
  Device device{};
  Stream stream{};
  std::optional<ReduceStrategy> strategy{};
  int threads = 0;
  std::optional<TuneMode> tune{};
  std::string_view op = "fused";  ///< What the task's tuning is listed as.
};

/// A task that is scheduled and compiled. Copies share the executable.
class PreparedTask {
 public:
  PreparedTask(const plan::Task& task, const Placement& placement);
  PreparedTask(const plan::TopKTask& task, const Placement& placement);

  /// With this tactic, whatever is stored or forced.
  PreparedTask(const plan::Task& task, Device device, const backend::Tactic& tactic);

  Device device() const { return device_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// Whether a later preparation might choose better: tuning was wanted, but a capture forbade it.
  bool is_provisional() const { return provisional_; }

  /// Launches only. `operands` are the `data` of views like those that the task was made with.
  void run(std::span<void* const> operands, void* workspace, Stream stream) const;

  /// The same, with a workspace from the device's allocator.
  void run(std::span<void* const> operands, Stream stream) const;

  Explanation explain() const;

 private:
  static PreparedTask choose(const plan::Task& task, const Placement& placement);

  Device device_;
  std::shared_ptr<const plan::Layout> layout_;
  std::shared_ptr<const backend::Executable> executable_;  ///< Null if there is nothing to write.
  std::size_t workspace_bytes_ = 0;
  std::string origin_ = "default";
  bool provisional_ = false;
};

/// Makes, prepares and runs a task once. All operands are on `placement.device`.
void run_graph(const plan::Graph& graph, const Dims& shape, AxisSet reduced,
               std::span<const TensorView> operands, const Placement& placement,
               std::optional<plan::Window> window = {});

/// Makes every thread forget its remembered plans, after a change to what they were chosen from.
void forget_plans();

}  // namespace treefold::runtime
