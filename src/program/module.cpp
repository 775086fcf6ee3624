#include "program/module.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "program/checks.hpp"
#include "program/text/lexer.hpp"

namespace treefold::program {
namespace {

template <typename T>
const T* term_for(const Statement& statement, std::string_view parameter) {
  const Argument* argument = statement.find(parameter);
  return argument != nullptr ? std::get_if<T>(&argument->term) : nullptr;
}

std::vector<ValueId> push(Module& module, Statement statement,
                          const std::vector<TensorSpec>& results = {}) {
  if (module.statements.size() == max_statements) {
    fail_at(statement.location, ErrorKind::InvalidArgument,
            "the program has more than {} statements, counting nested ones", max_statements);
  }
  for (const TensorSpec& spec : results) at(statement.location, [&] { return spec.bytes(); });
  statement.results.clear();
  for (const TensorSpec& spec : results) {
    statement.results.push_back(static_cast<ValueId>(module.values.size()));
    module.values.push_back({{}, spec, static_cast<int>(module.statements.size())});
  }
  return module.statements.emplace_back(std::move(statement)).results;
}

}  // namespace

void throw_at(Location location, const Error& error) {
  if (location.line == 0) throw error;
  fail(error.kind(), "line {}, column {}: {}", location.line, location.column, error.what());
}

std::vector<ValueId> Statement::reads() const {
  std::vector<ValueId> values;
  for (const Argument& argument : arguments) {
    if (const auto* value = std::get_if<ValueId>(&argument.term)) values.push_back(*value);
  }
  return values;
}

const Argument* Statement::find(std::string_view parameter) const {
  const auto found = std::ranges::find(arguments, parameter, &Argument::parameter);
  return found != arguments.end() ? &*found : nullptr;
}

std::optional<ValueId> Statement::tensor(std::string_view parameter) const {
  const auto* value = term_for<ValueId>(*this, parameter);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::int64_t> Statement::integer(std::string_view parameter) const {
  const auto* literal = term_for<Literal>(*this, parameter);
  return literal != nullptr ? literal->integer() : std::nullopt;
}

std::optional<Dims> Statement::integers(std::string_view parameter) const {
  if (const auto single = integer(parameter)) return Dims{*single};
  const auto* list = term_for<Integers>(*this, parameter);
  return list != nullptr ? std::optional(Dims(*list)) : std::nullopt;
}

std::optional<double> Statement::real(std::string_view parameter) const {
  const auto* literal = term_for<Literal>(*this, parameter);
  return literal != nullptr ? literal->real() : std::nullopt;
}

std::optional<bool> Statement::flag(std::string_view parameter) const {
  const auto* literal = term_for<Literal>(*this, parameter);
  return literal != nullptr ? literal->flag() : std::nullopt;
}

std::optional<DType> Statement::type(std::string_view parameter) const {
  const auto name = word(parameter);
  return name ? std::optional(parse_type(*name)) : std::nullopt;
}

std::optional<std::string_view> Statement::word(std::string_view parameter) const {
  const auto* found = term_for<Word>(*this, parameter);
  return found != nullptr ? std::optional<std::string_view>(found->text) : std::nullopt;
}

void Module::declare_chips(std::int64_t count, Location location) {
  if (declares_chips) fail_at(location, ErrorKind::InvalidArgument, "'chips' is declared twice");
  if (count < 1 || count > max_chips) {
    fail_at(location, ErrorKind::InvalidArgument, "a program cannot have {} chips; use 1 to {}",
            count, max_chips);
  }
  push(*this, {.function = &function_of(Opcode::Chips), .location = location});
  chips = static_cast<int>(count);
  declares_chips = true;
}

ValueId Module::declare_input(std::string name, const TensorSpec& spec, Location location) {
  check_new_name(name, location);
  const ValueId value =
      push(*this, {.function = &function_of(Opcode::Input), .location = location}, {spec}).front();
  set_name(value, std::move(name));
  inputs.push_back(value);
  return value;
}

void Module::declare_outputs(std::vector<Argument> tensors, Location location) {
  std::unordered_set<ValueId> seen;
  for (Argument& argument : tensors) {
    const ValueId id = resolve_tensor(*this, argument);
    const NamedValue& value = values[id];
    if (value.is_output || !seen.insert(id).second) {
      fail_at(argument.location, ErrorKind::InvalidArgument, "'{}' is already an output",
              value.name);
    }
    refuse_float8(value.spec.dtype, "an output", argument.location);
  }
  push(*this, {&function_of(Opcode::Output), std::move(tensors), location});
  for (const ValueId id : statements.back().reads()) {
    values[id].is_output = true;
    outputs.push_back(id);
  }
}

std::vector<ValueId> Module::append(Statement statement) {
  const std::vector<TensorSpec> results = check_statement(*this, statement);
  return push(*this, std::move(statement), results);
}

void Module::set_name(ValueId value, std::string name, Location location) {
  ensure(values[value].name.empty(), "a value is named once");
  check_new_name(name, location);
  names.emplace(name, value);
  values[value].name = std::move(name);
}

void Module::check_new_name(const std::string& name, Location location) const {
  if (name.size() > max_name_length) {
    fail_at(location, ErrorKind::InvalidArgument, "a name has {} characters; the limit is {}",
            name.size(), max_name_length);
  }
  if (!is_name(name)) {
    fail_at(location, ErrorKind::InvalidArgument,
            "'{}' cannot be a name; use letters, digits and '_', no digit first, and none of "
            "true, false, inf and nan",
            name);
  }
  const auto known = names.find(name);
  if (known == names.end()) return;
  const int line = source_of(known->second).location.line;
  fail_at(location, ErrorKind::InvalidArgument, "'{}' is already defined{}; choose another name",
          name, line > 0 ? fmt::format(" on line {}", line) : "");
}

void Module::check_chip(std::int64_t chip, Location location) const {
  if (!declares_chips) {
    fail_at(location, ErrorKind::InvalidArgument, "'on' needs a 'chips N' declaration above it");
  }
  if (chip < 0 || chip >= chips) {
    fail_at(location, ErrorKind::InvalidArgument, "there is no chip {}; use 0 to {}", chip,
            chips - 1);
  }
}

std::string Module::unused_name(const std::string& stem) const {
  std::string candidate = stem;
  for (int i = 2; names.contains(candidate); ++i) candidate = fmt::format("{}_{}", stem, i);
  return candidate;
}

void Module::finish(Location end) {
  if (outputs.empty()) {
    fail_at(end, ErrorKind::InvalidArgument, "the program has no output; add 'output NAME'");
  }
  int count = 0;
  for (ValueId value = 0; value < std::ssize(values); ++value) {
    if (values[value].name.empty()) set_name(value, unused_name(fmt::format("t{}", ++count)));
  }
}

std::vector<bool> live_statements(const Module& module) {
  std::vector<bool> live(module.statements.size());
  for (std::size_t index = live.size(); index-- > 0;) {
    const Statement& statement = module.statements[index];
    // Other chips wait in an all-reduce, whether or not this one wants the result.
    if (statement.opcode() == Opcode::Output || statement.opcode() == Opcode::AllReduce)
      live[index] = true;
    if (!live[index]) continue;
    for (const ValueId value : statement.reads()) live[module.values[value].statement] = true;
  }
  return live;
}

}  // namespace treefold::program
