#include "plan/habitat.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "ir/checker.hpp"
#include "plan/call.hpp"
#include "plan/recipes.hpp"

namespace treefold::plan {
namespace {

using ir::Statement;
using ir::ValueId;
using ir::Verb;

/// An operation, and the casts around it if its type is narrow.
constexpr int nodes_per_map = 4;
constexpr int nodes_per_gelu = 16;

bool broadcasts_to(const Dims& shape, const Dims& target) {
  const auto fits = [](std::int64_t length, std::int64_t to) {
    return length == 1 || length == to;
  };
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(), fits);
}

class Survey {
 public:
  explicit Survey(const ir::Listing& listing) : listing_(listing), parents_(listing.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  Habitats run() {
    for (const Statement& statement : listing_.statements) {
      Habitat habitat;
      if (statement.verb() == Verb::Reduce && statement.function->reduction != Reduction::TopK) {
        habitat = of_reduction(statement);
      } else if (is_map(statement.verb()) || is_trivial_reshape(listing_, statement)) {
        habitat = of_map(statement);
      }
      found_.of_statement.push_back(habitat);
    }
    for (Space& space : found_.spaces) space.family = root_of(space.family);
    return std::move(found_);
  }

 private:
  const Habitat& habitat_of(ValueId value) const {
    return found_.of_statement[listing_.values[value].statement];
  }

  ValueId root_of(ValueId value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }

  /// Puts the statement's tensors that fill `shape` in one family, and returns one of them.
  ValueId relate(const Statement& statement, const Dims& shape) {
    std::optional<ValueId> first;
    for (const auto& values : {statement.reads(), statement.results}) {
      for (const ValueId value : values) {
        if (squeezed(listing_.shape_of(value)) != squeezed(shape)) continue;
        if (!first) first = value;
        parents_[root_of(value)] = root_of(*first);
      }
    }
    return first.value_or(statement.results.front());
  }

  int add_space(const Statement& statement, const Dims& shape, AxisSet axes) {
    found_.spaces.push_back(
        {shape, axes, relate(statement, shape), statement.verb() == Verb::Reduce});
    return static_cast<int>(found_.spaces.size()) - 1;
  }

  Habitat of_reduction(const Statement& statement) {
    const Reduction op = statement.function->reduction;
    const Call call = check_call(op, ir::stand_in(listing_.values[*statement.tensor("x")].spec),
                                 ir::reduce_options(listing_, statement));
    const int index = add_space(statement, call.shape, call.reduced);
    const Space& space = found_.spaces[index];
    return {index,
            keeps_shape(op) ? space.everywhere() : space.rows(),
            {call.graph.size(), static_cast<int>(call.graph.folds().size()), call.graph.rounds()}};
  }

  /// The footprint of a map's result in the space of one of its operands, if it has one.
  std::optional<AxisSet> footprint_beside(ValueId operand, const Dims& result) const {
    const Habitat& habitat = habitat_of(operand);
    const Space& space = found_.spaces[habitat.space];
    const Dims& shape = listing_.shape_of(operand);
    if (squeezed(shape) == squeezed(result)) return habitat.footprint;
    AxisSet footprint = space.everywhere();
    if (squeezed(result) != space.domain()) {
      if (!broadcasts_to(result, space.shape)) return std::nullopt;
      footprint = operand_footprint(result, space.shape, footprint);
    }
    if (operand_footprint(shape, result, footprint) != habitat.footprint) return std::nullopt;
    return footprint;
  }

  Habitat of_map(const Statement& statement) {
    const Dims& shape = listing_.shape_of(statement.results.front());
    Habitat habitat{.cost = {statement.verb() == Verb::GeluTanh ? nodes_per_gelu : nodes_per_map}};
    for (const ValueId operand : statement.reads()) {
      const int space = habitat_of(operand).space;
      if (space <= habitat.space || !found_.spaces[space].has_folds) continue;
      if (const auto footprint = footprint_beside(operand, shape)) {
        habitat.space = space;
        habitat.footprint = *footprint;
      }
    }
    if (habitat.space < 0) {
      habitat.space = add_space(statement, shape, {});
      habitat.footprint = found_.spaces.back().everywhere();
    } else {
      relate(statement, shape);
    }
    return habitat;
  }

  const ir::Listing& listing_;
  std::vector<ValueId> parents_;  ///< A disjoint-set forest of the families.
  Habitats found_;
};

}  // namespace

Habitats find_habitats(const ir::Listing& listing) { return Survey(listing).run(); }

bool is_trivial_reshape(const ir::Listing& listing, const Statement& statement) {
  return statement.verb() == Verb::Reshape && squeezed(listing.shape_of(*statement.tensor("x"))) ==
                                                  squeezed(listing.shape_of(statement.results[0]));
}

}  // namespace treefold::plan
