#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "treefold/options.hpp"

namespace treefold {

/// How a plan runs, for people. The wording of the strings may change between releases.
struct Explanation {
  std::string layout_class;  ///< "rows", "columns", "transposed", "elementwise" or "empty".
  std::string layout;        ///< Lengths and strides after merging axes.
  ReduceStrategy strategy;   ///< The strategy that runs.
  std::string schedule;      ///< The schedule's name and knobs.
  std::string origin;        ///< "default", "tuned" or "forced".
  std::vector<std::string> notes;
  int launches = 0;
  std::size_t workspace_bytes = 0;
  std::string source;  ///< The kernel source; on the CPU, the steps of the tile code.
};

/// A call that is checked, scheduled and compiled. It serves any tensors with the types, shapes and
/// strides that it was prepared for, and may run on many threads and streams at once.
class Plan {
 public:
  struct Impl;
  explicit Plan(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  Device device() const;

  /// The results. They are dense and row-major unless the plan was prepared with `out`.
  std::span<const TensorSpec> results() const;

  /// Scratch memory that `run` needs on the device: uninitialised, and aligned to 16 bytes.
  std::size_t workspace_bytes() const;

  /// Launches the kernels. On CUDA it neither allocates nor synchronises, and can be captured
  /// in a graph.
  ///
  /// `inputs` holds the main input, then whichever of `where`, `other`, `ids`, `weight` and `bias`
  /// were given. On a GPU each address must equal the prepared one modulo 16, and results
  /// that were not given then must be aligned to 16. Results must not overlap inputs.
  void run(std::span<const void* const> inputs, std::span<void* const> results,
           void* workspace = nullptr, Stream stream = {}) const;
  void run(std::initializer_list<const void*> inputs, std::initializer_list<void*> results,
           void* workspace = nullptr, Stream stream = {}) const {
    run(std::span(inputs), std::span(results), workspace, stream);
  }

  Explanation explain() const;

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Prepares a call for `options.device`, or else for the device of `x`. It reads no tensor's
/// memory. Recent plans are remembered, so preparing the same call again is cheap.
Plan prepare(Reduction op, const TensorView& x, const ReduceOptions& options = {});

/// Checks a call and gives the types and shapes of its results, without touching a device.
std::vector<TensorSpec> infer_results(Reduction op, const TensorView& x,
                                      const ReduceOptions& options = {});

}  // namespace treefold
