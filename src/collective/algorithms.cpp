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

std::int64_t block_length(const Exchange& exchange, const Message& message) {
  return exchange.info().block_bytes / size_of(message.type());
}

// The blocks to fold, in the order of folding. If `own` is set, it stands for this rank's block.
std::span<void*> terms_of(Exchange& exchange, const Folding& folding, Blocks blocks, void* own) {
  const std::span<void*> terms = exchange.terms();
  std::ranges::transform(folding.ranks, terms.begin(), [&](int rank) {
    return own != nullptr && rank == exchange.info().rank ? own : blocks[rank];
  });
  return terms;
}

void fold_into(Exchange& exchange, const Folding& folding, std::span<void*> terms,
               const Message& out, std::int64_t first, std::int64_t count) {
  if (void* place = out.dense(first, count)) {
    return exchange.reducer().reduce(folding.arithmetic, terms, place, count, exchange.stream());
  }
  const Tensor block =
      Tensor::empty({out.type(), {count}}, exchange.info().device, exchange.stream());
  exchange.reducer().reduce(folding.arithmetic, terms, block.data(), count, exchange.stream());
  out.write(first, count, block.data());
}

Blocks send_to_all(Exchange& exchange, const Message& in, std::int64_t first, std::int64_t count) {
  const std::int64_t bytes = padded_bytes(in, count);
  in.read(first, count, exchange.outbox(Pattern::AllGather, bytes)[0]);
  return exchange.transfer(Pattern::AllGather, bytes);
}

// Sends each rank its slice of `in`, and returns the terms to fold for this rank's slice. The term
// that this rank contributes is read where it lies if it is dense, which saves a copy, unless the
// result will be written over it at `target`.
std::span<void*> send_slices(Exchange& exchange, const Folding& folding, const Message& in,
                             const Slices& slices, const void* target = nullptr) {
  const ChannelInfo& group = exchange.info();
  const std::int64_t bytes = padded_bytes(in, slices.length);
  const Blocks outbox = exchange.outbox(Pattern::AllToAll, bytes);
  const std::int64_t own_count = slices.count(group.rank);
  void* own = own_count > 0 ? in.dense(slices.start(group.rank), own_count) : nullptr;
  if (own == target) own = nullptr;
  for (int rank = 0; rank < group.size; ++rank) {
    if (rank == group.rank && own != nullptr) continue;
    in.read(slices.start(rank), slices.count(rank), outbox[rank]);
  }
  return terms_of(exchange, folding, exchange.transfer(Pattern::AllToAll, bytes), own);
}

void write_slices(const Exchange& exchange, Blocks blocks, const Message& out,
                  const Slices& slices) {
  for (int rank = 0; rank < exchange.info().size; ++rank) {
    out.write(slices.start(rank), slices.count(rank), blocks[rank]);
  }
}

// Every rank receives every message whole, and folds all of it.
void gather_and_fold(Exchange& exchange, const Message& in, const Message& out,
                     const Folding& folding) {
  const std::int64_t step = block_length(exchange, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    const auto terms =
        terms_of(exchange, folding, send_to_all(exchange, in, first, count), nullptr);
    fold_into(exchange, folding, terms, out, first, count);
  }
}

// Rank r receives and folds only slice r of every message. A second step gathers the results.
void exchange_and_fold(Exchange& exchange, const Message& in, const Message& out,
                       const Folding& folding) {
  const ChannelInfo& group = exchange.info();
  const std::int64_t step = group.size * block_length(exchange, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    const std::int64_t bytes = padded_bytes(in, ceil_div(count, group.size));
    const std::int64_t length = bytes / size_of(in.type());
    const Slices slices{first, length, length, first + count};
    const auto terms = send_slices(exchange, folding, in, slices);
    exchange.reducer().reduce(folding.arithmetic, terms,
                              exchange.outbox(Pattern::AllGather, bytes)[0],
                              slices.count(group.rank), exchange.stream());
    write_slices(exchange, exchange.transfer(Pattern::AllGather, bytes), out, slices);
  }
}

// The choice depends only on values that the headers compare, so all ranks make the same one.
Algorithm choose(const ChannelInfo& group, std::int64_t bytes) {
  // Gathering saves a step. With two ranks it moves no more bytes than exchanging does; with more
  // ranks it does, and pays only for messages so short that latency dominates.
  const std::int64_t limit = group.size <= 2 ? group.block_bytes : group.block_bytes / 8;
  return bytes <= limit ? Algorithm::Gather : Algorithm::Exchange;
}

}  // namespace

void all_reduce(Exchange& exchange, const Message& in, const Message& out, const Folding& folding,
                Algorithm algorithm) {
  if (algorithm == Algorithm::Auto) {
    algorithm = choose(exchange.info(), in.size() * size_of(in.type()));
  }
  if (algorithm == Algorithm::Gather) return gather_and_fold(exchange, in, out, folding);
  exchange_and_fold(exchange, in, out, folding);
}

void reduce_scatter(Exchange& exchange, const Message& in, const Message& out,
                    const Folding& folding) {
  const std::int64_t step = block_length(exchange, in);
  for (std::int64_t first = 0; first < out.size(); first += step) {
    const std::int64_t count = std::min(step, out.size() - first);
    const auto terms = send_slices(exchange, folding, in, {first, out.size(), count, in.size()},
                                   out.dense(first, count));
    fold_into(exchange, folding, terms, out, first, count);
  }
}

void all_gather(Exchange& exchange, const TensorView& x, const TensorView& result) {
  const Message in({&x, 1}, exchange.info().device, exchange.stream());
  const Message out({&result, 1}, exchange.info().device, exchange.stream());
  const std::int64_t step = block_length(exchange, in);
  for (std::int64_t first = 0; first < in.size(); first += step) {
    const std::int64_t count = std::min(step, in.size() - first);
    write_slices(exchange, send_to_all(exchange, in, first, count), out,
                 {first, in.size(), count, out.size()});
  }
}

}  // namespace treefold::collective
