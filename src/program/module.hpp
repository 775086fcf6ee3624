// A program as a list of checked statements. The parser, the builder and the passes that rewrite
// programs all grow one through `append`, so every module is well typed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/fail.hpp"
#include "program/functions.hpp"
#include "program/literals.hpp"

namespace treefold::program {

inline constexpr std::size_t max_statements = 1'000'000;
inline constexpr std::size_t max_name_length = 255;
inline constexpr int max_nesting = 100;
inline constexpr int max_chips = 256;

/// The chip of a statement without `on`.
inline constexpr int every_chip = -1;

/// Counted from 1. What was built rather than parsed has line 0.
struct Location {
  int line = 0;
  int column = 0;
};

/// Throws `error` again, with the location before its message.
[[noreturn]] void throw_at(Location location, const Error& error);

template <typename... Args>
[[noreturn]] void fail_at(Location location, ErrorKind kind, fmt::format_string<Args...> format,
                          Args&&... args) {
  throw_at(location, Error(kind, fmt::vformat(format, fmt::make_format_args(args...))));
}

/// Calls `work`, and adds the location to any error that it throws.
template <typename Work>
auto at(Location location, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw_at(location, error);
  }
}

/// The index of a tensor in `Module::values`.
using ValueId = int;

/// A bare name. `append` replaces one that stands for a tensor by its value.
struct Word {
  std::string text;
};

using Integers = std::vector<std::int64_t>;
/// What is given for a parameter: a tensor, a number, a bare word or a list.
using Term = std::variant<ValueId, Literal, Word, Integers>;

struct Argument {
  Term term;
  std::string keyword{};  ///< As written; empty for a positional argument.
  Location location{};
  std::string_view parameter{};  ///< Set by `append`.
};

struct Statement {
  const Function* function = nullptr;
  std::vector<Argument> arguments{};
  Location location{};
  int chip = every_chip;
  bool nested = false;     ///< Written inside the one statement that reads it.
  bool is_fold = false;    ///< It adds partial results from different chips, so is never fused.
  std::string preamble{};  ///< The blank and comment lines above it.
  std::string comment{};   ///< From the `#` at the end of its line.

  // Set by `append`.
  std::vector<ValueId> results{};
  DType operand_type = DType::Float32;  ///< The type that a map's literals take.

  Opcode opcode() const { return function->opcode; }

  /// The tensors among the arguments, in their order.
  std::vector<ValueId> reads() const;

  // The argument for a parameter of the matching kind, or nothing if it was not given.
  const Argument* find(std::string_view parameter) const;
  std::optional<ValueId> tensor(std::string_view parameter) const;
  std::optional<std::int64_t> integer(std::string_view parameter) const;
  std::optional<Dims> integers(std::string_view parameter) const;
  std::optional<double> real(std::string_view parameter) const;
  std::optional<bool> flag(std::string_view parameter) const;
  std::optional<DType> type(std::string_view parameter) const;
  std::optional<std::string_view> word(std::string_view parameter) const;
};

struct NamedValue {
  std::string name;  ///< Unique. It may be empty until `finish`.
  TensorSpec spec;
  int statement = 0;
  bool is_output = false;
};

struct Module {
  std::vector<Statement> statements;
  std::vector<NamedValue> values;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::unordered_map<std::string, ValueId> names;
  int chips = 1;
  bool declares_chips = false;
  std::string epilogue;  ///< The blank and comment lines after the last statement.

  const Statement& source_of(ValueId value) const { return statements[values[value].statement]; }
  const Dims& shape_of(ValueId value) const { return values[value].spec.shape; }

  // Each of these throws, and changes nothing, if the result would not be a valid program.

  void declare_chips(std::int64_t count, Location location = {});
  ValueId declare_input(std::string name, const TensorSpec& spec, Location location = {});
  void declare_outputs(std::vector<Argument> tensors, Location location = {});

  /// Binds the arguments to parameters, infers the results and returns them, unnamed.
  std::vector<ValueId> append(Statement statement);

  /// Names a value that has no name yet.
  void set_name(ValueId value, std::string name, Location location = {});

  /// Throws unless `name` is well formed and not in use.
  void check_new_name(const std::string& name, Location location = {}) const;

  /// Throws unless statements may be placed on this chip.
  void check_chip(std::int64_t chip, Location location = {}) const;

  /// `stem`, or `stem` with a number after it, whichever is the first that names nothing.
  std::string unused_name(const std::string& stem) const;

  /// Names the values that have no name, and throws if there is no output.
  void finish(Location end = {});
};

/// Marks the statements that some output needs.
std::vector<bool> live_statements(const Module& module);

}  // namespace treefold::program
