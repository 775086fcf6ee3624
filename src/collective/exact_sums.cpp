#include "collective/exact_sums.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "runtime/partial/exact_sum.hpp"
#include "runtime/transfer.hpp"

namespace treefold::collective {

void merge_exact_across(Exchange& exchange, const graph::ExactSumSpec& spec,
                        const runtime::ExactBlock& own, std::int64_t rows, void* out,
                        const std::function<void()>& check) {
  const ChannelInfo& group = exchange.info();
  // One thread, as the other ranks use the other cores.
  const runtime::ExecutionOptions execution{
      .device = group.device, .stream = exchange.stream(), .threads = 1};
  const std::int64_t state_bytes = spec.format().state_bytes();
  const std::int64_t step = group.block_bytes / state_bytes;
  if (rows == 0) check();
  for (std::int64_t first = 0; first < rows; first += step) {
    const std::int64_t count = std::min(step, rows - first);
    const std::int64_t bytes = round_up(count * state_bytes, block_alignment);
    runtime::copy_bytes(exchange.outbox(Pattern::AllGather, bytes)[0], group.device,
                        advance(own.states, first * state_bytes), own.device, count * state_bytes,
                        exchange.stream());
    if (first == 0) check();
    const Blocks all = exchange.transfer(Pattern::AllGather, bytes);
    merge_exact_states(spec, {all.first, group.size, all.stride, count},
                       advance(out, first * spec.output_bytes()), execution);
  }
}

void all_reduce_exact_sums(Exchange& exchange, std::span<ExactSum> sums) {
  const ChannelInfo& group = exchange.info();
  const std::int64_t rows = std::ssize(sums);
  exchange.header().size = rows;

  constexpr graph::ExactSumSpec widest{.type = DType::Float64, .has_factor = true};
  const std::int64_t state_bytes = widest.output_bytes();
  const std::shared_ptr<void> states = runtime::allocate_bytes(rows * state_bytes, {}, {});
  const auto state_of = [&](std::int64_t row) {
    return static_cast<std::byte*>(states.get()) + row * state_bytes;
  };
  for (std::int64_t row = 0; row < rows; ++row) {
    if (sums[row].count() > std::numeric_limits<std::int64_t>::max() / group.size) {
      fail(ErrorKind::InvalidArgument,
           "all_reduce: sum {} has {} terms, and those of {} ranks may be too many to count", row,
           sums[row].count(), group.size);
    }
    ExactSum::Impl(sums[row].impl()).take_state(state_of(row), widest.format());
  }

  const std::shared_ptr<void> totals =
      runtime::allocate_bytes(rows * state_bytes, group.device, exchange.stream());
  merge_exact_across(exchange, widest, {states.get(), {}}, rows, totals.get(), [] {});
  runtime::copy_bytes(states.get(), {}, totals.get(), group.device, rows * state_bytes,
                      exchange.stream());
  exchange.finish();
  for (std::int64_t row = 0; row < rows; ++row) {
    sums[row].impl() = {};
    sums[row].impl().add_state(state_of(row), widest.format());
  }
}

}  // namespace treefold::collective
