#include "runtime/partial/exact_states.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/transfer.hpp"

namespace treefold::runtime {
namespace {

/// Blocks that lie apart are copied together, about so many bytes at a time, and then merged.
constexpr std::int64_t exact_batch_bytes = 64 << 10;

void add_to_key(PlanKey& key, const graph::ExactSumSpec& spec) {
  key.add(spec.type);
  key.add(spec.result);
  for (const bool flag : {spec.has_mask, spec.has_factor, spec.skips_nan, spec.divides}) {
    key.add(flag);
  }
}

/// Dense states or results, of which the view names the first words.
TensorView output_view(const graph::ExactSumSpec& spec, const void* data, const Dims& rows) {
  TensorView view = TensorView::contiguous(data, DType::UInt8, rows);
  view.dtype = spec.operand_types().back();
  for (std::int64_t& stride : view.byte_strides) stride *= spec.output_bytes();
  return view;
}

/// The tuner's stand-ins for operands have no room for whole states.
std::shared_ptr<const PreparedTask> prepare_untuned(const graph::ExactSumTask& task,
                                                    ExecutionOptions execution) {
  execution.tune = TuneMode::Off;
  return std::make_shared<const PreparedTask>(task, execution);
}

}  // namespace

std::shared_ptr<void> exact_states_of(const BoundShard& piece) {
  const ops::Call& call = piece.shard.call;
  graph::ExactSumSpec spec = piece.shard.exact.value();
  spec.result.reset();
  const std::int64_t rows = element_count(call.results[0].shape);
  const ExecutionOptions& execution = piece.execution;
  std::shared_ptr<void> states = allocate_bytes(element_count({rows, spec.output_bytes()}),
                                                execution.device, execution.stream);

  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::ExactStates);
    add_to_key(key, spec);
    key.add(call.reduced.to_ulong());
    key.add(execution);
    for (const TensorView& input : piece.inputs) key.add(input);
  };
  const auto task = PlanCache::of_this_thread().get(write_key, [&] {
    std::vector<TensorView> operands = piece.inputs;
    operands.push_back(
        output_view(spec, nullptr, reduced_shape(call.shape, call.reduced, /*keepdims=*/true)));
    return prepare_untuned(make_exact_sum_task(spec, call.shape, call.reduced, operands),
                           execution);
  });
  std::array<void*, 4> operands{};
  *std::ranges::transform(piece.inputs, operands.begin(), &TensorView::data).out = states.get();
  task->run(std::span(operands).first(piece.inputs.size() + 1), execution.stream);
  return states;
}

void merge_exact_states(graph::ExactSumSpec spec, const ExactBlocks& blocks, void* out,
                        const ExecutionOptions& execution) {
  ensure(blocks.count <= graph::ExactSumSpec::max_states, "digits have room for every state");
  spec.reads_states = true;
  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::ExactMerge);
    add_to_key(key, spec);
    key.add(execution);
    for (const std::int64_t number : {blocks.count, blocks.stride, blocks.rows}) key.add(number);
    key.add(alignment_of(blocks.first));
    key.add(alignment_of(out));
  };
  const auto task = PlanCache::of_this_thread().get(write_key, [&] {
    const TensorView states{.data = const_cast<void*>(blocks.first),
                            .dtype = DType::UInt32,
                            .shape = {blocks.count, blocks.rows},
                            .byte_strides = {blocks.stride, spec.format().state_bytes()}};
    const std::array operands{states, output_view(spec, out, {1, blocks.rows})};
    return prepare_untuned(make_exact_sum_task(spec, states.shape, AxisSet(1), operands),
                           execution);
  });
  task->run(std::array{const_cast<void*>(blocks.first), out}, execution.stream);
}

std::shared_ptr<void> merge_exact_states(graph::ExactSumSpec spec,
                                         std::span<const ExactBlock> blocks, std::int64_t rows,
                                         const ExecutionOptions& execution) {
  spec.result.reset();
  const std::int64_t bytes = rows * spec.output_bytes();
  const std::int64_t room =
      std::min(std::ssize(blocks),
               std::max<std::int64_t>(exact_batch_bytes / std::max<std::int64_t>(bytes, 1), 2));
  const std::shared_ptr<void> batch =
      allocate_bytes(room * bytes, execution.device, execution.stream);
  std::shared_ptr<void> total = allocate_bytes(bytes, execution.device, execution.stream);

  std::int64_t count = 0;
  const auto add_to_batch = [&](const ExactBlock& block) {
    copy_bytes(advance(batch.get(), count++ * bytes), execution.device, block.states, block.device,
               bytes, execution.stream);
  };
  const auto merge_batch = [&] {
    merge_exact_states(spec, {batch.get(), std::exchange(count, 0), bytes, rows}, total.get(),
                       execution);
  };
  for (const ExactBlock& block : blocks) {
    if (count == room) {
      merge_batch();
      add_to_batch({total.get(), execution.device});
    }
    add_to_batch(block);
  }
  merge_batch();
  return total;
}

void refuse_too_many_terms(std::string_view caller) {
  fail(ErrorKind::InvalidArgument, "{}: a sum cannot have 2^63 terms or more", caller);
}

}  // namespace treefold::runtime
