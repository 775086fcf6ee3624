// Gathers and scatters, as graph/index_task.hpp defines them. Each thread copies one element of
// TF_UNIT bytes. One of TF_GATHERS, TF_SCATTERS and TF_LOCATES is set.

typedef struct {
  i64 count;
  i64 from_length;
  i64 to_length;
  i64 inner;
} Parameters;

// How many of the rising `offsets` are at most `position`.
TF_FN i64 count_up_to(const TF_GLOBAL i64* offsets, i64 size, i64 position) {
  i64 low = 0;
  while (low < size) {
    const i64 middle = (low + size) / 2;
    if (offsets[middle] <= position) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

TF_KERNEL(TF_THREADS)
treefold_index(TF_POINTER_PARAMETER(from), TF_POINTER_PARAMETER(index_bytes),
               TF_POINTER_PARAMETER(to), const Parameters p) {
  const TF_GLOBAL i64* index = (const TF_GLOBAL i64*)TF_POINTER(index_bytes);
  const i64 own = (i64)tf_block() * TF_THREADS + tf_thread();
  if (own >= p.count) return;
  if (TF_LOCATES) {
    const i64 after = count_up_to(index, p.from_length, own);
    ((TF_GLOBAL i64*)TF_POINTER(to))[own] = after < p.from_length ? after - 1 : -1;
    return;
  }

  // The thread's own element is in `to` for a gather, and in `from` for a scatter.
  const i64 own_length = TF_GATHERS ? p.to_length : p.from_length;
  const i64 other_length = TF_GATHERS ? p.from_length : p.to_length;
  const i64 line = own / p.inner;
  const i64 outer = line / own_length;
  const i64 place = index[TF_GATHERS ? line - outer * own_length : own];
  const bool fits = place >= 0 && place < other_length;
  const i64 other = (outer * other_length + (fits ? place : 0) - line) * p.inner + own;
  if (TF_SCATTERS && !fits) return;
  u32 words[4];
  load_run(words, TF_POINTER(from) + (TF_GATHERS ? other : own) * TF_UNIT, TF_UNIT, TF_UNIT, fits);
  store_run(TF_POINTER(to) + (TF_GATHERS ? own : other) * TF_UNIT, words, 0, TF_UNIT, TF_UNIT);
}
