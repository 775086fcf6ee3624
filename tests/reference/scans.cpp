// Reducing every prefix anew would take too long, so this shares their subtrees. A test holds it to
// that definition on short rows.
#include "reference/scans.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "reference/product.hpp"

namespace treefold::reference {
namespace {

using enum Reduction;

/// Replaces each term by the tree of the terms up to it. A tree's left half is the longest power of
/// two that leaves something for its right half.
template <typename T, typename Combine>
void prefix_trees(std::span<T> terms, Combine combine) {
  if (terms.size() < 2) return;
  const std::size_t half = std::bit_floor(terms.size() - 1);
  prefix_trees(terms.first(half), combine);
  prefix_trees(terms.subspan(half), combine);
  for (T& term : terms.subspan(half)) term = combine(terms[half - 1], term);
}

template <typename T>
std::vector<Number> sums(const Row& row) {
  std::vector<T> terms;
  for (std::size_t i = 0; i < row.x.size(); ++i) {
    terms.push_back(row.counted[i] ? static_cast<T>(row.x[i]) : -T{0});
  }
  prefix_trees(std::span(terms), std::plus<T>());
  std::fill_n(terms.begin(), std::ranges::find(row.counted, true) - row.counted.begin(), T{0});
  return {terms.begin(), terms.end()};
}

template <typename T>
std::vector<Number> products(const Row& row) {
  std::vector<Product<T>> terms;
  for (std::size_t i = 0; i < row.x.size(); ++i) {
    terms.push_back(Product<T>::of(row.counted[i] ? static_cast<T>(row.x[i]) : 1));
  }
  prefix_trees(std::span(terms), std::multiplies<>());
  std::vector<Number> results;
  for (const Product<T>& term : terms) results.push_back(term.value());
  return results;
}

/// Where no order can change a result, each follows from the one before and the next element.
std::vector<Number> running(Reduction op, const Row& row, const ReduceOptions& options) {
  std::vector<Number> results;
  std::array<Number, 2> pair{};
  Row two{.type = row.type, .x = pair, .counted = {false, false}};
  for (std::size_t i = 0; i < row.x.size(); ++i) {
    pair[1] = row.x[i];
    two.counted[1] = row.counted[i];
    pair[0] = results.emplace_back(reduce_row(op, two, options)[0][0]);
    two.counted[0] = two.counted[0] || row.counted[i];
  }
  return results;
}

std::vector<Number> scan_forwards(Reduction op, const Row& row, const ReduceOptions& options) {
  if (is_exact(op, row.type, options)) return running(op, row, options);
  const bool wide = accumulates_in_float64(row.type, options);
  if (op == Sum) return wide ? sums<double>(row) : sums<float>(row);
  return wide ? products<double>(row) : products<float>(row);
}

}  // namespace

Reduction reduction_of(Reduction op) {
  switch (op) {
    case CumSum: return Sum;
    case CumProd: return Prod;
    case CumMax: return Max;
    case CumMin: return Min;
    default: return op;
  }
}

RowResults scan_row(Reduction scan, const Row& row, const ReduceOptions& options) {
  if (!options.reverse) return {scan_forwards(reduction_of(scan), row, options), {}};
  const std::vector<Number> x(row.x.rbegin(), row.x.rend());
  const Row turned{.type = row.type, .x = x, .counted = {row.counted.rbegin(), row.counted.rend()}};
  std::vector<Number> results = scan_forwards(reduction_of(scan), turned, options);
  std::ranges::reverse(results);
  return {results, {}};
}

}  // namespace treefold::reference
