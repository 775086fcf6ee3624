#include "backend/cpu/segments/folder.hpp"

#include <algorithm>

#include "backend/cpu/platform/memory.hpp"

namespace treefold::cpu::segments {
namespace {

/// The first segment whose coordinate is at least this one, or else the number of segments.
std::int64_t segment_from(const Data& data, std::int64_t coordinate) {
  const auto is_before = [&](const std::int64_t& offset) {
    return offset + (&offset - data.offsets.data()) < coordinate;
  };
  const auto starts = data.offsets.first(data.segments());
  return std::ranges::partition_point(starts, is_before) - starts.begin();
}

}  // namespace

Folder::Folder(const Code& code, const Data& data, const PieceStates& states, Range columns)
    : code_(code),
      data_(data),
      states_(states),
      columns_(columns),
      scratch_(thread_scratch(code.scratch_bytes + (code.longest_batched() + 1) * sizeof(Queue))),
      queues_(reinterpret_cast<Queue*>(scratch_ + code.scratch_bytes)),
      batch_(data) {
  std::int64_t first = 0;
  for (const Tier& tier : std::span(code.tiers).first(code.tiers.size() - 1)) {
    const std::int64_t room = tier.code.tiling.rows / columns.count;
    std::fill(room_.begin() + first, room_.begin() + tier.longest + 1,
              std::clamp<std::int64_t>(room, 1, max_batch_segments));
    first = tier.longest + 1;
  }
}

Interpreter& Folder::interpreter(std::size_t tier) {
  std::optional<Interpreter>& found = interpreters_[tier];
  if (!found) {
    found.emplace(code_.tiers[tier].code, batch_, scratch_ + code_.tiers[tier].scratch_offset);
  }
  return *found;
}

std::size_t Folder::tier_of(std::int64_t length) const {
  std::size_t tier = 0;
  while (code_.tiers[tier].longest < length) ++tier;
  return tier;
}

void Folder::for_each_tile_of_columns(std::size_t tier, const auto& work) {
  const std::int64_t width = code_.tiers[tier].code.tiling.rows;
  for (std::int64_t first = columns_.first; first < columns_.end(); first += width) {
    batch_.set_columns({first, std::min(width, columns_.end() - first)});
    work(interpreter(tier), first);
  }
}

void Folder::fold_window(std::int64_t window) {
  const std::int64_t start = window * states_.piece;
  const std::int64_t first = segment_from(data_, start);
  const std::int64_t end = segment_from(data_, start + states_.piece);
  if (const std::int64_t earlier = first - 1; earlier >= 0) {
    const std::int64_t position = round_up(start - data_.offsets[earlier] - earlier, states_.piece);
    if (position < data_.length_of(earlier)) fold_piece(earlier, position);
  }
  const bool sums = code_.sum != nullptr && columns_.count == 1 && data_.order == nullptr &&
                    data_.table == nullptr;
  for (std::int64_t segment = first; segment < end;) {
    if (sums) segment = sum_runs(segment, end);
    if (segment == end) break;
    if (data_.length_of(segment) > code_.longest_batched()) {
      fold_piece(segment++, 0);
    } else {
      segment = enqueue(segment, end);
    }
  }
  for (std::int64_t length = 0; length <= code_.longest_batched(); ++length) {
    if (queued_[length] > 0) fold_queue(length);
  }
}

std::int64_t Folder::sum_runs(std::int64_t segment, std::int64_t end) {
  batch_.set_columns(columns_);
  const std::int64_t* const offsets = data_.offsets.data();
  while (segment < end) {
    // The kernel reads past its last segment, but not past the last of all.
    const std::int64_t limit =
        std::min(offsets[segment] + std::min(max_summed_elements, states_.piece),
                 data_.offsets.back() - summing_overrun);
    const std::int64_t* const first = offsets + segment;
    std::int64_t count = std::min(max_summed_segments, end - segment);
    if (first[count] > limit) count = std::upper_bound(first + 1, first + count, limit) - first - 1;
    if (count == 0) break;

    alignas(cache_line) std::array<std::byte, max_summed_segments * sizeof(double)> sums;
    code_.sum(batch_.first_column(0), {first, first + count + 1}, sums.data());
    batch_.set_folded_segments({segment, count});
    interpreter(0).append_state(count, sums.data(), 1);
    interpreter(0).finish_rows();

    // The results of empty segments are not the graph's, and are written over.
    std::int32_t empty = 0;
    for (const std::int64_t last = segment + count; segment < last; ++segment) {
      queues_[0][empty] = segment;
      empty += offsets[segment] == offsets[segment + 1] ? 1 : 0;
    }
    queued_[0] = empty;
    if (empty > 0) fold_queue(0);
  }
  return segment;
}

std::int64_t Folder::enqueue(std::int64_t segment, std::int64_t end) {
  const std::int64_t* const offsets = data_.offsets.data();
  const std::int64_t longest = code_.longest_batched();
  Queue* const queues = queues_;
  for (; segment < end; ++segment) {
    const std::int64_t length = offsets[segment + 1] - offsets[segment];
    if (length > longest) break;
    const std::int32_t place = queued_[length]++;
    queues[length][place] = segment;
    if (place + 1 == room_[length]) fold_queue(length);
  }
  return segment;
}

void Folder::fold_queue(std::int64_t length) {
  batch_.set_segments(std::span(queues_[length]).first(queued_[length]));
  queued_[length] = 0;
  for_each_tile_of_columns(tier_of(length), [&](Interpreter& rows, std::int64_t /*column*/) {
    if (length == 0) return batch_.store_empty_results();
    rows.fold_subtree(batch_.rows(), {0, length});
    rows.finish_rows();
  });
}

void Folder::fold_piece(std::int64_t segment, std::int64_t position) {
  const std::int64_t length = data_.length_of(segment);
  const std::int64_t state_bytes = code_.tiers.back().code.state_bytes;
  batch_.set_segments({&segment, 1});
  for_each_tile_of_columns(code_.tiers.size() - 1, [&](Interpreter& rows, std::int64_t column) {
    rows.fold_subtree(batch_.rows(), {position, std::min(states_.piece, length - position)});
    if (length <= states_.piece) return rows.finish_rows();
    rows.save_state(states_.state(data_.offsets[segment], position, column, state_bytes));
    has_saved_states_ = true;
  });
}

void Folder::merge_pieces(std::int64_t stretch) {
  // Only the last segment to start in the stretch can be longer than it.
  const std::int64_t start = stretch * states_.piece;
  const auto starts = data_.offsets.first(data_.segments());
  const std::int64_t segment =
      std::ranges::lower_bound(starts, start + states_.piece) - starts.begin() - 1;
  if (segment < 0 || starts[segment] < start || data_.length_of(segment) <= states_.piece) return;

  const std::int64_t length = data_.length_of(segment);
  const std::int64_t state_bytes = code_.tiers.back().code.state_bytes;
  batch_.set_segments({&segment, 1});
  for_each_tile_of_columns(code_.tiers.size() - 1, [&](Interpreter& rows, std::int64_t column) {
    for (std::int64_t position = 0; position < length; position += states_.piece) {
      rows.append_state(batch_.rows(),
                        states_.state(starts[segment], position, column, state_bytes),
                        std::min(states_.piece, length - position));
    }
    rows.finish_rows();
  });
}

}  // namespace treefold::cpu::segments
