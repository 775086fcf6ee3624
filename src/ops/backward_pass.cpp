#include "ops/backward_pass.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "ops/checks.hpp"
#include "ops/formula_gradient.hpp"
#include "ops/segments.hpp"
#include "treefold/plan.hpp"

namespace treefold::ops {
namespace {

/// Imaginary buffer n has the addresses around (n + 1) times this, since strides may be negative.
constexpr std::int64_t buffer_spacing = std::int64_t{1} << 56;

/// Temporaries start on cache lines, which streaming stores need.
constexpr std::int64_t temporary_alignment = 256;

void* buffer_start(int buffer) { return advance(nullptr, (buffer + 1) * buffer_spacing); }

std::string describe(const TensorSpec& spec) {
  return fmt::format("{} {}", to_string(spec.dtype), to_string(spec.shape));
}

}  // namespace

Dims padded_to(const Dims& shape, int rank) {
  Dims padded = Dims::filled(rank - shape.size(), 1);
  for (const std::int64_t length : shape) padded.push_back(length);
  return padded;
}

void check_incoming(const Backward& backward, std::span<const TensorSpec> results) {
  if (backward.incoming.size() > results.size()) {
    fail(ErrorKind::InvalidArgument, "there are {} incoming gradients, but {} results",
         backward.incoming.size(), results.size());
  }
  for (std::size_t i = 0; i < backward.incoming.size(); ++i) {
    const std::optional<TensorView>& given = backward.incoming[i];
    if (!given) continue;
    byte_range(*given);
    const TensorSpec& result = results[i];
    if (given->shape != result.shape) {
      fail(ErrorKind::InvalidArgument, "the incoming gradient has shape {}, but its result has {}",
           to_string(given->shape), to_string(result.shape));
    }
    if (!is_float(given->dtype) || !is_float(result.dtype)) {
      fail(ErrorKind::InvalidType,
           "the incoming gradient is {} and its result is {}, but both must be floats",
           to_string(given->dtype), to_string(result.dtype));
    }
  }
}

BackwardPass::BackwardPass(Reduction op, const TensorView& x, const ReduceOptions& options,
                           const Backward& backward)
    : x_(x), options_(options), backward_(backward) {
  options_.out.clear();
  for_each_backward_input(x_, options_, backward_,
                          [&](TensorView& view) { view = in_next_buffer(view); });
  call_ = backward_.segments ? check_segment_call(op, x_, *backward_.segments, options_)
                             : check_call(op, x_, options_);
  try {
    const std::optional<GradientInfo> info = gradient_info(op);
    if (!info) fail(ErrorKind::InvalidArgument, "this op has no gradient");
    check_incoming(backward_, call_.results);
    if (!backward_.segments) check_saved_results(*info);
    check_wanted();
    if (!options.out.empty()) check_out(gradients_, options.out);
  } catch (const Error& error) {
    fail(error.kind(), "gradients of {}: {}", to_string(op), error.what());
  }
}

TensorView BackwardPass::in_next_buffer(TensorView view) {
  view.data =
      advance(buffer_start(buffers_++), std::bit_cast<std::uintptr_t>(view.data) % max_alignment);
  return view;
}

BackwardPass::Place BackwardPass::place_of(const TensorView& view) {
  const auto address = std::bit_cast<std::intptr_t>(view.data);
  const int buffer = static_cast<int>((address + buffer_spacing / 2) / buffer_spacing) - 1;
  return {buffer, address - std::bit_cast<std::intptr_t>(buffer_start(buffer))};
}

void BackwardPass::check_saved_results(const GradientInfo& info) const {
  if (backward_.results.empty()) return;
  const std::vector<TensorSpec> expected = infer_results(info.forward, x_, options_);
  if (backward_.results.size() != expected.size()) {
    fail(ErrorKind::InvalidArgument, "`results` has {} tensors, but {} gives {}",
         backward_.results.size(), to_string(info.forward), expected.size());
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    byte_range(backward_.results[i]);
    if (backward_.results[i].spec() == expected[i]) continue;
    fail(ErrorKind::InvalidArgument, "`results` has {}, but {} gives {}",
         describe(backward_.results[i].spec()), to_string(info.forward), describe(expected[i]));
  }
}

void BackwardPass::check_wanted() {
  std::map<std::string_view, TensorSpec> given{{"x", x_.spec()}};
  for_each_tensor_option(options_, [&](const OptionInfo& option, const TensorView& view) {
    given[option.name] = view.spec();
  });
  if (backward_.wrt.empty()) fail(ErrorKind::InvalidArgument, "`wrt` names no tensor");
  for (const std::string_view name : backward_.wrt) {
    const auto found = given.find(name);
    if (found == given.end()) {
      fail(ErrorKind::InvalidArgument, "`wrt` names `{}`, which is no tensor of this call", name);
    }
    const TensorSpec& spec = found->second;
    if (!is_float(spec.dtype) || numerics::is_float8(spec.dtype)) {
      fail(ErrorKind::InvalidType, "`{}` is {}, but only floats of 16 bits or more have gradients",
           name, to_string(spec.dtype));
    }
    const TensorView view = TensorView::contiguous(nullptr, spec.dtype, spec.shape, x_.device);
    if (!wanted_.try_emplace(found->first, in_next_buffer(view)).second) {
      fail(ErrorKind::InvalidArgument, "`wrt` names `{}` twice", name);
    }
    gradients_.push_back(spec);
  }
}

void BackwardPass::differentiate(std::function<bool(const graph::Task&)> can_run) {
  can_run_ = std::move(can_run);
  const auto is_empty = [](const TensorSpec& result) { return result.bytes() == 0; };
  if (std::ranges::none_of(backward_.incoming, &std::optional<TensorView>::has_value) ||
      std::ranges::all_of(call_.results, is_empty) || element_count(call_.shape) == 0) {
    for (const auto& [name, view] : wanted_) fill_zeros(view);
    return;
  }
  const GradientInfo info = gradient_info(call_.op).value();
  if (!info.reads_results) {
    backward_.results.clear();
  } else if (backward_.results.empty()) {
    backward_.results = run(info.forward, x_, options_);
  }
  if (backward_.segments) return add_segment_steps(*this);
  const GradientRule& rule = *row_of(call_.op).gradient;
  (rule.formula != nullptr ? add_formula_steps : rule.steps)(*this);
}

std::optional<TensorView> BackwardPass::incoming(int result) const {
  return result < std::ssize(backward_.incoming) ? backward_.incoming[result] : std::nullopt;
}

std::optional<TensorView> BackwardPass::wanted(std::string_view name) const {
  const auto found = wanted_.find(name);
  return found == wanted_.end() ? std::nullopt : std::optional(found->second);
}

TensorView BackwardPass::temporary(const TensorSpec& spec) {
  if (spec.bytes() > buffer_spacing / 4 - temporary_bytes_) {
    fail(ErrorKind::OutOfMemory, "gradients of {}: a temporary of {} is too large",
         to_string(call_.op), describe(spec));
  }
  const void* start = advance(buffer_start(buffers_), temporary_bytes_);
  temporary_bytes_ += round_up(spec.bytes(), temporary_alignment);
  return TensorView::contiguous(start, spec.dtype, spec.shape, x_.device);
}

void BackwardPass::add(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
                       std::vector<TensorView> operands) {
  graph::Task task = graph::make_fold_task(graph, shape, reduced, operands);
  steps_.push_back({std::move(task), std::move(operands)});
}

bool BackwardPass::add_if_possible(graph::Task task, std::vector<TensorView> operands) {
  if (!can_run_(task)) return false;
  steps_.push_back({std::move(task), std::move(operands), /*is_tunable=*/false});
  return true;
}

std::vector<TensorView> BackwardPass::run(Reduction op, const TensorView& x,
                                          ReduceOptions options) {
  const Call call = check_call(op, x, options);
  for (std::size_t i = options.out.size(); i < call.results.size(); ++i) {
    options.out.push_back(temporary(call.results[i]));
  }
  std::vector<TensorView> operands = call.inputs;
  operands.insert(operands.end(), options.out.begin(), options.out.end());
  steps_.push_back({make_task(call, options), std::move(operands)});
  return options.out;
}

std::vector<TensorView> BackwardPass::run_segments(const Call& call, Segments::Form form) {
  std::vector<TensorView> results;
  for (const TensorSpec& spec : call.results) results.push_back(temporary(spec));
  const std::int64_t count = reduced_length(results[0].shape, call.reduced);
  graph::SegmentTask task = make_segment_task(
      call, form == Segments::Form::Ids ? graph::Grouping::Ids : graph::Grouping::Offsets, count,
      results);
  task.empty_results.assign(results.size(), 0);
  std::vector<TensorView> operands = call.inputs;
  operands.insert(operands.end(), results.begin(), results.end());
  steps_.push_back({std::move(task), std::move(operands), /*is_tunable=*/false});
  return results;
}

void BackwardPass::copy_by_index(graph::Indexing indexing, const TensorView& from,
                                 const TensorView& index, const TensorView& to, int axis) {
  steps_.push_back({graph::make_index_task(indexing, from.spec(), to.spec(), axis),
                    {from, index, to},
                    /*is_tunable=*/false});
}

TensorView BackwardPass::positions(std::int64_t count) {
  const TensorView numbers = temporary({DType::Int64, {count}});
  graph::Graph graph;
  graph.output(graph.position());
  add(graph, numbers.shape, every_axis(1), {numbers});
  return numbers;
}

void BackwardPass::map(const std::vector<TensorView>& inputs,
                       const std::vector<TensorView>& outputs, const Map& formula) {
  graph::Graph graph;
  Terms terms;
  for (const TensorView& input : inputs) terms.emplace_back(graph, graph.input(input.dtype));
  const Terms values = formula(terms);
  std::vector<TensorView> operands = inputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    graph.output(values[i].as(outputs[i].dtype).value(), graph::Scope::Element);
    operands.push_back(outputs[i]);
  }
  add(graph, outputs[0].shape, {}, std::move(operands));
}

void BackwardPass::assign(const TensorView& from, const TensorView& to) {
  map({from}, {to}, [](const Terms& inputs) { return inputs; });
}

void BackwardPass::fill_zeros(const TensorView& to) {
  graph::Graph graph;
  graph.output(graph.constant(to.dtype, 0), graph::Scope::Element);
  add(graph, to.shape, {}, {to});
}

TensorView BackwardPass::converted(const TensorView& view, DType type) {
  if (view.dtype == type) return view;
  const TensorView copy = temporary({type, view.shape});
  assign(view, copy);
  return copy;
}

void BackwardPass::sum_into(const TensorView& from, const TensorView& to) {
  const Dims padded = padded_to(to.shape, from.rank());
  Dims axes;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (padded[axis] != from.shape[axis]) axes.push_back(axis);
  }
  const bool is_wide = options_.accumulate == DType::Float64;
  run(Reduction::Sum, from,
      {.axes = axes,
       .keepdims = true,
       .dtype = to.dtype,
       .accumulate = is_wide ? options_.accumulate : std::nullopt,
       .out = {to.reshape(padded)}});
}

}  // namespace treefold::ops

namespace treefold {

std::optional<GradientInfo> gradient_info(Reduction op) {
  const ops::GradientRule* rule = ops::row_of(op).gradient;
  if (rule == nullptr) return std::nullopt;
  return GradientInfo{rule->reads_input, rule->reads_results, rule->forward.value_or(op)};
}

}  // namespace treefold
