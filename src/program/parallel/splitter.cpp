// A *hidden* value is cut along its last axis, one part a chip. A matmul of whole values opens a
// run of them, maps carry it on, and a matmul that contracts the cut axis closes it with a sum.
#include "program/parallel/splitter.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "program/parallel/rewriting.hpp"

namespace treefold::program {
namespace {

/// Leaves room for a suffix within the limit on names.
constexpr std::size_t max_stem_length = 200;

/// Marks the values that nothing needs whole: all that reads them could carry on or close a run.
std::vector<bool> find_cuttable(const Module& module, const std::vector<bool>& live) {
  std::vector<bool> cuttable(module.values.size(), true);
  for (std::size_t index = live.size(); index-- > 0;) {
    if (!live[index]) continue;
    const Statement& statement = module.statements[index];
    for (const Argument& argument : statement.arguments) {
      const auto* value = std::get_if<ValueId>(&argument.term);
      if (value == nullptr) continue;
      const Dims& shape = module.shape_of(*value);
      const bool closes = statement.opcode() == Opcode::Matmul && argument.parameter == "x";
      const bool carries = is_map(statement.opcode()) && cuttable[statement.results[0]] &&
                           !shape.empty() &&
                           shape.back() == module.shape_of(statement.results[0]).back();
      if (!closes && !carries) cuttable[*value] = false;
    }
  }
  return cuttable;
}

class Splitter {
 public:
  Splitter(const Module& source, int chips, FoldOrder order)
      : source_(source), order_(order), wholes_(source.values.size()) {
    split_.declare_chips(chips);
  }

  Module run() {
    const std::vector<bool> live = live_statements(source_);
    const std::vector<bool> cuttable = find_cuttable(source_, live);
    for (std::size_t index = 0; index < live.size(); ++index) {
      const Statement& statement = source_.statements[index];
      if (!live[index] && statement.opcode() != Opcode::Input) continue;
      const bool reads_hidden = std::ranges::any_of(
          statement.reads(), [&](ValueId value) { return hidden_.contains(value); });
      if (statement.opcode() == Opcode::Matmul && reads_hidden) {
        close(statement);
      } else if (statement.opcode() == Opcode::Matmul && cuttable[statement.results[0]]) {
        open(statement);
      } else if (reads_hidden) {
        carry(statement);
      } else if (!casts_input(statement)) {
        copy(statement);
      }
    }
    if (hidden_.empty()) {
      fail(ErrorKind::InvalidArgument,
           "there is nothing to split: no matmul's result goes only to other matmuls, through "
           "element-wise work alone");
    }
    return std::move(split_);
  }

 private:
  using Parts = std::vector<ValueId>;

  /// Such a statement waits for its reader, so that a chip can load its slice and cast only that.
  bool casts_input(const Statement& statement) const {
    const auto x = statement.opcode() == Opcode::Cast ? statement.tensor("x") : std::nullopt;
    return x && source_.source_of(*x).opcode() == Opcode::Input;
  }

  ValueId whole(ValueId value) {
    if (!wholes_[value]) copy(source_.source_of(value));
    return *wholes_[value];
  }

  void copy(const Statement& statement) {
    if (statement.opcode() == Opcode::Input) {
      const NamedValue& input = source_.values[statement.results[0]];
      wholes_[statement.results[0]] = split_.declare_input(input.name, input.spec);
      return;
    }
    Statement same = with_tensors(statement, [&](ValueId value) { return whole(value); });
    if (statement.opcode() == Opcode::Output) return split_.declare_outputs(same.arguments);
    const std::vector<ValueId> results = split_.append(std::move(same));
    for (std::size_t i = 0; i < results.size(); ++i) bind(statement.results[i], results[i]);
  }

  void bind(ValueId original, ValueId value) {
    wholes_[original] = value;
    split_.set_name(value, source_.values[original].name);
  }

  /// Names `value` after `original`, as in "up_c2".
  void derive_name(ValueId value, ValueId original, char kind, int number) {
    const std::string stem = fmt::format(
        "{}_{}{}", source_.values[original].name.substr(0, max_stem_length), kind, number);
    std::string name = stem;
    for (int i = 2; source_.names.contains(name) || split_.names.contains(name); ++i) {
      name = fmt::format("{}_{}", stem, i);
    }
    split_.set_name(value, std::move(name));
  }

  /// Adds `make(chip)` on each chip.
  template <typename Make>
  Parts on_each_chip(ValueId original, const Make& make) {
    Parts parts;
    for (int chip = 0; chip < split_.chips; ++chip) {
      Statement statement = make(chip);
      statement.chip = chip;
      derive_name(parts.emplace_back(split_.append(std::move(statement))[0]), original, 'c', chip);
    }
    return parts;
  }

  const Parts& slices(ValueId value, int axis) {
    if (const auto known = slices_.find({value, axis}); known != slices_.end())
      return known->second;
    const Statement& source = source_.source_of(value);
    const std::int64_t size = source_.shape_of(value)[axis];
    const std::int64_t chips = split_.chips;
    const auto start = [&](int chip) { return size / chips * chip + size % chips * chip / chips; };
    return slices_[{value, axis}] = on_each_chip(value, [&](int chip) -> Statement {
             if (casts_input(source)) {
               return with_tensors(source,
                                   [&](ValueId input) { return slices(input, axis)[chip]; });
             }
             return {.function = &function_of(Opcode::Slice),
                     .arguments = {{whole(value)},
                                   integer_argument("axis", axis),
                                   integer_argument("start", start(chip)),
                                   integer_argument("length", start(chip + 1) - start(chip))}};
           });
  }

  static Statement binary(Opcode opcode, ValueId x, ValueId y) {
    return {.function = &function_of(opcode), .arguments = {{x}, {y}}};
  }

  void open(const Statement& matmul) {
    const ValueId x = whole(*matmul.tensor("x"));
    const Parts& columns = slices(*matmul.tensor("y"), 1);
    hidden_[matmul.results[0]] = on_each_chip(
        matmul.results[0], [&](int chip) { return binary(Opcode::Matmul, x, columns[chip]); });
  }

  void carry(const Statement& map) {
    const std::int64_t width = source_.shape_of(map.results[0]).back();
    hidden_[map.results[0]] = on_each_chip(map.results[0], [&](int chip) {
      return with_tensors(map, [&](ValueId value) {
        if (hidden_.contains(value)) return hidden_[value][chip];
        const Dims& shape = source_.shape_of(value);
        const bool spans_cut = !shape.empty() && shape.back() == width;
        return spans_cut ? slices(value, shape.size() - 1)[chip] : whole(value);
      });
    });
  }

  void close(const Statement& matmul) {
    const ValueId out = matmul.results[0];
    const Parts& x = hidden_[*matmul.tensor("x")];
    const Parts& rows = slices(*matmul.tensor("y"), 0);
    Parts terms =
        on_each_chip(out, [&](int chip) { return binary(Opcode::Matmul, x[chip], rows[chip]); });
    if (terms.size() == 1) {
      return bind(out, split_.append({&function_of(Opcode::Alias), {{terms[0]}}})[0]);
    }
    // The chain adds at the front each time; the tree sweeps along the terms, level by level.
    for (int fold = 1, location = 0; terms.size() > 1; ++fold) {
      terms[location] = split_.append(binary(Opcode::Add, terms[location], terms[location + 1]))[0];
      terms.erase(terms.begin() + location + 1);
      terms.size() > 1 ? derive_name(terms[location], out, 'f', fold) : bind(out, terms[location]);
      location = order_ == FoldOrder::Tree && location + 2 < std::ssize(terms) ? location + 1 : 0;
    }
  }

  const Module& source_;
  FoldOrder order_;
  Module split_;
  std::vector<std::optional<ValueId>> wholes_;
  std::map<ValueId, Parts> hidden_;
  std::map<std::pair<ValueId, int>, Parts> slices_;  ///< By value and axis.
};

}  // namespace

Module split(const Module& module, int chips, FoldOrder order) {
  if (module.declares_chips) {
    fail(ErrorKind::InvalidArgument, "the program is already split over {} chips", module.chips);
  }
  return Splitter(module, chips, order).run();
}

}  // namespace treefold::program
