// `Partial`: making, merging and finalising the states of pieces.
#include <algorithm>
#include <cstring>
#include <limits>

#include "core/fail.hpp"
#include "graph/split.hpp"
#include "numerics/types.hpp"
#include "runtime/devices.hpp"
#include "runtime/partial/partial_impl.hpp"
#include "runtime/partial/state_graph.hpp"

namespace treefold {
namespace {

using runtime::ExecutionOptions;
using runtime::PartialFold;

// The state of logsumexp's first round, from the maximum that the caller found.
Tensor state_of_shift(const runtime::Shard& shard, const TensorView& shift) {
  const ops::Call& call = shard.call;
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  const Dims squeezed = reduced_shape(call.shape, call.reduced, /*keepdims=*/false);
  if (shift.shape != rows && shift.shape != squeezed) {
    fail(ErrorKind::InvalidArgument, "partial: shift has shape {}, but the maximum has {}",
         to_string(shift.shape), to_string(squeezed));
  }
  const ExecutionOptions& execution = shard.execution;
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

std::vector<Tensor> earlier_states(const runtime::Shard& shard,
                                   const std::optional<TensorView>& shift) {
  const Reduction op = shard.header.op();
  if (op == Reduction::LogSumExp) {
    if (shift) return {state_of_shift(shard, *shift)};
    fail(ErrorKind::InvalidArgument,
         "partial: logsumexp takes two rounds; reduce the pieces with max, and pass that as shift");
  }
  if (shard.call.graph.rounds() > 1) {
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

bool have_same_shift(const PartialFold& a, const PartialFold& b) {
  return std::ranges::equal(a.earlier(), b.earlier(), [&](const Tensor& x, const Tensor& y) {
    const std::int64_t bytes = x.view().spec().bytes();
    return bytes == 0 || std::memcmp(on_device(x, {}, a.execution().stream).data(),
                                     on_device(y, {}, b.execution().stream).data(), bytes) == 0;
  });
}

std::string name_of(const Partial::Impl& state) {
  return fmt::format("piece [{}, {})", state.offset, state.offset + state.length);
}

void require_adjacent(const Partial::Impl& left, const Partial::Impl& right) {
  if (left.header != right.header) {
    runtime::require_same("merge: the pieces", name_of(left), fields_of(left.header),
                          name_of(right), fields_of(right.header));
  }
  if (!have_same_shift(left.fold, right.fold)) {
    fail(ErrorKind::Mismatch, "merge: {} and {} disagree on shift", name_of(left), name_of(right));
  }
  const std::int64_t end = left.offset + left.length;
  if (right.offset > end) {
    fail(ErrorKind::Mismatch, "merge: there is a gap: no piece covers [{}, {})", end, right.offset);
  }
  if (right.offset < end && right.length > 0) {
    fail(ErrorKind::Mismatch, "merge: {} and {} overlap", name_of(left), name_of(right));
  }
}

}  // namespace

PartialFold runtime::start_fold(const PartialHeader& header, const graph::Graph& graph,
                                std::int64_t offset, std::int64_t length,
                                const ExecutionOptions& execution, std::vector<Tensor> earlier) {
  const std::int64_t limit =
      std::numeric_limits<std::int64_t>::max() / std::max<std::int64_t>(header.positions(1), 1);
  if (offset < 0 || length < 0 || offset > limit - length) {
    fail(ErrorKind::InvalidArgument, "partial: offset {} is out of range for a length of {}",
         offset, length);
  }
  header.check_cut(offset, length);
  return {graph,
          header.shape(1),
          header.reduced(),
          execution,
          {.first = header.positions(offset)},
          graph.rounds(),
          std::move(earlier)};
}

Partial Partial::Impl::share() && {
  made = detach();
  return Partial(std::make_shared<const Impl>(std::move(*this)));
}

Partial::Impl Partial::Impl::on(std::optional<Stream> stream) const {
  Impl state = *this;
  if (stream) state.fold.set_stream(*stream);
  if (made) made(state.fold.execution().stream);
  return state;
}

backend::Fence Partial::Impl::detach() const {
  std::vector<std::shared_ptr<void>> allocations;
  for (const Tensor& state : fold.earlier()) allocations.push_back(state.owner());
  for (const PartialFold::Subtree& subtree : fold.subtrees()) {
    allocations.push_back(subtree.block.owner());
  }
  const ExecutionOptions& execution = fold.execution();
  return runtime::backend_for(execution.device).memory().detach(allocations, execution.stream);
}

Reduction Partial::op() const { return impl_->header.op(); }
Device Partial::device() const { return impl_->result_device; }
std::int64_t Partial::offset() const { return impl_->offset; }
std::int64_t Partial::length() const { return impl_->length; }

std::vector<Tensor> Partial::finalize(std::optional<std::int64_t> length,
                                      std::optional<Stream> stream) const {
  const Impl state = impl_->on(stream);
  if (state.offset != 0) {
    fail(ErrorKind::Mismatch, "finalize: there is a gap: no piece covers [0, {})", state.offset);
  }
  if (length && *length != state.length) {
    fail(ErrorKind::Mismatch, "finalize: length is {}, but the pieces cover [0, {})", *length,
         state.length);
  }
  check_whole(state.header, state.length);
  // Only a call knows what its op makes of no elements. A product's fold gives +0, as it should.
  if (state.fold.subtrees().empty() && state.header.op() != Reduction::Matmul) {
    return results_of_nothing(state.header, state.result_device, state.fold.execution().stream);
  }
  std::vector<Tensor> results = results_of(state.header, state.fold, {}, state.result_device);
  state.detach();
  return results;
}

Partial partial(Reduction op, const TensorView& piece, std::int64_t offset,
                const ReduceOptions& options, const std::optional<TensorView>& shift) {
  const runtime::Shard checked = runtime::check_shard(op, piece, options);
  PartialFold fold = start_fold(checked.header, state_graph(checked.header), offset, checked.length,
                                checked.execution, earlier_states(checked, shift));
  checked.append_to(fold);
  return Partial::Impl{checked.header, offset, checked.length, piece.device, std::move(fold)}
      .share();
}

Partial merge(std::span<const Partial> states, std::optional<Stream> stream) {
  if (states.empty()) fail(ErrorKind::InvalidArgument, "merge: give at least one partial state");
  if (!stream) stream = states.front().impl_->fold.execution().stream;
  std::vector<Partial::Impl> pieces;
  pieces.reserve(states.size());
  std::vector<const Partial::Impl*> sorted;
  for (const Partial& state : states) {
    sorted.push_back(&pieces.emplace_back(state.impl_->on(stream)));
  }
  std::ranges::sort(sorted, {},
                    [](auto* state) { return std::pair(state->offset, state->length); });

  const Partial::Impl& first = pieces.front();
  const Device device = first.fold.execution().device;
  const Partial::Impl* last = sorted.front();
  PartialFold fold = first.fold.restarted(last->header.positions(last->offset));
  for (const Partial::Impl* state : std::span(sorted).subspan(1)) {
    require_adjacent(*last, *state);
    if (state->length > 0) last = state;
  }
  check_whole(first.header, last->offset + last->length);
  for (const Partial::Impl* state : sorted) {
    for (const PartialFold::Subtree& subtree : state->fold.subtrees()) {
      fold.append({subtree.range, on_device(subtree.block, device, *stream)});
    }
  }
  const std::int64_t offset = sorted.front()->offset;
  return Partial::Impl{first.header, offset, last->offset + last->length - offset,
                       first.result_device, std::move(fold)}
      .share();
}

}  // namespace treefold
