#include "program/parallel/lowering.hpp"

#include <unordered_map>

#include "program/checks.hpp"
#include "program/parallel/rewriting.hpp"

namespace treefold::program {
namespace {

bool is_loaded_slice(const Module& module, const Statement& statement) {
  return statement.opcode() == Opcode::Slice && statement.chip != every_chip &&
         module.source_of(*statement.tensor("x")).opcode() == Opcode::Input;
}

class Lowering {
 public:
  Lowering(const Module& source, std::span<const Collective> collectives, int chip)
      : source_(source), chip_(chip), copies_(source.values.size()) {
    // Every chip joins a collective that any chip needs.
    const std::vector<bool> live = live_statements(source);
    for (const Collective& collective : collectives) {
      const int index = source.values[collective.folds.back()].statement;
      if (live[index]) ending_at_[index] = &collective;
    }
  }

  Module run() {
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
      if (statement.opcode() == Opcode::Output || ending_at_.contains(index)) needed[index] = true;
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
      const NamedValue& input = source_.values[statement.results[0]];
      copies_[statement.results[0]] = lowered_.declare_input(input.name, input.spec);
      return;
    }
    Statement copy = statement.is_fold
                         ? all_reduce(*ending_at_.at(index))
                         : with_tensors(statement, [&](ValueId value) { return copies_[value]; });
    if (statement.opcode() == Opcode::Output) return lowered_.declare_outputs(copy.arguments);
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
    return {.function = &function_of(Opcode::AllReduce),
            .arguments = {{copies_[partial]},
                          integer_argument("chips", source_.chips),
                          {Word{collective.is_tree ? "tree" : "chain"}, "order"},
                          type_argument("accumulate", source_.values[partial].spec.dtype)}};
  }

  const Module& source_;
  int chip_;
  std::unordered_map<int, const Collective*> ending_at_;
  std::vector<ValueId> copies_;
  Module lowered_;
};

}  // namespace

bool is_loaded(const Module& module, const Statement& statement) {
  return statement.opcode() == Opcode::Input || is_loaded_slice(module, statement);
}

Manifest make_manifest(const Module& module, std::span<const Collective> collectives) {
  Manifest manifest{.chips = module.chips};
  for (const NamedValue& value : module.values) {
    const Statement& source = module.statements[value.statement];
    if (source.chip != every_chip) manifest.chip_of.emplace_back(value.name, source.chip);
    if (!is_loaded_slice(module, source)) continue;
    const auto [axis, start, length] = slice_range(module, source);
    manifest.slices.push_back(
        {value.name, source.chip, module.values[*source.tensor("x")].name, axis, start, length});
  }
  const auto names = [&](const std::vector<ValueId>& values) {
    std::vector<std::string> list;
    list.reserve(values.size());
    for (const ValueId value : values) list.push_back(module.values[value].name);
    return list;
  };
  for (const Collective& collective : collectives) {
    manifest.collectives.push_back({module.values[collective.folds.back()].name,
                                    names(collective.partials), names(collective.folds)});
  }
  return manifest;
}

Module lower(const Module& module, std::span<const Collective> collectives, int chip) {
  return Lowering(module, collectives, chip).run();
}

}  // namespace treefold::program
