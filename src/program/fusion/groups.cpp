// Statements are placed from the last to the first, so a statement's readers have their groups
// before it does. Groups are numbered as they are opened, and run in the opposite order. A
// statement must run before its readers, so it may join only a group whose number is at least as
// high as theirs. Thus no cycle can form.
//
// Each statement tries, in turn:
//
// 1. the group of the reader that runs first, which may spare storing its result;
// 2. the latest group that reads the same memory in the same way, which spares a pass;
// 3. a new group.
#include "program/fusion/groups.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "graph/graph.hpp"
#include "program/fusion/candidates.hpp"

namespace treefold::program {
namespace {

/// What the statements placed so far ask of a value.
struct Demand {
  int group = -1;                    ///< Of the reader that runs first; -1 if it has none yet.
  AxisSet axis_map;                  ///< With which that group reads it.
  int rounds = 0;                    ///< The passes left in that group once it needs the value.
  bool has_one_axis_map = true;      ///< That group reads it in no other way.
  bool is_needed_elsewhere = false;  ///< It is an output, or later groups read it too.
};

struct GrowingGroup {
  FusionGroup group;
  int chip = every_chip;
  bool accepts_more = false;
  Cost cost;
};

class Fuser {
 public:
  Fuser(const Module& module, bool fuse)
      : module_(module),
        fuse_(fuse),
        candidates_(find_candidates(module)),
        demands_(module.values.size()) {
    for (const ValueId output : module.outputs) demands_[output].is_needed_elsewhere = true;
  }

  std::vector<FusionGroup> run() {
    const std::vector<bool> live = live_statements(module_);
    for (int index = static_cast<int>(live.size()) - 1; index >= 0; --index) {
      if (live[index] && !is_declaration(module_.statements[index].opcode())) place(index);
    }
    std::vector<FusionGroup> groups;
    groups.reserve(growing_.size());
    for (auto growing = growing_.rbegin(); growing != growing_.rend(); ++growing) {
      FusionGroup& group = groups.emplace_back(std::move(growing->group));
      std::ranges::sort(group.members, {}, &Member::statement);
      std::ranges::sort(group.loads, {}, &TensorUse::value);
      std::ranges::sort(group.stores, {}, &TensorUse::value);
    }
    return groups;
  }

 private:
  void place(int index) {
    const Statement& statement = module_.statements[index];
    const FusionCandidate& candidate = candidates_.of_statement[index];
    if (candidate.space < 0) return open_standalone(index);

    const Demand& first = demands_[std::ranges::max(
        statement.results, {}, [&](ValueId result) { return demands_[result].group; })];
    // A live statement that nobody asks for is a cast that each of its readers repeats for
    // itself. See `repeatable_cast`.
    if (first.group < 0 && !first.is_needed_elsewhere && statement.opcode() == Opcode::Cast) return;
    const bool may_fuse = fuse_ && !statement.is_fold;
    if (may_fuse && first.group >= 0 && try_join(index, first.group, first.axis_map)) return;
    if (statement.opcode() == Opcode::Reshape) return open_standalone(index);

    const IterationSpace& space = candidates_.spaces[candidate.space];
    const bool is_storable =
        candidate.axis_map == space.everywhere() || candidate.axis_map == space.rows();
    if (!is_storable) return open(index, {module_.shape_of(statement.results[0])}, {}, may_fuse);
    const std::tuple key{space.family, space.reduced().to_ulong(), statement.chip};
    int& sibling = latest_group_.try_emplace(key, -1).first->second;
    if (may_fuse && sibling > first.group && has_space(growing_[sibling].group, space) &&
        try_join(index, sibling, candidate.axis_map)) {
      return;
    }
    open(index, space, candidate.axis_map, may_fuse);
    sibling = static_cast<int>(growing_.size()) - 1;
  }

  void open(int index, const IterationSpace& space, std::optional<AxisSet> axis_map,
            bool may_grow) {
    growing_.push_back({.group = {.domain = space.domain(), .reduced = space.reduced()},
                        .chip = module_.statements[index].chip,
                        .accepts_more = true});
    const bool joined = try_join(index, static_cast<int>(growing_.size()) - 1,
                                 axis_map.value_or(space.everywhere()));
    ensure(joined, "every statement fits a group of its own");
    growing_.back().accepts_more = may_grow;
  }

  /// Opens a group for a statement that no graph can hold.
  void open_standalone(int index) {
    growing_.push_back({.group = {.is_graph = false, .members = {{index}}}});
    for (const ValueId value : module_.statements[index].reads()) {
      note_read({value}, static_cast<int>(growing_.size()) - 1, 0);
    }
  }

  static bool has_space(const FusionGroup& group, const IterationSpace& space) {
    return group.domain == space.domain() && group.reduced == space.reduced();
  }

  /// Whether the statement can be computed in this group's domain, with its results at `axis_map`.
  bool belongs(int index, const FusionGroup& group, AxisSet axis_map) const {
    const FusionCandidate& candidate = candidates_.of_statement[index];
    const IterationSpace& space = candidates_.spaces[candidate.space];
    const bool is_own_choice = has_space(group, space) && axis_map == candidate.axis_map;
    if (runs_along_rows(module_.statements[index].opcode())) return is_own_choice;
    // A map of another reduction's result stays with that reduction, where it runs once for each
    // row. Here it would run again for each position that the result is broadcast to.
    return is_own_choice || !space.has_rows || axis_map == every_axis(group.domain.size());
  }

  std::vector<TensorUse> operands_of(int index, AxisSet axis_map) const {
    const Statement& statement = module_.statements[index];
    const IterationSpace& space = candidates_.spaces[candidates_.of_statement[index].space];
    std::vector<TensorUse> uses;
    for (const Argument& argument : statement.arguments) {
      const auto* value = std::get_if<ValueId>(&argument.term);
      if (value == nullptr) continue;
      const Dims& shape = module_.shape_of(*value);
      AxisSet own = axis_map;
      if (is_per_result(argument.parameter)) {
        const bool kept = shape == reduced_shape(space.shape, space.axes, true);
        own = operand_axis_map(shape, reduced_shape(space.shape, space.axes, kept), space.rows());
      } else if (statement.opcode() == Opcode::Reduce) {
        own = operand_axis_map(shape, space.shape, space.everywhere());
      } else if (statement.opcode() != Opcode::Reshape) {
        own = operand_axis_map(shape, module_.shape_of(statement.results[0]), axis_map);
      }
      uses.push_back({*value, own});
    }
    return uses;
  }

  /// Widening a tensor that is in memory anyway costs less than storing and loading the result, so
  /// each group that reads such a cast repeats it. This gives the cast's operand.
  std::optional<ValueId> repeatable_cast(ValueId value, const Statement& reader) const {
    const Statement& cast = module_.source_of(value);
    const auto narrow = cast.opcode() == Opcode::Cast ? cast.tensor("x") : std::nullopt;
    if (!narrow || !fuse_ || reader.is_fold || cast.chip != reader.chip) return std::nullopt;
    const NamedValue& source = module_.values[*narrow];
    const bool in_memory = candidates_.of_statement[source.statement].space < 0;
    const bool widens = size_of(source.spec.dtype) <= size_of(module_.values[value].spec.dtype);
    return in_memory && widens ? narrow : std::nullopt;
  }

  void add_member(Member member, int target, int rounds) {
    const Statement& statement = module_.statements[member.statement];
    std::vector<Member>& members = growing_[target].group.members;
    for (const TensorUse& use : member.operands) {
      const auto narrow = repeatable_cast(use.value, statement);
      const TensorUse load{narrow.value_or(use.value), use.axis_map};
      note_read(load, target, rounds);
      const Member cast{module_.values[use.value].statement, use.axis_map, {load}};
      if (narrow && std::ranges::find(members, cast) == members.end()) members.push_back(cast);
    }
    if (std::ranges::find(members, member) == members.end()) members.push_back(std::move(member));
  }

  /// Adds the statement to a group if it belongs there and the group has room.
  bool try_join(int index, int target, AxisSet axis_map) {
    const Statement& statement = module_.statements[index];
    GrowingGroup& growing = growing_[target];
    FusionGroup& group = growing.group;
    if (!growing.accepts_more || growing.chip != statement.chip) return false;
    if (!group.members.empty() && !belongs(index, group, axis_map)) return false;

    std::vector<TensorUse> loads = group.loads;
    std::vector<TensorUse> stores = group.stores;
    int later_rounds = 0;
    for (const ValueId result : statement.results) {
      const Demand& demand = demands_[result];
      if (demand.group == target) {
        if (!demand.has_one_axis_map || demand.axis_map != axis_map) return false;
        std::erase(loads, TensorUse{result, axis_map});
        later_rounds = std::max(later_rounds, demand.rounds);
      }
      if (!demand.is_needed_elsewhere && (demand.group == target || demand.group < 0)) continue;
      const AxisSet everywhere = every_axis(group.domain.size());
      if (axis_map != everywhere && axis_map != (everywhere & ~group.reduced)) return false;
      if (statement.opcode() == Opcode::Reshape) return false;  // A view is cheaper than a copy.
      stores.push_back({result, axis_map});
    }
    std::vector<TensorUse> operands = operands_of(index, axis_map);
    for (const TensorUse& use : operands) {
      const TensorUse load{repeatable_cast(use.value, statement).value_or(use.value), use.axis_map};
      if (std::ranges::find(loads, load) == loads.end()) loads.push_back(load);
    }

    const Cost& own = candidates_.of_statement[index].cost;
    const Cost cost{growing.cost.nodes + own.nodes, growing.cost.folds + own.folds};
    const int rounds = later_rounds + own.rounds;
    if (loads.size() + stores.size() > graph::max_operands || cost.nodes > max_fused_nodes ||
        cost.folds > max_fused_folds || rounds > max_fused_rounds) {
      return false;
    }
    add_member({index, axis_map, std::move(operands)}, target, rounds);
    group.loads = std::move(loads);
    group.stores = std::move(stores);
    growing.cost = cost;
    return true;
  }

  /// Updates a value's demand for one more reader.
  void note_read(const TensorUse& use, int group, int rounds) {
    Demand& demand = demands_[use.value];
    if (group > demand.group) {
      demand = {group, use.axis_map, rounds, true, demand.is_needed_elsewhere || demand.group >= 0};
    } else if (group == demand.group) {
      demand.has_one_axis_map &= demand.axis_map == use.axis_map;
      demand.rounds = std::max(demand.rounds, rounds);
    } else {
      demand.is_needed_elsewhere = true;
    }
  }

  const Module& module_;
  bool fuse_;
  FusionCandidates candidates_;
  std::vector<Demand> demands_;
  std::vector<GrowingGroup> growing_;
  /// The newest group for a family, a set of reduced axes and a chip.
  std::map<std::tuple<ValueId, unsigned long, int>, int> latest_group_;
};

}  // namespace

std::vector<FusionGroup> find_groups(const Module& module, bool fuse) {
  return Fuser(module, fuse).run();
}

}  // namespace treefold::program
