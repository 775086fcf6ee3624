// The one interface that a device implements. Every method may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/fold_task.hpp"
#include "graph/task.hpp"
#include "treefold/strategy.hpp"

namespace treefold::backend {

/// Departures from the heuristic, which fills in every knob that is left at 0. A config names no
/// length, so one that won on a task can be tried on its neighbours.
struct TuningConfig {
  std::optional<ReduceStrategy> strategy{};
  int threads = 0;        ///< GPU: threads in a block. CPU: threads in the team.
  int loads = 0;          ///< GPU: loads that a thread keeps in flight. CPU: KiB in a tile.
  int lanes = 0;          ///< GPU: neighbouring threads that read one run of memory.
  int oversubscribe = 0;  ///< Pieces of work per compute unit, which sets how rows are split.
  int tile = 0;           ///< GPU: which of a matrix product's tiles, counting from 1.

  friend bool operator==(const TuningConfig&, const TuningConfig&) = default;
};

/// What a config comes to for one task. Equal descriptions mean equal executables.
struct Schedule {
  ReduceStrategy strategy;
  std::string description;         ///< A name and its knobs, on one line.
  std::vector<std::string> notes;  ///< Such as why requested planes go unused.
  int launches = 1;
};

/// A compiled task. It holds no state between runs.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual Schedule schedule() const = 0;
  virtual std::string source() const = 0;
  virtual std::size_t workspace_bytes() const = 0;

  /// `operands` match the task's. No output overlaps another operand. `workspace` is aligned to
  /// `max_alignment` and uninitialised.
  virtual void run(std::span<void* const> operands, void* workspace, Stream stream) const = 0;
};

enum class Direction : std::uint8_t { ToDevice, ToHost, OnDevice };

/// Makes a stream wait for some earlier work of any stream. An empty one has nothing to wait for.
using Fence = std::function<void(Stream)>;

/// A device's memory and queue. Addresses on every device, OpenCL's too, allow pointer arithmetic.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Aligned to at least 64 bytes, and padded to a multiple of `max_alignment`. Taken and freed in
  /// the order of `stream`. Throws `OutOfMemory`.
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) = 0;

  /// For memory that is kept between calls, after each time that `stream` is given work on it. The
  /// allocations will be freed after all such work, and no longer need the stream that they were
  /// taken on. Returns a fence for that work. A device with one queue need do nothing.
  virtual Fence detach(std::span<const std::shared_ptr<void>> /*allocations*/, Stream /*stream*/) {
    return {};
  }

  /// Ordered on `stream`. Host memory is ready to read or reuse on return.
  virtual void copy(void* to, const void* from, std::size_t bytes, Direction direction,
                    Stream stream) = 0;

  virtual void synchronize(Stream stream) = 0;

  /// Whether `stream` is recording a CUDA graph.
  virtual bool is_capturing(Stream stream) = 0;

  /// The seconds that the device spends on what `work` gives to `stream`. It synchronises.
  virtual double time(const std::function<void()>& work, Stream stream) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual Memory& memory() = 0;

  /// The configs worth timing on this device. The list is fixed, and starts with `TuningConfig{}`.
  virtual std::span<const TuningConfig> configs() const = 0;

  /// Changes whenever the kernels or the meaning of a config do.
  virtual std::uint64_t checksum() const = 0;

  /// Nothing if the config cannot run this task. One that sets no more than a valid strategy, and
  /// on the CPU `threads`, always can. It compiles nothing for the task.
  virtual std::optional<Schedule> schedule(const graph::Task& task,
                                           const TuningConfig& config) const = 0;

  /// The config must have a schedule.
  virtual std::unique_ptr<Executable> compile(const graph::Task& task,
                                              const TuningConfig& config) = 0;
};

}  // namespace treefold::backend
