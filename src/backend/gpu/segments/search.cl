// Searches a rising index for evenly spaced targets, one in each thread. It finds the segment in
// which each block's work starts, and the offsets of sorted ids. It also clears some memory for the
// kernels that follow.

typedef struct {
  i64 entries;  // Of the index.
  i64 stride;
  i64 shift;   // An entry's key is (entry >> shift) + weight * its place.
  i64 weight;  // 0 or 1.
  i64 targets;
  i64 first_target;
  i64 target_step;
  i64 first_distance;  // The greatest power of four up to `entries`.
  i64 cleared_words;
} Parameters;

// Gives for each target the number of keys that are not greater. If the index does not rise, that
// is still a number from 0 to `entries`.
TF_KERNEL(TF_THREADS)
treefold_segments(TF_POINTER_PARAMETER(index), TF_POINTER_PARAMETER(counts),
                  TF_POINTER_PARAMETER(cleared), const Parameters p) {
  start_kernel();
  const i64 number = (i64)tf_block() * TF_THREADS + tf_thread();
  if (number < p.cleared_words) ((TF_GLOBAL i64*)TF_POINTER(cleared))[number] = 0;
  if (number >= p.targets) return;

  // Three probes at a time halve the number of waits for memory.
  const i64 target = p.first_target + number * p.target_step;
  i64 count = 0;
  for (i64 distance = p.first_distance; distance > 0; distance >>= 2) {
    int passed = 0;
    TF_UNROLL for (int k = 1; k < 4; ++k) {
      const i64 place = count + k * distance - 1;
      const i64 entry = index_at(TF_POINTER(index), p.stride, TF_LEAST(place, p.entries - 1));
      passed += (place < p.entries) & (entry >> p.shift <= target - (place & -p.weight));
    }
    count += passed * distance;
  }
  ((TF_GLOBAL i64*)TF_POINTER(counts))[number] = count;
}
