// One pass of a stable radix sort of ids, from the lowest digit up. Each id has an *item* that
// moves with it: its element, or its place on the axis. A pass is three kernels:
//
//   TF_COUNTS    counts each digit in each tile of the keys
//   TF_SCANS     turns each digit's counts into the number in earlier tiles
//   TF_MOVES     ranks each tile's keys in shared memory, and writes them out in that order
//
// They use no shuffles, so OpenCL devices run them too.

#define TF_DIGITS (1 << TF_DIGIT_BITS)
#define TF_TILE (TF_THREADS * TF_KEYS_PER_THREAD)

typedef struct {
  i64 length;
  i64 segments;
  i64 tiles;
  i64 shift;  // Of the digit. The pass with a shift of 0 reads the ids themselves.
  i64 key_stride;
  i64 item_stride;
} Parameters;

// An id that is out of range sorts after all others, and so lies in no segment.
TF_FN u32 key_at(const TF_GLOBAL char* keys, Parameters p, i64 place) {
  if (p.shift > 0) return ((const TF_GLOBAL u32*)keys)[place];
  const u64 id = index_at(keys, p.key_stride, place);
  return (u32)TF_LEAST(id, (u64)p.segments);
}

TF_FN int digit_of(u32 key, Parameters p) { return key >> (int)p.shift & (TF_DIGITS - 1); }

// Loads the keys `tf_thread() + k * TF_THREADS` of the block's tile, and gives how many the tile
// has.
TF_FN int load_keys(u32* own, const TF_GLOBAL char* keys, Parameters p) {
  const i64 first = (i64)tf_block() * TF_TILE;
  const int count = (int)TF_LEAST(p.length - first, TF_TILE);
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    own[k] = key_at(keys, p, first + TF_LEAST(tf_thread() + k * TF_THREADS, count - 1));
  }
  return count;
}

// The sum of `own` over the earlier threads of the block.
#define TF_SUMS (TF_THREADS + TF_THREADS / 16)
TF_FN u32 sum_before(TF_LOCAL u32* sums, u32 own) {
  const int thread = tf_thread();
  sums[thread] = own;
  tf_barrier();
  u32 sum = 0;
  TF_UNROLL for (int k = 0; k < 15; ++k) sum += k < thread % 16 ? sums[thread / 16 * 16 + k] : 0;
  if (thread % 16 == 15) sums[TF_THREADS + thread / 16] = sum + own;
  tf_barrier();
  TF_UNROLL for (int k = 0; k < TF_THREADS / 16; ++k) {
    sum += k < thread / 16 ? sums[TF_THREADS + k] : 0;
  }
  return sum;
}

// `counts` has a line for each digit, with a count for each tile, and then each digit's total.
#if TF_COUNTS
TF_KERNEL(TF_THREADS)
treefold_segments(TF_POINTER_PARAMETER(counts), TF_POINTER_PARAMETER(keys), const Parameters p) {
  TF_SHARED u32 histogram[TF_DIGITS];
  start_kernel();
  const int thread = tf_thread();
  u32 own[TF_KEYS_PER_THREAD];
  const int count = load_keys(own, TF_POINTER(keys), p);
  if (thread < TF_DIGITS) histogram[thread] = 0;
  tf_barrier();
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    if (thread + k * TF_THREADS < count) tf_shared_add(&histogram[digit_of(own[k], p)], 1);
  }
  tf_barrier();
  if (thread < TF_DIGITS) {
    ((TF_GLOBAL u32*)TF_POINTER(counts))[thread * p.tiles + tf_block()] = histogram[thread];
  }
}

#elif TF_SCANS
TF_KERNEL(TF_THREADS) treefold_segments(TF_POINTER_PARAMETER(counts), const Parameters p) {
  TF_SHARED u32 sums[TF_SUMS];
  start_kernel();
  TF_GLOBAL u32* const all = (TF_GLOBAL u32*)TF_POINTER(counts);
  TF_GLOBAL u32* const line = all + tf_block() * p.tiles;
  const int share = ((int)p.tiles + TF_THREADS - 1) / TF_THREADS;
  const int first = tf_thread() * share;
  const int end = TF_LEAST(first + share, (int)p.tiles);
  u32 own = 0;
  for (int tile = first; tile < end; ++tile) own += line[tile];
  u32 sum = sum_before(sums, own);
  for (int tile = first; tile < end; ++tile) {
    const u32 count = line[tile];
    line[tile] = sum;
    sum += count;
  }
  if (tf_thread() == TF_THREADS - 1) all[TF_DIGITS * p.tiles + tf_block()] = sum;
}

#elif TF_MOVES
// These leave gaps, so that threads which each walk their own run hit different banks.
TF_FN int key_place(int number) { return number + number / TF_KEYS_PER_THREAD; }
TF_FN int counter_place(int number) { return number + number / TF_DIGITS * 2; }

// Where the block's first key with this digit goes.
TF_FN u32 first_target(const TF_GLOBAL u32* counts, Parameters p, int digit) {
  u32 target = counts[digit * p.tiles + tf_block()];
  TF_UNROLL for (int k = 0; k < TF_DIGITS - 1; ++k) {
    if (k < digit) target += counts[TF_DIGITS * p.tiles + k];
  }
  return target;
}

// Each thread takes a run of neighbouring keys, and has a counter for each digit. Summed by digit
// and then by thread, those counters give each key's rank in the tile.
TF_KERNEL(TF_THREADS)
treefold_segments(TF_POINTER_PARAMETER(counts), TF_POINTER_PARAMETER(keys),
                  TF_POINTER_PARAMETER(items), TF_POINTER_PARAMETER(sorted_keys),
                  TF_POINTER_PARAMETER(sorted_items), const Parameters p) {
  TF_SHARED u32 tile[TF_TILE + TF_THREADS];
  TF_SHARED u16 counters[(TF_DIGITS + 2) * TF_THREADS];
  TF_SHARED u16 by_rank[TF_TILE];
  TF_SHARED u32 sums[TF_SUMS];
  TF_SHARED u32 rank_to_target[TF_DIGITS];
  start_kernel();
  const int thread = tf_thread();
  const int first_counter = thread * TF_DIGITS;
  const bool starts_digit = first_counter % TF_THREADS == 0;
  const u32 target = starts_digit ? first_target((const TF_GLOBAL u32*)TF_POINTER(counts), p,
                                                 first_counter / TF_THREADS)
                                  : 0;
  u32 own[TF_KEYS_PER_THREAD];
  const int count = load_keys(own, TF_POINTER(keys), p);
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    tile[key_place(thread + k * TF_THREADS)] = own[k];
  }
  for (int k = 0; k < TF_DIGITS; ++k) counters[counter_place(first_counter) + k] = 0;
  tf_barrier();

  const int first = thread * TF_KEYS_PER_THREAD;
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    own[k] = counter_place(digit_of(tile[key_place(first) + k], p) * TF_THREADS + thread);
    if (first + k < count) ++counters[own[k]];
  }
  tf_barrier();

  u32 total = 0;
  for (int k = 0; k < TF_DIGITS; ++k) total += counters[counter_place(first_counter) + k];
  u32 rank = sum_before(sums, total);
  if (starts_digit) rank_to_target[first_counter / TF_THREADS] = target - rank;
  for (int k = 0; k < TF_DIGITS; ++k) {
    const u32 found = counters[counter_place(first_counter) + k];
    counters[counter_place(first_counter) + k] = (u16)rank;
    rank += found;
  }
  tf_barrier();

  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    if (first + k < count) by_rank[counters[own[k]]++] = (u16)(first + k);
  }
  tf_barrier();

  // All items are loaded before any is stored, or each load would wait for the store before it.
  u32 moved[TF_KEYS_PER_THREAD][2];
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    own[k] = by_rank[TF_LEAST(thread + k * TF_THREADS, count - 1)];
    const i64 place = (i64)tf_block() * TF_TILE + own[k];
    const bool is_loaded = TF_MOVES_ELEMENTS || p.shift > 0;
    load_run(moved[k], TF_POINTER(items) + place * p.item_stride, TF_ITEM_SIZE, TF_ITEM_ALIGNMENT,
             is_loaded);
    if (!is_loaded) moved[k][0] = (u32)place;
  }
  TF_UNROLL for (int k = 0; k < TF_KEYS_PER_THREAD; ++k) {
    if (thread + k * TF_THREADS >= count) continue;
    const u32 key = tile[key_place(own[k])];
    const i64 to = (u32)(rank_to_target[digit_of(key, p)] + thread + k * TF_THREADS);
    ((TF_GLOBAL u32*)TF_POINTER(sorted_keys))[to] = key;
    store_run(TF_POINTER(sorted_items) + to * TF_ITEM_SIZE, moved[k], 0, TF_ITEM_SIZE,
              TF_ITEM_SIZE);
  }
}
#endif
