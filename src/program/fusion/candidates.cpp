#include "program/fusion/candidates.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "graph/rare_rows.hpp"
#include "ops/call.hpp"
#include "program/checks.hpp"

namespace treefold::program {
namespace {

/// Estimates of the nodes that a map adds to a graph: its operations, and the casts around them if
/// its type is narrow.
constexpr int nodes_per_map = 4;
constexpr int nodes_per_composed_map = 16;

bool broadcasts_to(const Dims& shape, const Dims& target) {
  const auto fits = [](std::int64_t length, std::int64_t to) {
    return length == 1 || length == to;
  };
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(), fits);
}

class CandidateFinder {
 public:
  explicit CandidateFinder(const Module& module) : module_(module), parents_(module.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  FusionCandidates run() {
    for (const Statement& statement : module_.statements) {
      FusionCandidate candidate;
      if (statement.opcode() == Opcode::Reduce &&
          ops::is_decomposed(statement.function->reduction) &&
          !reduce_options(module_, statement).exact) {
        candidate = of_reduction(statement);
      } else if (statement.opcode() == Opcode::Positions) {
        candidate = of_positions(statement);
      } else if (is_map(statement.opcode()) || is_trivial_reshape(module_, statement)) {
        candidate = of_map(statement);
      }
      found_.of_statement.push_back(candidate);
    }
    for (IterationSpace& space : found_.spaces) space.family = root_of(space.family);
    return std::move(found_);
  }

 private:
  const FusionCandidate& candidate_of(ValueId value) const {
    return found_.of_statement[module_.values[value].statement];
  }

  ValueId root_of(ValueId value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }

  /// Puts the statement's tensors that fill `shape` in one family, and returns one of them.
  ValueId join_families(const Statement& statement, const Dims& shape) {
    std::optional<ValueId> first;
    for (const auto& values : {statement.reads(), statement.results}) {
      for (const ValueId value : values) {
        if (squeezed(module_.shape_of(value)) != squeezed(shape)) continue;
        if (!first) first = value;
        parents_[root_of(value)] = root_of(*first);
      }
    }
    return first.value_or(statement.results.front());
  }

  int add_space(const Statement& statement, const Dims& shape, AxisSet axes) {
    found_.spaces.push_back(
        {shape, axes, join_families(statement, shape), runs_along_rows(statement.opcode())});
    return static_cast<int>(found_.spaces.size()) - 1;
  }

  FusionCandidate of_reduction(const Statement& statement) {
    const Reduction op = statement.function->reduction;
    const ops::Call call =
        ops::check_call(op, stand_in(module_.values[*statement.tensor("x")].spec),
                        reduce_options(module_, statement));
    const int index = add_space(statement, call.shape, call.reduced);
    const IterationSpace& space = found_.spaces[index];
    // Only the usual graph counts, as the rest runs apart and seldom; see graph/rare_rows.hpp.
    const graph::Graph usual = graph::usual_graph(call.graph).value_or(call.graph);
    return {index,
            ops::keeps_shape(op) ? space.everywhere() : space.rows(),
            {usual.size(), static_cast<int>(usual.folds().size()), usual.rounds()}};
  }

  FusionCandidate of_positions(const Statement& statement) {
    const Dims& shape = module_.shape_of(statement.results.front());
    const int index = add_space(statement, shape, every_axis(shape.size()));
    return {index, found_.spaces[index].everywhere(), {.nodes = 1}};
  }

  /// The axis map of a map's result in the space of one of its operands, if it has one.
  std::optional<AxisSet> axis_map_beside(ValueId operand, const Dims& result) const {
    const FusionCandidate& candidate = candidate_of(operand);
    const IterationSpace& space = found_.spaces[candidate.space];
    const Dims& shape = module_.shape_of(operand);
    if (squeezed(shape) == squeezed(result)) return candidate.axis_map;
    AxisSet axis_map = space.everywhere();
    if (squeezed(result) != space.domain()) {
      if (!broadcasts_to(result, space.shape)) return std::nullopt;
      axis_map = operand_axis_map(result, space.shape, axis_map);
    }
    if (operand_axis_map(shape, result, axis_map) != candidate.axis_map) return std::nullopt;
    return axis_map;
  }

  FusionCandidate of_map(const Statement& statement) {
    const Dims& shape = module_.shape_of(statement.results.front());
    FusionCandidate candidate{
        .cost = {statement.function->is_composed ? nodes_per_composed_map : nodes_per_map}};
    for (const ValueId operand : statement.reads()) {
      const int space = candidate_of(operand).space;
      if (space <= candidate.space || !found_.spaces[space].has_rows) continue;
      if (const auto axis_map = axis_map_beside(operand, shape)) {
        candidate.space = space;
        candidate.axis_map = *axis_map;
      }
    }
    if (candidate.space < 0) {
      candidate.space = add_space(statement, shape, {});
      candidate.axis_map = found_.spaces.back().everywhere();
    } else {
      join_families(statement, shape);
    }
    return candidate;
  }

  const Module& module_;
  std::vector<ValueId> parents_;  ///< A disjoint-set forest of the families.
  FusionCandidates found_;
};

}  // namespace

FusionCandidates find_candidates(const Module& module) { return CandidateFinder(module).run(); }

bool is_trivial_reshape(const Module& module, const Statement& statement) {
  return statement.opcode() == Opcode::Reshape &&
         squeezed(module.shape_of(*statement.tensor("x"))) ==
             squeezed(module.shape_of(statement.results[0]));
}

}  // namespace treefold::program
