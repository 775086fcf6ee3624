// One pass from the last statement to the first. A cluster that is opened later runs earlier, so a
// statement may join any cluster that is not older than those of its readers, and no cycle can
// form. It tries its first reader's cluster, then the last one to read the same memory, then a new
// one.
#include "plan/fusion.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "plan/graph.hpp"
#include "plan/habitat.hpp"

namespace treefold::plan {
namespace {

using ir::Statement;
using ir::ValueId;
using ir::Verb;

/// What the statements placed so far ask of a value.
struct Demand {
  int cluster = -1;  ///< The first of its readers to run.
  AxisSet footprint;
  int rounds = 0;            ///< The passes that this cluster makes after it needs the value.
  bool in_one_way = true;    ///< This cluster reads it with one footprint.
  bool from_others = false;  ///< It is an output, or later clusters read it too.
};

struct Draft {
  Cluster cluster;
  int chip = ir::every_chip;
  bool is_open = false;
  Cost cost;
};

class Fuser {
 public:
  Fuser(const ir::Listing& listing, bool fuse)
      : listing_(listing),
        fuse_(fuse),
        habitats_(find_habitats(listing)),
        demands_(listing.values.size()) {
    for (const ValueId output : listing.outputs) demands_[output].from_others = true;
  }

  std::vector<Cluster> run() {
    const std::vector<bool> live = live_statements(listing_);
    for (int index = static_cast<int>(live.size()) - 1; index >= 0; --index) {
      if (live[index] && listing_.statements[index].verb() > Verb::Output) place(index);
    }
    std::vector<Cluster> clusters;
    clusters.reserve(drafts_.size());
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
      Cluster& cluster = clusters.emplace_back(std::move(draft->cluster));
      std::ranges::sort(cluster.members, {}, &Member::statement);
      std::ranges::sort(cluster.loads, {}, &Port::value);
      std::ranges::sort(cluster.stores, {}, &Port::value);
    }
    return clusters;
  }

 private:
  void place(int index) {
    const Statement& statement = listing_.statements[index];
    const Habitat& habitat = habitats_.of_statement[index];
    if (habitat.space < 0) return open_opaque(index);

    const Demand& first = demands_[std::ranges::max(
        statement.results, {}, [&](ValueId result) { return demands_[result].cluster; })];
    // Only a cast that all of its readers repeat can be live and yet not in demand.
    if (first.cluster < 0 && !first.from_others && statement.verb() == Verb::Cast) return;
    const bool may_fuse = fuse_ && !statement.is_fold;
    if (may_fuse && first.cluster >= 0 && try_join(index, first.cluster, first.footprint)) return;
    if (statement.verb() == Verb::Reshape) return open_opaque(index);

    const Space& space = habitats_.spaces[habitat.space];
    const bool is_storable =
        habitat.footprint == space.everywhere() || habitat.footprint == space.rows();
    if (!is_storable) return open(index, {listing_.shape_of(statement.results[0])}, {}, may_fuse);
    const std::tuple key{space.family, space.reduced().to_ulong(), statement.chip};
    int& sibling = last_reader_.try_emplace(key, -1).first->second;
    if (may_fuse && sibling > first.cluster && has_space(drafts_[sibling].cluster, space) &&
        try_join(index, sibling, habitat.footprint)) {
      return;
    }
    open(index, space, habitat.footprint, may_fuse);
    sibling = static_cast<int>(drafts_.size()) - 1;
  }

  void open(int index, const Space& space, std::optional<AxisSet> footprint, bool may_grow) {
    drafts_.push_back({.cluster = {.domain = space.domain(), .reduced = space.reduced()},
                       .chip = listing_.statements[index].chip,
                       .is_open = true});
    const bool joined = try_join(index, static_cast<int>(drafts_.size()) - 1,
                                 footprint.value_or(space.everywhere()));
    ensure(joined, "every statement fits a cluster of its own");
    drafts_.back().is_open = may_grow;
  }

  void open_opaque(int index) {
    drafts_.push_back({.cluster = {.is_graph = false, .members = {{index}}}});
    for (const ValueId value : listing_.statements[index].reads()) {
      note_read({value}, static_cast<int>(drafts_.size()) - 1, 0);
    }
  }

  static bool has_space(const Cluster& cluster, const Space& space) {
    return cluster.domain == space.domain() && cluster.reduced == space.reduced();
  }

  bool belongs(int index, const Cluster& cluster, AxisSet footprint) const {
    const Habitat& habitat = habitats_.of_statement[index];
    const Space& space = habitats_.spaces[habitat.space];
    const bool at_home = has_space(cluster, space) && footprint == habitat.footprint;
    if (listing_.statements[index].verb() == Verb::Reduce) return at_home;
    // Work on another reduction's result is done once there, not here for each repeat of it.
    return at_home || !space.has_folds || footprint == every_axis(cluster.domain.size());
  }

  std::vector<Port> operands_of(int index, AxisSet footprint) const {
    const Statement& statement = listing_.statements[index];
    const Space& space = habitats_.spaces[habitats_.of_statement[index].space];
    std::vector<Port> ports;
    for (const ir::Argument& argument : statement.arguments) {
      const auto* value = std::get_if<ValueId>(&argument.term);
      if (value == nullptr) continue;
      const Dims& shape = listing_.shape_of(*value);
      AxisSet own = footprint;
      if (argument.parameter == "ids") {
        const bool kept = shape == reduced_shape(space.shape, space.axes, true);
        own = operand_footprint(shape, reduced_shape(space.shape, space.axes, kept), space.rows());
      } else if (statement.verb() == Verb::Reduce) {
        own = operand_footprint(shape, space.shape, space.everywhere());
      } else if (statement.verb() != Verb::Reshape) {
        own = operand_footprint(shape, listing_.shape_of(statement.results[0]), footprint);
      }
      ports.push_back({*value, own});
    }
    return ports;
  }

  /// Widening a tensor that is in memory anyway costs less than storing and loading the result, so
  /// each cluster that reads such a cast repeats it. This gives the cast's operand.
  std::optional<ValueId> repeatable_cast(ValueId value, const Statement& reader) const {
    const Statement& cast = listing_.source_of(value);
    const auto narrow = cast.verb() == Verb::Cast ? cast.tensor("x") : std::nullopt;
    if (!narrow || !fuse_ || reader.is_fold || cast.chip != reader.chip) return std::nullopt;
    const ir::NamedValue& source = listing_.values[*narrow];
    const bool in_memory = habitats_.of_statement[source.statement].space < 0;
    const bool widens = size_of(source.spec.dtype) <= size_of(listing_.values[value].spec.dtype);
    return in_memory && widens ? narrow : std::nullopt;
  }

  void add_member(Member member, int target, int rounds) {
    const Statement& statement = listing_.statements[member.statement];
    std::vector<Member>& members = drafts_[target].cluster.members;
    for (const Port& port : member.operands) {
      const auto narrow = repeatable_cast(port.value, statement);
      const Port load{narrow.value_or(port.value), port.footprint};
      note_read(load, target, rounds);
      const Member cast{listing_.values[port.value].statement, port.footprint, {load}};
      if (narrow && std::ranges::find(members, cast) == members.end()) members.push_back(cast);
    }
    if (std::ranges::find(members, member) == members.end()) members.push_back(std::move(member));
  }

  /// Adds the statement to a cluster if it belongs there and the cluster has room.
  bool try_join(int index, int target, AxisSet footprint) {
    const Statement& statement = listing_.statements[index];
    Draft& draft = drafts_[target];
    Cluster& cluster = draft.cluster;
    if (!draft.is_open || draft.chip != statement.chip) return false;
    if (!cluster.members.empty() && !belongs(index, cluster, footprint)) return false;

    std::vector<Port> loads = cluster.loads;
    std::vector<Port> stores = cluster.stores;
    int later_rounds = 0;
    for (const ValueId result : statement.results) {
      const Demand& demand = demands_[result];
      if (demand.cluster == target) {
        if (!demand.in_one_way || demand.footprint != footprint) return false;
        std::erase(loads, Port{result, footprint});
        later_rounds = std::max(later_rounds, demand.rounds);
      }
      if (!demand.from_others && (demand.cluster == target || demand.cluster < 0)) continue;
      const AxisSet everywhere = every_axis(cluster.domain.size());
      if (footprint != everywhere && footprint != (everywhere & ~cluster.reduced)) return false;
      if (statement.verb() == Verb::Reshape) return false;  // A view is cheaper than a copy.
      stores.push_back({result, footprint});
    }
    std::vector<Port> operands = operands_of(index, footprint);
    for (const Port& port : operands) {
      const Port load{repeatable_cast(port.value, statement).value_or(port.value), port.footprint};
      if (std::ranges::find(loads, load) == loads.end()) loads.push_back(load);
    }

    const Cost& own = habitats_.of_statement[index].cost;
    const Cost cost{draft.cost.nodes + own.nodes, draft.cost.folds + own.folds};
    const int rounds = later_rounds + own.rounds;
    if (loads.size() + stores.size() > max_operands || cost.nodes > max_fused_nodes ||
        cost.folds > max_fused_folds || rounds > max_fused_rounds) {
      return false;
    }
    add_member({index, footprint, std::move(operands)}, target, rounds);
    cluster.loads = std::move(loads);
    cluster.stores = std::move(stores);
    draft.cost = cost;
    return true;
  }

  void note_read(const Port& port, int cluster, int rounds) {
    Demand& demand = demands_[port.value];
    if (cluster > demand.cluster) {
      demand = {cluster, port.footprint, rounds, true, demand.from_others || demand.cluster >= 0};
    } else if (cluster == demand.cluster) {
      demand.in_one_way &= demand.footprint == port.footprint;
      demand.rounds = std::max(demand.rounds, rounds);
    } else {
      demand.from_others = true;
    }
  }

  const ir::Listing& listing_;
  bool fuse_;
  Habitats habitats_;
  std::vector<Demand> demands_;
  std::vector<Draft> drafts_;
  /// The newest cluster for a family, a set of reduced axes and a chip.
  std::map<std::tuple<ValueId, unsigned long, int>, int> last_reader_;
};

}  // namespace

std::vector<Cluster> find_clusters(const ir::Listing& listing, bool fuse) {
  return Fuser(listing, fuse).run();
}

}  // namespace treefold::plan
