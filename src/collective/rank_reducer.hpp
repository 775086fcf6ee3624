// Combines one dense block from each rank, element by element, with the engine's own kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/prepared_task.hpp"
#include "treefold/group.hpp"

namespace treefold::collective {

/// Everything that decides the bits of a result, except the order of the ranks.
struct Arithmetic {
  Reduction op = Reduction::Sum;
  FoldOrder order = FoldOrder::Tree;
  DType type = DType::Float32;
  DType accumulator = DType::Float32;
  bool divides_first = false;  ///< For a mean whose sum would overflow every integer type.

  /// For a mean or product of floats that must be right although it overflows or underflows on the
  /// way. The orders and accumulators that mimic other libraries overflow as those do.
  bool keeps_range = false;
};

/// Throws, with `caller` before the cause, if ranks cannot combine this type in this way.
Arithmetic arithmetic_for(std::string_view caller, DType type, const CollectiveOptions& options);

/// Builds and runs the kernels of one rank, which the thread's cache of plans keeps.
class RankReducer {
 public:
  explicit RankReducer(Device device) : device_(device) {}

  /// `terms` points to one block of `count` elements per rank. The pointers are overwritten, but
  /// not the blocks. `out` must overlap none of the blocks.
  void reduce(const Arithmetic& arithmetic, std::span<void*> terms, void* out, std::int64_t count,
              Stream stream);

 private:
  /// What a pass computes. The sum of 64-bit integers may not fit any type, so their mean divides
  /// each term by the number of ranks first, sums the `Quotients` and the `Remainders` apart, and
  /// then `Join`s the two sums. Everything else folds the `Whole` terms.
  enum class Quantity : std::uint8_t { Whole, Quotients, Remainders, Join };

  /// One kernel. A group with more ranks than a kernel has operands takes several.
  struct Pass {
    std::int64_t count;
    Arithmetic arithmetic;
    int ranks;
    Quantity quantity = Quantity::Whole;
    bool is_last = false;
    int folded_terms = 0;  ///< How many terms, from the first, are results of earlier passes.
    int terms = 0;
    int alignment = 0;
  };

  void reduce_stacked(const Arithmetic& arithmetic, std::span<void* const> terms, void* out,
                      std::int64_t count, Stream stream) const;
  void run_passes(Pass pass, std::span<void*> terms, void* out, Stream stream);
  static graph::Graph graph_of(const Pass& pass);
  void run(Pass pass, std::span<void* const> terms, void* out, Stream stream);
  std::shared_ptr<runtime::PreparedTask> prepare(const Pass& pass, Stream stream) const;

  Device device_;
};

}  // namespace treefold::collective
