// One-shot calls: prepares a plan, gives it memory, and moves tensors that are elsewhere.
#include "treefold/reduce.hpp"

#include <array>

#include "core/memory.hpp"
#include "runtime/plan.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

template <typename Visit>
void for_each_input(const TensorView& x, const ReduceOptions& options, Visit visit) {
  visit(x);
  for_each_tensor_option(
      options, [&](const OptionInfo& /*option*/, const TensorView& view) { visit(view); });
}

std::vector<Tensor> run(Reduction op, const TensorView& x, const ReduceOptions& options,
                        const runtime::Destination& destination) {
  const auto steps = runtime::steps_of_call(op, x, options);
  std::array<const void*, graph::max_operands> inputs{};
  std::size_t count = 0;
  for_each_input(x, options, [&](const TensorView& view) { inputs[count++] = view.data; });
  return allocate_and_run(*steps, std::span(inputs).first(count), destination, options.stream);
}

}  // namespace

bool needs_copies(const TensorView& x, const ReduceOptions& options) {
  bool direct = true;
  for_each_input(x, options, [&](const TensorView& input) {
    direct &= input.device == options.device.value_or(input.device);
    for (const TensorView& out : options.out) direct &= !may_overlap(input, out);
  });
  for (const TensorView& out : options.out) {
    direct &= out.device == options.device.value_or(out.device);
    for (const TensorView& earlier : std::span(options.out.data(), &out)) {
      direct &= !may_overlap(earlier, out);
    }
  }
  return !direct;
}

std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options,
                           const Allocator& allocator) {
  if (!needs_copies(x, options)) return run(op, x, options, {x.device, allocator, options.out});

  infer_results(op, x, options);  // A wrong call fails before any data moves.
  const Device device = options.device.value_or(x.device);
  ReduceOptions there = options;
  there.out.clear();
  const Tensor input = runtime::bring_to(x, device, options.stream);
  std::vector<Tensor> copies;
  for_each_tensor_option(there, [&](const OptionInfo& /*option*/, TensorView& view) {
    view = copies.emplace_back(runtime::bring_to(view, device, options.stream));
  });
  return run(op, input, there, {x.device, allocator, options.out, !options.out.empty()});
}

}  // namespace treefold
