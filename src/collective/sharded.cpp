// Each rank folds its shard to a partial state. All gather the states, and merge them alike.
//
// The call's header carries the length of each rank's shard, and digests of all else that the ranks
// must agree on. A fold needs the lengths to find its subtrees, and so takes a second step for the
// states. An exact sum does not wait for them, and nor do small shards; see small_shards.hpp.
#include <algorithm>
#include <array>

#include "collective/algorithms.hpp"
#include "collective/exact_sums.hpp"
#include "collective/small_shards.hpp"
#include "core/hash.hpp"
#include "core/integers.hpp"
#include "runtime/plan.hpp"
#include "runtime/transfer.hpp"
#include "treefold/reduce.hpp"

namespace treefold::collective {
namespace {

using runtime::BoundShard;
using runtime::FoldRound;
using runtime::PartialFold;
using runtime::PieceRange;

std::uint64_t digest_of(std::span<const std::byte> bytes) {
  return stable_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

/// All that one rank can work out from its own arguments. Only one thread ever has it.
struct ShardedPlan {
  explicit ShardedPlan(runtime::Shard checked)
      : shard(std::move(checked)), header_digest(digest_of(shard.header.bytes())) {
    if (shard.exact || shard.call.graph.outputs().empty()) return;
    graph.emplace(shard.call.graph, shard.call.shape, shard.call.reduced);
  }

  runtime::Shard shard;
  std::uint64_t header_digest;
  bool is_small = false;  ///< Its elements can travel with the header.
  std::optional<runtime::PiecewiseGraph> graph;
  mutable std::int64_t checked_length = 0;  ///< A whole tensor this long passed `check_whole`.
};

std::uint64_t digest_of_ids(const BoundShard& piece, const ReduceOptions& options) {
  const ops::Call& call = piece.shard.call;
  if (!options.ids) return 0;
  const Dims rows = reduced_shape(call.shape, call.reduced, /*keepdims=*/true);
  const Tensor ids = copy_to(piece.inputs.back().broadcast_to(rows), {}, piece.execution.stream);
  return digest_of(std::span(ids.data<std::byte>(), ids.view().spec().bytes()));
}

const CallHeader& header_of(Blocks headers, int rank) {
  return *static_cast<const CallHeader*>(headers[rank]);
}

/// Gathers what the digests stand for, to say how the ranks differ.
[[noreturn]] void refuse_shards(Exchange& exchange, const runtime::PartialHeader& own) {
  struct Description {
    std::array<std::byte, 1016> header;
    std::uint64_t ids_digest;
  };
  Description description{{}, exchange.header().types_digest};
  const std::vector<std::byte> bytes = own.bytes();
  ensure(bytes.size() <= description.header.size(), "a header with every option fits");
  std::ranges::copy(bytes, description.header.begin());
  const std::vector<Description> all = gather_records(exchange, description);
  exchange.finish();

  const auto fields = [&](int rank) {
    runtime::ByteReader reader(all[rank].header);
    std::vector<runtime::Field> listed = fields_of(runtime::PartialHeader::read(reader));
    listed.push_back({"ids", "digest " + std::to_string(all[rank].ids_digest)});
    return listed;
  };
  for (int rank = 1; rank < std::ssize(all); ++rank) {
    require_same_as_first("reduce_sharded", fields(0), rank, fields(rank));
  }
  fail(ErrorKind::Mismatch, "reduce_sharded: the ranks make different calls");
}

/// Gives all ranks' headers. Throws on every rank unless their shards make one tensor that the op
/// can take.
Blocks check_shards(Exchange& exchange, const ShardedPlan& plan) {
  const runtime::PartialHeader& own = plan.shard.header;
  const Blocks headers = exchange.compare_headers();
  for (int rank = 0; rank < exchange.info().size; ++rank) {
    const CallHeader& other = header_of(headers, rank);
    if (other.shapes_digest != plan.header_digest ||
        other.types_digest != exchange.header().types_digest) {
      refuse_shards(exchange, own);
    }
  }
  try {
    std::int64_t length = 0;
    for (int rank = 0; rank < exchange.info().size; ++rank) {
      own.check_cut(length, header_of(headers, rank).size);
      length = runtime::total_terms("reduce_sharded", length, header_of(headers, rank).size);
    }
    if (plan.graph && length > plan.checked_length) {
      check_whole(own, length);
      plan.checked_length = length;
    }
  } catch (const Error&) {
    exchange.finish();
    throw;
  }
  return headers;
}

std::vector<std::int64_t> lengths_of(Blocks headers, int ranks) {
  std::vector<std::int64_t> lengths(ranks);
  for (int rank = 0; rank < ranks; ++rank) lengths[rank] = header_of(headers, rank).size;
  return lengths;
}

/// The positions of the reduced order that each rank holds.
std::vector<PieceRange> ranges_of(const runtime::PartialHeader& header,
                                  std::span<const std::int64_t> lengths) {
  std::vector<PieceRange> ranges;
  ranges.reserve(lengths.size());
  std::int64_t end = 0;
  for (const std::int64_t length : lengths) {
    end = ranges.emplace_back(PieceRange{end, header.positions(length)}).end();
  }
  for (PieceRange& range : ranges) range.total = end;
  return ranges;
}

/// Appends every rank's blocks to `whole`. Each can tell from the ranges which subtrees the others
/// hold, so nothing else is sent.
void merge_across(Exchange& exchange, const PartialFold& own, Device device,
                  std::span<const PieceRange> ranges, PartialFold& whole) {
  const ChannelInfo& group = exchange.info();
  const FoldRound& round = own.round();
  std::int64_t most = 0;
  for (const PieceRange& range : ranges) most = std::max(most, round.count_subtrees(range));
  const std::int64_t own_bytes = own.subtrees() * round.block_bytes();
  const std::int64_t bytes =
      round_up(std::max<std::int64_t>(most * round.block_bytes(), 1), block_alignment);

  Blocks all;
  Tensor gathered;
  if (bytes <= group.block_bytes) {
    runtime::copy_bytes(exchange.outbox(Pattern::AllGather, bytes)[0], group.device, own.blocks(),
                        device, own_bytes, exchange.stream());
    all = exchange.transfer(Pattern::AllGather, bytes);
    device = group.device;
  } else {
    gathered = Tensor::empty({DType::UInt8, {group.size, bytes}}, device, exchange.stream());
    all = {gathered.data(), bytes};
    runtime::copy_bytes(all[group.rank], device, own.blocks(), device, own_bytes,
                        exchange.stream());
    all_gather(exchange, gathered.view().slice(0, group.rank, 1), gathered);
  }
  for (int rank = 0; rank < group.size; ++rank) {
    whole.append_blocks(all[rank], device, ranges[rank].length);
  }
}

WholeRows fold_across(Exchange& exchange, const ShardedPlan& plan, const BoundShard& piece,
                      std::span<const std::int64_t> lengths) {
  const std::vector<PieceRange> ranges = ranges_of(plan.shard.header, lengths);
  const std::int64_t total = ranges.back().end();
  const std::int64_t first = ranges[exchange.info().rank].first;
  if (total == 0 || !plan.graph) return {first, total, {}};

  const auto fold_all = [&](const FoldRound& round, std::span<const Tensor> earlier) {
    PartialFold own(round, piece.execution, {first, 0, total}, earlier);
    piece.append_to(own);
    PartialFold whole(round, piece.execution, {0, 0, total}, earlier);
    merge_across(exchange, own, piece.execution.device, ranges, whole);
    return whole;
  };
  // Every rank finishes the same states, so all or none see an alarm.
  return {first, total, plan.graph->run(piece.inputs, exchange.stream(), std::cref(fold_all))};
}

std::vector<Tensor> sum_exactly_across(Exchange& exchange, const ShardedPlan& plan,
                                       const BoundShard& piece) {
  const TensorSpec& spec = plan.shard.call.results[0];
  const std::shared_ptr<void> own = exact_states_of(piece);
  std::vector<Tensor> results;
  results.push_back(Tensor::empty(spec, exchange.info().device, exchange.stream()));
  merge_exact_across(exchange, *plan.shard.exact, {own.get(), piece.execution.device},
                     element_count(spec.shape), results[0].data(),
                     [&] { check_shards(exchange, plan); });
  return results;
}

}  // namespace

WholeRows fold_whole_rows(Exchange& exchange, const BoundShard& piece) {
  const ShardedPlan plan(piece.shard);
  exchange.header().size = plan.shard.length;
  exchange.header().shapes_digest = plan.header_digest;
  return fold_across(exchange, plan, piece,
                     lengths_of(check_shards(exchange, plan), exchange.info().size));
}

std::vector<Tensor> reduce_sharded(Exchange& exchange, Reduction op, const TensorView& shard,
                                   const ReduceOptions& options) {
  CallHeader& header = exchange.header();
  header.op = op;
  header.type = shard.dtype;
  header.numerics = options.numerics;
  const ChannelInfo& group = exchange.info();
  const auto write_key = [&](runtime::PlanKey& key) {
    key.add(runtime::PlanOf::ShardedCall);
    key.add(group.size);
    key.add(group.device);
    add_call(key, op, shard, options);
  };
  const auto plan = runtime::PlanCache::of_this_thread().get(write_key, [&] {
    auto made = std::make_shared<ShardedPlan>(runtime::check_shard(op, shard, options));
    made->is_small =
        group.device == Device{} && can_offer_elements(made->shard, options, group.size);
    return made;
  });
  const BoundShard piece(plan->shard, shard, options);
  header.size = plan->shard.length;
  header.shapes_digest = plan->header_digest;
  header.types_digest = digest_of_ids(piece, options);

  const auto finish_with = [&](std::vector<Tensor> results) {
    results = delivered(std::move(results), plan->shard.header, shard.device, exchange.stream());
    exchange.finish();
    return results;
  };
  if (plan->shard.exact) return finish_with(sum_exactly_across(exchange, *plan, piece));

  if (plan->is_small) offer_elements(exchange, piece);
  const Blocks headers = check_shards(exchange, *plan);
  const std::vector<std::int64_t> lengths = lengths_of(headers, group.size);
  bool are_all_small = true;
  for (int rank = 0; rank < group.size; ++rank)
    are_all_small &= header_of(headers, rank).tensors == 1;
  if (are_all_small) return reduce_offered(exchange, piece, lengths, options);

  WholeRows whole = fold_across(exchange, *plan, piece, lengths);
  if (whole.length > 0) return finish_with(std::move(whole.outputs));
  exchange.finish();
  return reduce(op, shard, options);
}

}  // namespace treefold::collective
