#include "backend/cpu/kernels/prefetcher.hpp"

#include <algorithm>

#include "backend/cpu/platform/host.hpp"

namespace treefold::cpu {

bool Prefetcher::add(const std::byte* start, std::int64_t bytes, std::int64_t segments,
                     std::int64_t stride) {
  constexpr std::int64_t page = 4096;
  const std::int64_t most_streams = prefers_one_stream() ? 1 : lines_per_burst;
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const auto misalignment = static_cast<std::int64_t>(address % cache_line);
  if (segments == 1) {
    // Two streams in one page would confuse the processor's own prefetcher.
    const std::int64_t streams = std::min(floor_pow2((bytes + page / 2) / page), most_streams);
    const std::int64_t part = round_up(ceil_div(bytes + misalignment, streams), cache_line);
    return add_streams(address, part, streams, part, 1, 0);
  }
  bytes += stride % cache_line == 0 ? misalignment : cache_line - 1;
  // Each stream takes neighbouring segments, which may share a page.
  for (std::int64_t done = 0; done < segments;) {
    const std::int64_t left = segments - done;
    const std::int64_t streams = std::min(floor_pow2(left), most_streams);
    const std::int64_t each = left / streams;
    if (!add_streams(address + done * stride, bytes, streams, each * stride, each, stride)) {
      return false;
    }
    done += streams * each;
  }
  return true;
}

/// The count of `streams` divides that of a burst's lines.
bool Prefetcher::add_streams(std::uintptr_t start, std::int64_t bytes, std::int64_t streams,
                             std::int64_t gap, std::int64_t segments, std::int64_t stride) {
  if (count_ == capacity) return false;
  Region& region = regions_[count_++];
  const int shift = ceil_log2(lines_per_burst) - ceil_log2(streams);
  const std::int64_t last_line = (bytes - 1) / cache_line;
  region.at = start;
  region.left = region.bursts = (last_line >> shift) + 1;
  // Bursts overlap a little rather than pass the end.
  const std::int64_t advance =
      ceil_div((last_line + 1 - (1 << shift)) * cache_line, std::max(region.bursts - 1, 1L));
  const auto offset = [&](std::int64_t i) {
    if (i == lines_per_burst) return advance;
    return (i >> shift) * gap + std::min(i & ((1 << shift) - 1), last_line) * cache_line;
  };
  for (std::int64_t i = 0; i < lines_per_burst; ++i) region.steps[i] = offset(i + 1) - offset(i);
  region.skip = stride - region.bursts * advance;
  region.segments = segments;
  queued_ += region.bursts * segments;
  return true;
}

}  // namespace treefold::cpu
