// Attention and its backward passes: their types and shapes.
#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "graph/attention_task.hpp"
#include "numerics/types.hpp"
#include "ops/backward_pass.hpp"
#include "ops/call.hpp"

namespace treefold::ops {
namespace {

using graph::AttentionPass;

enum HeadsAxis : std::uint8_t { BatchOfHeads, Head, Token, Feature };

DType attention_accumulator(DType type) { return type == DType::Float64 ? type : DType::Float32; }

void check_attention_types(const TensorView& q, const ReduceOptions& options) {
  if (!is_float(q.dtype) || numerics::is_float8(q.dtype)) {
    fail(ErrorKind::InvalidType, "`q` is {}; cast it to bfloat16, float16, float32 or float64",
         to_string(q.dtype));
  }
  if (options.other->dtype != q.dtype || options.values->dtype != q.dtype) {
    fail(ErrorKind::InvalidType, "`q`, `k` and `v` are {}, {} and {}; cast them to one type",
         to_string(q.dtype), to_string(options.other->dtype), to_string(options.values->dtype));
  }
  const DType accumulator = attention_accumulator(q.dtype);
  if (options.accumulate.value_or(accumulator) != accumulator) {
    fail(ErrorKind::InvalidType, "{} is always accumulated in {}; cast the inputs to {} instead",
         to_string(q.dtype), to_string(accumulator), to_string(*options.accumulate));
  }
  const double scale = options.scale.value_or(1);
  if (!std::isfinite(scale) || numerics::overflows(accumulator, scale)) {
    fail(ErrorKind::InvalidArgument, "`scale` must be finite in {}, not {}", to_string(accumulator),
         scale);
  }
}

void check_heads(const Dims& q, const Dims& k, const Dims& v) {
  const auto require = [&](bool holds, std::string_view cause, auto... values) {
    if (holds) return;
    fail(ErrorKind::InvalidArgument, "q {}, k {} and v {} do not fit: {}", to_string(q),
         to_string(k), to_string(v), fmt::format(fmt::runtime(cause), values...));
  };
  require(q.size() == 4 && k.size() == 4 && v.size() == 4,
          "each needs the four axes [batch, heads, length, size]");
  require(q[BatchOfHeads] == k[BatchOfHeads] && q[BatchOfHeads] == v[BatchOfHeads],
          "their batches differ");
  require(k[Head] == v[Head], "k has {} heads, and v {}", k[Head], v[Head]);
  require(k[Head] == 0 ? q[Head] == 0 : q[Head] % k[Head] == 0,
          "the {} heads of q are no multiple of the {} of k; the axes are [batch, heads, length, "
          "size]",
          q[Head], k[Head]);
  require(k[Token] == v[Token], "there are {} keys, and {} values", k[Token], v[Token]);
  require(q[Feature] == k[Feature], "the head size of q is {}, and that of k {}", q[Feature],
          k[Feature]);
  require(std::max(q[Feature], v[Feature]) <= graph::max_head_size, "a head's size is at most {}",
          graph::max_head_size);
  require(std::max(q[Token], k[Token]) <= graph::max_attention_length, "a length is at most {}",
          graph::max_attention_length);
}

void check_mask(const TensorView& mask, DType type, const Dims& scores) {
  if (mask.dtype != DType::Bool && mask.dtype != type && mask.dtype != DType::Float32) {
    fail(ErrorKind::InvalidType,
         "`mask` is {}; cast it to bool, which is true where a key is visible, or to {}{}, which "
         "is added to the scores",
         to_string(mask.dtype), to_string(type), type == DType::Float32 ? "" : " or float32");
  }
  try {
    mask.broadcast_to(scores);
  } catch (const Error& error) {
    fail(error.kind(), "`mask` does not fit [batch, heads, queries, keys]: {}", error.what());
  }
}

/// For a tensor that a backward pass is given about its forward pass.
void check_saved(std::string_view name, const TensorView& view, const TensorSpec& wanted) {
  if (view.spec() == wanted) return;
  fail(view.dtype != wanted.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
       "`{}` is {} {}, but these q, k and v need {} {}", name, to_string(view.dtype),
       to_string(view.shape), to_string(wanted.dtype), to_string(wanted.shape));
}

AttentionPass pass_of(Reduction op) {
  if (op == Reduction::AttentionBackward) return AttentionPass::Backward;
  return op == Reduction::AttentionMaskBackward ? AttentionPass::MaskBackward
                                                : AttentionPass::Forward;
}

/// The domain is that of the scores.
void check_attention(Call& call, const TensorView& q, const ReduceOptions& options) {
  call.inputs = {q};
  for_each_tensor_option(options, [&](const OptionInfo& /*option*/, const TensorView& view) {
    call.inputs.push_back(view);
  });
  for (const TensorView& view : call.inputs) byte_range(view);
  const TensorView& k = *options.other;
  const TensorView& v = *options.values;
  check_attention_types(q, options);
  check_heads(q.shape, k.shape, v.shape);

  const Dims queries{q.shape[BatchOfHeads], q.shape[Head], q.shape[Token]};
  const TensorSpec statistics{attention_accumulator(q.dtype), queries};
  TensorSpec result = q.spec();
  result.shape[Feature] = v.shape[Feature];
  call.shape = queries;
  call.shape.push_back(k.shape[Token]);
  if (options.mask) check_mask(*options.mask, q.dtype, call.shape);

  const AttentionPass pass = pass_of(call.op);
  if (pass == AttentionPass::Forward) {
    call.results = {result};
    if (call.op == Reduction::AttentionForward) call.results.push_back(statistics);
    return;
  }
  check_saved("gradient", *options.gradient, result);
  check_saved("result", *options.result, result);
  check_saved("statistics", *options.statistics, statistics);
  call.results = {q.spec(), k.spec(), v.spec()};
  if (pass == AttentionPass::MaskBackward) call.results = {{statistics.dtype, call.shape}};
}

graph::Task make_attention(const Call& call, std::span<const TensorView> results,
                           const ReduceOptions& options) {
  std::vector<TensorView> views = call.inputs;
  views.insert(views.end(), results.begin(), results.end());
  if (options.mask) {
    TensorView& mask = views[static_cast<int>(graph::AttentionRole::Mask)];
    mask = mask.broadcast_to(call.shape);
  }
  for (TensorView& view : views) {  // The statistics become a matrix of one column.
    if (view.rank() == 3) view = with_reduced_axes(view, 4, AxisSet().set(Feature));
  }
  const auto size = static_cast<double>(std::max<std::int64_t>(views[0].shape[Feature], 1));
  return graph::make_attention_task(pass_of(call.op), options.causal,
                                    options.scale.value_or(1 / std::sqrt(size)),
                                    options.mask.has_value(), views);
}

void add_attention_gradients(BackwardPass& pass) {
  if (pass.incoming(1)) {
    fail(ErrorKind::InvalidArgument, "gradients of attention_forward: its statistics have none");
  }
  const TensorView& q = pass.x();
  ReduceOptions options = pass.options();
  options.gradient = pass.converted(pass.incoming().value(), q.dtype);
  options.result = pass.backward().results[0];
  options.statistics = pass.backward().results[1];
  if (const auto of_mask = pass.wanted("mask")) {
    pass.sum_into(pass.run(Reduction::AttentionMaskBackward, q, options)[0], *of_mask);
    if (pass.gradients().size() == 1) return;
  }
  const auto place = [&](std::string_view name, const TensorView& input) {
    const std::optional<TensorView> wanted = pass.wanted(name);
    return wanted ? *wanted : pass.temporary(input.spec());
  };
  options.out = {place("x", q), place("other", *options.other), place("values", *options.values)};
  pass.run(Reduction::AttentionBackward, q, options);
}

constexpr GradientRule attention_gradient{.steps = add_attention_gradients,
                                          .reads_results = true,
                                          .forward = Reduction::AttentionForward};

OpRow attention_row(Reduction id, std::string_view name, std::vector<std::string_view> results) {
  std::vector<std::string_view> parameters{"other", "values"};
  if (pass_of(id) != AttentionPass::Forward) {
    parameters.insert(parameters.end(), {"gradient", "result", "statistics"});
  }
  const auto required = static_cast<int>(parameters.size());
  parameters.insert(parameters.end(), {"causal", "mask", "scale"});
  return {.info = {.id = id,
                   .name = name,
                   .parameters = parameters,
                   .required = required,
                   .keywords = {},
                   .results = std::move(results),
                   .result_shape = ResultShape::Own},
          .gradient = pass_of(id) == AttentionPass::Forward ? &attention_gradient : nullptr,
          .kernel = {check_attention, make_attention}};
}

}  // namespace

std::vector<OpRow> attention_ops() {
  using enum Reduction;
  return {attention_row(Attention, "attention", {"attention"}),
          attention_row(AttentionForward, "attention_forward", {"result", "statistics"}),
          attention_row(AttentionBackward, "attention_backward",
                        {"q_gradient", "k_gradient", "v_gradient"}),
          attention_row(AttentionMaskBackward, "attention_mask_backward", {"mask_gradient"})};
}

}  // namespace treefold::ops
