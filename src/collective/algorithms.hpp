// The collectives, written as steps of any channel. Each works through its message a block at a
// time. Every element is folded from the same terms in the same order however the bytes travel, so
// no choice made here can change a bit of the result.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "collective/exchange.hpp"
#include "collective/message.hpp"

namespace treefold::collective {

struct Folding {
  Arithmetic arithmetic;
  std::span<const int> ranks;  ///< Every rank, in the order of the terms.
};

/// `out` is either the same memory as `in`, or does not overlap it.
void all_reduce(Exchange& exchange, const Message& in, const Message& out, const Folding& folding,
                Algorithm algorithm);

/// In these two, the smaller message is either this rank's own part of the larger one, or does not
/// overlap it.
void reduce_scatter(Exchange& exchange, const Message& in, const Message& out,
                    const Folding& folding);
void all_gather(Exchange& exchange, const TensorView& x, const TensorView& result);

/// One small struct from each rank, in rank order and on the host.
template <typename Record>
std::vector<Record> gather_records(Exchange& exchange, const Record& own) {
  static_assert(std::is_trivially_copyable_v<Record>);
  std::vector<Record> all(exchange.info().size);
  const auto bytes_of = [](const Record* first, std::int64_t count) {
    return TensorView::contiguous(first, DType::UInt8, {count, sizeof(Record)});
  };
  all_gather(exchange, bytes_of(&own, 1), bytes_of(all.data(), std::ssize(all)));
  return all;
}

/// Unlike the others, it fills in the header, checks its own arguments and finishes the exchange.
std::vector<Tensor> reduce_sharded(Exchange& exchange, Reduction op, const TensorView& shard,
                                   const ReduceOptions& options);

std::vector<Tensor> sharded_gradients(Exchange& exchange, Reduction op, const TensorView& shard,
                                      ReduceOptions options, const Backward& backward);

struct WholeRows {
  std::int64_t own_first;  ///< The position at which this rank's shard starts.
  std::int64_t length;
  std::vector<Tensor> outputs;  ///< None if the rows are empty.
};

/// Compares the ranks' shards, and runs the graph of their call, if that has outputs.
WholeRows fold_whole_rows(Exchange& exchange, const runtime::BoundShard& piece);

}  // namespace treefold::collective
