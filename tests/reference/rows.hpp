// The formulas, for the elements of one result.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "reference/elements.hpp"
#include "treefold/options.hpp"

namespace treefold::reference {

/// The canonical order: combine neighbours in pairs, carry an odd last one up, and repeat.
template <typename T, typename Combine>
T tree(std::vector<T> terms, Combine combine) {
  for (std::size_t count = terms.size(); count > 1; count = (count + 1) / 2) {
    for (std::size_t i = 0; i < count; i += 2) {
      terms[i / 2] = i + 1 < count ? combine(terms[i], terms[i + 1]) : terms[i];
    }
  }
  return terms.at(0);
}

/// The spans of tensors that a call lacks are empty.
struct Row {
  DType type;
  std::span<const Number> x;
  std::span<const Number> other;
  std::span<const Number> weight;
  std::span<const Number> bias;
  std::vector<bool> counted;  ///< False where `where` or `skip_nan` skips an element.
  Number id = 0;
};

/// What a row adds to the first and second result, before the rounding to their types.
using RowResults = std::array<std::vector<Number>, 2>;

/// Whether the op works in integers or comparisons, rather than in a float accumulator.
bool is_exact(Reduction op, DType type, const ReduceOptions& options);

bool accumulates_in_float64(DType type, const ReduceOptions& options);

RowResults reduce_row(Reduction op, const Row& row, const ReduceOptions& options);

}  // namespace treefold::reference
