// Moves sums, which have the accumulator type `Sum`, and turns them into results.

// These two move up to four sums, at an address that is aligned to their size or to 16 bytes.
TF_FN void load_sums(Sum* sums, const TF_GLOBAL char* from, int count, bool wanted) {
  u32 words[8];
  load_run(words, from, count * TF_SUM_SIZE, 16, wanted);
  TF_UNROLL for (int i = 0; i < count; ++i) {
    sums[i] = TF_SUM_OF_BITS(get_bits(words, i * TF_SUM_SIZE, TF_SUM_SIZE));
  }
}

TF_FN void store_sums(TF_GLOBAL char* to, const Sum* sums, int count) {
  u32 words[8];
  TF_UNROLL for (int i = 0; i < count; ++i) {
    put_bits(words, i * TF_SUM_SIZE, TF_SUM_SIZE, TF_BITS_OF_SUM(sums[i]));
  }
  store_run(to, words, 0, count * TF_SUM_SIZE, 16);
}

// Within one split, partial sums are dense [matrix, row, column], with rows padded to fours.
TF_FN i64 partial_offset(const Parameters* p, u32 matrix, i64 row, i64 column) {
  return ((matrix * p->m + row) * ((p->n + 3) & ~3) + column) * TF_SUM_SIZE;
}

// `bias` points at the matrix. A place outside it takes the nearest bias, and is never stored.
TF_FN Sum add_bias(const Parameters* p, Sum sum, const TF_GLOBAL char* bias, i64 row, i64 column) {
#ifdef TF_READ_BIAS
  bias += TF_MIN(row, p->m - 1) * p->bias.row + TF_MIN(column, p->n - 1) * p->bias.column;
  const u64 bits = load_element(bias, TF_BIAS_SIZE, TF_BIAS_ALIGNMENT);
  sum += TF_READ_BIAS(TF_BIAS_IS_SWAPPED ? swap_bytes(bits, TF_BIAS_SIZE) : bits);
#endif
  return sum;
}

// The one rounding. A zero is +0, and a NaN is canonical.
TF_FN u64 result_bits(Sum sum) {
  const u64 bits = TF_ROUND(sum);
#ifdef TF_RESULT_INFINITY
  const u64 magnitude = bits & (((u64)1 << (8 * TF_RESULT_SIZE - 1)) - 1);
  if (magnitude > TF_RESULT_INFINITY) return TF_RESULT_INFINITY | TF_RESULT_INFINITY >> 1;
  if (magnitude == 0) return 0;
#endif
  return bits;
}

// Finishes `count` neighbours in a row: 1, 2 or 4, from a column that `count` divides. `result` and
// `bias` point at the matrix.
TF_FN void store_results(const Parameters* p, TF_GLOBAL char* result, const TF_GLOBAL char* bias,
                         i64 row, i64 column, const Sum* sums, int count) {
  u32 words[8];
  TF_UNROLL for (int i = 0; i < count; ++i) {
    put_bits(words, i * TF_RESULT_SIZE, TF_RESULT_SIZE,
             result_bits(add_bias(p, sums[i], bias, row, column + i)));
  }
  result += row * p->result.row + column * p->result.column;
  if (p->is_result_aligned && column + count <= p->n) {
    store_run(result, words, 0, count * TF_RESULT_SIZE, 16);
    return;
  }
  TF_UNROLL for (int i = 0; i < count; ++i) {
    if (column + i < p->n) {
      store_run(result + i * p->result.column, words, i * TF_RESULT_SIZE, TF_RESULT_SIZE,
                TF_RESULT_ALIGNMENT);
    }
  }
}
