// The task of `exact=True`. Its sums take their terms in any order, so no tree binds it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/layout.hpp"
#include "numerics/exact.hpp"

namespace treefold::graph {

/// What is summed, and what becomes of each sum.
struct ExactSumSpec {
  DType type = DType::Float64;  ///< Of the terms.
  bool has_mask = false;
  bool has_factor = false;  ///< The terms are products.
  bool skips_nan = false;
  /// The one input holds the states of such sums, at most `max_states` in a row, and not terms.
  bool reads_states = false;
  std::optional<DType> result{};  ///< Nothing to write states.
  bool divides = false;           ///< The result is the mean.

  static constexpr std::int64_t max_states = (std::int64_t{1} << 31) - 1;

  numerics::ExactFormat format() const { return numerics::exact_format(type, has_factor); }
  numerics::ExactTarget target() const;

  /// Whether the result is an integer sum, which wraps.
  bool wraps() const { return !is_float(type) && !divides && result && !is_float(*result); }

  /// The bytes that are written for each row.
  std::int64_t output_bytes() const { return result ? size_of(*result) : format().state_bytes(); }

  /// The types of the input, the mask and the factor if there are any, and the output. A state is
  /// dense, and an operand names it by its first word.
  std::vector<DType> operand_types() const;
};

struct ExactSumTask {
  ExactSumSpec spec;
  Layout layout;  ///< Unlike that of other tasks, its `length` may be 0.

  /// The most pieces that each row may be cut into, so that their states take at most a megabyte
  /// and a fiftieth of the input.
  std::int64_t most_pieces() const;

  TaskInfo info() const;
  ExactSumTask with_operands(const Dims& shape, AxisSet reduced,
                             std::span<const TensorView> operands) const;
};

/// The inputs must broadcast to `shape`, and the output to it with a length of 1 along `reduced`.
ExactSumTask make_exact_sum_task(const ExactSumSpec& spec, const Dims& shape, AxisSet reduced,
                                 std::span<const TensorView> operands);

}  // namespace treefold::graph
