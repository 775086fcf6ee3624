// Writes the kernels of a task of segments. Each follows the prelude, and is named `kernel_name`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend/gpu/segments/shape.hpp"

namespace treefold::gpu::segments {

inline constexpr std::string_view kernel_name = "treefold_segments";

inline constexpr int sort_digit_bits = 5;
inline constexpr int sort_keys_per_thread = 16;

/// What one launch can take of a table, beside a pointer and a count.
inline constexpr std::int64_t table_part_words = 508;

enum class SortStep : std::uint8_t { Count, Scan, Move };

std::string search_source(const graph::TaskOperand& index);
std::string table_source();
std::string sort_source(const graph::SegmentTask& task, SortStep step);

/// A task whose ids, if it had any, are sorted.
struct Folding {
  graph::SegmentTask task;
  Shape shape;
  bool has_order = false;  ///< Its offsets count along a list of places on the axis.
  bool checks = false;     ///< Its offsets are the caller's.
};

std::string fold_source(const Folding& folding);
std::string merge_source(const Folding& folding);

}  // namespace treefold::gpu::segments
