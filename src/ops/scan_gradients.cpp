// The gradients of the scans. An element counts in its own result and in all later ones, so each
// gradient is a sum over those, which runs the other way.
#include "ops/scan_gradients.hpp"

#include "ops/backward_pass.hpp"
#include "ops/segments.hpp"

namespace treefold::ops {
namespace {

/// An element-wise step, whose formula also has the scan's input and knows what is skipped.
template <typename Formula>
void map_with_input(BackwardPass& pass, const std::vector<TensorView>& others,
                    const std::vector<TensorView>& outputs, Formula formula) {
  std::vector<TensorView> inputs = others;
  inputs.insert(inputs.end(), pass.call().inputs.begin(), pass.call().inputs.end());
  pass.map(inputs, outputs, [&](const Terms& terms) {
    const Term x = terms[others.size()];
    Sources sources{x.value()};
    if (pass.options().where) sources.options["where"] = terms.back().value();
    return formula(Decomposer(x.graph(), sources, pass.options(), /*length=*/1), terms);
  });
}

TensorView like_input(BackwardPass& pass, DType type) {
  return pass.temporary({type, pass.call().shape});
}

TensorView scan_forwards(BackwardPass& pass, Reduction scan, const TensorView& x) {
  return pass.run(scan, x, {.axes = pass.options().axes, .reverse = pass.options().reverse})[0];
}

void sum_backwards(BackwardPass& pass, const TensorView& x, const TensorView& to) {
  const bool is_wide = float_accumulator(pass.x().dtype, pass.options()) == DType::Float64;
  pass.run(Reduction::CumSum, x,
           {.axes = pass.options().axes,
            .dtype = to.dtype,
            .accumulate = is_wide ? std::optional(DType::Float64) : std::nullopt,
            .reverse = !pass.options().reverse,
            .out = {to}});
}

void add_cumsum_steps(BackwardPass& pass) {
  const TensorView gradient = pass.wanted("x").value();
  const bool skips = pass.options().where || pass.options().skip_nan;
  const TensorView sums = skips ? like_input(pass, gradient.dtype) : gradient;
  sum_backwards(pass, pass.incoming().value(), sums);
  if (!skips) return;
  map_with_input(pass, {sums}, {gradient}, [](const Decomposer& op, const Terms& in) {
    return Terms{op.unless_skipped(in[0], in[0].like(0))};
  });
}

/// Before the first zero, the gradient is the sum of g * y from that element on, over the element.
/// At the first zero it is that sum for a row with 1 in its place, and after it 0. Steps are in
/// float64, so that a product of float32 can leave their range and come back.
void add_cumprod_steps(BackwardPass& pass) {
  constexpr DType wide = DType::Float64;
  const auto factor = [](const Decomposer& op) {
    const Term x = op.x().as(wide);
    return op.unless_skipped(x, x.like(1));
  };
  const TensorView is_zero = like_input(pass, DType::Bool);
  map_with_input(pass, {}, {is_zero}, [&](const Decomposer& op, const Terms& /*in*/) {
    return Terms{equal(factor(op), 0)};
  });
  const TensorView zeros = scan_forwards(pass, Reduction::CumSum, is_zero);

  const TensorView patched = like_input(pass, wide);
  map_with_input(pass, {zeros}, {patched}, [&](const Decomposer& op, const Terms& in) {
    const Term x = factor(op);
    return Terms{select(equal(x, 0) & equal(in[0], 1), x.like(1), x)};
  });
  const TensorView products = scan_forwards(pass, Reduction::CumProd, patched);

  const std::vector terms{like_input(pass, wide), like_input(pass, wide)};
  pass.map({pass.incoming().value(), products, zeros}, terms, [](const Terms& in) {
    const Term term = in[0].as(wide) * in[1];
    return Terms{select(equal(in[2], 0), term, term.like(0)), term};
  });
  const TensorView& before_zero = patched;  // Both are free again.
  const TensorView& at_zero = products;
  sum_backwards(pass, terms[0], before_zero);
  sum_backwards(pass, terms[1], at_zero);
  map_with_input(pass, {zeros, before_zero, at_zero}, {pass.wanted("x").value()},
                 [&](const Decomposer& op, const Terms& in) {
                   const Term x = factor(op);
                   const Term later = select(equal(x, 0) & equal(in[0], 1), in[2], x.like(0));
                   const Term gradient = select(equal(in[0], 0), in[1] / x, later);
                   return Terms{op.unless_skipped(gradient, x.like(0))};
                 });
}

/// Each result's gradient goes to the latest element that equals it. Elements are numbered through
/// the whole tensor from 1, a scan of those numbers finds that element, and a segment sum by number
/// adds up what each gets. Results with no element behind them go to a spare number at one end.
void add_running_extremum_steps(BackwardPass& pass) {
  const Dims& shape = pass.call().shape;
  const std::int64_t size = element_count(shape);
  const bool reverse = pass.options().reverse;
  ReduceOptions exact = pass.options();
  exact.dtype.reset();
  const TensorView running = pass.run(pass.call().op, pass.x(), exact)[0];

  const TensorView candidates = like_input(pass, DType::Int64);
  const TensorView numbers = pass.positions(size).reshape(shape);
  map_with_input(
      pass, {running, numbers}, {candidates}, [&](const Decomposer& op, const Terms& in) {
        const Term x = op.x();
        const Term spare = in[1].like(reverse ? static_cast<double>(size + 1) : 0);
        const Term is_record = equal(x, in[0].as(x.type())) | !equal(x, x);
        return Terms{op.unless_skipped(select(is_record, in[1] + in[1].like(1), spare), spare)};
      });
  const TensorView sources =
      scan_forwards(pass, reverse ? Reduction::CumMin : Reduction::CumMax, candidates);

  const TensorView incoming = like_input(pass, float_accumulator(pass.x().dtype, pass.options()));
  pass.assign(pass.incoming().value(), incoming);
  const Call sum = check_segment_call(Reduction::Sum, incoming.reshape({size}),
                                      Segments::from_ids(sources.reshape({size}), size + 2), {});
  const TensorView totals = pass.run_segments(sum, Segments::Form::Ids)[0];
  pass.assign(totals.slice(0, 1, size), pass.wanted("x").value().reshape({size}));
}

}  // namespace

const GradientRule cumsum_gradient{.steps = add_cumsum_steps, .reads_input = false};
const GradientRule cumprod_gradient{.steps = add_cumprod_steps};
const GradientRule running_extremum_gradient{.steps = add_running_extremum_steps};

}  // namespace treefold::ops
