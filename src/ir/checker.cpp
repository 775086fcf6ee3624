#include "ir/checker.hpp"

#include <algorithm>

#include "core/axes.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "treefold/plan.hpp"

namespace treefold::ir {
namespace {

using numerics::is_float8;

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;
constexpr ErrorKind bad_type = ErrorKind::InvalidType;

std::string title(const Function& function) {
  if (function.verb == Verb::Alias) return "an assignment";
  return fmt::format("'{}'", function.name);
}

/// What the parameter wants, or nothing if the term is that.
std::string_view unmet_need(ParameterKind kind, const Term& term) {
  const auto* literal = std::get_if<Literal>(&term);
  const bool is_integer = literal != nullptr && literal->integer();
  switch (kind) {
    case ParameterKind::Integer: return is_integer ? "" : "an integer";
    case ParameterKind::Integers:
      return is_integer || std::holds_alternative<Integers>(term) ? "" : "an integer or a list";
    case ParameterKind::Real: return literal != nullptr && literal->real() ? "" : "a number";
    case ParameterKind::Flag: return literal != nullptr && literal->flag() ? "" : "true or false";
    case ParameterKind::Type: return std::holds_alternative<Word>(term) ? "" : "a type such as f32";
    case ParameterKind::Word: return std::holds_alternative<Word>(term) ? "" : "a word";
    case ParameterKind::Tensor: break;
  }
  return "";
}

void check_argument(const Listing& listing, const Function& function, Argument& argument) {
  const ParameterKind kind = kind_of(argument.parameter);
  if (const auto need = unmet_need(kind, argument.term); !need.empty()) {
    fail_at(argument.place, bad_argument, "'{}' must be {}", argument.parameter, need);
  }
  if (kind == ParameterKind::Type) {
    at(argument.place, [&] { return parse_type(std::get<Word>(argument.term).text); });
  }
  const bool takes_literal = is_map(function.verb) && argument.parameter != "condition";
  const bool is_literal = std::holds_alternative<Literal>(argument.term);
  if (kind == ParameterKind::Tensor && !(takes_literal && is_literal)) {
    resolve_tensor(listing, argument);
  }
}

std::string_view parameter_for(const Function& function, const Argument& argument,
                               std::size_t position) {
  const auto& parameters = function.parameters;
  if (argument.keyword.empty()) {
    if (position < parameters.size()) return parameters[position];
    fail_at(argument.place, bad_argument, "{} has too many arguments; it takes {}", title(function),
            parameters.size());
  }
  const auto found = std::ranges::find(parameters, argument.keyword);
  if (found != parameters.end()) return *found;
  std::string known;
  for (const auto parameter : parameters) known.append(known.empty() ? "" : ", ").append(parameter);
  fail_at(argument.place, bad_argument, "{} has no parameter '{}'; it has {}", title(function),
          argument.keyword, known);
}

void bind_arguments(const Listing& listing, Statement& statement) {
  const Function& function = *statement.function;
  auto& arguments = statement.arguments;
  for (Argument& argument : arguments) argument.parameter = {};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    if (i > 0 && argument.keyword.empty() && !arguments[i - 1].keyword.empty()) {
      fail_at(argument.place, bad_argument, "an argument without a name follows one with a name");
    }
    const std::string_view parameter = parameter_for(function, argument, i);
    if (statement.find(parameter) != nullptr) {
      fail_at(argument.place, bad_argument, "'{}' is given twice", parameter);
    }
    argument.parameter = parameter;
    check_argument(listing, function, argument);
  }
  for (int i = 0; i < function.required; ++i) {
    if (statement.find(function.parameters[i]) != nullptr) continue;
    fail_at(statement.place, bad_argument, "{} needs the argument '{}'", title(function),
            function.parameters[i]);
  }
}

const TensorSpec& spec_of(const Listing& listing, const Statement& statement,
                          std::string_view parameter) {
  return listing.values[statement.tensor(parameter).value()].spec;
}

/// The one type of the tensors `x` and `y`.
DType operand_type(const Listing& listing, const Statement& statement) {
  const auto x = statement.tensor("x");
  const auto y = statement.tensor("y");
  if (!x && !y) {
    if (const auto type = statement.type("dtype")) return *type;
    fail(bad_type, "{} has only literals, which have no type; give one a type, as in cast(1, f32)",
         title(*statement.function));
  }
  const DType type = listing.values[x ? *x : *y].spec.dtype;
  if (x && y && listing.values[*y].spec.dtype != type) {
    fail(bad_type, "{} mixes {} and {}; cast one side, as in cast(x, {})",
         title(*statement.function), short_name(type), short_name(listing.values[*y].spec.dtype),
         short_name(type));
  }
  return type;
}

void check_takes(const Function& function, DType type) {
  if (is_float8(type) && function.verb != Verb::Cast) {
    fail(bad_type, "{} cannot take {}; cast it to a wider float first", title(function),
         short_name(type));
  }
  std::string_view need;
  if (function.takes == Takes::Numbers && type == DType::Bool) need = "numbers";
  if (function.takes == Takes::Floats && !is_float(type)) need = "floats";
  if (function.takes == Takes::Bools && type != DType::Bool) need = "bools";
  if (!need.empty()) {
    fail(bad_type, "{} takes {}, not {}; add a cast", title(function), need, short_name(type));
  }
}

TensorSpec infer_map(const Listing& listing, Statement& statement) {
  const DType type = statement.operand_type = operand_type(listing, statement);
  check_takes(*statement.function, type);
  if (statement.verb() == Verb::Where) {
    const DType condition = spec_of(listing, statement, "condition").dtype;
    if (condition != DType::Bool) {
      fail(bad_type, "the condition of 'where' must be bool, not {}", short_name(condition));
    }
  }
  TensorSpec result{statement.type("dtype").value_or(type), {}};
  refuse_float8(result.dtype, "the result of a cast", {});
  if (is_comparison(statement.verb())) result.dtype = DType::Bool;
  for (const ValueId value : statement.reads()) {
    result.shape = broadcast_shapes(result.shape, listing.shape_of(value));
  }
  return result;
}

void check_literals(const Statement& statement) {
  for (const Argument& argument : statement.arguments) {
    const auto* literal = std::get_if<Literal>(&argument.term);
    if (literal == nullptr || literal->fits(statement.operand_type)) continue;
    fail_at(argument.place, bad_type, "{} is not a value of {}, the type that it must take here",
            literal->text, short_name(statement.operand_type));
  }
}

TensorSpec infer_slice(const Listing& listing, const Statement& statement) {
  TensorSpec result = spec_of(listing, statement, "x");
  const auto [axis, start, length] = slice_range(listing, statement);
  const std::int64_t size = result.shape[axis];
  if (start < 0 || length < 0 || start > size || length > size - start) {
    fail(bad_argument, "a slice of length {} from {} does not fit axis {} of shape {}", length,
         start, axis, to_string(result.shape));
  }
  result.shape[axis] = length;
  return result;
}

TensorSpec infer_reshape(const Listing& listing, const Statement& statement) {
  const TensorSpec& x = spec_of(listing, statement, "x");
  const Dims asked = statement.integers("shape").value();
  const std::int64_t count = element_count(x.shape);
  if (std::ranges::count_if(asked, [](std::int64_t length) { return length < 0; }) > 1) {
    fail(bad_argument, "shape {} has several negative lengths; only one may be -1",
         to_string(asked));
  }
  Dims shape = asked;
  if (auto* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count) {
    fail(bad_argument, "shape {} has {} elements, which cannot take the shape {}",
         to_string(x.shape), count, to_string(asked));
  }
  return {x.dtype, shape};
}

TensorSpec infer_matmul(const Listing& listing, const Statement& statement) {
  const DType type = operand_type(listing, statement);
  check_takes({.name = "matmul", .verb = Verb::Matmul, .takes = Takes::Floats}, type);
  const Dims& x = spec_of(listing, statement, "x").shape;
  const Dims& y = spec_of(listing, statement, "y").shape;
  if (x.empty() || y.size() != 2 || x.back() != y[0]) {
    fail(bad_argument, "'matmul' takes shapes [..., k] and [k, n], not {} and {}", to_string(x),
         to_string(y));
  }
  Dims shape = x;
  shape.back() = y[1];
  return {type, shape};
}

TensorSpec infer_all_reduce(const Listing& listing, const Statement& statement) {
  const TensorSpec& x = spec_of(listing, statement, "x");
  check_takes({.name = "all_reduce", .verb = Verb::AllReduce, .takes = Takes::Numbers}, x.dtype);
  if (listing.declares_chips) {
    fail(bad_argument, "a program with 'chips' spells an all-reduce as additions of its partials");
  }
  const std::int64_t chips = statement.integer("chips").value();
  if (chips < 1 || chips > max_chips) {
    fail(bad_argument, "an all-reduce cannot have {} chips; use 1 to {}", chips, max_chips);
  }
  const std::string_view order = statement.word("order").value();
  if (order != "tree" && order != "chain") {
    fail(bad_argument, "'{}' is not an order; use tree or chain", order);
  }
  const DType accumulate = statement.type("accumulate").value();
  const bool widens = is_float(x.dtype) && is_float(accumulate) && size_of(accumulate) >= 4 &&
                      size_of(accumulate) > size_of(x.dtype);
  if (accumulate != x.dtype && !widens) {
    fail(bad_type, "{} cannot be added in {}; use its own type or a wider float",
         short_name(x.dtype), short_name(accumulate));
  }
  return x;
}

std::vector<TensorSpec> infer(const Listing& listing, Statement& statement) {
  switch (statement.verb()) {
    case Verb::Slice: return {infer_slice(listing, statement)};
    case Verb::Reshape: return {infer_reshape(listing, statement)};
    case Verb::Matmul: return {infer_matmul(listing, statement)};
    case Verb::AllReduce: return {infer_all_reduce(listing, statement)};
    case Verb::Reduce:
      return infer_results(statement.function->reduction,
                           stand_in(spec_of(listing, statement, "x")),
                           reduce_options(listing, statement));
    default: return {infer_map(listing, statement)};
  }
}

}  // namespace

std::vector<TensorSpec> check_statement(const Listing& listing, Statement& statement) {
  bind_arguments(listing, statement);
  auto results = at(statement.place, [&] { return infer(listing, statement); });
  if (is_map(statement.verb())) check_literals(statement);
  return results;
}

ValueId resolve_tensor(const Listing& listing, Argument& argument) {
  if (const auto* word = std::get_if<Word>(&argument.term)) {
    const auto found = listing.names.find(word->text);
    if (found == listing.names.end()) {
      fail_at(argument.place, bad_argument, "'{}' is not defined above", word->text);
    }
    argument.term = found->second;
  }
  if (const auto* value = std::get_if<ValueId>(&argument.term)) return *value;
  fail_at(argument.place, bad_argument, "'{}' must be a tensor", argument.parameter);
}

void refuse_float8(DType type, std::string_view role, Place place) {
  if (!is_float8(type)) return;
  fail_at(place, bad_type, "{} is for inputs only, and cannot be {}", short_name(type), role);
}

TensorView stand_in(const TensorSpec& spec) {
  // Far from 0, so that no slice of it is null either.
  const void* const nowhere = advance(nullptr, std::int64_t{1} << 62);
  return TensorView::contiguous(nowhere, spec.dtype, spec.shape);
}

ReduceOptions reduce_options(const Listing& listing, const Statement& statement) {
  const auto view = [&](std::string_view parameter) -> std::optional<TensorView> {
    const auto value = statement.tensor(parameter);
    if (!value) return std::nullopt;
    return stand_in(listing.values[*value].spec);
  };
  ReduceOptions options;
  if (const auto axes = statement.integers("axis")) options.axes = *axes;
  options.keepdims = statement.flag("keepdims").value_or(options.keepdims);
  options.dtype = statement.type("dtype");
  options.accumulate = statement.type("accumulate");
  options.index_dtype = statement.type("index_dtype");
  options.skip_nan = statement.flag("skip_nan").value_or(options.skip_nan);
  options.where = view("where");
  options.correction = statement.real("correction").value_or(options.correction);
  options.ord = statement.real("ord").value_or(options.ord);
  options.k = statement.integer("k").value_or(options.k);
  options.largest = statement.flag("largest").value_or(options.largest);
  options.eps = statement.real("eps");
  options.other = view("y");
  options.ids = view("ids");
  options.weight = view("weight");
  options.bias = view("bias");
  return options;
}

SliceRange slice_range(const Listing& listing, const Statement& statement) {
  const auto axis = statement.integer("axis");
  if (!axis) fail(bad_argument, "a slice takes one axis, not a list");
  return {resolve_axis(*axis, spec_of(listing, statement, "x").shape),
          statement.integer("start").value(), statement.integer("length").value()};
}

}  // namespace treefold::ir
