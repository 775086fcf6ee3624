// What attention does to one query's row between its matrix products, compiled once for each
// instruction set. Rows hold the accumulator type, and have room up to a whole `packet`.
//
// A hidden pair's terms must be 0 even where a key or value is NaN. So the kernels give it a weight
// of -0, which no visible pair has, and `Multiplier::add_visible` leaves such terms out.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/kernels.hpp"
#include "backend/cpu/range.hpp"

namespace treefold::cpu::attention {

/// The keys from a query's first visible one to its last.
struct KeySpan {
  std::int64_t first = 0;
  std::int64_t end = 0;
  bool has_holes = false;  ///< Whether some key between them is hidden.
  bool has_bias = false;   ///< Whether the mask adds something other than 0 to a visible score.

  bool empty() const { return end <= first; }
};

/// One query against some keys.
struct ScoreRow {
  std::byte* products;    ///< Of the query with each key. Kernels write weights over them.
  std::int64_t count;     ///< Of the keys.
  Range visible;          ///< Keys outside it are hidden.
  const std::byte* bias;  ///< What `to_bias` made of the mask. Null if it would all be 0.
  double factor;          ///< From a product to a score.
  DType narrowed_to;
};

/// What the forward pass has summed for one query.
struct QuerySums {
  static constexpr std::int64_t state_bytes = 128;

  std::byte* state;    ///< The maxima and divisors.
  std::byte* segment;  ///< The weighted values of the segment at hand.
  std::byte* total;    ///< Those of the segments before it.
  std::int64_t columns;
};

/// What the backward passes know of one query.
struct QueryStatistics {
  double log_sum;
  double delta;
};

struct RowKernels {
  // These take the entries of a mask of this type, as bools or else in the accumulator type.

  /// The bias is -inf where an entry hides its key.
  void (*to_bias)(std::byte* bias, const std::byte* entries, std::int64_t count, DType mask);
  /// Extends a span over further keys.
  void (*extend)(KeySpan& span, const std::byte* entries, Range keys, DType mask);

  void (*start)(const QuerySums& sums);
  /// Takes in a block: rescales the segment, adds to its divisor, and leaves the narrowed weights.
  void (*weigh)(const ScoreRow& row, const QuerySums& sums);
  /// Joins the segment to the total, and starts another.
  void (*join)(const QuerySums& sums);
  /// Writes one element at `log_sum`, and returns the factor from the total to the result.
  double (*conclude)(const QuerySums& sums, std::byte* log_sum);

  QueryStatistics (*statistics)(const std::byte* gradient, const std::byte* result,
                                std::int64_t count, const std::byte* log_sum);
  /// Leaves the narrowed weights, and turns the gradients of the weights into those of the scores.
  void (*differentiate)(const ScoreRow& row, std::byte* gradients, QueryStatistics statistics);

  /// Multiplies a row and rounds it to `type`. A zero becomes +0, and a NaN canonical.
  void (*finish)(std::byte* row, std::int64_t count, double factor, DType type);

  /// It reads no further than `count`.
  bool (*are_finite)(const std::byte* elements, std::int64_t count);
};

/// For inputs of `type`.
RowKernels row_kernels(const InstructionSet& isa, DType type);

}  // namespace treefold::cpu::attention
