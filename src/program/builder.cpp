// `ProgramBuilder` and `Expr`, which append statements to a module.
#include "program/module.hpp"
#include "program/program_impl.hpp"
#include "treefold/program_builder.hpp"

namespace treefold {

struct ProgramBuilder::State {
  program::Module module;
  std::vector<program::Argument> outputs;
  int chip = program::every_chip;

  program::ValueId value_of(const Expr& expr) const {
    if (expr.builder_.state_.get() != this) {
      fail(ErrorKind::InvalidArgument, "a value of one program cannot be used in another");
    }
    return expr.value_;
  }

  program::Term term(const Expr& expr) const { return value_of(expr); }
  static program::Term term(std::integral auto value) {
    return program::Literal{fmt::format("{}", value)};
  }
  static program::Term term(double value) { return program::real_literal(value); }
  static program::Term term(const Dims& list) {
    return program::Integers(list.begin(), list.end());
  }
  static program::Term term(DType type) {
    return program::Word{std::string(program::short_name(type))};
  }
  static program::Term term(const std::string& word) { return program::Word{word}; }
};

ProgramBuilder::ProgramBuilder() : state_(std::make_shared<State>()) {}

ProgramBuilder::ProgramBuilder(int chips) : ProgramBuilder() {
  state_->module.declare_chips(chips);
}

void ProgramBuilder::on(std::optional<int> chip) {
  if (chip) state_->module.check_chip(*chip);
  state_->chip = chip.value_or(program::every_chip);
}

Expr ProgramBuilder::input(std::string name, const TensorSpec& spec) {
  const program::ValueId value = state_->module.declare_input(std::move(name), spec);
  state_->module.statements.back().chip = state_->chip;
  return {*this, value};
}

void ProgramBuilder::output(const std::string& name, const Expr& value) {
  state_->value_of(value);
  state_->outputs.push_back({value.named(name).value_});
}

std::vector<Expr> ProgramBuilder::call(std::string_view function,
                                       std::span<const ExprArgument> arguments) {
  const bool is_prefix = arguments.size() == 1 && (function == "-" || function == "~");
  program::Statement statement{.function = program::find_function(function, is_prefix),
                               .chip = state_->chip};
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
  for (const program::ValueId value : state_->module.append(std::move(statement))) {
    results.push_back({*this, value});
  }
  return results;
}

Program ProgramBuilder::build() const {
  program::Module module = state_->module;
  if (!state_->outputs.empty()) module.declare_outputs(state_->outputs);
  module.finish();
  return make_program(std::move(module));
}

TensorSpec Expr::spec() const { return builder_.state_->module.values[value_].spec; }

Expr Expr::named(const std::string& name) const {
  program::Module& module = builder_.state_->module;
  if (!name.empty() && module.values[value_].name == name) return *this;
  module.check_new_name(name);
  program::ValueId value = value_;
  if (!module.values[value].name.empty()) {
    value = module.append({.function = &program::function_of(program::Opcode::Alias),
                           .arguments = {{value}},
                           .chip = module.source_of(value).chip})[0];
  }
  module.set_name(value, name);
  return {builder_, value};
}

}  // namespace treefold
