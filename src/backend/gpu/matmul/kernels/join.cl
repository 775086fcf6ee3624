// Joins the partial sums of a product whose k was split between blocks, and finishes the results.
// Each split is a subtree. The tree is filled up with zeros, which can change only the sign of a
// zero. An item is four neighbouring results.

// Adds `count` rows of four sums in pairs, into the first row.
TF_FN void join_rows(Sum* sums, int count) {
  TF_UNROLL for (int distance = 1; distance < count; distance *= 2) {
    TF_UNROLL for (int i = 0; i < 4 * count; ++i) {
      if (i / 4 % (2 * distance) == 0) sums[i] += sums[i + 4 * distance];
    }
  }
}

TF_KERNEL(TF_THREADS) matmul(TF_MATMUL_POINTERS, const TF_GRID_CONSTANT Parameters parameters) {
  const Parameters* p = &parameters;
  const u32 index = (u32)tf_block() * TF_THREADS + tf_thread();
  const u32 runs = (u32)(p->n + 3) / 4, line = index / runs;
  const u32 column = index % runs * 4, row = line % (u32)p->m, matrix = line / (u32)p->m;
  tf_await_previous_kernel();
  tf_admit_next_kernel();
  if (index >= p->items) return;

  // Eight splits are loaded at a time, and only if there are any.
  const TF_GLOBAL char* from = TF_POINTER(partials) + partial_offset(p, matrix, row, column);
  Sum eights[TF_MAX_SPLITS / 8 * 4] = {0};
  TF_UNROLL for (int first = 0; first < TF_MAX_SPLITS; first += 8) {
    if (first >= p->splits) continue;
    Sum sums[8 * 4];
    TF_UNROLL for (int i = 0; i < 8; ++i) {
      load_sums(sums + 4 * i, from + (first + i) * p->split_bytes, 4, first + i < p->splits);
    }
    join_rows(sums, 8);
    TF_UNROLL for (int i = 0; i < 4; ++i) eights[first / 8 * 4 + i] = sums[i];
  }
  join_rows(eights, TF_MAX_SPLITS / 8);
  store_results(p, TF_POINTER(result) + batch_offset(p, &p->result, matrix),
                TF_POINTER(bias) + batch_offset(p, &p->bias, matrix), row, column, eights, 4);
}
