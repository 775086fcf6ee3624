#include <array>

#include "core/names.hpp"
#include "treefold/group.hpp"

namespace treefold {
namespace {

constexpr std::array<std::string_view, 2> orders{"tree", "chain"};
constexpr std::array<std::string_view, 3> accumulators{"wide", "own", "float64"};
constexpr std::array<std::string_view, 3> algorithms{"auto", "gather", "exchange"};

}  // namespace

std::string_view to_string(FoldOrder order) { return orders.at(static_cast<std::size_t>(order)); }

std::string_view to_string(Accumulator accumulator) {
  return accumulators.at(static_cast<std::size_t>(accumulator));
}

std::string_view to_string(Algorithm algorithm) {
  return algorithms.at(static_cast<std::size_t>(algorithm));
}

FoldOrder parse_fold_order(std::string_view name) {
  return static_cast<FoldOrder>(find_name("order", name, orders));
}

Algorithm parse_algorithm(std::string_view name) {
  return static_cast<Algorithm>(find_name("algorithm", name, algorithms));
}

}  // namespace treefold
