// Programs: lists of named statements, whose element-wise work is fused into their reductions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treefold/allocator.hpp"
#include "treefold/ir.hpp"
#include "treefold/strategy.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

class Group;

using NamedViews = std::map<std::string, TensorView, std::less<>>;
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

struct NamedSpec {
  std::string name;
  TensorSpec spec;

  friend bool operator==(const NamedSpec&, const NamedSpec&) = default;
};

/// How a program runs. None of it can change a bit.
struct ProgramOptions {
  std::optional<Device> device{};  ///< Runs there; outputs come back to the first input's device.
  bool fuse = true;                ///< False gives each statement a kernel of its own.
  std::optional<ReduceStrategy> strategy{};
  Stream stream{};
  int threads = 0;  ///< The most CPU threads to use; 0 means `num_threads()`.
  std::optional<TuneMode> tune{};
};

/// One step of a program's plan.
struct ProgramKernel {
  /// "map", "reduce", "topk", "matmul", "all_reduce", "fold" for one addition of a collective, or
  /// "copy" where a view will not do.
  std::string kind;
  std::optional<int> chip;              ///< Nothing if it runs on every chip.
  std::vector<std::string> statements;  ///< The names that it computes, stored or not.
  std::vector<std::string> reads;
  std::vector<std::string> writes;
  std::int64_t bytes = 0;  ///< What it must read and write, each byte once.
};

struct ProgramExplanation {
  std::vector<ProgramKernel> kernels;   ///< In the order that they run.
  std::int64_t intermediate_bytes = 0;  ///< The memory for tensors that pass between kernels.
};

/// A program that is scheduled and compiled. It serves any inputs with the strides that it was
/// prepared for, and may run on many threads and streams at once.
class ProgramPlan {
 public:
  struct Impl;
  explicit ProgramPlan(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  Device device() const;

  /// Memory that `run` needs on the device: uninitialised, and aligned to 16 bytes.
  std::size_t workspace_bytes() const;

  /// Launches the kernels. On CUDA it neither allocates nor synchronises, and can be captured in a
  /// graph, unless the program has an `all_reduce`, which needs `group`.
  ///
  /// The pointers are in the order of `Program::inputs` and `Program::outputs`. Each input must be
  /// aligned as well as at `prepare`, up to 16 bytes. Outputs are dense, row-major, aligned to 16,
  /// and overlap nothing.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           void* workspace = nullptr, Stream stream = {}, Group* group = nullptr) const;

 private:
  std::shared_ptr<const Impl> impl_;
};

/// A checked program. It never changes, and copies share it.
class Program {
 public:
  struct Impl;
  explicit Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  static constexpr std::size_t max_text_bytes = std::size_t{32} << 20;

  /// Throws at the first mistake, with a message that starts "line L, column C: ".
  static Program parse(std::string_view text);

  /// In the order of their declarations.
  std::span<const NamedSpec> inputs() const;
  std::span<const NamedSpec> outputs() const;

  /// The type and shape of any name. Throws if there is none.
  const TensorSpec& spec(std::string_view name) const;

  /// Runs every statement on one device, whatever chips they are placed on, and returns the outputs
  /// in new memory. On a GPU the work is queued on `options.stream`.
  NamedTensors run(const NamedViews& inputs, const ProgramOptions& options = {},
                   const Allocator& allocator = {}) const;

  /// Prepares for `options.device`, or else for that of the inputs. It reads no tensor's memory.
  /// Recent plans are remembered, so preparing for the same layouts again is cheap.
  ProgramPlan prepare(const NamedViews& inputs, const ProgramOptions& options = {}) const;

  /// The kernels for dense inputs. They are the same on every device, and this touches none.
  ProgramExplanation explain(bool fuse = true) const;

  /// The reductions and all-reduces that have a serialisable form, in the program's order. A
  /// tensor's id is its place among the program's values, from 1.
  std::vector<ir::Op> ops() const;

  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// The text of a program, which parses to the same program.
std::string to_string(const Program& program);
std::ostream& operator<<(std::ostream& out, const Program& program);

/// A picture of `program.explain(fuse)`, with its chips and collectives, in Graphviz's language.
std::string to_graphviz(const Program& program, bool fuse = true);

}  // namespace treefold
