// One thread's share of a task of segments.
//
// Work is shared by *coordinate*: a segment starts at its offset plus its number, so that an
// element and a segment each count as one. A segment is cut into pieces, which are subtrees as long
// as a *window* of coordinates, and each piece belongs to the window in which it starts:
//
//   windows    |-------|-------|-------|-------|
//   pieces      a b cc ddddddddDDDDDDDDddd e ff       d is one segment, in three pieces
//
// So no window has more than twice its share, however the lengths differ. The states of a segment
// with several pieces go to the workspace, and are merged once all windows are done.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/cpu/segments/batch.hpp"

namespace treefold::cpu::segments {

/// The workspace that holds the states of pieces.
struct PieceStates {
  std::byte* data;
  std::int64_t piece;  ///< Positions in a piece, and coordinates in a window; a power of two.
  std::int64_t columns;

  /// Each stretch of `piece` elements holds the start of at most one first piece that has others
  /// after it, and of one later piece. So it gets two *entries*.
  static std::int64_t entries(std::int64_t length, std::int64_t piece) {
    return length > piece ? 2 * ceil_div(length, piece) : 0;
  }

  /// Of the piece at `position` of a segment that starts at `offset`.
  std::byte* state(std::int64_t offset, std::int64_t position, std::int64_t column,
                   std::int64_t state_bytes) const {
    const std::int64_t entry = (offset + position) / piece * 2 + (position == 0 ? 1 : 0);
    return data + (entry * columns + column) * state_bytes;
  }
};

/// It uses the thread's scratch, so a thread has one at a time.
class Folder {
 public:
  Folder(const Code& code, const Data& data, const PieceStates& states, Range columns);

  void fold_window(std::int64_t window);

  /// Finishes the segment of several pieces that starts in this stretch of elements, if one does.
  void merge_pieces(std::int64_t stretch);

  bool has_alarm() const { return batch_.has_alarm(); }
  bool has_saved_states() const { return has_saved_states_; }

 private:
  /// Segments of one length that wait until there are enough to fill a tile. The spare places keep
  /// the queues from competing for the same cache sets.
  using Queue = std::array<std::int64_t, max_batch_segments + 8>;

  Interpreter& interpreter(std::size_t tier);
  std::size_t tier_of(std::int64_t length) const;
  /// Calls `work(interpreter, first column)` for each range of columns that fills a tile.
  void for_each_tile_of_columns(std::size_t tier, const auto& work);

  /// These take segments from `segment` on, and give the first that they left: `end`, or one that
  /// is not for them.
  std::int64_t sum_runs(std::int64_t segment, std::int64_t end);
  std::int64_t enqueue(std::int64_t segment, std::int64_t end);

  void fold_queue(std::int64_t length);
  void fold_piece(std::int64_t segment, std::int64_t position);

  const Code& code_;
  const Data& data_;
  const PieceStates& states_;
  Range columns_;
  std::byte* scratch_;
  Queue* queues_;                                          ///< By length.
  std::array<std::int32_t, max_batched_length + 1> room_;  ///< In each queue, when it is empty.
  std::array<std::int32_t, max_batched_length + 1> queued_{};
  Batch batch_;
  std::array<std::optional<Interpreter>, max_tiers> interpreters_;
  bool has_saved_states_ = false;
};

}  // namespace treefold::cpu::segments
