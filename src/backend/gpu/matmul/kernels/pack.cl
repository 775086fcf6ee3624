// Copies the m x n matrices of `a`, which may have any strides, alignment and byte order, to the
// dense and aligned rows of `result`. An item is 16 bytes of a row.

TF_KERNEL(TF_THREADS) matmul(TF_MATMUL_POINTERS, const TF_GRID_CONSTANT Parameters parameters) {
  const Parameters* p = &parameters;
  enum { run = 16 / TF_INPUT_SIZE };
  const i64 runs = p->result.row / 16;
  tf_admit_next_kernel();

  for (i64 index = (i64)tf_block() * TF_THREADS + tf_thread(); index < p->items;
       index += p->blocks * TF_THREADS) {
    const i64 line = index / runs, column = (index - line * runs) * run;
    const u32 matrix = (u32)(line / p->m);
    const i64 row = line - matrix * p->m;
    const TF_GLOBAL char* from =
        TF_POINTER(a) + batch_offset(p, &p->a, matrix) + row * p->a.row + column * p->a.column;
    u32 words[4];
    if (p->a.column == TF_INPUT_SIZE && column + run <= p->n && !p->swaps_bytes) {
      load_run(words, from, 16, 1, true);
    } else {
      TF_UNROLL for (int i = 0; i < run; ++i) {
        u64 bits = column + i < p->n ? load_element(from + i * p->a.column, TF_INPUT_SIZE, 1) : 0;
        if (p->swaps_bytes) bits = swap_bytes(bits, TF_INPUT_SIZE);
        put_bits(words, i * TF_INPUT_SIZE, TF_INPUT_SIZE, bits);
      }
    }
    store_run(TF_POINTER(result) + index * 16, words, 0, 16, 16);
  }
}
