// Each rank folds its shard to a partial state. All gather the states, and merge them alike.
#include <algorithm>
#include <iterator>

#include "collective/algorithms.hpp"
#include "core/hash.hpp"
#include "treefold/reduce.hpp"

namespace treefold::collective {
namespace {

using runtime::PartialFold;

struct ShardHeader {
  runtime::PartialHeader signature;
  std::int64_t length = 0;
  std::uint64_t ids_digest = 0;
};

ShardHeader describe(const runtime::Shard& piece) {
  if (piece.call.op != Reduction::LogProb) return {piece.signature, piece.length};
  const TensorView& given = piece.call.inputs.back();
  const Dims rows = reduced_shape(piece.call.shape, piece.call.reduced, /*keepdims=*/true);
  const Tensor ids = copy_to(given.broadcast_to(rows), {}, piece.execution.stream);
  const std::string_view bytes(ids.data<char>(), ids.view().spec().bytes());
  return {piece.signature, piece.length, stable_hash(bytes)};
}

std::vector<runtime::Field> fields_of(const ShardHeader& shard) {
  std::vector<runtime::Field> fields = fields_of(shard.signature);
  fields.push_back({"ids", "digest " + std::to_string(shard.ids_digest)});
  return fields;
}

void require_one_signature(Exchange& exchange, std::span<const ShardHeader> shards) {
  const std::vector<runtime::Field> first = fields_of(shards[0]);
  try {
    for (int rank = 1; rank < exchange.info().size; ++rank) {
      require_same_as_first("reduce_sharded", first, rank, fields_of(shards[rank]));
    }
    std::int64_t length = 0;
    for (const ShardHeader& shard : shards) length += shard.length;
    check_whole(shards[0].signature, length);
  } catch (const Error&) {
    exchange.finish();
    throw;
  }
}

// The positions of the reduced order that each rank holds.
std::vector<graph::Window> ranges_of(std::span<const ShardHeader> shards) {
  std::vector<graph::Window> ranges;
  std::int64_t first = 0;
  for (const ShardHeader& shard : shards) {
    ranges.push_back({first, shard.signature.positions(shard.length)});
    first += ranges.back().length;
  }
  return ranges;
}

// Every rank can tell from the ranges which subtrees the others hold, so only blocks are sent.
PartialFold merge_across(Exchange& exchange, const PartialFold& own,
                         std::span<const graph::Window> ranges) {
  std::int64_t most = 0;
  for (const graph::Window range : ranges) most = std::max(most, std::ssize(own.cut(range)));
  const Tensor all = Tensor::empty({DType::UInt8, {std::ssize(ranges), most, own.block_bytes()}},
                                   own.execution().device, exchange.stream());
  const auto block = [&](int rank, std::int64_t index) {
    const TensorView view = all.view().slice(0, rank, 1).slice(1, index, 1);
    return Tensor(all.owner(), view.reshape({own.block_bytes()}));
  };

  const int own_rank = exchange.info().rank;
  for (std::int64_t index = 0; const PartialFold::Subtree& subtree : own.subtrees()) {
    copy(subtree.block, block(own_rank, index++), exchange.stream());
  }
  all_gather(exchange, all.view().slice(0, own_rank, 1), all);

  PartialFold whole = own.restarted(0);
  for (int rank = 0; rank < exchange.info().size; ++rank) {
    for (std::int64_t index = 0; const graph::Window range : own.cut(ranges[rank])) {
      whole.append({range, block(rank, index++)});
    }
  }
  return whole;
}

}  // namespace

std::vector<Tensor> reduce_sharded(Exchange& exchange, Reduction op, const TensorView& shard,
                                   const ReduceOptions& options) {
  CallHeader& header = exchange.header();
  header.op = op;
  header.type = shard.dtype;
  header.numerics = options.numerics;
  const runtime::Shard piece = runtime::check_shard(op, shard, options);
  const std::vector<ShardHeader> shards = gather_records(exchange, describe(piece));
  require_one_signature(exchange, shards);

  const std::vector<graph::Window> ranges = ranges_of(shards);
  const std::int64_t total = ranges.back().first + ranges.back().length;
  if (total == 0) {
    exchange.finish();
    return reduce(op, shard, options);
  }

  const ops::Call& call = piece.call;
  const PartialFold::Extent extent{ranges[exchange.info().rank].first, total};
  std::vector<Tensor> earlier;
  for (int round = 1;; ++round) {
    PartialFold own(call.graph, call.shape, call.reduced, piece.execution, extent, round, earlier);
    piece.append_to(own);
    const PartialFold whole = merge_across(exchange, own, ranges);
    if (round == call.graph.rounds()) {
      exchange.finish();
      return results_of(piece.signature, whole, call.inputs, shard.device);
    }
    std::ranges::move(whole.states(), std::back_inserter(earlier));
  }
}

}  // namespace treefold::collective
