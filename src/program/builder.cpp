#include "ir/listing.hpp"
#include "program/program_impl.hpp"
#include "treefold/program_builder.hpp"

namespace treefold {

struct ProgramBuilder::State {
  ir::Listing listing;
  std::vector<ir::Argument> outputs;
  int chip = ir::every_chip;

  ir::ValueId value_of(const Expr& expr) const {
    if (expr.builder_.state_.get() != this) {
      fail(ErrorKind::InvalidArgument, "a value of one program cannot be used in another");
    }
    return expr.value_;
  }

  ir::Term term(const Expr& expr) const { return value_of(expr); }
  static ir::Term term(std::integral auto value) { return ir::Literal{fmt::format("{}", value)}; }
  static ir::Term term(double value) { return ir::real_literal(value); }
  static ir::Term term(const Dims& list) { return ir::Integers(list.begin(), list.end()); }
  static ir::Term term(DType type) { return ir::Word{std::string(ir::short_name(type))}; }
  static ir::Term term(const std::string& word) { return ir::Word{word}; }
};

ProgramBuilder::ProgramBuilder() : state_(std::make_shared<State>()) {}

ProgramBuilder::ProgramBuilder(int chips) : ProgramBuilder() {
  state_->listing.declare_chips(chips);
}

void ProgramBuilder::on(std::optional<int> chip) {
  if (chip) state_->listing.check_chip(*chip);
  state_->chip = chip.value_or(ir::every_chip);
}

Expr ProgramBuilder::input(std::string name, const TensorSpec& spec) {
  const ir::ValueId value = state_->listing.declare_input(std::move(name), spec);
  state_->listing.statements.back().chip = state_->chip;
  return {*this, value};
}

void ProgramBuilder::output(const std::string& name, const Expr& value) {
  state_->value_of(value);
  state_->outputs.push_back({value.named(name).value_});
}

std::vector<Expr> ProgramBuilder::call(std::string_view function,
                                       std::span<const ExprArgument> arguments) {
  const bool is_prefix = arguments.size() == 1 && (function == "-" || function == "~");
  ir::Statement statement{.function = ir::find_function(function, is_prefix), .chip = state_->chip};
  if (statement.function == nullptr) {
    fail(ErrorKind::InvalidArgument, "programs have no function '{}'", function);
  }
  for (const auto& [value, keyword] : arguments) {
    if (statement.function->precedence > 0 && !keyword.empty()) {
      fail(ErrorKind::InvalidArgument, "the operands of '{}' cannot have names", function);
    }
    const auto to_term = [&](const auto& given) { return state_->term(given); };
    statement.arguments.push_back({std::visit(to_term, value), keyword});
  }
  std::vector<Expr> results;
  for (const ir::ValueId value : state_->listing.append(std::move(statement))) {
    results.push_back({*this, value});
  }
  return results;
}

Program ProgramBuilder::build() const {
  ir::Listing listing = state_->listing;
  if (!state_->outputs.empty()) listing.declare_outputs(state_->outputs);
  listing.finish();
  return make_program(std::move(listing));
}

TensorSpec Expr::spec() const { return builder_.state_->listing.values[value_].spec; }

Expr Expr::named(const std::string& name) const {
  ir::Listing& listing = builder_.state_->listing;
  if (!name.empty() && listing.values[value_].name == name) return *this;
  listing.check_new_name(name);
  ir::ValueId value = value_;
  if (!listing.values[value].name.empty()) {
    value = listing.append({.function = &ir::function_of(ir::Verb::Alias),
                            .arguments = {{value}},
                            .chip = listing.source_of(value).chip})[0];
  }
  listing.set_name(value, name);
  return {builder_, value};
}

}  // namespace treefold
