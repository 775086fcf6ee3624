// A *hidden* value is cut along its last axis, one part a chip. A matmul of whole values opens a
// run of them, maps carry it on, and a matmul that contracts the cut axis closes it with a sum.
//
// Cutting a matmul by columns changes no bit. The cuts fall between the blocks of the closing
// matmul, whose partials stay in its accumulator type, so the sum finishes that matmul's own tree.
#include "program/parallel/splitter.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "core/integers.hpp"
#include "ops/matmul.hpp"
#include "program/checks.hpp"
#include "program/parallel/block_shares.hpp"
#include "program/parallel/rewriting.hpp"

namespace treefold::program {
namespace {

/// Leaves room for a suffix within the limit on names.
constexpr std::size_t max_stem_length = 200;

bool is_matmul(const Statement& statement) {
  return statement.opcode() == Opcode::Reduce && statement.function->reduction == Reduction::Matmul;
}

/// That of a matmul once it is cut by rows.
ops::MatmulArithmetic closing_arithmetic(const Module& module, const Statement& matmul, int chips) {
  const TensorSpec& x = module.values[*matmul.tensor("x")].spec;
  const ReduceOptions options = reduce_options(module, matmul);
  ops::MatmulArithmetic arithmetic = ops::matmul_arithmetic(x.dtype, options);
  if (!options.block) {
    arithmetic.block =
        block_for_split(x.shape.back(), chips, arithmetic.block_unit(), arithmetic.block);
  }
  return arithmetic;
}

/// What the readers of a value ask of it.
struct Demands {
  bool is_cuttable = true;        ///< All that reads it could carry on or close a run.
  std::set<std::int64_t> blocks;  ///< Of the matmuls that would close that run.
};

std::vector<Demands> find_demands(const Module& module, const std::vector<bool>& live, int chips) {
  std::vector<Demands> demands(module.values.size());
  for (std::size_t index = live.size(); index-- > 0;) {
    if (!live[index]) continue;
    const Statement& statement = module.statements[index];
    for (const Argument& argument : statement.arguments) {
      const auto* value = std::get_if<ValueId>(&argument.term);
      if (value == nullptr) continue;
      const Dims& shape = module.shape_of(*value);
      Demands& own = demands[*value];
      if (is_matmul(statement) && argument.parameter == "x") {
        own.blocks.insert(closing_arithmetic(module, statement, chips).block);
      } else if (is_map(statement.opcode()) && demands[statement.results[0]].is_cuttable &&
                 !shape.empty() && shape.back() == module.shape_of(statement.results[0]).back()) {
        const std::set<std::int64_t>& blocks = demands[statement.results[0]].blocks;
        own.blocks.insert(blocks.begin(), blocks.end());
      } else {
        own.is_cuttable = false;
      }
    }
  }
  return demands;
}

class Splitter {
 public:
  Splitter(const Module& source, int chips, FoldOrder order)
      : source_(source), order_(order), wholes_(source.values.size()) {
    split_.declare_chips(chips);
  }

  Module run() {
    const std::vector<bool> live = live_statements(source_);
    demands_ = find_demands(source_, live, split_.chips);
    for (std::size_t index = 0; index < live.size(); ++index) {
      const Statement& statement = source_.statements[index];
      if (!live[index] && statement.opcode() != Opcode::Input) continue;
      const bool reads_hidden = std::ranges::any_of(
          statement.reads(), [&](ValueId value) { return hidden_.contains(value); });
      if (is_matmul(statement) && reads_hidden) {
        close(statement);
      } else if (can_open(statement)) {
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
    split_.finish();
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

  /// The lengths of the chips' parts of an axis, which are whole blocks but for the last.
  std::vector<std::int64_t> part_lengths(std::int64_t length, std::int64_t block) const {
    std::vector<std::int64_t> parts = share_blocks(ceil_div(length, block), split_.chips, order_);
    for (std::int64_t& part : parts) {
      part = part > length / block ? length : part * block;
      length -= part;
    }
    return parts;
  }

  const Parts& slices(ValueId value, int axis, std::int64_t block) {
    const std::tuple key{value, axis, block};
    if (const auto known = slices_.find(key); known != slices_.end()) return known->second;
    const Statement& source = source_.source_of(value);
    const std::vector<std::int64_t> lengths = part_lengths(source_.shape_of(value)[axis], block);
    std::int64_t end = 0;
    return slices_[key] = on_each_chip(value, [&](int chip) -> Statement {
             if (casts_input(source)) {
               return with_tensors(source,
                                   [&](ValueId input) { return slices(input, axis, block)[chip]; });
             }
             return {
                 .function = &function_of(Opcode::Slice),
                 .arguments = {{whole(value)},
                               integer_argument("axis", axis),
                               integer_argument("start", std::exchange(end, end + lengths[chip])),
                               integer_argument("length", lengths[chip])}};
           });
  }

  /// A chip's part of a value that is broadcast to the hidden value `result`.
  ValueId part_for(ValueId result, ValueId value, int chip) {
    if (hidden_.contains(value)) return hidden_[value][chip];
    const Dims& shape = source_.shape_of(value);
    if (shape.empty() || shape.back() != source_.shape_of(result).back()) return whole(value);
    return slices(value, shape.size() - 1, *demands_[result].blocks.begin())[chip];
  }

  bool can_open(const Statement& statement) const {
    return is_matmul(statement) && source_.shape_of(*statement.tensor("y")).size() > 1 &&
           demands_[statement.results[0]].is_cuttable;
  }

  void open(const Statement& matmul) {
    const ValueId out = matmul.results[0];
    if (const std::set<std::int64_t>& blocks = demands_[out].blocks; blocks.size() > 1) {
      fail_at(matmul.location, ErrorKind::InvalidArgument,
              "no cut of '{}' keeps the bits of the matmuls that it reaches, whose blocks are {} "
              "and {}; give them one `block`",
              source_.values[out].name, *blocks.begin(), *blocks.rbegin());
    }
    hidden_[out] = on_each_chip(out, [&](int chip) {
      Statement part = with_tensors(matmul, [](ValueId value) { return value; });
      for (Argument& argument : part.arguments) {
        auto* value = std::get_if<ValueId>(&argument.term);
        if (value == nullptr) continue;
        *value = argument.parameter == "x" ? whole(*value) : part_for(out, *value, chip);
      }
      return part;
    });
  }

  void carry(const Statement& map) {
    const ValueId out = map.results[0];
    hidden_[out] = on_each_chip(out, [&](int chip) {
      return with_tensors(map, [&](ValueId value) { return part_for(out, value, chip); });
    });
  }

  void close(const Statement& matmul) {
    const ValueId out = matmul.results[0];
    const ValueId y = *matmul.tensor("y");
    const ops::MatmulArithmetic arithmetic = closing_arithmetic(source_, matmul, split_.chips);
    const Parts& x = hidden_[*matmul.tensor("x")];
    const Parts& rows = slices(y, std::max(source_.shape_of(y).size() - 2, 0), arithmetic.block);
    const Parts partials = on_each_chip(out, [&](int chip) {
      Statement partial{matmul.function,
                        {{x[chip]}, {rows[chip]}, integer_argument("block", arithmetic.block)}};
      if (arithmetic.accumulator != source_.values[y].spec.dtype) {
        partial.arguments.push_back(type_argument("dtype", arithmetic.accumulator));
      }
      if (const auto type = matmul.type("accumulate")) {
        partial.arguments.push_back(type_argument("accumulate", *type));
      }
      return partial;
    });

    ValueId sum = add_partials(partials, out);
    if (const auto bias = matmul.tensor("bias")) {
      sum = apply(Opcode::Add, {{sum}, {converted(whole(*bias), arithmetic.accumulator)}});
    }
    sum = converted(sum, arithmetic.result);
    // A matmul's zero is +0, even where a negative sum has been rounded to it.
    if (arithmetic.result != arithmetic.accumulator && is_float(arithmetic.result)) {
      sum = apply(Opcode::Add, {{sum}, {Literal{"0"}}});
    }
    bind(out, sum == partials[0] ? apply(Opcode::Alias, {{sum}}) : sum);
  }

  /// The chain adds at the front each time; the tree sweeps along the terms, level by level.
  ValueId add_partials(Parts terms, ValueId original) {
    for (int fold = 1, place = 0; terms.size() > 1; ++fold) {
      terms[place] = apply(Opcode::Add, {{terms[place]}, {terms[place + 1]}});
      terms.erase(terms.begin() + place + 1);
      if (terms.size() > 1) derive_name(terms[place], original, 'f', fold);
      place = order_ == FoldOrder::Tree && place + 2 < std::ssize(terms) ? place + 1 : 0;
    }
    return terms[0];
  }

  ValueId converted(ValueId value, DType type) {
    if (split_.values[value].spec.dtype == type) return value;
    return apply(Opcode::Cast, {{value}, type_argument("", type)});
  }

  ValueId apply(Opcode opcode, std::vector<Argument> arguments) {
    return split_.append({&function_of(opcode), std::move(arguments)})[0];
  }

  const Module& source_;
  FoldOrder order_;
  Module split_;
  std::vector<std::optional<ValueId>> wholes_;
  std::map<ValueId, Parts> hidden_;
  std::vector<Demands> demands_;
  std::map<std::tuple<ValueId, int, std::int64_t>, Parts> slices_;  ///< By value, axis and block.
};

}  // namespace

Module split(const Module& module, int chips, FoldOrder order) {
  if (module.declares_chips) {
    fail(ErrorKind::InvalidArgument, "the program is already split over {} chips", module.chips);
  }
  return Splitter(module, chips, order).run();
}

}  // namespace treefold::program
