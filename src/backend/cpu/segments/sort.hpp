// Turns ids into offsets, by a counting sort that keeps the order within each segment.
//
// Moving elements to more than about a thousand places at once misses the caches on every write.
// So with more segments than that, a first pass only deals them into *buckets* of neighbouring
// segments, and a second sorts each bucket, within the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/host_index.hpp"
#include "graph/segment_task.hpp"

namespace treefold::cpu::segments {

class IdSort {
 public:
  IdSort(const graph::SegmentTask& task, int threads);

  /// The sorted items come first in it: the elements if the task `sorts_elements`, and otherwise
  /// their places as int64.
  std::int64_t workspace_bytes() const { return workspace_bytes_; }

  /// Fills `offsets`, or throws if an id is out of range.
  void run(const graph::HostIndex& ids, const std::byte* elements, std::span<std::int64_t> offsets,
           std::byte* workspace) const;

 private:
  /// For each chunk of the ids and each bucket, finds where its items start.
  void count(const graph::HostIndex& ids, std::int64_t* starts) const;
  template <typename Item, bool is_final>
  void deal(const graph::HostIndex& ids, const std::byte* elements, std::int64_t* starts,
            std::byte* to) const;
  template <typename Item>
  void sort_buckets(const std::int64_t* ends, const std::byte* from, std::byte* to,
                    std::int64_t* offsets) const;

  std::int64_t length_;
  std::int64_t segments_;
  bool moves_elements_;
  std::int64_t item_bytes_;
  std::int64_t stride_;  ///< Of the elements.
  int threads_;
  std::int64_t chunks_;
  int shift_;  ///< From an id to its bucket.
  std::int64_t buckets_;
  std::int64_t pitch_;  ///< From one chunk's counters to the next.
  std::int64_t starts_offset_;
  std::int64_t dealt_offset_;
  std::int64_t workspace_bytes_;
};

}  // namespace treefold::cpu::segments
