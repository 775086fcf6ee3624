// What the formulas of all ops share: the rules for types, and for elements that are skipped.
//
// An op's *decomposition* writes it into a graph as element-wise maps and folds. Calls, programs,
// partial states and sharded reductions all use the same one, which is why they agree bit for bit.
//
// A stored partial state lists an op's folds in the order in which its decomposition makes them. So
// that order must not change, and must not be left to the compiler: no expression may make two
// folds, as C++ evaluates operands in any order.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "numerics/range.hpp"
#include "ops/term.hpp"
#include "treefold/options.hpp"

namespace treefold::ops {

/// The tensors of a call, as values of a graph.
struct Sources {
  graph::Value x = graph::no_value;
  std::map<std::string_view, graph::Value> options{};  ///< By `OptionInfo::name`.
};

/// The float type in which an op that needs one works.
DType float_accumulator(DType input, const ReduceOptions& options);

/// Whether sums and squares of elements can overflow or underflow. They cannot in an accumulator
/// with more exponent bits than the input has.
bool can_leave_range(DType input, DType accumulator);

/// What an op's formula is given: the call's inputs as terms, and helpers that apply its options.
class Decomposer {
 public:
  /// `length` is the number of positions in a row. The graph depends only on whether it is 0.
  Decomposer(graph::Graph& graph, const Sources& sources, const ReduceOptions& options,
             std::int64_t length);

  const ReduceOptions& options() const { return options_; }
  DType input_type() const { return input_type_; }
  bool is_empty() const { return length_ == 0; }

  // ---- Inputs ----

  /// The input, in its working type.
  Term x() const { return x_; }

  /// A tensor option, in its own type, if it was given.
  std::optional<Term> tensor(std::string_view option) const;

  /// False where an element is skipped. Nothing if none can be.
  std::optional<Term> mask() const { return mask_; }

  Term position() const { return x_.with(x_.graph().position()); }
  Term length() const { return x_.with(x_.graph().length()); }

  // ---- Types ----

  /// Converts to the float accumulator.
  Term real(Term value) const { return value.as(float_accumulator(input_type_, options_)); }

  numerics::FloatRange range() const {
    return numerics::range_of(float_accumulator(input_type_, options_));
  }
  bool can_leave_range() const {
    return ops::can_leave_range(input_type_, float_accumulator(input_type_, options_));
  }

  /// A number option, rounded to the float accumulator. Throws if it does not fit there.
  Term real_option(std::string_view name, double value) const;

  /// The input's type, except that float8, which no result can have, becomes float32.
  DType own_type() const;

  /// Converts to `options().dtype`, or else to `usual`.
  Term result(Term value, DType usual) const { return value.as(options_.dtype.value_or(usual)); }

  /// The same for an op whose result is always a float. The usual type is then the input's own, or
  /// float64 for integers.
  Term real_result(Term value) const;

  /// Converts to `wanted`, or else to int64. Throws if that cannot hold every index.
  Term index_result(Term index, std::optional<DType> wanted) const;

  // ---- Folds that honour skipped elements ----

  /// `value` where an element counts, and `instead` where `where` or `skip_nan` skips it.
  Term unless_skipped(Term value, Term instead) const;

  /// `value`, but `instead` for a row that is empty or wholly skipped.
  Term if_none_counted(Term value, double instead) const;

  /// Skipped elements act as the combiner's identity.
  Term fold_counted(graph::Combiner combiner, Term value) const;

  /// The number of elements that are not skipped, rounded to `type`.
  Term count(DType type) const;

  /// Unlike the bare fold, whose identity is -0, it gives +0 for a sum of nothing.
  Term sum(Term value) const;

  Term mean(Term value) const;

 private:
  const Sources& sources_;
  const ReduceOptions& options_;
  std::int64_t length_;
  DType input_type_;
  Term x_;
  std::optional<Term> mask_;
};

}  // namespace treefold::ops
