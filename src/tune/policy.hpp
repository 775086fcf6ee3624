// The numbers behind the tuner. They change how long tuning takes and which schedule wins, and
// never bits. docs/internals/tuner.md gives the method.
#pragma once

#include <array>
#include <cstdint>

namespace treefold::tune {

/// candidates.cpp: when a strategy is not worth timing.
struct PruningPolicy {
  /// A block for each row wastes most of its threads on rows this short, and with so many rows for
  /// each compute unit the device is full without that.
  std::int64_t short_row = 16;
  int many_rows_per_unit = 64;

  /// Rows this long must be shared if there are fewer of them than CPU threads.
  std::int64_t long_cpu_row = 1 << 18;

  /// The same on a GPU, if the rows would give each compute unit fewer threads than this.
  std::int64_t long_gpu_row = 1 << 14;
  int busy_threads_per_unit = 128;
};
inline constexpr PruningPolicy pruning_policy{};

/// contest.cpp: how timings become a winner.
struct ContestPolicy {
  /// Before each round, a candidate is dropped if its best time is more than this many times the
  /// best of all. Noise only ever adds time, so best times are the safest to compare while there
  /// are few timings.
  std::array<double, 9> drop_ratios{2.0, 1.3, 1.15, 1.1, 1.07, 1.05, 1.05, 1.05, 1.05};

  /// A candidate this close to the speed of memory ends the search.
  double near_floor_ratio = 1.01;

  /// A smaller gain is not worth leaving the default for.
  double least_gain_ratio = 1.015;

  /// A candidate that is no faster than the default wins so many by chance about once in thirty.
  int play_off_rounds = 24;
  int play_off_wins = 17;
};
inline constexpr ContestPolicy contest_policy{};

/// measure.cpp and scratch.cpp: how one timing is taken.
struct TimingPolicy {
  /// A timing repeats a run until it lasts this long, which hides the cost of waking a CPU's
  /// threads, or of a GPU's timer.
  double cpu_sample_seconds = 4e-3;
  double gpu_sample_seconds = 500e-6;
  double max_repeats = 200;

  /// A candidate whose single run lasts this many samples has clearly lost, and is not repeated.
  double hopeless_samples = 2;

  /// The speed of memory is the best of this many plain sums.
  int floor_timings = 4;
};
inline constexpr TimingPolicy timing_policy{};

/// scratch.cpp and scratch_layout.cpp: the tensors that candidates run on.
struct ScratchPolicy {
  /// Limits on their size, which are several times any cache. Filling the host's memory is slow.
  std::int64_t max_cuda_bytes = 1280 << 20;
  std::int64_t max_other_bytes = 320 << 20;

  /// The domain may have this many elements for each of those bytes, which bounds the time; other
  /// devices get one. A matrix product's domain is far larger than its operands, and a GPU needs a
  /// large one to show which tile is best.
  std::int64_t cuda_elements_per_byte = 512;

  /// Within those limits they take at most this fraction of the device's memory.
  int memory_divisor = 16;
  std::int64_t min_bytes = 1 << 20;

  /// Tensors within this fraction of the cache have most likely just been written there, and are
  /// timed warm. Larger ones are timed on copies that together are several times the cache.
  int warm_cache_divisor = 2;
  int cold_cache_multiple = 4;

  /// Gaps between elements shrink to this, since one wider than a cache line costs no more to
  /// cross.
  std::int64_t max_gap_bytes = 128;

  /// An outermost axis that is shorter than this may not keep the device busy if it is halved.
  std::int64_t min_halved_length = 2048;
};
inline constexpr ScratchPolicy scratch_policy{};

}  // namespace treefold::tune
