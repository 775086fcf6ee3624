#include "backend/cpu/schedule/streaming.hpp"

#include "backend/cpu/platform/host.hpp"
#include "backend/cpu/schedule/policy.hpp"

namespace treefold::cpu {
namespace {

/// Whether rows are folded where they lie, and make long runs of memory.
bool has_streamed_rows(const TaskTraits& traits) {
  const Access& main = traits.main;
  if (!traits.folds_inputs || !main.has_dense_lines(true)) return false;
  const std::int64_t run = main.reduced().last().length * main.size();
  if (main.reduced().axes().size() > 1) return run >= stream_policy.lone_run_bytes;
  if (traits.rows == 1) return true;
  const auto [rows, stride] = main.kept().last();
  const bool are_adjacent = stride == run && rows * run >= stream_policy.adjacent_bytes;
  return run >= (are_adjacent ? stream_policy.min_row_bytes : stream_policy.lone_run_bytes);
}

/// Whether rows are a few channels that take turns in a long run of memory.
bool has_streamed_pixels(const TaskTraits& traits) {
  const Access& main = traits.main;
  const std::int64_t channels = main.kept().last().length;
  const auto [pixels, stride] = main.reduced().last();
  const FlatAxes::Axis outer = main.kept().before_last();
  const bool goes_on = pixels == traits.length && outer.stride == pixels * stride;
  return main.has_dense_lines(false) && channels <= stream_policy.max_channels &&
         stride == channels * main.size() &&
         pixels * stride * (goes_on ? outer.length : 1) >= stream_policy.lone_run_bytes;
}

/// Whether a row takes turns among a few channels, each of which is a long run of memory.
bool has_streamed_planes(const Access& main) {
  const auto [pixels, stride] = main.reduced().before_last();
  return main.reduced().last().length <= stream_policy.max_channels && stride == main.size() &&
         pixels * stride >= stream_policy.adjacent_bytes;
}

}  // namespace

Streaming streaming_along(const TaskTraits& traits) {
  if (!prefers_one_stream() || traits.full_reads > 1) return Streaming::None;
  if (has_streamed_rows(traits)) return Streaming::Rows;
  if (!traits.folds_main_alone || traits.bytes <= tiling_policy.second_level_bytes) {
    return Streaming::None;
  }
  if (has_streamed_pixels(traits)) return Streaming::Pixels;
  return has_streamed_planes(traits.main) ? Streaming::Planes : Streaming::None;
}

}  // namespace treefold::cpu
