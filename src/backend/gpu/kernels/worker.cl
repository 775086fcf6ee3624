// A worker is a thread or a plane. It takes an aligned run of chunks, which is a subtree.

TF_FN void seek(const Thread* t, Chunk* c, Index step) {
  c->first_pack = t->first_pack + step * TF_CHUNK_PACKS;
  c->is_full = TF_EVEN;
}

#if TF_ROUNDS > 0
TF_FN void fold_step(const Thread* t, int round, const Row* rows, Chunk* c, Index step,
                     State* states) {
  seek(t, c, step);
  // A lone thread has little work per bounds check, and no shuffle that forbids it to branch.
  if (TF_LANES == 1 && !TF_ONE_STEP && is_whole(t, c, TF_LOADS - 1)) {
    c->is_full = true;
    fold_chunk(t, round, rows, c, states);
  } else {
    fold_chunk(t, round, rows, c, states);
  }
}

// A binary counter: `pending[level]` is a subtree of 2^level chunks that waits for its sibling.
// Subtrees of 2^TF_LEVELS chunks are folded from the left, which is the tree for up to two of them
// and is as good as the tree for folds that are associative.
TF_FN void fold_run(const Thread* t, int round, const Row* rows, Chunk* c, State* totals) {
  if (TF_ONE_STEP) {
    fold_step(t, round, rows, c, 0, totals);
    return;
  }
  State pending[TF_WIDTH][TF_LEVELS + 1];
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) totals[row] = identity();

  TF_NO_UNROLL for (Index step = 0; step < t->steps; ++step) {
    State carries[TF_WIDTH];
    fold_step(t, round, rows, c, step, carries);
    bool is_carrying = true;
    TF_UNROLL for (int level = 0; level < TF_LEVELS; ++level) {
      if (!is_carrying) continue;
      is_carrying = (step >> level & 1) != 0;
      TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
        if (is_carrying) {
          carries[row] = combine(round, pending[row][level], carries[row]);
        } else {
          pending[row][level] = carries[row];
        }
      }
    }
    if (!is_carrying) continue;
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      totals[row] =
          choose(step >> TF_LEVELS == 0, carries[row], combine(round, totals[row], carries[row]));
    }
  }

  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    State rest = identity();
    TF_UNROLL for (int level = 0; level < TF_LEVELS; ++level) {
      if (t->steps >> level & 1) rest = combine(round, pending[row][level], rest);
    }
    totals[row] = choose(t->steps >> TF_LEVELS == 0, rest, combine(round, totals[row], rest));
  }
}
#endif

#if TF_EMITS
// Backwards, since the end of the run is the likeliest to be in a cache still.
TF_FN void emit_run(const Thread* t, const Row* rows, Chunk* c) {
  TF_NO_UNROLL for (Index step = t->steps - 1; step >= 0; --step) {
    seek(t, c, step);
    emit_chunk(t, rows, c);
  }
}
#endif
