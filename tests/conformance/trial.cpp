#include "trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "core/memory.hpp"
#include "ops/call.hpp"
#include "runtime/devices.hpp"
#include "runtime/prepared_task.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

void require(const testing::AssertionResult& result, std::string_view what) {
  if (!result) throw std::runtime_error(fmt::format("{}: {}", what, result.message()));
}

/// Poisoned memory for a result or a workspace, with more poison in its gaps and on both sides.
class Guarded {
 public:
  Guarded(const TensorSpec& spec, Storage storage, Device device) {
    if (storage.order.size() != spec.shape.size()) storage.order = {};
    if (storage.steps.size() != spec.shape.size()) storage.steps = {};
    view_ = lay_out(spec, storage);
    const ByteRange range = byte_range(view_);
    origin_ = guard_bytes + storage.offset - range.begin;
    memory_ = poisoned({DType::UInt8, {origin_ + range.end + guard_bytes}}, device);
    view_.data = advance(memory_.data(), origin_);
    view_.device = device;
  }

  const TensorView& view() const { return view_; }

  /// Throws if a byte outside the view was written, or if the view differs from `expected`.
  void verify(const Tensor* expected, std::string_view what) const {
    const Tensor image = copy_to(memory_, Device{});
    TensorView inside = view_;
    inside.data = advance(image.data(), origin_);
    inside.device = {};
    if (expected != nullptr) require(same_bits(*expected, inside), what);

    if (inside.is_contiguous()) {
      std::memset(inside.data, poison, inside.spec().bytes());
    } else {
      reference::write_bits(inside, std::vector(inside.size(), poison * 0x0101010101010101UL));
    }
    const std::span bytes(image.data<std::uint8_t>(), image.shape()[0]);
    if (bytes[0] == poison && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0) return;
    const auto stray = std::ranges::find_if(bytes, [](auto byte) { return byte != poison; });
    throw std::runtime_error(fmt::format("{}: byte {} is outside it, but was written", what,
                                         stray - bytes.begin() - origin_));
  }

 private:
  static constexpr std::int64_t guard_bytes = 256;

  Tensor memory_;
  TensorView view_;
  std::int64_t origin_ = 0;
};

/// A problem's tensors on a device.
struct Placed {
  Placed(const Problem& problem, Device device) : options(problem.options) {
    x = put(problem.x, device);
    for (auto* view :
         {&options.where, &options.other, &options.ids, &options.weight, &options.bias}) {
      if (*view) *view = put(**view, device);
    }
    for (const Tensor& result : problem.expected) {
      options.out.push_back(results.emplace_back(result.view().spec(), problem.out, device).view());
      operands.push_back(options.out.back().data);
    }
  }

  TensorView put(const TensorView& view, Device device) {
    const TensorView placed =
        device == Device{} ? view : inputs.emplace_back(place(view, device)).view();
    operands.push_back(placed.data);
    return placed;
  }

  TensorView x;
  ReduceOptions options;
  std::vector<Tensor> inputs;
  std::vector<Guarded> results;
  std::vector<void*> operands;  ///< The inputs, then the results.
};

Guarded make_workspace(std::size_t bytes, Device device) {
  const auto words = static_cast<std::int64_t>((bytes + 7) / 8);
  return {{DType::UInt64, {words}}, {.offset = max_alignment}, device};
}

graph::Task make_task(const Problem& problem, const TensorView& x, const ReduceOptions& options) {
  const ops::Call call = ops::check_call(problem.op, x, options);
  if (!problem.window || options.out.empty()) return ops::make_task(call, options);
  std::vector<TensorView> operands = call.inputs;
  operands.insert(operands.end(), options.out.begin(), options.out.end());
  return graph::make_fold_task(call.graph, call.shape, call.reduced, operands, problem.window);
}

void run_task(const Trial& trial, const Placed& placed, Explanation& how) {
  const Target& target = *trial.target;
  const auto task = make_task(*trial.problem, placed.x, placed.options);
  if (!task.info().operands.empty() &&
      !runtime::backend_for(target.device).schedule(task, target.config)) {
    throw std::runtime_error("the config has a schedule only for dense results");
  }
  const runtime::PreparedTask prepared(task, target.device, target.config);
  how = prepared.explain();
  const Guarded workspace = make_workspace(prepared.workspace_bytes(), target.device);
  prepared.run(placed.operands, workspace.view().data, {});
  workspace.verify(nullptr, "the workspace");
}

void run_plan(const Trial& trial, const Placed& placed, Explanation& how) {
  ReduceOptions options = placed.options;
  options.strategy = trial.target->config.strategy;
  options.threads = trial.target->config.threads;
  options.tune = TuneMode::Off;
  const Plan plan = prepare(trial.problem->op, placed.x, options);
  how = plan.explain();
  const Guarded workspace = make_workspace(plan.workspace_bytes(), plan.device());
  const std::size_t inputs = placed.operands.size() - placed.results.size();
  plan.run(std::span<const void* const>(placed.operands.data(), inputs),
           std::span(placed.operands).subspan(inputs), workspace.view().data);
  workspace.verify(nullptr, "the workspace");

  // Once for each problem, this also goes through `reduce`, as most callers do. The plan is cached,
  // so no second kernel is compiled.
  if (options.strategy || !to_string(trial.problem->out).empty()) return;
  options.out.clear();
  require(same_bits(trial.problem->expected, reduce(trial.problem->op, placed.x, options)),
          "reduce");
}

}  // namespace

std::string to_string(const Trial& trial) {
  const backend::TuningConfig& config = trial.target->config;
  std::string text = fmt::format("{} on {} {}", trial.problem->name, name_of(trial.target->device),
                                 config.strategy ? to_string(*config.strategy) : "default");
  if (!trial.target->instruction_set.empty()) text += " " + trial.target->instruction_set;
  if (trial.target->prefers_one_stream) text += " one-stream";
  if (config.threads != 0) text += fmt::format(" threads={}", config.threads);
  if (!trial.target->exact_config) return text;
  return text + fmt::format(" loads={} lanes={} oversubscribe={}", config.loads, config.lanes,
                            config.oversubscribe);
}

std::optional<backend::Schedule> schedule_of(const Trial& trial) {
  const Problem& problem = *trial.problem;
  if (problem.op == Reduction::TopK) return backend::Schedule{.description = "topk"};
  const graph::Task task = make_task(problem, problem.x, problem.options);
  if (task.info().operands.empty()) return backend::Schedule{.description = "empty"};
  return runtime::backend_for(trial.target->device).schedule(task, trial.target->config);
}

std::optional<std::string> schedule_name(const Trial& trial) {
  const std::optional<backend::Schedule> schedule = schedule_of(trial);
  if (!schedule) return std::nullopt;
  if (schedule->launches > 1) return "split";
  return schedule->description.substr(0, schedule->description.find(' '));
}

std::optional<std::string> run(const Trial& trial) {
  Explanation how;
  try {
    const Placed placed(*trial.problem, trial.target->device);
    if (trial.target->exact_config || trial.problem->window) {
      run_task(trial, placed, how);
    } else {
      run_plan(trial, placed, how);
    }
    for (std::size_t i = 0; i < placed.results.size(); ++i) {
      placed.results[i].verify(&trial.problem->expected[i], fmt::format("result {}", i));
    }
    return std::nullopt;
  } catch (const std::exception& error) {
    return fmt::format("{:.1500}\n  schedule: {}\n  layout: {} {}", error.what(), how.schedule,
                       how.layout_class, how.layout);
  }
}

}  // namespace treefold::test
