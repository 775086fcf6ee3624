// A call's first kernel. It clears the signals, and finds the span of each row of the mask, so that
// later kernels skip what is hidden and read the mask only if it says more than that.
//
// Its batch, heads and queries are the mask's own, and a block takes `tile_rows` rows.

enum {
  entry_bytes = TF_MASK_TYPE == Float32Mask   ? 4
                : TF_MASK_TYPE == ElementMask ? TF_ELEMENT_BYTES
                                              : 1
};

// What a thread has seen of a row. `plain` counts the keys that are visible and have no bias.
typedef struct {
  int first, end, plain;
} Seen;

// Takes in the keys from `begin` to `end`, whose entries all have these bits.
TF_FN void see(Seen* seen, const Parameters* p, u64 bits, int begin, int end) {
  Sum bias;
  if (begin >= end || !decode_mask(p, bits, &bias)) return;
  seen->first = TF_MIN(seen->first, begin);
  seen->end = TF_MAX(seen->end, end);
  seen->plain += bias == 0 ? end - begin : 0;
}

// Reads the aligned 16 bytes around the row's entries. Most hold one value throughout.
TF_FN void see_dense_row(Seen* seen, const Parameters* p, const TF_GLOBAL char* row, int lane,
                         int lanes) {
  enum { size = entry_bytes, run = 16 / size, loads = 4 };
  const int keys = p->keys, lead = (int)((size_t)row & 15) / size;
  for (int start = lane * run - lead; start < keys; start += loads * lanes * run) {
    u32 words[loads][4];
    TF_UNROLL for (int i = 0; i < loads; ++i) {
      const int key = start + i * lanes * run;
      load_run(words[i], row + (i64)key * size, 16, 16, key < keys);
    }
    TF_UNROLL for (int i = 0; i < loads; ++i) {
      const int key = start + i * lanes * run;
      const u32* w = words[i];
      const bool is_uniform =
          w[0] == w[2] && w[1] == w[3] &&
          (size == 8 || (w[0] == w[1] && w[0] == tf_funnel_left(w[0], w[0], 8 * size)));
      if (is_uniform) {
        see(seen, p, get_bits(w, 0, size), TF_MAX(key, 0), TF_MIN(key + run, keys));
        continue;
      }
      TF_UNROLL for (int k = 0; k < run; ++k) {
        see(seen, p, get_bits(w, k * size, size), TF_MAX(key + k, 0), TF_MIN(key + k + 1, keys));
      }
    }
  }
}

TF_KERNEL(TF_THREADS) attention(TF_TENSORS, const TF_GRID_CONSTANT Parameters parameters) {
  const Call call = TF_CALL(&parameters);
  const Parameters* p = &parameters;
  TF_SHARED Seen all[TF_THREADS];
  const int thread = tf_thread(), lanes = TF_THREADS / p->tile_rows, lane = thread % lanes;
  const Row query = nth_row((i64)tf_block() * p->tile_rows + thread / lanes, p->batch,
                            p->key_heads * p->group, p->queries);
  tf_admit_next_kernel();
  tf_await_previous_kernel();
  if (p->has_signals && tf_block() == 0 && thread == 0) {
    const Signals clear = {{0, 0}, 0};
    *signals_of(&call) = clear;
  }
  if (mask_type(p) == NoMask) return;

  Seen seen = {TF_NO_KEY, 0, 0};
  const TF_GLOBAL char* row = row_of(&call, Mask, query);
  const i64 stride = p->strides[Mask].column;
  if (query.exists && stride == entry_bytes) {
    see_dense_row(&seen, p, row, lane, lanes);
  } else if (query.exists) {
    for (int k = lane; k < p->keys; k += lanes)
      see(&seen, p, load_mask(p, row + k * stride), k, k + 1);
  }

  for (int apart = lanes / 2; apart > 0; apart /= 2) {
    if (lane >= apart && lane < 2 * apart) all[thread] = seen;
    tf_barrier();
    if (lane < apart) {
      const Seen other = all[thread + apart];
      seen.first = TF_MIN(seen.first, other.first);
      seen.end = TF_MAX(seen.end, other.end);
      seen.plain += other.plain;
    }
  }
  if (query.exists && lane == 0) {
    const Span span = {seen.first, seen.end, seen.plain == seen.end - seen.first, 0};
    *(TF_GLOBAL Span*)row_of(&call, Spans, query) = span;
  }
}
