// Each rank folds its shard to a partial state. All gather the states, and merge them alike.
#include <algorithm>
#include <array>
#include <iterator>

#include "collective/algorithms.hpp"
#include "core/hash.hpp"
#include "treefold/reduce.hpp"

namespace treefold::collective {
namespace {

using runtime::PartialFold;

/// What each rank tells the others first.
struct ShardSummary {
  std::int64_t length;
  std::uint64_t header_digest;
  std::uint64_t ids_digest;
};

std::uint64_t digest_of(std::span<const std::byte> bytes) {
  return stable_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::vector<std::byte> bytes_of(const runtime::PartialHeader& header) {
  std::vector<std::byte> bytes;
  header.append_to(bytes);
  return bytes;
}

ShardSummary summarize(const runtime::Shard& shard) {
  ShardSummary summary{shard.length, digest_of(bytes_of(shard.header)), 0};
  if (!shard.header.options().ids) return summary;
  const TensorView& given = shard.call.inputs.back();
  const Dims rows = reduced_shape(shard.call.shape, shard.call.reduced, /*keepdims=*/true);
  const Tensor ids = copy_to(given.broadcast_to(rows), {}, shard.execution.stream);
  summary.ids_digest = digest_of(std::span(ids.data<std::byte>(), ids.view().spec().bytes()));
  return summary;
}

/// Every rank's header, which only the message about a mismatch needs.
std::vector<runtime::PartialHeader> gather_headers(Exchange& exchange,
                                                   const runtime::PartialHeader& own) {
  using Room = std::array<std::byte, 1024>;
  const std::vector<std::byte> bytes = bytes_of(own);
  ensure(bytes.size() <= sizeof(Room), "a header with every option fits");
  Room room{};
  std::ranges::copy(bytes, room.begin());
  std::vector<runtime::PartialHeader> headers;
  for (const Room& each : gather_records(exchange, room)) {
    runtime::ByteReader reader(each);
    headers.push_back(runtime::PartialHeader::read(reader));
  }
  return headers;
}

/// Throws on every rank unless their shards make one tensor that the op can take.
void check_shards(Exchange& exchange, const runtime::PartialHeader& own,
                  std::span<const ShardSummary> shards) {
  const bool agree = std::ranges::all_of(shards, [&](const ShardSummary& shard) {
    return shard.header_digest == shards[0].header_digest &&
           shard.ids_digest == shards[0].ids_digest;
  });
  const auto headers =
      agree ? std::vector<runtime::PartialHeader>{} : gather_headers(exchange, own);
  const auto fields = [&](int rank) {
    std::vector<runtime::Field> all = fields_of(headers[rank]);
    all.push_back({"ids", "digest " + std::to_string(shards[rank].ids_digest)});
    return all;
  };
  try {
    for (int rank = 1; rank < std::ssize(headers); ++rank) {
      require_same_as_first("reduce_sharded", fields(0), rank, fields(rank));
    }
    std::int64_t length = 0;
    for (const ShardSummary& shard : shards) {
      own.check_cut(length, shard.length);
      length += shard.length;
    }
    check_whole(own, length);
  } catch (const Error&) {
    exchange.finish();
    throw;
  }
}

// The positions of the reduced order that each rank holds.
std::vector<graph::Window> ranges_of(const runtime::PartialHeader& header,
                                     std::span<const ShardSummary> shards) {
  std::vector<graph::Window> ranges;
  std::int64_t first = 0;
  for (const ShardSummary& shard : shards) {
    ranges.push_back({first, header.positions(shard.length)});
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
  const std::vector<ShardSummary> shards = gather_records(exchange, summarize(piece));
  check_shards(exchange, piece.header, shards);

  const std::vector<graph::Window> ranges = ranges_of(piece.header, shards);
  const std::int64_t total = ranges.back().first + ranges.back().length;
  if (total == 0) {
    exchange.finish();
    return reduce(op, shard, options);
  }

  const ops::Call& call = piece.call;
  const PartialFold::Extent extent{ranges[exchange.info().rank].first, total};
  // Every rank finishes the same states, so all or none see an alarm.
  const auto fold_across_ranks = [&](const graph::Graph& graph) {
    std::vector<Tensor> earlier;
    for (int round = 1;; ++round) {
      PartialFold own(graph, call.shape, call.reduced, piece.execution, extent, round, earlier);
      piece.append_to(own);
      const PartialFold whole = merge_across(exchange, own, ranges);
      if (round == graph.rounds())
        return results_of(piece.header, whole, call.inputs, shard.device);
      std::ranges::move(whole.states(), std::back_inserter(earlier));
    }
  };
  std::vector<Tensor> results =
      runtime::run_usual_graph_first(call.graph, exchange.stream(), fold_across_ranks);
  exchange.finish();
  return results;
}

}  // namespace treefold::collective
