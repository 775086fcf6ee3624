// The norm layers of neural networks.
#include "core/fail.hpp"
#include "ops/table.hpp"

namespace treefold::ops {
namespace {

Term normalize(const Decomposer& op, Term x, double usual_eps) {
  const double eps = op.options().eps.value_or(usual_eps);
  if (!(eps >= 0)) fail(ErrorKind::InvalidArgument, "`eps` must be at least 0, not {}", eps);
  Term y = x * (1 / sqrt(op.mean(square(x)) + op.real_option("eps", eps)));
  if (const auto weight = op.tensor("weight")) y = y * op.real(*weight);
  if (const auto bias = op.tensor("bias")) y = y + op.real(*bias);
  return op.real_result(y);
}

Terms rms_norm(Decomposer& op) { return {normalize(op, op.real(op.x()), 1e-6)}; }

Terms layer_norm(Decomposer& op) {
  const Term x = op.real(op.x());
  return {normalize(op, x - op.mean(x), 1e-5)};
}

}  // namespace

std::vector<OpRow> norm_layer_ops() {
  const auto layer = [](Reduction id, std::string_view name,
                        const std::vector<std::string_view>& parameters) {
    return OpInfo{.id = id,
                  .name = name,
                  .parameters = parameters,
                  .keywords = {"dtype"},
                  .default_axes = DefaultAxes::Last,
                  .result_shape = ResultShape::OfInput};
  };
  return {
      {layer(Reduction::RmsNorm, "rms_norm", {"weight", "eps", "axis"}), rms_norm},
      {layer(Reduction::LayerNorm, "layer_norm", {"weight", "bias", "eps", "axis"}), layer_norm},
  };
}

}  // namespace treefold::ops
