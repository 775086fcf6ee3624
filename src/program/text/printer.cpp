#include <utility>

#include "program/text/text.hpp"

namespace treefold::program {
namespace {

class Printer {
 public:
  explicit Printer(const Module& module) : module_(module), nested_(module.values.size()) {}

  std::string print() {
    std::string text;
    for (const Statement& statement : module_.statements) {
      if (statement.nested) {
        nested_[statement.results.front()] = expression(statement);
        continue;
      }
      text += statement.preamble + line(statement);
      if (statement.chip != every_chip) text += fmt::format(" on {}", statement.chip);
      if (!statement.comment.empty()) text += "  " + statement.comment;
      text += '\n';
    }
    return text + module_.epilogue;
  }

 private:
  std::string line(const Statement& statement) {
    switch (statement.opcode()) {
      case Opcode::Chips: return fmt::format("chips {}", module_.chips);
      case Opcode::Output: return "output " + argument_list(statement);
      case Opcode::Input: {
        const NamedValue& input = module_.values[statement.results.front()];
        return fmt::format("input {}: {}", input.name, short_name(input.spec));
      }
      default: break;
    }
    std::string names;
    for (const ValueId result : statement.results) {
      names.append(names.empty() ? "" : ", ").append(module_.values[result].name);
    }
    return names + " = " + expression(statement);
  }

  std::string expression(const Statement& statement) {
    const Function& function = *statement.function;
    const auto& arguments = statement.arguments;
    if (function.opcode == Opcode::Alias) return term(arguments[0].term);
    if (function.precedence == 0) {
      return fmt::format("{}({})", function.name, argument_list(statement));
    }
    if (function.precedence == prefix_precedence) {
      return std::string(function.name) + term(arguments[0].term, prefix_precedence);
    }
    // Growing the left side in place keeps a long run of operators linear.
    std::string text = term(arguments[0].term, function.precedence);
    text += fmt::format(" {} {}", function.name, term(arguments[1].term, function.precedence + 1));
    return text;
  }

  std::string argument_list(const Statement& statement) {
    std::string text;
    for (const Argument& argument : statement.arguments) {
      if (!text.empty()) text += ", ";
      if (!argument.keyword.empty()) text += argument.keyword + '=';
      text += term(argument.term);
    }
    return text;
  }

  /// In parentheses, if its operator binds less tightly than `precedence`.
  std::string term(const Term& operand, int precedence = 0) {
    if (const auto* literal = std::get_if<Literal>(&operand)) return literal->text;
    if (const auto* word = std::get_if<Word>(&operand)) return word->text;
    if (const auto* list = std::get_if<Integers>(&operand)) return to_string(Dims(*list));
    const ValueId value = std::get<ValueId>(operand);
    const Statement& source = module_.source_of(value);
    if (!source.nested) return module_.values[value].name;
    std::string text = std::move(nested_[value]);
    const int inner = source.function->precedence;
    if (inner != 0 && inner < precedence) text = '(' + text + ')';
    return text;
  }

  const Module& module_;
  std::vector<std::string> nested_;  ///< The text of nested values that are not yet read.
};

}  // namespace

std::string to_text(const Module& module) { return Printer(module).print(); }

}  // namespace treefold::program
