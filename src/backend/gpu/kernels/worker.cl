// A worker is a thread or a plane. It takes an aligned run of chunks, which is a subtree.

TF_FN void seek(const Thread* t, Chunk* c, Index step) {
  c->first_pack = t->first_pack + step * TF_CHUNK_PACKS;
  c->is_full = TF_EVEN;
}

#if TF_ROUNDS > 0
TF_FN State fold_step(const Thread* t, int round, const Row* rows, Chunk* c, Index step) {
  seek(t, c, step);
  // A lone thread has little work per bounds check, and no shuffle that forbids it to branch.
  if (TF_LANES == 1 && (!TF_ONE_STEP || TF_PASSES == 1) && is_whole(t, c, TF_LOADS - 1)) {
    c->is_full = true;
    return fold_chunk(t, round, rows, c);
  }
  return fold_chunk(t, round, rows, c);
}

// A binary counter: `pending[level]` is a subtree of 2^level chunks that waits for its sibling.
// Subtrees of 2^TF_LEVELS chunks are folded from the left, which is the tree for up to two of them
// and is as good as the tree for folds that are associative.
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

  State rest = identity();
  TF_UNROLL for (int level = 0; level < TF_LEVELS; ++level) {
    if (t->steps >> level & 1) rest = combine(round, pending[level], rest);
  }
  return choose(round, t->steps >> TF_LEVELS == 0, rest, combine(round, total, rest));
}
#endif

#if TF_EMITS
// Backwards, since the end of the run is the likeliest to be in a cache still.
TF_FN void emit_steps(const Thread* t, const Row* rows, Chunk* c) {
  TF_NO_UNROLL for (Index step = t->steps - 1; step >= 0; --step) {
    seek(t, c, step);
    emit_chunk(t, rows, c);
  }
}
#endif
