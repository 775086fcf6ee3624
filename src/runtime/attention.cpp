// Attention's ops, by name.
#include "treefold/attention.hpp"

namespace treefold {
namespace {

void give(Reduction op, const char* name, std::optional<TensorView>& option,
          const TensorView& argument) {
  if (option) detail::refuse_if_set(true, std::string(to_string(op)).c_str(), name);
  option = argument;
}

std::vector<Tensor> attend(Reduction op, const TensorView& q, const TensorView& k,
                           const TensorView& v, ReduceOptions& options) {
  give(op, "other", options.other, k);
  give(op, "values", options.values, v);
  return reduce(op, q, options);
}

void give_saved(Reduction op, ReduceOptions& options, const TensorView& gradient,
                const AttentionSaved& saved) {
  give(op, "gradient", options.gradient, gradient);
  give(op, "result", options.result, saved.result);
  give(op, "statistics", options.statistics, saved.statistics);
}

}  // namespace

Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 ReduceOptions options) {
  return attend(Reduction::Attention, q, k, v, options)[0];
}

AttentionSaved attention_forward(const TensorView& q, const TensorView& k, const TensorView& v,
                                 ReduceOptions options) {
  const std::vector<Tensor> results = attend(Reduction::AttentionForward, q, k, v, options);
  return {results[0], results[1]};
}

AttentionGradients attention_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                                      const TensorView& gradient, const AttentionSaved& saved,
                                      ReduceOptions options) {
  give_saved(Reduction::AttentionBackward, options, gradient, saved);
  const std::vector<Tensor> results = attend(Reduction::AttentionBackward, q, k, v, options);
  return {results[0], results[1], results[2]};
}

Tensor attention_mask_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                               const TensorView& gradient, const AttentionSaved& saved,
                               ReduceOptions options) {
  give_saved(Reduction::AttentionMaskBackward, options, gradient, saved);
  return attend(Reduction::AttentionMaskBackward, q, k, v, options)[0];
}

}  // namespace treefold
