// The softmax family. Each finds a row's maximum, and then sums exp(x - maximum).
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

using graph::Combiner;

struct Softmax {
  /// A skipped element is -inf, whose exponential changes no sum.
  explicit Softmax(const Decomposer& op)
      : logits(op.unless_skipped(op.real(op.x()), op.real(op.x()).like(-infinity))),
        peak(fold(Combiner::Max, logits)),
        exponentials((logits - peak).map(graph::Op::ExpNonPositive)) {}

  Term normalizer() const { return fold(Combiner::Add, exponentials); }
  Term log_of(Term logit) const { return (logit - peak) - log(normalizer()); }

  Term logits;
  Term peak;
  Term exponentials;
};

Terms logsumexp(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(select(is_finite(row.peak), row.peak + log(row.normalizer()), row.peak))};
}

Terms softmax(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(row.exponentials * (1 / row.normalizer()))};
}

Terms log_softmax(Decomposer& op) {
  const Softmax row(op);
  return {op.real_result(row.log_of(row.logits))};
}

Terms log_prob(Decomposer& op) {
  const Softmax row(op);
  const Term id = op.tensor("ids")->as(DType::Int64);
  const Term chosen =
      fold(Combiner::Max, select(equal(op.position(), id), row.logits, row.logits.like(-infinity)));
  const Term is_in_range = (id.like(0) <= id) & (id < op.length());
  const bool is_wide = op.input_type() == DType::Float64 || !is_float(op.input_type());
  return {op.result(select(is_in_range, row.log_of(chosen), chosen.like(nan)),
                    is_wide ? DType::Float64 : DType::Float32)};
}

}  // namespace

std::vector<OpRow> softmax_ops() {
  const auto of_rows = [](Reduction id, std::string_view name) {
    return OpInfo{.id = id,
                  .name = name,
                  .default_axes = DefaultAxes::Last,
                  .result_shape = ResultShape::OfInput};
  };
  return {
      {{Reduction::LogSumExp, "logsumexp"}, logsumexp},
      {of_rows(Reduction::Softmax, "softmax"), softmax},
      {of_rows(Reduction::LogSoftmax, "log_softmax"), log_softmax},
      {{.id = Reduction::LogProb,
        .name = "log_prob",
        .parameters = {"ids", "axis"},
        .required = 1,
        .default_axes = DefaultAxes::Last},
       log_prob},
  };
}

}  // namespace treefold::ops
