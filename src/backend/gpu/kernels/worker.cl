// A worker is one thread, or TF_LANES lanes of a plane. It folds an aligned power of two of chunks,
// which is a subtree, one chunk in each step.

TF_FN void seek(const Thread* t, Chunk* c, Index step) {
  c->first_pack = t->first_pack + step * TF_CHUNK_PACKS;
  c->is_full = TF_EVEN;
}

#if TF_ROUNDS > 0
TF_FN State fold_step(const Thread* t, int round, const Row* rows, Chunk* c, Index step) {
  seek(t, c, step);
  // A lone thread has little work for each bounds check, and no shuffle that forbids it to branch.
  // So it gets a second copy of the code, in which `is_full` is a constant.
  if (TF_LANES == 1 && (!TF_ONE_STEP || TF_PASSES == 1) && is_whole(t, c, TF_LOADS - 1)) {
    c->is_full = true;
    return fold_chunk(t, round, rows, c);
  }
  return fold_chunk(t, round, rows, c);
}

// Joins the chunks in the order of the tree, as a binary counter counts. `pending[level]` is a
// subtree of 2^level chunks that waits for its sibling. Each new chunk is carried up through the
// levels that are occupied, which are the low set bits of `step`.
//
// Subtrees of 2^TF_LEVELS chunks are added to `total` from the left. That is the tree for up to two
// of them, and is as good as the tree for folds that are associative.
TF_FN State fold_steps(const Thread* t, int round, const Row* rows, Chunk* c) {
  if (TF_ONE_STEP) return fold_step(t, round, rows, c, 0);
  State pending[TF_LEVELS + 1];
  State total = identity();

  TF_NO_UNROLL for (Index step = 0; step < t->steps; ++step) {
    State carry = fold_step(t, round, rows, c, step);
    bool is_carrying = true;
    TF_UNROLL for (int level = 0; level < TF_LEVELS; ++level) {
      if (!is_carrying) continue;
      is_carrying = (step >> level & 1) != 0;
      if (is_carrying) {
        carry = combine(round, pending[level], carry);
      } else {
        pending[level] = carry;
      }
    }
    if (is_carrying)
      total = choose(round, step >> TF_LEVELS == 0, carry, combine(round, total, carry));
  }
  if (TF_LEVELS == 0 || (t->steps & (((Index)1 << TF_LEVELS) - 1)) == 0) return total;

  // The row ended early. What is pending joins from the shortest subtree to the longest.
  State rest = identity();
  TF_UNROLL for (int level = 0; level < TF_LEVELS; ++level) {
    if (t->steps >> level & 1) rest = combine(round, pending[level], rest);
  }
  return choose(round, t->steps >> TF_LEVELS == 0, rest, combine(round, total, rest));
}
#endif

#if TF_EMITS
// Goes backwards, since the worker's last chunks are the likeliest to be in a cache still.
TF_FN void emit_steps(const Thread* t, int pass, const Row* rows, Chunk* c) {
  TF_NO_UNROLL for (Index step = t->steps - 1; step >= 0; --step) {
    seek(t, c, step);
    emit_chunk(t, pass, rows, c);
  }
}
#endif
