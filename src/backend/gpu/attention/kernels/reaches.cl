// Finds the queries whose spans meet each block of keys, for the gradients of keys and values.
//
// Its batch and heads are the mask's own, and a block of threads takes one block of keys.

typedef struct {
  int anchor, begin, end;  // As `make_reach` takes them.
} Bounds;

TF_KERNEL(TF_THREADS) attention(TF_TENSORS, const TF_GRID_CONSTANT Parameters parameters) {
  const Call call = TF_CALL(&parameters);
  const Parameters* p = &parameters;
  TF_SHARED Bounds all[TF_THREADS];
  const int thread = tf_thread();
  const Row block = nth_row(tf_block(), p->batch, p->key_heads * p->group, p->row_tiles);
  const int key = block.index * TF_ATTENTION_BLOCK;
  tf_admit_next_kernel();
  tf_await_previous_kernel();

  Bounds own = {p->queries, p->queries, 0};
  for (int query = thread; query < p->queries; query += TF_THREADS) {
    const Span span = span_of(&call, make_row(block.batch, block.head, query, true));
    const bool meets = span.first < key + TF_ATTENTION_BLOCK && span.end > key;
    own.anchor = span.first >= 0 ? TF_MIN(own.anchor, query) : own.anchor;
    own.begin = meets ? TF_MIN(own.begin, query) : own.begin;
    own.end = meets ? query + 1 : own.end;
  }

  for (int apart = TF_THREADS / 2; apart > 0; apart /= 2) {
    if (thread >= apart && thread < 2 * apart) all[thread] = own;
    tf_barrier();
    if (thread < apart) {
      const Bounds other = all[thread + apart];
      own.anchor = TF_MIN(own.anchor, other.anchor);
      own.begin = TF_MIN(own.begin, other.begin);
      own.end = TF_MAX(own.end, other.end);
    }
  }
  if (thread == 0) {
    *(TF_GLOBAL Reach*)row_of(&call, Reaches, block) = make_reach(own.anchor, own.begin, own.end);
  }
}
