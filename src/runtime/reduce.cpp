// One-shot calls: prepares a plan, gives it memory, and moves tensors that are elsewhere.
#include "treefold/reduce.hpp"

#include "core/memory.hpp"
#include "runtime/backends.hpp"
#include "runtime/call_inputs.hpp"
#include "runtime/transfer.hpp"
#include "treefold/plan.hpp"

namespace treefold {
namespace {

std::vector<Tensor> run_directly(Reduction op, const TensorView& x, const ReduceOptions& options) {
  const Plan plan = prepare(op, x, options);
  std::array<const void*, runtime::max_call_inputs> inputs{};
  std::size_t input_count = 0;
  runtime::for_each_input(x, options,
                          [&](const TensorView& view) { inputs[input_count++] = view.data; });

  std::vector<Tensor> results;
  std::array<void*, runtime::max_call_results> outputs{};
  for (std::size_t i = 0; i < plan.results().size(); ++i) {
    results.push_back(options.out.empty()
                          ? Tensor::empty(plan.results()[i], plan.device(), options.stream)
                          : Tensor(nullptr, options.out[i]));
    outputs[i] = results[i].data();
  }
  std::shared_ptr<void> workspace;
  if (const std::size_t bytes = plan.workspace_bytes(); bytes > 0) {
    workspace = runtime::backend_for(plan.device()).memory().allocate(bytes, options.stream);
  }
  plan.run(std::span(inputs).first(input_count), std::span(outputs).first(results.size()),
           workspace.get(), options.stream);
  return results;
}

std::vector<Tensor> run_through_copies(Reduction op, const TensorView& x,
                                       const ReduceOptions& options) {
  infer_results(op, x, options);  // A wrong call fails before any data moves.
  const Device device = options.device.value_or(x.device);
  ReduceOptions there = options;
  there.out.clear();
  std::vector<Tensor> inputs{runtime::bring_to(x, device, options.stream)};
  for (const auto member : runtime::optional_inputs) {
    if (auto& view = there.*member) {
      view = inputs.emplace_back(runtime::bring_to(*view, device, options.stream)).view();
    }
  }
  std::vector<Tensor> results = run_directly(op, inputs[0], there);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!options.out.empty()) {
      copy(results[i], options.out[i], options.stream);
      results[i] = Tensor(nullptr, options.out[i]);
    } else if (device != x.device) {
      results[i] = copy_to(results[i], x.device, options.stream);
    }
  }
  return results;
}

}  // namespace

bool needs_copies(const TensorView& x, const ReduceOptions& options) {
  bool direct = true;
  runtime::for_each_input(x, options, [&](const TensorView& input) {
    direct &= input.device == options.device.value_or(input.device);
    for (const TensorView& out : options.out) direct &= !may_overlap(input, out);
  });
  for (const TensorView& out : options.out)
    direct &= out.device == options.device.value_or(out.device);
  return !direct || (options.out.size() == 2 && may_overlap(options.out[0], options.out[1]));
}

std::vector<Tensor> reduce(Reduction op, const TensorView& x, const ReduceOptions& options) {
  return (needs_copies(x, options) ? run_through_copies : run_directly)(op, x, options);
}

}  // namespace treefold
