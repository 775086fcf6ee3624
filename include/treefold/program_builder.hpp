// Builds programs with ordinary operators:
//
//   ProgramBuilder builder;
//   const Expr x = builder.input("x", {DType::Float32, {8, 4096}});
//   builder.output("y", x / sqrt(mean(x * x, {.axes = 1, .keepdims = true}) + 1e-6));
//   const Program program = builder.build();
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/program.hpp"

namespace treefold {

class Expr;
class ExprOperand;
struct ExprArgument;

/// Each operation is checked as it is added; one that throws adds nothing. Copies share the
/// statements, and only one thread at a time may use them.
class ProgramBuilder {
 public:
  ProgramBuilder();

  /// Starts with the declaration `chips N`.
  explicit ProgramBuilder(int chips);

  /// Places the inputs and statements that follow on one chip, or with nothing on every chip.
  void on(std::optional<int> chip);

  Expr input(std::string name, const TensorSpec& spec);
  void output(const std::string& name, const Expr& value);

  /// Applies a function or operator by its name in program text, and returns its results.
  std::vector<Expr> call(std::string_view function, std::span<const ExprArgument> arguments);

  /// The program so far. Values without a name become t1, t2 and so on.
  Program build() const;

 private:
  friend class Expr;
  struct State;
  std::shared_ptr<State> state_;
};

/// A tensor of a program that is being built.
class Expr {
 public:
  TensorSpec spec() const;
  ProgramBuilder builder() const { return builder_; }

  /// Names this value. If it has another name already, the result is a new statement `name = old`.
  Expr named(const std::string& name) const;

  friend Expr operator-(const Expr& x);
  friend Expr operator~(const Expr& x);
  friend Expr operator+(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator-(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator*(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator/(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator&(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator|(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator==(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator!=(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator<(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator<=(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator>(const ExprOperand& x, const ExprOperand& y);
  friend Expr operator>=(const ExprOperand& x, const ExprOperand& y);

 private:
  friend class ProgramBuilder;
  Expr(ProgramBuilder builder, int value) : builder_(std::move(builder)), value_(value) {}

  ProgramBuilder builder_;
  int value_;
};

struct ExprArgument {
  /// A string is a bare word of program text, such as the name of a type.
  std::variant<Expr, bool, std::int64_t, std::uint64_t, double, Dims, DType, std::string> value;
  std::string keyword{};  ///< Empty for a positional argument.
};

/// A tensor, or a literal, which takes the type of the other operand.
class ExprOperand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  ExprOperand(Expr value) : argument_{std::move(value)} {}
  ExprOperand(std::same_as<bool> auto value) : argument_{value} {}
  ExprOperand(std::floating_point auto value) : argument_{static_cast<double>(value)} {}
  ExprOperand(std::signed_integral auto value) : argument_{std::int64_t{value}} {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  ExprOperand(T value) : argument_{std::uint64_t{value}} {}
  // NOLINTEND(google-explicit-constructor)

  const ExprArgument& argument() const { return argument_; }

 private:
  ExprArgument argument_;
};

Expr abs(const Expr& x);
Expr sqrt(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr tanh(const Expr& x);
Expr relu(const Expr& x);
Expr gelu_tanh(const Expr& x);
Expr gelu(const Expr& x);
Expr sigmoid(const Expr& x);
Expr silu(const Expr& x);
Expr rsqrt(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr erf(const Expr& x);
Expr erfinv(const Expr& x);
Expr expm1(const Expr& x);
Expr log1p(const Expr& x);
Expr pow(const ExprOperand& x, const ExprOperand& y);
Expr minimum(const ExprOperand& x, const ExprOperand& y);
Expr maximum(const ExprOperand& x, const ExprOperand& y);
Expr where(const Expr& condition, const ExprOperand& x, const ExprOperand& y);
Expr cast(const Expr& x, DType type);
Expr slice(const Expr& x, int axis, std::int64_t start, std::int64_t length);
Expr reshape(const Expr& x, const Dims& shape);

// Random numbers: `uniform(philox(positions(builder, shape), key), DType::Float32)`.
Expr positions(ProgramBuilder builder, const Dims& shape);
Expr philox(const ExprOperand& counter, const ExprOperand& key);
Expr uniform(const Expr& bits, DType type);
Expr normal(const Expr& bits, DType type);

/// The fields of `ReduceOptions` that say what a reduction computes.
struct ExprOptions {
  Axes axes{};
  bool keepdims = false;
  std::optional<DType> dtype{};
  std::optional<DType> accumulate{};
  std::optional<DType> index_dtype{};
  bool skip_nan = false;
  std::optional<Expr> where{};
  bool exact = false;
  std::optional<double> correction{};
  std::optional<double> ord{};
  std::optional<std::int64_t> k{};
  std::optional<bool> largest{};
  std::optional<bool> reverse{};
  std::optional<double> eps{};
  std::optional<Expr> other{};
  std::optional<Expr> ids{};
  std::optional<Expr> weight{};
  std::optional<Expr> bias{};
  std::optional<std::int64_t> block{};
  std::optional<std::int64_t> ignore_index{};
  std::optional<double> temperature{};
  bool causal = false;
  std::optional<double> scale{};
  std::optional<Expr> values{};
  std::optional<Expr> mask{};
  std::optional<Expr> gradient{};
  std::optional<Expr> result{};
  std::optional<Expr> statistics{};
};

/// Any reduction, with its results.
std::vector<Expr> reduce(Reduction op, const Expr& x, const ExprOptions& options = {});

// The most common ones, by name.
Expr sum(const Expr& x, const ExprOptions& options = {});
Expr prod(const Expr& x, const ExprOptions& options = {});
Expr mean(const Expr& x, const ExprOptions& options = {});
Expr min(const Expr& x, const ExprOptions& options = {});
Expr max(const Expr& x, const ExprOptions& options = {});
Expr argmin(const Expr& x, const ExprOptions& options = {});
Expr argmax(const Expr& x, const ExprOptions& options = {});
Expr var(const Expr& x, const ExprOptions& options = {});
Expr norm(const Expr& x, const ExprOptions& options = {});
Expr logsumexp(const Expr& x, const ExprOptions& options = {});
Expr softmax(const Expr& x, const ExprOptions& options = {});
Expr log_softmax(const Expr& x, const ExprOptions& options = {});
Expr rms_norm(const Expr& x, const ExprOptions& options = {});
Expr layer_norm(const Expr& x, const ExprOptions& options = {});
Expr cumsum(const Expr& x, const ExprOptions& options = {});
Expr cumprod(const Expr& x, const ExprOptions& options = {});
Expr cummax(const Expr& x, const ExprOptions& options = {});
Expr cummin(const Expr& x, const ExprOptions& options = {});
Expr matmul(const Expr& x, const Expr& y, const ExprOptions& options = {});

}  // namespace treefold
