// Presents some equally long segments, in a range of columns, to the interpreter as its rows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/segments/code.hpp"
#include "backend/cpu/tile/interpreter.hpp"

namespace treefold::cpu::segments {

/// One of the graph's inputs or outputs, apart from its address.
struct Array {
  Array(const graph::SegmentTask& task, int operand, const InstructionSet& isa);

  Copier copier;
  FlatAxes columns;
  std::int64_t offset;
  std::int64_t column_stride;  ///< Along the last kept axis.
  std::int64_t stride;  ///< Along the divided axis, or from one segment's result to the next.
  std::int64_t end;     ///< The bytes from `offset` to past its last element.
  std::vector<std::byte> empty_results;  ///< For an output: `max_tile_rows` of them.
};

/// Where the segments of one run lie.
struct Data {
  std::span<const Array> arrays;
  int inputs;
  std::array<void*, graph::max_operands> pointers{};  ///< Of each array.
  std::span<const std::int64_t> offsets{};
  /// If not null, offsets count along this list of places on the axis.
  const std::int64_t* order = nullptr;
  const std::int64_t* table = nullptr;  ///< A `TensorTable`, if there is one.

  std::int64_t segments() const { return std::ssize(offsets) - 1; }
  std::int64_t length_of(std::int64_t segment) const {
    return offsets[segment + 1] - offsets[segment];
  }
  std::int64_t from_table(int line, std::int64_t segment) const {
    return table[line * offsets.size() + segment];
  }
};

/// Rows go through the columns of the first segment, then those of the second, and so on. An output
/// past the task's own is the alarm of a usual graph.
class Batch final : public TileSource {
 public:
  explicit Batch(const Data& data) : data_(data) {}

  /// They must lie in one run of the last kept axis.
  void set_columns(Range columns);

  /// They must rise, and be equally long.
  void set_segments(std::span<const std::int64_t> segments);

  /// For neighbours of any lengths, in one column, whose states are known. They can be finished,
  /// but not loaded.
  void set_folded_segments(Range segments);

  std::int64_t rows() const { return run_.count * columns_.count; }
  const std::byte* first_column(int input) const { return bases_[input]; }
  bool has_alarm() const { return has_alarm_; }

  TileView load(int input, const Tile& tile, const TileView& buffer) override;
  void store(int output, const std::byte* results) override;
  void store_empty_results();

 private:
  /// Whether the segments are a fixed stride apart.
  bool is_even() const { return data_.table == nullptr && are_consecutive_; }

  TileView load_lengths(const TileView& buffer) const;
  const std::byte* start_of(int input, std::int64_t segment) const;
  std::optional<TileView> in_place(int input, const Tile& tile) const;
  template <typename Bits>
  void gather(int input, const Tile& tile, const TileView& to) const;
  template <typename Bits>
  void scatter(int operand, const std::byte* results) const;

  const Data& data_;
  Range columns_;
  std::array<std::byte*, graph::max_operands> bases_{};  ///< Of each array's first column.
  std::span<const std::int64_t> segments_;               ///< Empty if they are folded already.
  Range run_;  ///< The first of them, and how many they are.
  std::int64_t length_ = 0;
  bool are_consecutive_ = false;
  bool has_alarm_ = false;
};

}  // namespace treefold::cpu::segments
