// What a `Plan` and a `ProgramPlan` both are: compiled steps, which run in order over the inputs,
// the results and one workspace. A single call has one step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "runtime/prepared_task.hpp"
#include "treefold/allocator.hpp"

namespace treefold {
class Group;
}  // namespace treefold

namespace treefold::runtime {

/// Where a step's operand lies. Buffers are the inputs, then the results, then the workspace.
struct Address {
  int buffer = 0;
  std::int64_t offset = 0;
};

/// A step that the ranks of a group take together.
struct CollectiveStep {
  std::function<void(const Group*)> check;  ///< Called before any step runs.
  std::function<void(std::span<void* const> operands, Stream, Group&)> run;
};

class Steps {
 public:
  /// How strict `run` is about addresses. A GPU's kernels make their own demands besides.
  enum class Alignment : std::uint8_t {
    Any,
    AsPrepared,  ///< Inputs as aligned as at construction, and results to `max_alignment`.
  };

  /// The workspace starts with `intermediate_bytes` for the tensors that pass between steps.
  Steps(Device device, std::span<const TensorView> inputs, std::vector<TensorSpec> results,
        Alignment alignment, std::size_t intermediate_bytes = 0);

  void add(PreparedTask task, std::vector<Address> operands);
  void add(CollectiveStep collective, std::vector<Address> operands);

  /// Adds a task whose operands are all the inputs and results, in their order.
  void add(PreparedTask task);

  Device device() const { return device_; }
  std::span<const TensorSpec> results() const { return results_; }
  const PreparedTask& task(std::size_t step) const;

  /// The tensors between steps, then scratch memory for whichever step needs the most.
  std::size_t workspace_bytes() const { return intermediate_bytes_ + scratch_bytes_; }

  /// Whether any step's preparation is provisional.
  bool is_provisional() const { return provisional_; }

  /// Throws if `run` cannot take these arguments.
  void check(std::span<const void* const> inputs, std::span<void* const> results, void* workspace,
             const Group* group) const;

  /// Checks the arguments, and launches.
  void run(std::span<const void* const> inputs, std::span<void* const> results, void* workspace,
           Stream stream, Group* group) const;

 private:
  struct Step {
    std::variant<PreparedTask, CollectiveStep> work;
    std::vector<Address> operands;
  };

  Device device_;
  std::vector<TensorSpec> results_;
  std::vector<int> alignments_;  ///< Of each input, then each result; 0 if it has no elements.
  std::size_t intermediate_bytes_;
  std::size_t scratch_bytes_ = 0;
  bool provisional_ = false;
  std::vector<Step> steps_;
};

/// Where the results of a run go.
struct Destination {
  Device device;
  const Allocator& allocator;         ///< For memory on `device`.
  std::span<const TensorView> out{};  ///< If given, no result is allocated.
  bool needs_copies = false;          ///< The steps were not prepared for `out`, which gets copies.
};

/// Finds memory for the results and the workspace, runs, and delivers the results.
std::vector<Tensor> allocate_and_run(const Steps& steps, std::span<const void* const> inputs,
                                     const Destination& destination, Stream stream,
                                     Group* group = nullptr);

}  // namespace treefold::runtime
