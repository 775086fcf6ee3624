// One pass from the last statement to the first. A group that is opened later runs earlier, so a
// statement may join any group that is not older than those of its readers, and no cycle can
// form. It tries its first reader's group, then the last one to read the same memory, then a new
// one.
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
  int group = -1;  ///< The first of its readers to run.
  AxisSet axis_map;
  int rounds = 0;            ///< The passes that this group makes after it needs the value.
  bool in_one_way = true;    ///< This group reads it with one axis map.
  bool from_others = false;  ///< It is an output, or later groups read it too.
};

struct Draft {
  FusionGroup group;
  int chip = every_chip;
  bool is_open = false;
  Cost cost;
};

class Fuser {
 public:
  Fuser(const Module& module, bool fuse)
      : module_(module),
        fuse_(fuse),
        candidates_(find_candidates(module)),
        demands_(module.values.size()) {
    for (const ValueId output : module.outputs) demands_[output].from_others = true;
  }

  std::vector<FusionGroup> run() {
    const std::vector<bool> live = live_statements(module_);
    for (int index = static_cast<int>(live.size()) - 1; index >= 0; --index) {
      if (live[index] && !is_declaration(module_.statements[index].opcode())) place(index);
    }
    std::vector<FusionGroup> groups;
    groups.reserve(drafts_.size());
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
      FusionGroup& group = groups.emplace_back(std::move(draft->group));
      std::ranges::sort(group.members, {}, &Member::statement);
      std::ranges::sort(group.loads, {}, &Port::value);
      std::ranges::sort(group.stores, {}, &Port::value);
    }
    return groups;
  }

 private:
  void place(int index) {
    const Statement& statement = module_.statements[index];
    const FusionCandidate& candidate = candidates_.of_statement[index];
    if (candidate.space < 0) return open_opaque(index);

    const Demand& first = demands_[std::ranges::max(
        statement.results, {}, [&](ValueId result) { return demands_[result].group; })];
    // Only a cast that all of its readers repeat can be live and yet not in demand.
    if (first.group < 0 && !first.from_others && statement.opcode() == Opcode::Cast) return;
    const bool may_fuse = fuse_ && !statement.is_fold;
    if (may_fuse && first.group >= 0 && try_join(index, first.group, first.axis_map)) return;
    if (statement.opcode() == Opcode::Reshape) return open_opaque(index);

    const Space& space = candidates_.spaces[candidate.space];
    const bool is_storable =
        candidate.axis_map == space.everywhere() || candidate.axis_map == space.rows();
    if (!is_storable) return open(index, {module_.shape_of(statement.results[0])}, {}, may_fuse);
    const std::tuple key{space.family, space.reduced().to_ulong(), statement.chip};
    int& sibling = last_reader_.try_emplace(key, -1).first->second;
    if (may_fuse && sibling > first.group && has_space(drafts_[sibling].group, space) &&
        try_join(index, sibling, candidate.axis_map)) {
      return;
    }
    open(index, space, candidate.axis_map, may_fuse);
    sibling = static_cast<int>(drafts_.size()) - 1;
  }

  void open(int index, const Space& space, std::optional<AxisSet> axis_map, bool may_grow) {
    drafts_.push_back({.group = {.domain = space.domain(), .reduced = space.reduced()},
                       .chip = module_.statements[index].chip,
                       .is_open = true});
    const bool joined = try_join(index, static_cast<int>(drafts_.size()) - 1,
                                 axis_map.value_or(space.everywhere()));
    ensure(joined, "every statement fits a group of its own");
    drafts_.back().is_open = may_grow;
  }

  void open_opaque(int index) {
    drafts_.push_back({.group = {.is_graph = false, .members = {{index}}}});
    for (const ValueId value : module_.statements[index].reads()) {
      note_read({value}, static_cast<int>(drafts_.size()) - 1, 0);
    }
  }

  static bool has_space(const FusionGroup& group, const Space& space) {
    return group.domain == space.domain() && group.reduced == space.reduced();
  }

  bool belongs(int index, const FusionGroup& group, AxisSet axis_map) const {
    const FusionCandidate& candidate = candidates_.of_statement[index];
    const Space& space = candidates_.spaces[candidate.space];
    const bool at_home = has_space(group, space) && axis_map == candidate.axis_map;
    if (module_.statements[index].opcode() == Opcode::Reduce) return at_home;
    // Work on another reduction's result is done once there, not here for each repeat of it.
    return at_home || !space.has_folds || axis_map == every_axis(group.domain.size());
  }

  std::vector<Port> operands_of(int index, AxisSet axis_map) const {
    const Statement& statement = module_.statements[index];
    const Space& space = candidates_.spaces[candidates_.of_statement[index].space];
    std::vector<Port> ports;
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
      ports.push_back({*value, own});
    }
    return ports;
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
    std::vector<Member>& members = drafts_[target].group.members;
    for (const Port& port : member.operands) {
      const auto narrow = repeatable_cast(port.value, statement);
      const Port load{narrow.value_or(port.value), port.axis_map};
      note_read(load, target, rounds);
      const Member cast{module_.values[port.value].statement, port.axis_map, {load}};
      if (narrow && std::ranges::find(members, cast) == members.end()) members.push_back(cast);
    }
    if (std::ranges::find(members, member) == members.end()) members.push_back(std::move(member));
  }

  /// Adds the statement to a group if it belongs there and the group has room.
  bool try_join(int index, int target, AxisSet axis_map) {
    const Statement& statement = module_.statements[index];
    Draft& draft = drafts_[target];
    FusionGroup& group = draft.group;
    if (!draft.is_open || draft.chip != statement.chip) return false;
    if (!group.members.empty() && !belongs(index, group, axis_map)) return false;

    std::vector<Port> loads = group.loads;
    std::vector<Port> stores = group.stores;
    int later_rounds = 0;
    for (const ValueId result : statement.results) {
      const Demand& demand = demands_[result];
      if (demand.group == target) {
        if (!demand.in_one_way || demand.axis_map != axis_map) return false;
        std::erase(loads, Port{result, axis_map});
        later_rounds = std::max(later_rounds, demand.rounds);
      }
      if (!demand.from_others && (demand.group == target || demand.group < 0)) continue;
      const AxisSet everywhere = every_axis(group.domain.size());
      if (axis_map != everywhere && axis_map != (everywhere & ~group.reduced)) return false;
      if (statement.opcode() == Opcode::Reshape) return false;  // A view is cheaper than a copy.
      stores.push_back({result, axis_map});
    }
    std::vector<Port> operands = operands_of(index, axis_map);
    for (const Port& port : operands) {
      const Port load{repeatable_cast(port.value, statement).value_or(port.value), port.axis_map};
      if (std::ranges::find(loads, load) == loads.end()) loads.push_back(load);
    }

    const Cost& own = candidates_.of_statement[index].cost;
    const Cost cost{draft.cost.nodes + own.nodes, draft.cost.folds + own.folds};
    const int rounds = later_rounds + own.rounds;
    if (loads.size() + stores.size() > graph::max_operands || cost.nodes > max_fused_nodes ||
        cost.folds > max_fused_folds || rounds > max_fused_rounds) {
      return false;
    }
    add_member({index, axis_map, std::move(operands)}, target, rounds);
    group.loads = std::move(loads);
    group.stores = std::move(stores);
    draft.cost = cost;
    return true;
  }

  void note_read(const Port& port, int group, int rounds) {
    Demand& demand = demands_[port.value];
    if (group > demand.group) {
      demand = {group, port.axis_map, rounds, true, demand.from_others || demand.group >= 0};
    } else if (group == demand.group) {
      demand.in_one_way &= demand.axis_map == port.axis_map;
      demand.rounds = std::max(demand.rounds, rounds);
    } else {
      demand.from_others = true;
    }
  }

  const Module& module_;
  bool fuse_;
  FusionCandidates candidates_;
  std::vector<Demand> demands_;
  std::vector<Draft> drafts_;
  /// The newest group for a family, a set of reduced axes and a chip.
  std::map<std::tuple<ValueId, unsigned long, int>, int> last_reader_;
};

}  // namespace

std::vector<FusionGroup> find_groups(const Module& module, bool fuse) {
  return Fuser(module, fuse).run();
}

}  // namespace treefold::program
