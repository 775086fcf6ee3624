#include "collective/algorithms.hpp"

#include <algorithm>

#include "core/integers.hpp"

namespace treefold::collective {
namespace {

// A slice of a message for each rank: `length` elements from `first + rank * pitch`, cut at `end`.
struct Slices {
  std::int64_t first;
  std::int64_t pitch;
  std::int64_t length;
  std::int64_t end;

  std::int64_t start(int rank) const { return first + rank * pitch; }
  std::int64_t count(int rank) const {
    return std::clamp<std::int64_t>(end - start(rank), 0, length);
  }
};

std::int64_t padded_bytes(const Message& message, std::int64_t count) {
  return round_up(count * size_of(message.type()), block_alignment);
}

std::int64_t block_length(const Meeting& meeting, const Message& message) {
  return meeting.info().block_bytes / size_of(message.type());
}

// The terms of a fold: the blocks received, though this rank's own may be read from `own`.
std::span<void*> terms_of(Meeting& meeting, const Folding& folding, Blocks blocks, void* own) {
  const std::span<void*> terms = meeting.terms();
  std::ranges::transform(folding.ranks, terms.begin(), [&](int rank) {
    return own != nullptr && rank == meeting.info().rank ? own : blocks[rank];
  });
  return terms;
}

void fold_into(Meeting& meeting, const Folding& folding, std::span<void*> terms, const Message& out,
               std::int64_t first, std::int64_t count) {
  if (void* place = out.dense(first, count)) {
    return meeting.folder().fold(folding.arithmetic, terms, place, count, meeting.stream());
  }
  const Tensor block =
      Tensor::empty({out.type(), {count}}, meeting.info().device, meeting.stream());
  meeting.folder().fold(folding.arithmetic, terms, block.data(), count, meeting.stream());
  out.write(first, count, block.data());
}

Blocks send_to_all(Meeting& meeting, const Message& in, std::int64_t first, std::int64_t count) {
  const std::int64_t bytes = padded_bytes(in, count);
  in.read(first, count, meeting.outbox(Pattern::AllGather, bytes)[0]);
  return meeting.exchange(Pattern::AllGather, bytes);
}

// Gives each rank its slice, and returns the terms of this rank's. Its own term is not copied if
// it is already dense, unless the fold will write to `target`, where it lies.
std::span<void*> send_slices(Meeting& meeting, const Folding& folding, const Message& in,
                             const Slices& slices, const void* target = nullptr) {
  const ChannelInfo& group = meeting.info();
  const std::int64_t bytes = padded_bytes(in, slices.length);
  const Blocks outbox = meeting.outbox(Pattern::AllToAll, bytes);
  const std::int64_t own_count = slices.count(group.rank);
  void* own = own_count > 0 ? in.dense(slices.start(group.rank), own_count) : nullptr;
  if (own == target) own = nullptr;
  for (int rank = 0; rank < group.size; ++rank) {
    if (rank == group.rank && own != nullptr) continue;
    in.read(slices.start(rank), slices.count(rank), outbox[rank]);
  }
  return terms_of(meeting, folding, meeting.exchange(Pattern::AllToAll, bytes), own);
}

void write_slices(const Meeting& meeting, Blocks blocks, const Message& out, const Slices& slices) {
  for (int rank = 0; rank < meeting.info().size; ++rank) {
    out.write(slices.start(rank), slices.count(rank), blocks[rank]);
  }
}

void gather_and_fold(Meeting& meeting, const Message& in, const Message& out,
                     const Folding& folding) {
  const std::int64_t step = block_length(meeting, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    const auto terms = terms_of(meeting, folding, send_to_all(meeting, in, first, count), nullptr);
    fold_into(meeting, folding, terms, out, first, count);
  }
}

void exchange_and_fold(Meeting& meeting, const Message& in, const Message& out,
                       const Folding& folding) {
  const ChannelInfo& group = meeting.info();
  const std::int64_t step = group.size * block_length(meeting, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    const std::int64_t bytes = padded_bytes(in, ceil_div(count, group.size));
    const std::int64_t length = bytes / size_of(in.type());
    const Slices slices{first, length, length, first + count};
    const auto terms = send_slices(meeting, folding, in, slices);
    meeting.folder().fold(folding.arithmetic, terms, meeting.outbox(Pattern::AllGather, bytes)[0],
                          slices.count(group.rank), meeting.stream());
    write_slices(meeting, meeting.exchange(Pattern::AllGather, bytes), out, slices);
  }
}

// It reads only what the ranks have agreed on, so they never choose differently.
Algorithm choose(const ChannelInfo& group, std::int64_t bytes) {
  // Two ranks move the same bytes either way. More ranks gather only while latency outweighs them.
  const std::int64_t limit = group.size <= 2 ? group.block_bytes : group.block_bytes / 8;
  return bytes <= limit ? Algorithm::Gather : Algorithm::Exchange;
}

}  // namespace

void all_reduce(Meeting& meeting, const Message& in, const Message& out, const Folding& folding,
                Algorithm algorithm) {
  if (algorithm == Algorithm::Auto) {
    algorithm = choose(meeting.info(), in.size() * size_of(in.type()));
  }
  if (algorithm == Algorithm::Gather) return gather_and_fold(meeting, in, out, folding);
  exchange_and_fold(meeting, in, out, folding);
}

void reduce_scatter(Meeting& meeting, const Message& in, const Message& out,
                    const Folding& folding) {
  const std::int64_t step = block_length(meeting, in);
  for (std::int64_t first = 0; first < out.size(); first += step) {
    const std::int64_t count = std::min(step, out.size() - first);
    const auto terms = send_slices(meeting, folding, in, {first, out.size(), count, in.size()},
                                   out.dense(first, count));
    fold_into(meeting, folding, terms, out, first, count);
  }
}

void all_gather(Meeting& meeting, const TensorView& x, const TensorView& result) {
  const Message in({&x, 1}, meeting.info().device, meeting.stream());
  const Message out({&result, 1}, meeting.info().device, meeting.stream());
  const std::int64_t step = block_length(meeting, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    write_slices(meeting, send_to_all(meeting, in, first, count), out,
                 {first, in.size(), count, out.size()});
  }
}

}  // namespace treefold::collective
