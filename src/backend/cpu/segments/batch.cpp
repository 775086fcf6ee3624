#include "backend/cpu/segments/batch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backend/cpu/segments/sizes.hpp"
#include "core/memory.hpp"

namespace treefold::cpu::segments {
namespace {

/// Sorted places lie anywhere, so each would miss the caches unless it were asked for this early.
constexpr std::int64_t places_ahead = 32;

template <typename Bits>
inline void copy_elements(std::byte* to, const std::byte* from, CopyAxis axis) {
  constexpr std::int64_t size = sizeof(Bits);
  if (axis.to == size && axis.from == size && axis.count > 4) {
    std::memcpy(to, from, axis.count * size);
    return;
  }
  for (std::int64_t i = 0; i < axis.count; ++i) {
    std::memcpy(to + i * axis.to, from + i * axis.from, size);
  }
}

void copy_evenly(const Copier& copier, std::byte* to, const std::byte* from,
                 std::array<CopyAxis, 3> axes) {
  const auto unused = std::ranges::remove(axes, 1, &CopyAxis::count);
  Prefetcher idle;
  strided_copy(copier, to, from, std::span(axes.begin(), unused.begin()), idle);
}

}  // namespace

Array::Array(const graph::SegmentTask& task, int operand, const InstructionSet& isa)
    : copier(isa, size_of(task.graph.operand_type(operand))),
      columns(task.layout.kept, task.layout.operands[operand].kept_strides),
      offset(task.layout.operands[operand].offset),
      column_stride(task.layout.operands[operand].kept_strides.back()),
      stride(task.layout.operands[operand].reduced_strides[0]),
      end(copier.size + (task.layout.length - 1) * std::max<std::int64_t>(stride, 0)) {
  for (const auto& axis : columns.axes()) {
    end += (axis.length - 1) * std::max<std::int64_t>(axis.stride, 0);
  }
  if (operand < task.inputs()) return;
  empty_results.resize(max_tile_rows * copier.size);
  for (std::int64_t row = 0; row < max_tile_rows; ++row) {
    std::memcpy(&empty_results[row * copier.size], &task.empty_results[operand - task.inputs()],
                copier.size);
  }
}

void Batch::set_columns(Range columns) {
  const bool has_moved = columns_.count == 0 || columns.first != columns_.first;
  columns_ = columns;
  for (std::size_t i = 0; has_moved && i < data_.arrays.size(); ++i) {
    const Array& array = data_.arrays[i];
    const std::int64_t offset = array.offset + array.columns.leading({columns.first, 1}).offset;
    bases_[i] = static_cast<std::byte*>(advance(data_.pointers[i], offset));
  }
}

void Batch::set_segments(std::span<const std::int64_t> segments) {
  segments_ = segments;
  run_ = {segments[0], std::ssize(segments)};
  length_ = data_.length_of(segments[0]);
  are_consecutive_ = segments.back() - segments[0] < std::ssize(segments);
}

void Batch::set_folded_segments(Range segments) {
  segments_ = {};
  run_ = segments;
  are_consecutive_ = true;
}

TileView Batch::load_lengths(const TileView& buffer) const {
  auto* const lengths = reinterpret_cast<std::int64_t*>(buffer.data);
  if (segments_.empty()) {
    for (std::int64_t i = 0; i < run_.count; ++i) lengths[i] = data_.length_of(run_.first + i);
  } else {
    std::fill_n(lengths, rows(), length_);
  }
  return buffer;
}

inline const std::byte* Batch::start_of(int input, std::int64_t segment) const {
  if (data_.table != nullptr) {
    return std::bit_cast<std::byte*>(
        data_.from_table(graph::TensorTable::addresses + input, segment));
  }
  return bases_[input] + data_.offsets[segment] * data_.arrays[input].stride;
}

/// As in `Access`, kernels read each line up to a whole packet, which must not leave the tensor.
std::optional<TileView> Batch::in_place(int input, const Tile& tile) const {
  const Array& array = data_.arrays[input];
  const std::int64_t size = array.copier.size;
  const bool is_alone = segments_.size() == 1;
  std::int64_t line = array.stride;
  if (tile.along) {
    if (array.stride != size || !(is_alone || (is_even() && columns_.count == 1))) return {};
    line = is_alone ? array.column_stride : length_ * size;
  } else if (!is_alone || array.column_stride != size) {
    return {};
  }
  const std::byte* start = start_of(input, segments_[0]);
  const std::byte* first = start + tile.positions.first * array.stride;
  const std::byte* end = data_.table != nullptr ? start + length_ * size
                                                : static_cast<std::byte*>(data_.pointers[input]) +
                                                      array.offset + array.end;
  const auto [lines, width] = tile.extent();
  const std::int64_t reach =
      std::max<std::int64_t>((lines - 1) * line, 0) + round_up(width, packet) * size;
  if (reach > end - first) return {};
  return TileView{const_cast<std::byte*>(first), line, false};
}

template <typename Bits>
void Batch::gather(int input, const Tile& tile, const TileView& to) const {
  const Array& array = data_.arrays[input];
  constexpr std::int64_t size = sizeof(Bits);
  const CopyAxis columns{columns_.count, tile.along ? to.line : size, array.column_stride};
  const CopyAxis positions{tile.positions.count, tile.along ? size : to.line, array.stride};
  const std::int64_t step = columns.count * columns.to;
  const std::int64_t skipped = tile.positions.first * array.stride;
  std::byte* rows = to.data;

  if (data_.order != nullptr) {
    const std::byte* const base = bases_[input];
    const std::int64_t* const order = data_.order;
    const std::int64_t last = data_.offsets.back() - 1;
    for (const std::int64_t segment : segments_) {
      const std::int64_t first = data_.offsets[segment] + tile.positions.first;
      for (std::int64_t i = 0; i < positions.count; ++i) {
        const std::byte* later =
            base + order[std::min(first + i + places_ahead, last)] * positions.from;
        __builtin_prefetch(later);
        __builtin_prefetch(later + (columns.count - 1) * columns.from);
        copy_elements<Bits>(rows + i * positions.to, base + order[first + i] * positions.from,
                            columns);
      }
      rows += step;
    }
  } else if (is_even() || segments_.size() == 1) {
    copy_evenly(array.copier, rows, start_of(input, segments_[0]) + skipped,
                {columns, positions, {std::ssize(segments_), step, length_ * array.stride}});
  } else if (columns.count == 1) {
    for (const std::int64_t segment : segments_) {
      copy_elements<Bits>(rows, start_of(input, segment) + skipped, positions);
      rows += step;
    }
  } else {
    const CopyAxis outer = tile.along ? columns : positions;
    const CopyAxis inner = tile.along ? positions : columns;
    for (const std::int64_t segment : segments_) {
      const std::byte* from = start_of(input, segment) + skipped;
      for (std::int64_t i = 0; i < outer.count; ++i) {
        copy_elements<Bits>(rows + i * outer.to, from + i * outer.from, inner);
      }
      rows += step;
    }
  }
}

TileView Batch::load(int input, const Tile& tile, const TileView& buffer) {
  if (input == data_.inputs) return load_lengths(buffer);
  if (data_.order == nullptr) {
    if (const std::optional<TileView> view = in_place(input, tile)) return *view;
  }
  with_bits_of_size(data_.arrays[input].copier.size,
                    [&]<typename Bits>(Bits) { gather<Bits>(input, tile, buffer); });
  return buffer;
}

template <typename Bits>
void Batch::scatter(int operand, const std::byte* results) const {
  const Array& array = data_.arrays[operand];
  constexpr std::int64_t size = sizeof(Bits);
  const CopyAxis columns{columns_.count, array.column_stride, size};
  const std::int64_t stride = array.stride;
  std::byte* const base = bases_[operand];
  if (data_.table != nullptr) {
    for (const std::int64_t segment : segments_) {
      const std::int64_t place = data_.from_table(graph::TensorTable::places, segment);
      std::memcpy(base + place * stride, std::exchange(results, results + size), size);
    }
  } else if (columns.count > 1) {
    for (const std::int64_t segment : segments_) {
      copy_elements<Bits>(base + segment * stride, results, columns);
      results += columns.count * size;
    }
  } else if (are_consecutive_) {
    copy_elements<Bits>(base + run_.first * stride, results, {rows(), stride, size});
  } else {
    for (const std::int64_t segment : segments_) {
      std::memcpy(base + segment * stride, std::exchange(results, results + size), size);
    }
  }
}

void Batch::store(int output, const std::byte* results) {
  const int operand = data_.inputs + output;
  if (operand == std::ssize(data_.arrays)) {
    has_alarm_ |= std::memchr(results, 1, rows()) != nullptr;
    return;
  }
  with_bits_of_size(data_.arrays[operand].copier.size,
                    [&]<typename Bits>(Bits) { scatter<Bits>(operand, results); });
}

void Batch::store_empty_results() {
  for (int operand = data_.inputs; operand < std::ssize(data_.arrays); ++operand) {
    store(operand - data_.inputs, data_.arrays[operand].empty_results.data());
  }
}

}  // namespace treefold::cpu::segments
