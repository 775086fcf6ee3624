#include "parallel/lowering.hpp"

#include <unordered_map>

#include "ir/checker.hpp"
#include "parallel/rewriting.hpp"

namespace treefold::parallel {
namespace {

using ir::Listing;
using ir::Statement;
using ir::ValueId;
using ir::Verb;

bool is_loaded_slice(const Listing& listing, const Statement& statement) {
  return statement.verb() == Verb::Slice && statement.chip != ir::every_chip &&
         listing.source_of(*statement.tensor("x")).verb() == Verb::Input;
}

class Lowering {
 public:
  Lowering(const Listing& source, std::span<const Collective> collectives, int chip)
      : source_(source), chip_(chip), copies_(source.values.size()) {
    // Every chip joins a collective that any chip needs.
    const std::vector<bool> live = live_statements(source);
    for (const Collective& collective : collectives) {
      const int index = source.values[collective.folds.back()].statement;
      if (live[index]) ending_at_[index] = &collective;
    }
  }

  Listing run() {
    const std::vector<bool> needed = needed_statements();
    for (int index = 0; index < std::ssize(needed); ++index) {
      if (needed[index]) add(index);
    }
    return std::move(lowered_);
  }

 private:
  std::vector<bool> needed_statements() const {
    std::vector<bool> needed(source_.statements.size());
    const auto need = [&](ValueId value) { needed[source_.values[value].statement] = true; };
    for (int index = static_cast<int>(needed.size()) - 1; index >= 0; --index) {
      const Statement& statement = source_.statements[index];
      if (statement.verb() == Verb::Output || ending_at_.contains(index)) needed[index] = true;
      if (!needed[index] || is_loaded_slice(source_, statement)) continue;
      if (statement.is_fold) {
        need(ending_at_.at(index)->partials[chip_]);
      } else {
        for (const ValueId value : statement.reads()) need(value);
      }
    }
    return needed;
  }

  void add(int index) {
    const Statement& statement = source_.statements[index];
    if (is_loaded(source_, statement)) {
      const ir::NamedValue& input = source_.values[statement.results[0]];
      copies_[statement.results[0]] = lowered_.declare_input(input.name, input.spec);
      return;
    }
    Statement copy = statement.is_fold
                         ? all_reduce(*ending_at_.at(index))
                         : with_tensors(statement, [&](ValueId value) { return copies_[value]; });
    if (statement.verb() == Verb::Output) return lowered_.declare_outputs(copy.arguments);
    copy.nested = statement.nested && !statement.is_fold;
    const std::vector<ValueId> results = lowered_.append(std::move(copy));
    for (std::size_t i = 0; i < results.size(); ++i) {
      copies_[statement.results[i]] = results[i];
      lowered_.set_name(results[i], source_.values[statement.results[i]].name);
    }
  }

  /// It adds in the partials' own type, as the statements that it replaces did.
  Statement all_reduce(const Collective& collective) const {
    const ValueId partial = collective.partials[chip_];
    const std::string type(ir::short_name(source_.values[partial].spec.dtype));
    return {.function = &ir::function_of(Verb::AllReduce),
            .arguments = {{copies_[partial]},
                          integer_argument("chips", source_.chips),
                          {ir::Word{collective.is_tree ? "tree" : "chain"}, "order"},
                          {ir::Word{type}, "accumulate"}}};
  }

  const Listing& source_;
  int chip_;
  std::unordered_map<int, const Collective*> ending_at_;
  std::vector<ValueId> copies_;
  Listing lowered_;
};

}  // namespace

bool is_loaded(const Listing& listing, const Statement& statement) {
  return statement.verb() == Verb::Input || is_loaded_slice(listing, statement);
}

Manifest make_manifest(const Listing& listing, std::span<const Collective> collectives) {
  Manifest manifest{.chips = listing.chips};
  for (const ir::NamedValue& value : listing.values) {
    const Statement& source = listing.statements[value.statement];
    if (source.chip != ir::every_chip) manifest.chip_of.emplace_back(value.name, source.chip);
    if (!is_loaded_slice(listing, source)) continue;
    const auto [axis, start, length] = ir::slice_range(listing, source);
    manifest.slices.push_back(
        {value.name, source.chip, listing.values[*source.tensor("x")].name, axis, start, length});
  }
  const auto names = [&](const std::vector<ValueId>& values) {
    std::vector<std::string> list;
    list.reserve(values.size());
    for (const ValueId value : values) list.push_back(listing.values[value].name);
    return list;
  };
  for (const Collective& collective : collectives) {
    manifest.collectives.push_back({listing.values[collective.folds.back()].name,
                                    names(collective.partials), names(collective.folds)});
  }
  return manifest;
}

Listing lower(const Listing& listing, std::span<const Collective> collectives, int chip) {
  return Lowering(listing, collectives, chip).run();
}

}  // namespace treefold::parallel
