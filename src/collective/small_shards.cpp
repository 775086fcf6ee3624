#include "collective/small_shards.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/integers.hpp"
#include "treefold/reduce.hpp"

namespace treefold::collective {
namespace {

/// Of all ranks' shards together.
constexpr std::int64_t most_offered_bytes = 16 << 10;

/// The bytes of all the inputs for one index of the cut axis.
std::int64_t bytes_per_index(const runtime::BoundShard& piece) {
  const runtime::PartialHeader& header = piece.shard.header;
  std::int64_t bytes = 0;
  for (const TensorView& input : piece.inputs) bytes += size_of(input.dtype);
  return bytes * element_count(header.result_shape()) * header.positions(1);
}

}  // namespace

bool can_offer_elements(const runtime::Shard& shard, const ReduceOptions& options, int ranks) {
  const ops::Call& call = shard.call;
  if (shard.exact || call.op == Reduction::Matmul || options.ids) return false;
  if (options.device.value_or(Device{}) != Device{} || element_count(call.shape) == 0) return false;
  std::int64_t room = most_offered_bytes / ranks;
  return std::ranges::all_of(call.inputs, [&](const TensorView& input) {
    if (input.device != Device{} || input.shape != call.shape || input.byte_swapped) return false;
    // An empty shard was checked with stand-ins that have one index.
    return (shard.length == 0 || input.is_contiguous()) && (room -= input.spec().bytes()) >= 0;
  });
}

void offer_elements(Exchange& exchange, const runtime::BoundShard& piece) {
  exchange.header().tensors = 1;
  void* to = exchange.outbox(Pattern::AllGather, exchange.info().block_bytes)[0];
  if (piece.shard.length == 0) return;
  for (const TensorView& input : piece.inputs) {
    const std::int64_t bytes = input.size() * size_of(input.dtype);
    std::memcpy(std::exchange(to, advance(to, bytes)), input.data, bytes);
  }
}

std::vector<Tensor> reduce_offered(Exchange& exchange, const runtime::BoundShard& piece,
                                   std::span<const std::int64_t> lengths,
                                   const ReduceOptions& options) {
  const runtime::PartialHeader& header = piece.shard.header;
  const std::int64_t longest = std::ranges::max(lengths) * bytes_per_index(piece);
  const Blocks all = exchange.transfer(
      Pattern::AllGather, round_up(std::max<std::int64_t>(longest, 1), block_alignment));

  const std::int64_t length = std::reduce(lengths.begin(), lengths.end());
  const Dims shape = header.shape(length);
  const int axis = header.cut_axis();
  const std::int64_t runs =
      std::reduce(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies());
  const std::int64_t slab =
      std::reduce(shape.begin() + axis + 1, shape.end(), std::int64_t{1}, std::multiplies());

  // Each input has room to start on a line of its own.
  alignas(block_alignment) std::array<std::byte, most_offered_bytes + 3 * block_alignment> joined;
  std::int64_t filled = 0;
  std::int64_t taken = 0;  // From each rank's block, for each of its indices.
  const auto join = [&](DType type) {
    filled = round_up(filled, block_alignment);
    const TensorView whole = TensorView::contiguous(&joined[filled], type, shape);
    const std::int64_t slab_bytes = slab * size_of(type);
    for (std::int64_t run = 0; run < runs; ++run, taken += slab_bytes) {
      for (int rank = 0; rank < std::ssize(lengths); ++rank) {
        const std::int64_t bytes = lengths[rank] * slab_bytes;
        std::memcpy(&joined[filled], advance(all[rank], lengths[rank] * taken), bytes);
        filled += bytes;
      }
    }
    return whole;
  };
  const TensorView x = join(header.type());
  std::optional<ReduceOptions> changed;
  if (piece.inputs.size() > 1) {
    for_each_tensor_option(
        changed.emplace(options),
        [&](const OptionInfo& /*option*/, TensorView& view) { view = join(view.dtype); });
  }
  exchange.finish();
  return reduce(header.op(), x, changed ? *changed : options);
}

}  // namespace treefold::collective
