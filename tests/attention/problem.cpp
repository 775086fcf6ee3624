#include "problem.hpp"

#include <fmt/core.h>

#include <cmath>

#include "reference/attention.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"

namespace treefold::test {
namespace {

using Evaluate = std::vector<Tensor> (*)(Reduction, const TensorView&, const ReduceOptions&);

std::vector<Tensor> evaluate_up_to(Output last, const AttentionProblem& problem,
                                   ReduceOptions options, Evaluate evaluate) {
  options.other = problem.k;
  options.values = problem.v;
  if (problem.mask) options.mask = *problem.mask;
  options.causal = problem.causal;
  options.scale = problem.scale;
  if (last == Result) return evaluate(Reduction::Attention, problem.q, options);

  std::vector<Tensor> outputs = evaluate(Reduction::AttentionForward, problem.q, options);
  options.gradient = problem.gradient;
  options.result = outputs[Result];
  options.statistics = outputs[Statistics];
  const auto append = [&](Reduction op) {
    for (const Tensor& output : evaluate(op, problem.q, options)) outputs.push_back(output);
  };
  if (last >= OfQueries) append(Reduction::AttentionBackward);
  if (last == OfMask) append(Reduction::AttentionMaskBackward);
  outputs.resize(last + 1);
  return outputs;
}

/// An element that the library leaves unwritten then shows.
std::vector<Tensor> reduce_over_poison(Reduction op, const TensorView& q,
                                       const ReduceOptions& given) {
  ReduceOptions options = given;
  std::vector<Tensor> outputs;
  for (const TensorSpec& spec : infer_results(op, q, options)) {
    options.out.push_back(outputs.emplace_back(poisoned(spec, q.device)));
  }
  reduce(op, q, options);
  return outputs;
}

}  // namespace

AttentionProblem::AttentionProblem(DType type, const Heads& shape, int seed, Values values) {
  const auto draw = [&](std::int64_t heads, std::int64_t length, std::int64_t size, int which) {
    return random_tensor({type, {shape.batch, heads, length, size}}, 4 * seed + which, values,
                         /*rarity=*/4 * length * size + 1);
  };
  q = draw(shape.heads, shape.queries, shape.size, 0);
  k = draw(shape.key_heads, shape.keys, shape.size, 1);
  v = draw(shape.key_heads, shape.keys, shape.value_size, 2);
  gradient = draw(shape.heads, shape.queries, shape.value_size, 3);
}

std::vector<Tensor> AttentionProblem::run(Device device, Output last, ReduceOptions options) const {
  AttentionProblem there = *this;
  for (Tensor* tensor : {&there.q, &there.k, &there.v, &there.gradient}) {
    *tensor = place(*tensor, device);
  }
  if (mask) there.mask = place(*mask, device);
  return evaluate_up_to(last, there, std::move(options), reduce_over_poison);
}

std::vector<Tensor> AttentionProblem::expected(Output last) const {
  return evaluate_up_to(last, *this, {}, reference::attention);
}

AttentionProblem AttentionProblem::cut(std::int64_t first_query, std::int64_t queries,
                                       std::int64_t first_key, std::int64_t keys) const {
  AttentionProblem part = *this;
  part.q = sliced(q, token_axis, first_query, queries);
  part.gradient = sliced(gradient, token_axis, first_query, queries);
  part.k = sliced(k, token_axis, first_key, keys);
  part.v = sliced(v, token_axis, first_key, keys);
  if (mask) part.mask = sliced(sliced(*mask, 2, first_query, queries), 3, first_key, keys);
  return part;
}

std::string AttentionProblem::description() const {
  const auto text = [](const TensorView& view) {
    return fmt::format("{} {} strides {}", to_string(view.dtype), to_string(view.shape),
                       to_string(view.byte_strides));
  };
  return fmt::format("q {}, v {}{}{}", text(q), text(v), causal ? ", causal" : "",
                     mask ? ", mask " + text(*mask) : "");
}

Tensor sliced(const Tensor& tensor, int axis, std::int64_t first, std::int64_t count) {
  return {tensor.owner(), tensor.view().slice(axis, first, count)};
}

Tensor mask_of(DType type, std::int64_t queries, std::int64_t keys,
               const std::function<bool(std::int64_t, std::int64_t)>& is_visible) {
  const bool is_bool = type == DType::Bool;
  const std::uint64_t shown = is_bool ? 1 : 0;
  const std::uint64_t hidden = is_bool ? 0 : reference::encode(type, -INFINITY) - 1;
  std::vector<std::uint64_t> bits(queries * keys);
  for (std::int64_t i = 0; i < queries * keys; ++i) {
    bits[i] = is_visible(i / keys, i % keys) ? shown : hidden;
  }
  return from_bits({type, {1, 1, queries, keys}}, bits);
}

std::vector<Device> devices_within(Reach reach) {
  std::vector<Device> devices = test_devices();
  if (coverage() == Coverage::Full) return devices;
  std::erase_if(devices, [&](Device device) {
    if (device.kind == DeviceKind::Cpu) return false;
    return device.kind == DeviceKind::Cuda ? reach == Reach::Cpu : reach != Reach::EveryDevice;
  });
  return devices;
}

}  // namespace treefold::test
