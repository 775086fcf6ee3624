// `Partial`: making, merging and finalising the states of pieces.
#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "graph/split.hpp"
#include "numerics/types.hpp"
#include "runtime/devices.hpp"
#include "runtime/partial/exact_states.hpp"
#include "runtime/partial/partial_impl.hpp"

namespace treefold {
namespace {

using runtime::ExecutionOptions;
using runtime::PartialFold;

// The state of logsumexp's first round, from the maximum that the caller found.
Tensor state_of_shift(const runtime::BoundShard& piece, const TensorView& shift) {
  const ops::Call& call = piece.shard.call;
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  const Dims squeezed = reduced_shape(call.shape, call.reduced, /*keepdims=*/false);
  if (shift.shape != rows && shift.shape != squeezed) {
    fail(ErrorKind::InvalidArgument, "partial: shift has shape {}, but the maximum has {}",
         to_string(shift.shape), to_string(squeezed));
  }
  const ExecutionOptions& execution = piece.execution;
  const Tensor given = copy_to(shift, execution.device, execution.stream);
  const DType type = graph::state_types(call.graph, 1).front();
  Tensor state = Tensor::empty({type, rows}, execution.device, execution.stream);

  // `max` gives NaN both for a row that holds one and for a row that is wholly skipped, which need
  // different results. So a NaN is replaced by a finite shift, under which the sum of exponentials
  // tells the two apart: it is NaN in the first, and 0 in the second.
  graph::Graph graph;
  const graph::Value peak = graph.cast(graph.input(shift.dtype), type);
  const graph::Value greatest_finite = graph.constant_bits(type, numerics::highest_bits(type) - 1);
  graph.output(graph.select(graph.map(graph::Op::Equal, peak, peak), peak, greatest_finite));
  const std::array operands{given.view().reshape(rows), state.view()};
  runtime::run_graph(graph, rows, {}, operands, execution);
  return state;
}

std::vector<Tensor> earlier_states(const runtime::BoundShard& piece,
                                   const std::optional<TensorView>& shift) {
  const Reduction op = piece.shard.header.op();
  if (op == Reduction::LogSumExp) {
    if (shift) return {state_of_shift(piece, *shift)};
    fail(ErrorKind::InvalidArgument,
         "partial: logsumexp takes two rounds; reduce the pieces with max, and pass that as shift");
  }
  if (piece.shard.call.graph.rounds() > 1) {
    fail(ErrorKind::InvalidArgument, "partial: {}{} takes two passes; use Group::reduce_sharded",
         to_string(op), op == Reduction::Norm ? " of this order" : "");
  }
  if (shift) {
    fail(ErrorKind::InvalidArgument, "partial: only logsumexp takes a shift, not {}",
         to_string(op));
  }
  return {};
}

Tensor on_device(const Tensor& tensor, Device device, Stream stream) {
  return tensor.device() == device ? tensor : copy_to(tensor, device, stream);
}

bool have_same_shift(const Partial::Impl& a, const Partial::Impl& b, Stream stream) {
  return std::ranges::equal(a.earlier, b.earlier, [&](const Tensor& x, const Tensor& y) {
    const std::int64_t bytes = x.view().spec().bytes();
    return bytes == 0 || std::memcmp(on_device(x, {}, stream).data(),
                                     on_device(y, {}, stream).data(), bytes) == 0;
  });
}

/// A state to be merged. Its range is copied here, so that sorting does not chase pointers.
struct Merged {
  std::int64_t offset;
  std::int64_t length;
  const Partial::Impl* state;

  std::int64_t end() const { return offset + length; }
};

std::string name_of(const Merged& piece) {
  return fmt::format("piece [{}, {})", piece.offset, piece.end());
}

bool have_same_header(const Partial::Impl& a, const Partial::Impl& b) {
  return a.form == b.form || a.form->header == b.form->header;
}

[[noreturn]] void refuse_headers(const Partial::Impl& a, const std::string& a_name,
                                 const Partial::Impl& b, const std::string& b_name) {
  runtime::require_same("merge: the pieces", a_name, fields_of(a.form->header), b_name,
                        fields_of(b.form->header));
  fail(ErrorKind::Mismatch, "merge: {} and {} are states of different calls", a_name, b_name);
}

void require_adjacent(const Merged& left, const Merged& right, Stream stream) {
  if (!have_same_header(*left.state, *right.state)) {
    refuse_headers(*left.state, name_of(left), *right.state, name_of(right));
  }
  if (!have_same_shift(*left.state, *right.state, stream)) {
    fail(ErrorKind::Mismatch, "merge: {} and {} disagree on shift", name_of(left), name_of(right));
  }
  if (right.offset > left.end()) {
    fail(ErrorKind::Mismatch, "merge: there is a gap: no piece covers [{}, {})", left.end(),
         right.offset);
  }
  if (right.offset < left.end() && right.length > 0) {
    fail(ErrorKind::Mismatch, "merge: {} and {} overlap", name_of(left), name_of(right));
  }
}

Partial::Impl merge_folds(std::vector<Merged> pieces, const ExecutionOptions& execution) {
  const Partial::Impl& first = *pieces.front().state;
  const auto is_before = [](const Merged& a, const Merged& b) {
    return a.offset != b.offset ? a.offset < b.offset : a.length < b.length;
  };
  if (!std::ranges::is_sorted(pieces, is_before)) std::ranges::sort(pieces, is_before);
  const Merged* last = &pieces.front();
  for (const Merged& piece : std::span(pieces).subspan(1)) {
    require_adjacent(*last, piece, execution.stream);
    if (piece.length > 0) last = &piece;
  }
  const runtime::PartialHeader& header = first.form->header;
  check_whole(header, last->end());

  const std::int64_t offset = pieces.front().offset;
  PartialFold fold(*first.form->round, execution, {header.positions(offset)});
  for (const Merged& piece : pieces) {
    fold.append_blocks(piece.state->blocks.get(), piece.state->execution.device,
                       header.positions(piece.length));
  }
  return {first.form,
          offset,
          last->end() - offset,
          std::move(fold).take_blocks(),
          execution,
          first.result_device,
          first.earlier};
}

Partial::Impl merge_exact_sums(std::span<const Merged> pieces, const ExecutionOptions& execution) {
  const Partial::Impl& first = *pieces.front().state;
  std::vector<runtime::ExactBlock> blocks;
  blocks.reserve(pieces.size());
  std::int64_t length = 0;
  for (const Merged& piece : pieces) {
    const Partial::Impl& state = *piece.state;
    if (!have_same_header(first, state)) {
      refuse_headers(first, "piece 0", state, fmt::format("piece {}", blocks.size()));
    }
    length = runtime::total_terms("merge", length, piece.length);
    blocks.push_back({state.blocks.get(), state.execution.device});
  }
  const runtime::StateForm& form = *first.form;
  return {first.form, 0,
          length,     merge_exact_states(*form.exact, blocks, form.rows(), execution),
          execution,  first.result_device};
}

std::vector<Tensor> results_of(const Partial::Impl& state, const ExecutionOptions& execution) {
  const runtime::StateForm& form = *state.form;
  if (form.exact) {
    const Tensor result = Tensor::empty({*form.exact->result, form.header.result_shape()},
                                        execution.device, execution.stream);
    merge_exact_states(*form.exact, {.first = state.blocks.get(), .rows = form.rows()},
                       result.data(), execution);
    return {result};
  }
  check_whole(form.header, state.length);
  const std::int64_t positions = form.header.positions(state.length);
  // Only a call knows what its op makes of no elements. A product's fold gives +0, as it should.
  if (positions == 0 && form.header.op() != Reduction::Matmul) {
    return results_of_nothing(form.header, state.result_device, execution.stream);
  }
  PartialFold fold(*form.round, execution, {}, state.earlier);
  fold.append_blocks(state.blocks.get(), execution.device, positions);
  return fold.finish();
}

}  // namespace

Partial Partial::Impl::share() && {
  made = detach(execution.stream);
  return Partial(std::make_shared<const Impl>(std::move(*this)));
}

ExecutionOptions Partial::Impl::on(std::optional<Stream> stream) const {
  ExecutionOptions there = execution;
  there.stream = stream.value_or(execution.stream);
  if (made) made(there.stream);
  return there;
}

backend::Fence Partial::Impl::detach(Stream stream) const {
  std::vector allocations{blocks};
  for (const Tensor& state : earlier) allocations.push_back(state.owner());
  return runtime::backend_for(execution.device).memory().detach(allocations, stream);
}

Reduction Partial::op() const { return impl_->form->header.op(); }
bool Partial::is_exact() const { return impl_->form->exact.has_value(); }
Device Partial::device() const { return impl_->result_device; }
std::int64_t Partial::offset() const { return impl_->offset; }
std::int64_t Partial::length() const { return impl_->length; }

std::vector<Tensor> Partial::finalize(std::optional<std::int64_t> length,
                                      std::optional<Stream> stream) const {
  const Impl& state = *impl_;
  if (state.offset != 0) {
    fail(ErrorKind::Mismatch, "finalize: there is a gap: no piece covers [0, {})", state.offset);
  }
  if (length && *length != state.length) {
    fail(ErrorKind::Mismatch, "finalize: length is {}, but the pieces {}", *length,
         is_exact() ? fmt::format("hold {} elements for each result", state.length)
                    : fmt::format("cover [0, {})", state.length));
  }
  const ExecutionOptions execution = state.on(stream);
  std::vector<Tensor> results = delivered(results_of(state, execution), state.form->header,
                                          state.result_device, execution.stream);
  state.detach(execution.stream);
  return results;
}

Partial partial(Reduction op, const TensorView& piece, std::int64_t offset,
                const ReduceOptions& options, const std::optional<TensorView>& shift) {
  const auto shard = runtime::remembered_shard(op, piece, options);
  const runtime::BoundShard bound(*shard, piece, options);
  Partial::Impl state{.form = form_of(shard->header),
                      .offset = shard->exact ? 0 : offset,
                      .length = shard->length,
                      .execution = bound.execution,
                      .result_device = piece.device,
                      .earlier = earlier_states(bound, shift)};
  if (shard->exact) {
    state.blocks = exact_states_of(bound);
  } else {
    PartialFold fold(*state.form->round, bound.execution,
                     {state.form->range_of(offset, shard->length).first}, state.earlier);
    bound.append_to(fold);
    state.blocks = std::move(fold).take_blocks();
  }
  return std::move(state).share();
}

Partial merge(std::span<const Partial> states, std::optional<Stream> stream) {
  if (states.empty()) fail(ErrorKind::InvalidArgument, "merge: give at least one partial state");
  ExecutionOptions execution = states.front().impl_->execution;
  execution.stream = stream.value_or(execution.stream);
  std::vector<Merged> pieces;
  pieces.reserve(states.size());
  for (const Partial& each : states) {
    const Partial::Impl& state = *each.impl_;
    if (state.made) state.made(execution.stream);
    pieces.push_back({state.offset, state.length, &state});
  }
  Partial::Impl merged = states.front().is_exact() ? merge_exact_sums(pieces, execution)
                                                   : merge_folds(std::move(pieces), execution);
  return std::move(merged).share();
}

}  // namespace treefold
