// The gradients of `a @ b + bias`: g @ b^T, a^T @ g, and a sum of g.
//
// A factor that was broadcast along batch axes gets the sum over those too. They become part of the
// product's inner axis, so a weight that serves a whole batch costs one product and one rounding.
#include <utility>

#include "graph/matmul_task.hpp"
#include "ops/backward_pass.hpp"
#include "ops/matmul.hpp"

namespace treefold::ops {
namespace {

TensorView transposed(TensorView matrices) {
  const int last = matrices.rank() - 1;
  std::swap(matrices.shape[last - 1], matrices.shape[last]);
  std::swap(matrices.byte_strides[last - 1], matrices.byte_strides[last]);
  return matrices;
}

/// The view with its axes from `first` on as one. Nothing if their strides do not allow that.
std::optional<TensorView> merged_from(const TensorView& view, int first) {
  std::int64_t length = 1;
  std::int64_t stride = size_of(view.dtype);
  for (int axis = view.rank() - 1; axis >= first; --axis) {
    if (view.shape[axis] == 1) continue;
    if (length == 1) stride = view.byte_strides[axis];
    if (view.byte_strides[axis] != stride * length) return std::nullopt;
    length *= view.shape[axis];
  }
  TensorView merged = view;
  merged.shape = Dims(std::span(view.shape.begin(), first));
  merged.byte_strides = Dims(std::span(view.byte_strides.begin(), first));
  merged.shape.push_back(length);
  merged.byte_strides.push_back(stride);
  return merged;
}

/// Turns [batch..., outer, inner] into [the other batch axes..., outer, `summed` axes and inner].
TensorView with_long_inner_axis(BackwardPass& pass, const TensorView& matrices, const Dims& batch,
                                AxisSet summed) {
  const int outer = batch.size();
  Dims shape = padded_to(matrices.shape, outer + 2);
  Dims order;
  for (int axis = 0; axis < outer; ++axis) {
    if (!summed[axis]) order.push_back(axis);
  }
  order.push_back(outer);
  const int first = order.size();
  for (int axis = 0; axis < outer; ++axis) {
    if (!summed[axis]) continue;
    order.push_back(axis);
    shape[axis] = batch[axis];
  }
  order.push_back(outer + 1);

  const TensorView arranged = matrices.broadcast_to(shape).permute(order);
  if (const auto merged = merged_from(arranged, first)) return *merged;
  const TensorView copy = pass.temporary(arranged.spec());
  pass.assign(arranged, copy);
  return merged_from(copy, first).value();
}

/// `gradient` becomes left @ right^T, summed along the axes of `batch` that it lacks.
void contract(BackwardPass& pass, const TensorView& left, const TensorView& right,
              const Dims& batch, const TensorView& gradient, ReduceOptions options) {
  const Dims shape = padded_to(gradient.shape, batch.size() + 2);
  AxisSet summed;
  for (int axis = 0; axis < batch.size(); ++axis) summed[axis] = shape[axis] != batch[axis];
  const TensorView rows = with_long_inner_axis(pass, left, batch, summed);
  options.other = transposed(with_long_inner_axis(pass, right, batch, summed));
  options.dtype = gradient.dtype;
  options.out = {gradient.reshape(reduced_shape(shape, summed, /*keepdims=*/false))};
  pass.run(Reduction::Matmul, rows, options);
}

void add_factor_steps(BackwardPass& pass) {
  const ReduceOptions& forward = pass.options();
  const TensorView incoming = pass.incoming().value();
  const MatmulArithmetic arithmetic = matmul_arithmetic(pass.x().dtype, forward);

  // The backward products take the same steps as the forward one. For the group step, that means
  // rounding a wider gradient to the factors' type.
  const bool in_groups = arithmetic.step == graph::MatmulStep::Group;
  const DType type =
      in_groups || incoming.dtype == pass.x().dtype ? pass.x().dtype : arithmetic.accumulator;
  ReduceOptions options{.block = forward.block};
  if (!in_groups) options.accumulate = arithmetic.accumulator;

  // A vector stands for one row on the left, and for one column on the right.
  const bool is_row = pass.x().rank() == 1;
  const bool is_column = forward.other->rank() == 1;
  const auto as_matrices = [](const TensorView& view, bool adds_row, bool adds_column) {
    const int rank = view.rank() + adds_row + adds_column;
    return with_reduced_axes(view, rank,
                             AxisSet().set(rank - 2, adds_row).set(rank - 1, adds_column));
  };
  const TensorView g = as_matrices(pass.converted(incoming, type), is_row, is_column);
  const Dims batch(std::span(g.shape.begin(), g.rank() - 2));
  if (const auto gradient = pass.wanted("x")) {
    const TensorView b = as_matrices(pass.converted(*forward.other, type), false, is_column);
    contract(pass, g, b, batch, as_matrices(*gradient, is_row, false), options);
  }
  if (const auto gradient = pass.wanted("other")) {
    const TensorView a = as_matrices(pass.converted(pass.x(), type), is_row, false);
    contract(pass, transposed(a), transposed(g), batch, as_matrices(*gradient, false, is_column),
             options);
  }
}

void add_matmul_steps(BackwardPass& pass) {
  if (pass.wanted("x") || pass.wanted("other")) add_factor_steps(pass);
  if (const auto gradient = pass.wanted("bias")) pass.sum_into(pass.incoming().value(), *gradient);
}

}  // namespace

const GradientRule matmul_gradient{.steps = add_matmul_steps};

}  // namespace treefold::ops
