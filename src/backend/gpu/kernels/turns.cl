// The entry point of a two-way task, and its counter. column_sums.cl explains both.

#define TF_THREAD_SUMS (TF_SUMS * TF_LOADS * TF_SHARE)  // A multiple of 4.

// As in worker.cl, `pending[level]` is a subtree of 2^level turns that waits for its sibling.
extern __shared__ float4 pending[][TF_THREAD_SUMS / 4][TF_THREADS];

// Takes in the shares that the chunk's packs hold. After the last turn it stores the block's sums.
TF_FN void count_turn(const Thread* t, const Chunk* c, int turn) {
  f32 sums[TF_THREAD_SUMS];
  TF_UNROLL for (int k = 0; k < TF_THREAD_SUMS; ++k) {
    sums[k] = c->packs[k / TF_SHARE % TF_LOADS].shares[k / (TF_SHARE * TF_LOADS)][k % TF_SHARE];
  }
  int level = 0;
  TF_NO_UNROLL for (; turn >> level & 1; ++level) {
    TF_UNROLL for (int k = 0; k < TF_THREAD_SUMS; k += 4) {
      const float4 earlier = pending[level][k / 4][tf_thread()];
      sums[k] += earlier.x, sums[k + 1] += earlier.y;
      sums[k + 2] += earlier.z, sums[k + 3] += earlier.w;
    }
  }
  if (level < TF_TURN_LEVELS) {
    TF_UNROLL for (int k = 0; k < TF_THREAD_SUMS; k += 4) {
      pending[level][k / 4][tf_thread()] = {sums[k], sums[k + 1], sums[k + 2], sums[k + 3]};
    }
    return;
  }
  TF_UNROLL for (int k = 0; k < TF_THREAD_SUMS; k += TF_SHARE) {
    const int u = k / TF_SHARE % TF_LOADS;
    if (!is_whole(t, c, u)) continue;
    const i64 place = tf_block() * t->p->length + pack_number(c, u) * TF_DEPTH + first_of_share(t);
    char* to = t->rows[TF_OPERANDS - TF_SUMS + k / (TF_SHARE * TF_LOADS)] + 4 * place;
    u32 words[TF_SHARE];
    TF_UNROLL for (int j = 0; j < TF_SHARE; ++j) words[j] = tf_bits_f32(sums[k + j]);
    store_run(to, words, 0, 4 * TF_SHARE, TF_SHARE < 4 ? 4 * TF_SHARE : 16);
  }
}

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_reduce(TF_POINTER_PARAMETERS, const Parameters parameters) {
  char* const operands[TF_OPERANDS] = {TF_POINTERS};
  Thread t;
  locate(&t, &parameters, operands);
  TF_DECLARE_SHARED_STATES
  Index row = tf_block() * (TF_TURNS * TF_GROUPS_PER_BLOCK) + t.group_in_block;
  TF_NO_UNROLL for (int turn = 0; turn < TF_TURNS; ++turn) {
    t.has_rows = row < (Index)parameters.groups;
    TF_UNROLL for (int i = 0; i < TF_OPERANDS - TF_SUMS; ++i) {
      t.rows[i] = group_at(&parameters, i, operands[i], row);
    }
    row += TF_GROUPS_PER_BLOCK;
    // Few blocks fit a compute unit, too few to hide the wait for memory from each other.
    if (turn + 1 < TF_TURNS) prefetch_row(&t, operands, row);
    Chunk chunk;
    run_rows(&t, &chunk, TF_SHARED_STATES);
    count_turn(&t, &chunk, turn);
    // Otherwise a later round's barrier has ended all reading of the first round's posts.
    if (TF_USUAL_ROUNDS == 1 && !TF_RETRIES) tf_barrier();
  }
}
