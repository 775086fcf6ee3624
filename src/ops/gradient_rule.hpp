// How an op is differentiated. Its row of the table points to a rule, which is written beside the
// op's own formula.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "ops/decomposer.hpp"

namespace treefold::ops {

class BackwardPass;

/// What a gradient's formula is given: all that the op's own has, and the gradients of its results.
class Differentiator : public Decomposer {
 public:
  Differentiator(const Decomposer& forward, Terms incoming, Terms results)
      : Decomposer(forward), incoming_(std::move(incoming)), results_(std::move(results)) {}

  /// The gradient of a result, in the accumulator.
  Term incoming(int result = 0) const { return real(incoming_.at(result)); }

  /// The result of the forward call, in its own type. Only for a rule that `reads_results`.
  Term saved() const { return results_.at(0); }

 private:
  Terms incoming_;
  Terms results_;
};

/// The gradient at each position, in the accumulator, for "x" and each float tensor option. The
/// caller zeroes skipped positions, and sums along the axes on which a tensor was broadcast.
using Gradients = std::map<std::string_view, Term>;

/// It has either a formula or steps. The other fields are those of `GradientInfo`.
struct GradientRule {
  Gradients (*formula)(const Differentiator& op) = nullptr;
  void (*steps)(BackwardPass& pass) = nullptr;
  bool reads_input = true;
  bool reads_results = false;
  std::optional<Reduction> forward{};
};

/// For an op whose result changes only in jumps, such as a count or an index.
inline constexpr GradientRule zero_gradient{
    .formula = [](const Differentiator& op) { return Gradients{{"x", op.incoming().like(0)}}; },
    .reads_input = false};

/// `value` times the sign of `x`, which is 0 at 0 and NaN at NaN.
inline Term times_sign(Term value, Term x) {
  return value * select(0 < x, x.like(1), select(x < 0, x.like(-1), abs(x)));
}

/// Divides `gradient` evenly among the counted elements at which `value` is the row's `extremum`.
/// In a row with NaNs, those are the NaNs.
inline Term share_among_ties(const Decomposer& op, Term gradient, Term value, Term extremum) {
  const Term is_tied = equal(value, extremum) | !equal(value, value);
  const Term ties = op.sum(is_tied.as(DType::Int64)).as(gradient.type());
  return select(is_tied, gradient / ties, gradient.like(0));
}

}  // namespace treefold::ops
