// The gradients of calls. Each is a formula in Treefold's own ops, and so has the same bits on
// every device. docs/gradients.md gives the formulas.
//
//   const ReduceOptions options{.weight = weight};
//   const Tensor y = rms_norm(x, options);
//   const std::vector<Tensor> both =
//       gradients(Reduction::RmsNorm, x, options, {.incoming = {dy}, .wrt = {"x", "weight"}});
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "treefold/allocator.hpp"
#include "treefold/options.hpp"
#include "treefold/segments.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// What a backward pass is given besides the arguments of its forward call.
struct Backward {
  /// The gradient of each result, with its shape and any float type. A missing one counts as 0.
  std::vector<std::optional<TensorView>> incoming;

  /// The float tensors whose gradients are wanted: "x", or an option such as "weight".
  std::vector<std::string_view> wrt{"x"};

  /// The results of `GradientInfo::forward`. If they are needed and left out, it runs again.
  std::vector<TensorView> results{};

  /// If given, the forward call is `segment_reduce` of the op, with these segments.
  std::optional<Segments> segments{};
};

/// What to keep of a forward call for its backward pass, besides the tensors among its options.
struct GradientInfo {
  /// The elements of `x`. If not, and without `skip_nan`, only its type and shape are used.
  bool reads_input = true;
  bool reads_results = false;

  /// The op whose results are read. They start with those of the op itself.
  Reduction forward{};
};

/// Nothing for an op that has no gradient, such as one that is itself a backward pass.
std::optional<GradientInfo> gradient_info(Reduction op);

/// One gradient for each of `backward.wrt`, with that tensor's type and shape. `x` and `options`
/// are those of the forward call, except that `options.out` says where to put the gradients.
std::vector<Tensor> gradients(Reduction op, const TensorView& x, const ReduceOptions& options,
                              const Backward& backward, const Allocator& allocator = {});

}  // namespace treefold
