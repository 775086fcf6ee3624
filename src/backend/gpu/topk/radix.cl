// A block finds the best k of a span of any length, and leaves them unsorted. It settles the k-th
// best entry a byte at a time, from a histogram of the entries that share the bytes found so far.

#define TF_BINS 256

// The leading bytes of an entry: those of its key, then those of its index's complement.
typedef struct {
  Bits key, key_mask, complement, complement_mask;
} Prefix;

TF_FN Entry cut_to(Prefix prefix, Entry entry) {
  return make_entry(key_in(entry) & prefix.key_mask,
                    ~((Bits)~index_of(entry) & prefix.complement_mask));
}

TF_FN int shift_of(int digit) {
  return 8 * (digit < TF_SIZE ? TF_SIZE - 1 - digit : TF_SIZE + TF_INDEX_DIGITS - 1 - digit);
}

TF_FN int digit_of(Entry entry, int digit) {
  return (int)((digit < TF_SIZE ? key_in(entry) : (Bits)~index_of(entry)) >> shift_of(digit) &
               0xff);
}

TF_FN Prefix extend(Prefix prefix, int digit, Bits byte) {
  const int shift = shift_of(digit);
  if (digit < TF_SIZE) {
    prefix.key |= byte << shift, prefix.key_mask |= (Bits)0xff << shift;
  } else {
    prefix.complement |= byte << shift, prefix.complement_mask |= (Bits)0xff << shift;
  }
  return prefix;
}

TF_FN void read_items(Entry* items, Row row, i64 first, i64 end) {
  TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
    items[i] = read_entry(row, first + i * TF_THREADS, first + i * TF_THREADS < end);
  }
}

TF_KERNEL(TF_THREADS) topk(TF_TOPK_PARAMETERS) {
  TF_SHARED u32 bins[TF_BINS];
  TF_SHARED u32 found_bin, found_wanted, found_count, written;
  tf_await_previous_kernel();

  const i64 block = p.first_block + tf_block();
  const i64 span = block / p.rows;
  TF_FIND_ROW(row, block - span * p.rows)
  const i64 begin = span * p.span;
  const i64 end = lesser(begin + p.span, p.count);
  if (tf_thread() == 0) written = 0;

  // `count` entries have the prefix, and `wanted` of them are among the best k.
  Prefix prefix = {0, 0, 0, 0};
  u32 count = (u32)(end - begin);
  u32 wanted = (u32)lesser(p.k, count);
  Entry items[TF_ITEMS];
  TF_NO_UNROLL for (int digit = 0; wanted < count; ++digit) {
    for (int bin = tf_thread(); bin < TF_BINS; bin += TF_THREADS) bins[bin] = 0;
    tf_barrier();
    const Entry bar = make_entry(prefix.key, ~prefix.complement);
    TF_NO_UNROLL for (i64 at = begin + tf_thread(); at < end; at += TF_THREADS * TF_ITEMS) {
      read_items(items, row, at, end);
      TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
        const Entry cut = cut_to(prefix, items[i]);
        if (at + i * TF_THREADS < end && !beats(cut, bar) && !beats(bar, cut)) {
          tf_shared_add(&bins[digit_of(items[i], digit)], 1);
        }
      }
    }
    tf_barrier();
    for (int bin = tf_thread(); bin < TF_BINS; bin += TF_THREADS) {
      u32 better = 0;
      for (int other = 0; other < TF_BINS; ++other) better += other > bin ? bins[other] : 0;
      if (better < wanted && wanted - better <= bins[bin]) {
        found_bin = bin, found_wanted = wanted - better, found_count = bins[bin];
      }
    }
    tf_barrier();
    prefix = extend(prefix, digit, found_bin);
    wanted = found_wanted;
    count = found_count;
  }

  tf_barrier();
  const Entry bar = make_entry(prefix.key, ~prefix.complement);
  TF_NO_UNROLL for (i64 at = begin + tf_thread(); at < end; at += TF_THREADS * TF_ITEMS) {
    read_items(items, row, at, end);
    TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
      if (at + i * TF_THREADS < end && !beats(bar, cut_to(prefix, items[i]))) {
        write_entry(row, span * p.k + tf_shared_add(&written, 1), items[i]);
      }
    }
  }
}
