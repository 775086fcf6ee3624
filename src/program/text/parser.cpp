// Recursive descent. Only brackets and prefix operators recurse, to a bounded depth; lines and runs
// of infix operators are loops.
#include <array>
#include <utility>

#include "program/text/lexer.hpp"
#include "program/text/text.hpp"

namespace treefold::program {
namespace {

/// More than any function has parameters.
constexpr std::size_t max_arguments = 32;

std::string describe(const Token& token) {
  const bool at_end = token.kind == TokenKind::EndOfLine || token.kind == TokenKind::EndOfText;
  return at_end ? "the end of the line" : fmt::format("'{}'", token.text);
}

[[noreturn]] void fail_unknown_function(const Token& name) {
  std::string known;
  for (const auto each : function_names()) known.append(known.empty() ? "" : ", ").append(each);
  fail_at(name.location, ErrorKind::InvalidArgument, "there is no function '{}'; use one of {}",
          name.text, known);
}

constexpr std::size_t max_results = 3;

std::string_view results_in_words(const Statement& statement) {
  constexpr std::array<std::string_view, max_results> words{"one result", "two results",
                                                            "three results"};
  return words.at(statement.results.size() - 1);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text), token_(lexer_.next()) {}

  Module parse() {
    std::string preamble;
    Location end = token_.location;
    while (token_.kind != TokenKind::EndOfText) {
      if (token_.kind == TokenKind::EndOfLine) {
        preamble.append(token_.text) += '\n';
      } else {
        parse_line();
        if (token_.kind != TokenKind::EndOfLine) fail_expected("the end of the line");
        module_.statements.back().preamble = std::exchange(preamble, {});
        module_.statements.back().comment = token_.text;
      }
      end = take().location;
    }
    module_.epilogue = std::move(preamble);
    module_.finish(end);
    return std::move(module_);
  }

 private:
  Token take() { return std::exchange(token_, lexer_.next()); }
  Token peek() const { return Lexer(lexer_).next(); }

  bool accept(std::string_view symbol) {
    if (!token_.is(symbol)) return false;
    take();
    return true;
  }

  [[noreturn]] void fail_expected(std::string_view what) const {
    fail_at(token_.location, ErrorKind::InvalidFormat, "expected {}, found {}", what,
            describe(token_));
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) fail_expected(fmt::format("'{}'", symbol));
  }

  Token expect_name(std::string_view what = "a name") {
    if (token_.kind != TokenKind::Name) fail_expected(what);
    return take();
  }

  std::int64_t parse_integer() {
    const bool negative = accept("-");
    const auto value = Literal{(negative ? "-" : "") + std::string(token_.text)}.integer();
    if (token_.kind != TokenKind::Literal || !value) fail_expected("a 64-bit integer");
    take();
    return *value;
  }

  Integers parse_list() {
    expect("[");
    Integers list;
    while (!accept("]")) {
      if (list.size() == max_rank) {
        fail_at(token_.location, ErrorKind::InvalidArgument, "a tensor has at most {} axes",
                max_rank);
      }
      list.push_back(parse_integer());
      if (!accept(",") && !token_.is("]")) fail_expected("',' or ']'");
    }
    return list;
  }

  void parse_line() {
    const std::size_t first_statement = module_.statements.size();
    const Token first = expect_name("a statement");
    // The keywords are reserved only where a declaration could start.
    const bool assigns = token_.is("=") || token_.is(",");
    if (!assigns && first.text == "chips") {
      module_.declare_chips(parse_integer(), first.location);
      return;
    }
    if (!assigns && first.text == "output") {
      parse_outputs(first.location);
      return;
    }
    if (!assigns && first.text == "input") {
      parse_input();
    } else {
      parse_assignment(first);
    }
    parse_placement(first_statement);
  }

  void parse_input() {
    const Token name = expect_name();
    expect(":");
    const Token type = expect_name("a type");
    const DType dtype = at(type.location, [&] { return parse_type(type.text); });
    module_.declare_input(std::string(name.text), {dtype, Dims(parse_list())}, name.location);
  }

  void parse_outputs(Location location) {
    std::vector<Argument> tensors;
    do {
      // A longer list must repeat a name, which the module reports.
      if (tensors.size() > module_.values.size()) break;
      const Token name = expect_name();
      tensors.push_back({.term = Word{std::string(name.text)}, .location = name.location});
    } while (accept(","));
    module_.declare_outputs(std::move(tensors), location);
  }

  void parse_assignment(const Token& first) {
    std::vector<Token> names{first};
    while (names.size() < max_results && accept(",")) names.push_back(expect_name());
    expect("=");
    const Argument value = parse_expression();
    if (!std::holds_alternative<ValueId>(value.term))
      apply(function_of(Opcode::Alias), {value}, value.location);

    Statement& statement = module_.statements.back();
    statement.nested = false;
    if (statement.results.size() != names.size()) {
      fail_at(first.location, ErrorKind::InvalidArgument, "the right side gives {}; write {} = ...",
              results_in_words(statement),
              std::string_view("a, b, c").substr(0, 3 * statement.results.size() - 2));
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      module_.set_name(statement.results[i], std::string(names[i].text), names[i].location);
    }
  }

  void parse_placement(std::size_t first_statement) {
    if (token_.kind != TokenKind::Name || token_.text != "on") return;
    take();
    const Location location = token_.location;
    const std::int64_t chip = parse_integer();
    module_.check_chip(chip, location);
    for (std::size_t i = first_statement; i < module_.statements.size(); ++i) {
      module_.statements[i].chip = static_cast<int>(chip);
    }
  }

  /// Parses operands joined by operators that bind more tightly than `looser`.
  Argument parse_expression(int looser = 0) {
    Argument left = parse_operand();
    while (token_.kind == TokenKind::Symbol) {
      const Function* function = find_function(token_.text);
      if (function == nullptr || function->precedence <= looser) break;
      const Location location = take().location;
      Argument right = parse_expression(function->precedence);
      left = apply(*function, {std::move(left), std::move(right)}, location);
    }
    return left;
  }

  Argument parse_operand() {
    if (depth_ > max_nesting) {
      fail_at(token_.location, ErrorKind::InvalidFormat,
              "the expression nests more than {} deep; name a part of it", max_nesting);
    }
    ++depth_;
    Argument operand = token_.is("-") || token_.is("~") ? parse_prefixed() : parse_primary();
    --depth_;
    return operand;
  }

  Argument parse_prefixed() {
    const Token symbol = take();
    Argument operand = parse_operand();
    auto* literal = std::get_if<Literal>(&operand.term);
    if (literal == nullptr || literal->flag() || !symbol.is("-")) {
      return apply(*find_function(symbol.text, true), {std::move(operand)}, symbol.location);
    }
    literal->text = literal->text.starts_with('-') ? literal->text.substr(1) : "-" + literal->text;
    operand.location = symbol.location;
    return operand;
  }

  Argument parse_primary() {
    const Location location = token_.location;
    if (token_.is("[")) return {.term = parse_list(), .location = location};
    if (token_.kind == TokenKind::Literal) {
      return {.term = Literal{std::string(take().text)}, .location = location};
    }
    if (accept("(")) {
      Argument inner = parse_expression();
      if (token_.is(",")) fail_at(location, ErrorKind::InvalidFormat, "write a list as [a, b]");
      expect(")");
      return inner;
    }
    const Token name = expect_name("a name, a number or '('");
    if (accept("(")) return parse_call(name);
    return {.term = Word{std::string(name.text)}, .location = location};
  }

  Argument parse_call(const Token& name) {
    const Function* function = find_function(name.text);
    if (function == nullptr) fail_unknown_function(name);
    std::vector<Argument> arguments;
    while (arguments.size() < max_arguments && !accept(")")) {
      arguments.push_back(parse_argument());
      if (!accept(",") && !token_.is(")")) fail_expected("',' or ')'");
    }
    return apply(*function, std::move(arguments), name.location);
  }

  Argument parse_argument() {
    if (token_.kind != TokenKind::Name || !peek().is("=")) return parse_expression();
    const Token keyword = take();
    expect("=");
    Argument argument = parse_expression();
    argument.keyword = keyword.text;
    argument.location = keyword.location;
    return argument;
  }

  Argument apply(const Function& function, std::vector<Argument> arguments, Location location) {
    for (const Argument& argument : arguments) {
      const auto* value = std::get_if<ValueId>(&argument.term);
      if (value == nullptr || module_.source_of(*value).results.size() == 1) continue;
      fail_at(argument.location, ErrorKind::InvalidArgument,
              "'{}' gives {}; name them on a line of their own",
              module_.source_of(*value).function->name,
              results_in_words(module_.source_of(*value)));
    }
    const auto results = module_.append({.function = &function,
                                         .arguments = std::move(arguments),
                                         .location = location,
                                         .nested = true});
    return {.term = results.front(), .location = location};
  }

  Lexer lexer_;
  Token token_;
  Module module_;
  int depth_ = 0;
};

}  // namespace

Module parse_module(std::string_view text) { return Parser(text).parse(); }

}  // namespace treefold::program
