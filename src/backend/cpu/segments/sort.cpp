#include "backend/cpu/segments/sort.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/kernels/prefetcher.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/range.hpp"
#include "backend/cpu/segments/sizes.hpp"
#include "core/memory.hpp"

namespace treefold::cpu::segments {
namespace {

constexpr int one_pass_bits = 10;
constexpr std::int64_t least_chunk = 1 << 14;

/// What the first of two passes writes.
template <typename Item>
struct [[gnu::packed]] Dealt {
  std::uint16_t id;  ///< Counting from the bucket's first.
  Item item;
};

int shift_for(std::int64_t segments) {
  const int bits = ceil_log2(segments);
  return bits <= one_pass_bits ? 0 : std::min((bits + 1) / 2 + 1, 16);
}

/// No prefetcher follows hundreds of streams, so each write asks for its stream's next line.
template <typename Value>
inline void append(std::byte* stream, std::int64_t& count, const Value& value) {
  std::byte* const to = stream + count++ * sizeof value;
  std::memcpy(to, &value, sizeof value);
  __builtin_prefetch(treefold::advance(to, cache_line), /*rw=*/1);
}

}  // namespace

IdSort::IdSort(const graph::SegmentTask& task, int threads)
    : length_(task.layout.length),
      segments_(task.segments),
      moves_elements_(task.sorts_elements()),
      item_bytes_(moves_elements_ ? size_of(task.graph.operand_type(0)) : 8),
      stride_(task.layout.operands[0].reduced_strides[0]),
      threads_(static_cast<int>(std::min<std::int64_t>(threads, 1 + length_ / least_chunk))),
      chunks_(threads_ == 1 ? 1 : 2 * threads_),
      shift_(shift_for(segments_)),
      buckets_(ceil_div(segments_, std::int64_t{1} << shift_)),
      // Threads that count in neighbouring cache lines slow each other down.
      pitch_(buckets_ + 4 * cache_line / 8),
      starts_offset_(round_up(length_ * item_bytes_, cache_line)),
      dealt_offset_(starts_offset_ + chunks_ * pitch_ * 8),
      workspace_bytes_(dealt_offset_ + (shift_ == 0 ? 0 : length_ * (2 + item_bytes_))) {}

void IdSort::count(const graph::HostIndex& ids, std::int64_t* starts) const {
  parallel_for(chunks_, threads_, [&](std::int64_t chunk) {
    const Range range = part_of(length_, chunks_, chunk);
    std::int64_t* const counts = starts + chunk * pitch_;
    std::fill_n(counts, buckets_, 0);
    const auto visit = [&ids, counts, segments = segments_, shift = shift_](
                           std::int64_t first, std::span<const std::int64_t> part) {
      for (const std::int64_t& id : part) {
        if (id < 0 || id >= segments) ids.refuse_id(first + (&id - part.data()), segments);
        ++counts[id >> shift];
      }
    };
    ids.for_each_part(range.first, range.end(), visit);
  });
  std::int64_t total = 0;
  for (std::int64_t bucket = 0; bucket < buckets_; ++bucket) {
    for (std::int64_t chunk = 0; chunk < chunks_; ++chunk) {
      total += std::exchange(starts[chunk * pitch_ + bucket], total);
    }
  }
}

/// It moves each start to the end of its items.
template <typename Item, bool is_final>
void IdSort::deal(const graph::HostIndex& ids, const std::byte* elements, std::int64_t* starts,
                  std::byte* to) const {
  parallel_for(chunks_, threads_, [&](std::int64_t chunk) {
    const Range range = part_of(length_, chunks_, chunk);
    ids.for_each_part(range.first, range.end(), [&](std::int64_t place, auto part) {
      // These copies stay in registers, where the members might be changed by any store of bytes.
      std::int64_t* const next = starts + chunk * pitch_;
      std::byte* const items = to;
      const std::byte* const from = moves_elements_ ? elements : nullptr;
      const std::int64_t stride = stride_;
      const int shift = shift_;
      for (const std::int64_t id : part) {
        auto item = static_cast<Item>(place);
        if (from != nullptr) std::memcpy(&item, from + place * stride, sizeof item);
        ++place;
        if constexpr (is_final) {
          append(items, next[id], item);
        } else {
          const std::int64_t bucket = id >> shift;
          const Dealt<Item> dealt{static_cast<std::uint16_t>(id - (bucket << shift)), item};
          append(items, next[bucket], dealt);
        }
      }
    });
  });
}

/// Each segment's end in `offsets` serves first as its count, and then as its next free place.
template <typename Item>
void IdSort::sort_buckets(const std::int64_t* ends, const std::byte* from, std::byte* to,
                          std::int64_t* offsets) const {
  parallel_for(buckets_, threads_, [&](std::int64_t bucket) {
    std::int64_t start = bucket == 0 ? 0 : ends[bucket - 1];
    const std::span all(reinterpret_cast<const Dealt<Item>*>(from) + start, ends[bucket] - start);
    const std::int64_t first = bucket << shift_;
    const std::span next(offsets + first + 1,
                         std::min(std::int64_t{1} << shift_, segments_ - first));
    std::ranges::fill(next, 0);
    Item* const items = reinterpret_cast<Item*>(to);
    for (const Item* place = items + start; const Dealt<Item>& dealt : all) {
      __builtin_prefetch(place++, /*rw=*/1);  // The items will arrive there in no order.
      ++next[dealt.id];
    }
    for (std::int64_t& count : next) start += std::exchange(count, start);
    for (const Dealt<Item>& dealt : all) items[next[dealt.id]++] = dealt.item;
  });
}

void IdSort::run(const graph::HostIndex& ids, const std::byte* elements,
                 std::span<std::int64_t> offsets, std::byte* workspace) const {
  auto* const starts = reinterpret_cast<std::int64_t*>(workspace + starts_offset_);
  const std::int64_t* const ends = starts + (chunks_ - 1) * pitch_;
  count(ids, starts);
  offsets[0] = 0;
  with_bits_of_size(item_bytes_, [&]<typename Item>(Item) {
    if (shift_ == 0) {
      deal<Item, true>(ids, elements, starts, workspace);
      std::copy_n(ends, segments_, &offsets[1]);
    } else {
      deal<Item, false>(ids, elements, starts, workspace + dealt_offset_);
      sort_buckets<Item>(ends, workspace + dealt_offset_, workspace, offsets.data());
    }
  });
}

}  // namespace treefold::cpu::segments
