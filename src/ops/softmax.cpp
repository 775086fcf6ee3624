// The softmax family. Each finds a row's maximum, and then sums exp(x - maximum).
//
// Gradients find both again, so nothing of the row's size is kept for them. Only that of `softmax`
// reads the result instead, which the next layer of a network usually keeps anyway.
#include <functional>

#include "core/fail.hpp"
#include "ops/gradient_rule.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

/// `value` times the rounded reciprocal of the temperature.
Term over_temperature(const Decomposer& op, Term value) {
  const double temperature = op.options().temperature;
  if (temperature == 1) return value;
  const double least = op.range().least_normal;
  if (!(temperature >= least && temperature <= 1 / least)) {
    fail(ErrorKind::InvalidArgument, "`temperature` must be from {:.3g} to {:.3g}, not {}", least,
         1 / least, temperature);
  }
  return value * (1 / temperature);
}

struct Softmax {
  /// A skipped element is -inf, whose exponential changes no sum.
  explicit Softmax(const Decomposer& given)
      : op(given),
        logits(op.unless_skipped(op.real(op.x()), op.real(op.x()).like(-infinity))),
        peak(fold(Combiner::Max, logits)),
        exponentials(shifted(logits).map(graph::Op::ExpNonPositive)) {}

  Term shifted(Term logit) const { return over_temperature(op, logit - peak); }
  Term normalizer() const { return fold(Combiner::Add, exponentials); }
  Term log_of(Term logit) const { return shifted(logit) - log(normalizer()); }

  /// The softmax, times one factor for the row.
  Term times(Term factor) const { return exponentials * (factor / normalizer()); }

  const Decomposer& op;
  Term logits;
  Term peak;
  Term exponentials;
};

Terms logsumexp(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(select(is_finite(row.peak), row.peak + log(row.normalizer()), row.peak))};
}

Gradients logsumexp_gradient(const Differentiator& op) {
  return {{"x", Softmax(op).times(op.incoming())}};
}

Terms softmax(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(row.times(row.peak.like(1)))};
}

Gradients softmax_gradient(const Differentiator& op) {
  const Term y = op.real(op.saved());
  return {{"x", (op.incoming() - op.fold_counted(Combiner::Add, op.incoming() * y)) * y}};
}

Terms log_softmax(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(row.log_of(row.logits))};
}

Gradients log_softmax_gradient(const Differentiator& op) {
  const Softmax row(op);
  return {{"x", op.incoming() - row.times(op.fold_counted(Combiner::Add, op.incoming()))}};
}

// ---- One element of each row, which `ids` chooses ----

Term id_of(const Decomposer& op) { return op.tensor("ids")->as(DType::Int64); }

Term nan_unless_id_fits(const Decomposer& op, Term value) {
  const Term id = id_of(op);
  return select((id.like(0) <= id) & (id < op.length()), value, value.like(nan));
}

Term zero_if_ignored(const Decomposer& op, Term value) {
  const Term id = id_of(op);
  const auto ignored = static_cast<std::uint64_t>(op.options().ignore_index);
  return select(equal(id, id.with(id.graph().constant_bits(id.type(), ignored))), value.like(0),
                value);
}

Term chosen_log_prob(const Decomposer& op) {
  const Softmax row(op);
  const Term chosen = fold(Combiner::Max, select(equal(op.position(), id_of(op)), row.logits,
                                                 row.logits.like(-infinity)));
  return nan_unless_id_fits(op, row.log_of(chosen));
}

Term at_least_single(const Decomposer& op, Term value) {
  const bool is_wide = op.input_type() == DType::Float64 || !is_float(op.input_type());
  return op.result(value, is_wide ? DType::Float64 : DType::Float32);
}

/// The gradient of the logits, given that of the chosen log-probability. `cleared(value)` makes it
/// 0 in rows that do not count, whatever they hold.
template <typename Clear>
Term chosen_gradient(const Decomposer& op, Term incoming, Clear cleared) {
  const Softmax row(op);
  const Term factor = cleared(nan_unless_id_fits(op, over_temperature(op, incoming)));
  return cleared(row.exponentials) * cleared(factor * -1 / row.normalizer()) +
         select(equal(op.position(), id_of(op)), factor, factor.like(0));
}

Terms log_prob(Decomposer& op) { return {at_least_single(op, chosen_log_prob(op))}; }

Gradients log_prob_gradient(const Differentiator& op) {
  return {{"x", chosen_gradient(op, op.incoming(), std::identity())}};
}

Terms cross_entropy(Decomposer& op) {
  const Term chosen = chosen_log_prob(op);
  return {at_least_single(op, zero_if_ignored(op, chosen.like(0) - chosen))};
}

Gradients cross_entropy_gradient(const Differentiator& op) {
  const auto cleared = [&](Term value) { return zero_if_ignored(op, value); };
  return {{"x", chosen_gradient(op, op.incoming() * -1, cleared)}};
}

}  // namespace

std::vector<OpRow> softmax_ops() {
  using enum Reduction;
  static constexpr GradientRule of_logsumexp{logsumexp_gradient};
  static constexpr GradientRule of_softmax{
      .formula = softmax_gradient, .reads_input = false, .reads_results = true};
  static constexpr GradientRule of_log_softmax{log_softmax_gradient};
  static constexpr GradientRule of_log_prob{log_prob_gradient};
  static constexpr GradientRule of_cross_entropy{cross_entropy_gradient};
  const auto of_rows = [](Reduction id, std::string_view name) {
    return OpInfo{.id = id,
                  .name = name,
                  .default_axes = DefaultAxes::Last,
                  .result_shape = ResultShape::OfInput};
  };
  const auto with_ids = [](Reduction id, std::string_view name,
                           const std::vector<std::string_view>& parameters) {
    return OpInfo{.id = id,
                  .name = name,
                  .parameters = parameters,
                  .required = 1,
                  .default_axes = DefaultAxes::Last};
  };
  return {
      {{LogSumExp, "logsumexp"}, logsumexp, &of_logsumexp},
      {of_rows(Reduction::Softmax, "softmax"), softmax, &of_softmax},
      {of_rows(LogSoftmax, "log_softmax"), log_softmax, &of_log_softmax},
      {with_ids(LogProb, "log_prob", {"ids", "axis", "temperature"}), log_prob, &of_log_prob},
      {with_ids(CrossEntropy, "cross_entropy", {"ids", "axis", "ignore_index", "temperature"}),
       cross_entropy, &of_cross_entropy},
  };
}

}  // namespace treefold::ops
