#include "program/parallel/collectives.hpp"

#include <algorithm>
#include <bit>
#include <bitset>
#include <optional>
#include <unordered_map>
#include <utility>

namespace treefold::program {
namespace {

constexpr ErrorKind refused = ErrorKind::InvalidArgument;

using ChipSet = std::bitset<max_chips>;

/// "chip 1", "chips 0, 2".
std::string describe(const ChipSet& chips) {
  std::string text = chips.count() == 1 ? "chip" : "chips";
  for (int chip = 0, listed = 0; chip < max_chips; ++chip) {
    if (chips[chip]) text += fmt::format("{} {}", listed++ > 0 ? "," : "", chip);
  }
  return text;
}

/// A partial, or a sum of partials.
struct Sum {
  ChipSet chips;
  int first = 0;
  bool is_chain = true;  ///< It could be part of the left fold.
  bool is_tree = true;   ///< It could be a node of the adjacent-pairs tree.
  /// The first addition after which it could be neither.
  std::optional<ValueId> disorder{};
  std::optional<ValueId> next{};  ///< The addition that continues it.

  int count() const { return static_cast<int>(chips.count()); }
};

class Finder {
 public:
  explicit Finder(Module& module) : module_(module) {}

  std::vector<Collective> run() {
    for (Statement& statement : module_.statements) check(statement);
    for (ValueId value = 0; value < std::ssize(module_.values); ++value) {
      if (is_unfinished(value) && !folds_.at(value).next) refuse_missing_chips(value);
    }
    // Each of these folds is finished later, or it would have been refused just now.
    refuse_stray_read();
    return std::move(collectives_);
  }

 private:
  const std::string& name(ValueId value) const { return module_.values[value].name; }
  int chip_of(ValueId value) const { return module_.source_of(value).chip; }
  bool is_local(ValueId value) const { return chip_of(value) != every_chip; }
  bool is_fold(ValueId value) const { return module_.source_of(value).is_fold; }
  bool is_unfinished(ValueId value) const {
    return is_fold(value) && folds_.at(value).count() < module_.chips;
  }
  bool is_summand(ValueId value) const { return is_local(value) || is_unfinished(value); }

  void check(Statement& statement) {
    const std::vector<ValueId> reads = statement.reads();
    if (statement.chip == every_chip && statement.opcode() == Opcode::Add && reads.size() == 2) {
      if (is_summand(reads[0]) && is_summand(reads[1])) return add_fold(statement);
      for (const auto& [whole, part] : {std::pair(reads[0], reads[1]), {reads[1], reads[0]}}) {
        if (!is_fold(whole) || !is_local(part)) continue;
        fail_at(statement.location, refused, "chip {} is repeated: '{}' already adds every chip",
                chip_of(part), name(whole));
      }
    }
    for (const Argument& argument : statement.arguments) {
      if (std::holds_alternative<ValueId>(argument.term)) check_read(statement, argument);
    }
  }

  void check_read(const Statement& statement, const Argument& argument) {
    const ValueId value = std::get<ValueId>(argument.term);
    if (is_unfinished(value) && stray_read_ == nullptr) stray_read_ = &argument;
    if (!is_local(value) || chip_of(value) == statement.chip) return;
    refuse_stray_read();  // The earlier mistake, and likely the cause of this one.
    if (statement.chip != every_chip) {
      fail_at(argument.location, refused, "a read across chips: '{}' is on chip {}, not on chip {}",
              name(value), chip_of(value), statement.chip);
    }
    fail_at(
        argument.location, refused,
        "'{}' is on chip {} only, but {} on every chip; chip-local data gets there only through "
        "a sum of one partial from each chip",
        name(value), chip_of(value),
        statement.opcode() == Opcode::Output ? "an output is" : "this statement runs");
  }

  /// Takes an operand of the addition that gives `result`.
  Sum take(const Argument& argument, ValueId result) {
    const ValueId value = std::get<ValueId>(argument.term);
    if (is_local(value)) return {ChipSet().set(chip_of(value)), chip_of(value)};
    Sum& sum = folds_.at(value);
    if (sum.next && stray_read_ == nullptr) stray_read_ = &argument;
    sum.next = result;
    return sum;
  }

  void add_fold(Statement& statement) {
    const ValueId result = statement.results[0];
    const std::vector<ValueId> reads = statement.reads();
    Sum left = take(statement.arguments[0], result);
    Sum right = take(statement.arguments[1], result);
    if (const ChipSet both = left.chips & right.chips; both.any()) {
      fail_at(statement.location, refused, "{} {} repeated: both '{}' and '{}' come from there",
              describe(both), both.count() == 1 ? "is" : "are", name(reads[0]), name(reads[1]));
    }
    if (module_.shape_of(reads[0]) != module_.shape_of(reads[1])) {
      fail_at(statement.location, refused,
              "partials must have one shape, but '{}' is {} and '{}' is {}", name(reads[0]),
              to_string(module_.shape_of(reads[0])), name(reads[1]),
              to_string(module_.shape_of(reads[1])));
    }
    if (right.first < left.first) std::swap(left, right);  // Addition commutes, bit for bit.
    statement.is_fold = true;
    const Sum& sum = folds_[result] = join(left, right, result);
    if (sum.count() == module_.chips) finish(result, sum);
  }

  Sum join(const Sum& left, const Sum& right, ValueId result) const {
    const int width = left.count();
    const bool adjacent = right.first == left.first + width;
    const bool are_siblings = std::has_single_bit(static_cast<unsigned>(width)) &&
                              left.first % (2 * width) == 0 &&
                              right.count() == std::min(width, module_.chips - right.first);
    Sum sum{.chips = left.chips | right.chips,
            .first = left.first,
            .is_chain = adjacent && left.is_chain && left.first == 0 && right.count() == 1,
            .is_tree = adjacent && left.is_tree && right.is_tree && are_siblings,
            .disorder = left.disorder ? left.disorder : right.disorder};
    if (!sum.is_chain && !sum.is_tree && !sum.disorder) sum.disorder = result;
    return sum;
  }

  void finish(ValueId out, const Sum& sum) {
    if (sum.disorder) {
      fail_at(module_.source_of(*sum.disorder).location, refused,
              "partials are out of chip order: adding {} here is part neither of the left fold "
              "((0 + 1) + 2) + 3 nor of the tree (0 + 1) + (2 + 3)",
              describe(folds_.at(*sum.disorder).chips));
    }
    Collective collective{std::vector<ValueId>(module_.chips), {out}, !sum.is_chain};
    for (std::size_t i = 0; i < collective.folds.size(); ++i) {
      for (const ValueId operand : module_.source_of(collective.folds[i]).reads()) {
        if (is_local(operand)) {
          collective.partials[chip_of(operand)] = operand;
        } else {
          collective.folds.push_back(operand);
        }
      }
    }
    std::ranges::sort(collective.folds);
    collectives_.push_back(std::move(collective));
  }

  void refuse_stray_read() const {
    if (stray_read_ == nullptr) return;
    const ValueId value = std::get<ValueId>(stray_read_->term);
    fail_at(stray_read_->location, refused,
            "'{}' is an unfinished fold of {}, which only its next addition may read", name(value),
            describe(folds_.at(value).chips));
  }

  [[noreturn]] void refuse_missing_chips(ValueId value) const {
    const ChipSet& present = folds_.at(value).chips;
    const ChipSet missing = ~present & (~ChipSet() >> (max_chips - module_.chips));
    fail_at(module_.source_of(value).location, refused,
            "{} {} missing: '{}' adds only {}, and an all-reduce needs a partial from every chip",
            describe(missing), missing.count() == 1 ? "is" : "are", name(value), describe(present));
  }

  Module& module_;
  std::unordered_map<ValueId, Sum> folds_;
  const Argument* stray_read_ = nullptr;  ///< The first read that an unfinished fold forbids.
  std::vector<Collective> collectives_;
};

}  // namespace

std::vector<Collective> find_collectives(Module& module) {
  // What is local to the only chip is on every chip.
  if (module.chips == 1) return {};
  return Finder(module).run();
}

}  // namespace treefold::program
