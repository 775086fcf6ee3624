// The operators and functions of `Expr`, each a `ProgramBuilder::call`.
#include "core/fail.hpp"
#include "ops/given_options.hpp"
#include "treefold/program_builder.hpp"

namespace treefold {
namespace {

Expr apply(std::string_view function, const std::vector<ExprArgument>& arguments) {
  for (const ExprArgument& argument : arguments) {
    if (const auto* tensor = std::get_if<Expr>(&argument.value)) {
      return tensor->builder().call(function, arguments).front();
    }
  }
  fail(ErrorKind::InvalidArgument, "'{}' needs a tensor, not only numbers", function);
}

Expr binary(std::string_view function, const ExprOperand& x, const ExprOperand& y) {
  return apply(function, {x.argument(), y.argument()});
}

using ArgumentValue = decltype(ExprArgument::value);

ArgumentValue value_of(const Axes& axes) {
  const Dims& list = axes.list().value();
  return list.size() == 1 ? ArgumentValue(list[0]) : ArgumentValue(list);
}

template <typename Value>
ArgumentValue value_of(const Value& value) {
  return value;
}

std::vector<ExprArgument> with_options(std::vector<ExprArgument> arguments,
                                       const ExprOptions& options) {
  ops::for_each_given_option(options, [&](const OptionInfo& option, const auto& field) {
    arguments.push_back({value_of(field), std::string(option.program_name)});
  });
  return arguments;
}

}  // namespace

Expr operator-(const Expr& x) { return apply("-", {{x}}); }
Expr operator~(const Expr& x) { return apply("~", {{x}}); }
Expr operator+(const ExprOperand& x, const ExprOperand& y) { return binary("+", x, y); }
Expr operator-(const ExprOperand& x, const ExprOperand& y) { return binary("-", x, y); }
Expr operator*(const ExprOperand& x, const ExprOperand& y) { return binary("*", x, y); }
Expr operator/(const ExprOperand& x, const ExprOperand& y) { return binary("/", x, y); }
Expr operator&(const ExprOperand& x, const ExprOperand& y) { return binary("&", x, y); }
Expr operator|(const ExprOperand& x, const ExprOperand& y) { return binary("|", x, y); }
Expr operator==(const ExprOperand& x, const ExprOperand& y) { return binary("==", x, y); }
Expr operator!=(const ExprOperand& x, const ExprOperand& y) { return binary("!=", x, y); }
Expr operator<(const ExprOperand& x, const ExprOperand& y) { return binary("<", x, y); }
Expr operator<=(const ExprOperand& x, const ExprOperand& y) { return binary("<=", x, y); }
Expr operator>(const ExprOperand& x, const ExprOperand& y) { return binary(">", x, y); }
Expr operator>=(const ExprOperand& x, const ExprOperand& y) { return binary(">=", x, y); }

Expr abs(const Expr& x) { return apply("abs", {{x}}); }
Expr sqrt(const Expr& x) { return apply("sqrt", {{x}}); }
Expr exp(const Expr& x) { return apply("exp", {{x}}); }
Expr log(const Expr& x) { return apply("log", {{x}}); }
Expr tanh(const Expr& x) { return apply("tanh", {{x}}); }
Expr relu(const Expr& x) { return apply("relu", {{x}}); }
Expr gelu_tanh(const Expr& x) { return apply("gelu_tanh", {{x}}); }
Expr gelu(const Expr& x) { return apply("gelu", {{x}}); }
Expr sigmoid(const Expr& x) { return apply("sigmoid", {{x}}); }
Expr silu(const Expr& x) { return apply("silu", {{x}}); }
Expr rsqrt(const Expr& x) { return apply("rsqrt", {{x}}); }
Expr sin(const Expr& x) { return apply("sin", {{x}}); }
Expr cos(const Expr& x) { return apply("cos", {{x}}); }
Expr erf(const Expr& x) { return apply("erf", {{x}}); }
Expr erfinv(const Expr& x) { return apply("erfinv", {{x}}); }
Expr expm1(const Expr& x) { return apply("expm1", {{x}}); }
Expr log1p(const Expr& x) { return apply("log1p", {{x}}); }
Expr pow(const ExprOperand& x, const ExprOperand& y) { return binary("pow", x, y); }
Expr minimum(const ExprOperand& x, const ExprOperand& y) { return binary("minimum", x, y); }
Expr maximum(const ExprOperand& x, const ExprOperand& y) { return binary("maximum", x, y); }
Expr cast(const Expr& x, DType type) { return apply("cast", {{x}, {type}}); }
Expr reshape(const Expr& x, const Dims& shape) { return apply("reshape", {{x}, {shape}}); }

Expr positions(ProgramBuilder builder, const Dims& shape) {
  return builder.call("positions", std::vector<ExprArgument>{{shape}}).front();
}
Expr philox(const ExprOperand& counter, const ExprOperand& key) {
  return binary("philox", counter, key);
}
Expr uniform(const Expr& bits, DType type) { return apply("uniform", {{bits}, {type}}); }
Expr normal(const Expr& bits, DType type) { return apply("normal", {{bits}, {type}}); }

Expr where(const Expr& condition, const ExprOperand& x, const ExprOperand& y) {
  return apply("where", {{condition}, x.argument(), y.argument()});
}

Expr slice(const Expr& x, int axis, std::int64_t start, std::int64_t length) {
  return apply("slice", {{x}, {std::int64_t{axis}, "axis"}, {start, "start"}, {length, "length"}});
}

std::vector<Expr> reduce(Reduction op, const Expr& x, const ExprOptions& options) {
  return x.builder().call(to_string(op), with_options({{x}}, options));
}

Expr sum(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Sum, x, options)[0];
}
Expr prod(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Prod, x, options)[0];
}
Expr mean(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Mean, x, options)[0];
}
Expr min(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Min, x, options)[0];
}
Expr max(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Max, x, options)[0];
}
Expr argmin(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::ArgMin, x, options)[0];
}
Expr argmax(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::ArgMax, x, options)[0];
}
Expr var(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Var, x, options)[0];
}
Expr norm(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Norm, x, options)[0];
}
Expr logsumexp(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::LogSumExp, x, options)[0];
}
Expr softmax(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::Softmax, x, options)[0];
}
Expr log_softmax(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::LogSoftmax, x, options)[0];
}
Expr rms_norm(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::RmsNorm, x, options)[0];
}
Expr layer_norm(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::LayerNorm, x, options)[0];
}
Expr cumsum(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::CumSum, x, options)[0];
}
Expr cumprod(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::CumProd, x, options)[0];
}
Expr cummax(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::CumMax, x, options)[0];
}
Expr cummin(const Expr& x, const ExprOptions& options) {
  return reduce(Reduction::CumMin, x, options)[0];
}
Expr matmul(const Expr& x, const Expr& y, const ExprOptions& options) {
  return x.builder().call("matmul", with_options({{x}, {y}}, options))[0];
}

}  // namespace treefold
