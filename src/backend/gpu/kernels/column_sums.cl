// For a two-way task (graph/two_way_task.hpp): sums TF_SUMS terms down the columns while the rows
// pass through the block. It runs only on CUDA.
//
// A block takes 2^TF_TURN_LEVELS *turns*, and in each the next TF_GROUPS_PER_BLOCK rows. Together
// they are a subtree of each column's tree. A plane holds the same columns of all of a turn's rows,
// so shuffles join those, and a binary counter in shared memory joins the turns. A second launch
// merges the blocks.

#define TF_TURNS (1 << TF_TURN_LEVELS)
#define TF_SHARE (TF_DEPTH / TF_GROUPS_PER_BLOCK)  // The columns of a pack that a thread keeps.

// Joins a pack's terms across the rows of a turn. At each level, a thread sends half of its columns
// to its neighbour, and gets the neighbour's terms for the other half. With four rows a to d:
//
//   row a   a0 a1 a2 a3      a0+b0 a1+b1      (a0+b0)+(c0+d0)
//   row b   b0 b1 b2 b3  ->  a2+b2 a3+b3  ->  (a2+b2)+(c2+d2)
//   row c   c0 c1 c2 c3      c0+d0 c1+d1      (a1+b1)+(c1+d1)
//   row d   d0 d1 d2 d3      c2+d2 c3+d3      (a3+b3)+(c3+d3)
TF_FN void join_rows(const Thread* t, f32* terms, f32* share) {
  if (!TF_WHOLE_TURNS && !t->has_rows) {
    TF_UNROLL for (int k = 0; k < TF_DEPTH; ++k) terms[k] = -0.0F;
  }
  TF_UNROLL for (int rows = 1; rows < TF_GROUPS_PER_BLOCK; rows *= 2) {
    const int half = TF_DEPTH / (2 * rows);
    const bool is_upper = (t->group_in_block & rows) != 0;
    TF_UNROLL for (int k = 0; k < TF_DEPTH / 2; ++k) {
      if (k >= half) continue;
      const u32 sent = tf_bits_f32(is_upper ? terms[k] : terms[half + k]);
      const u32 received = tf_shuffle_xor(sent, rows * TF_LANES, t->scratch);
      terms[k] = (is_upper ? terms[half + k] : terms[k]) + tf_from_bits_f32(received);
    }
  }
  TF_UNROLL for (int k = 0; k < TF_SHARE; ++k) share[k] = terms[k];
}

// Where in a pack that share starts.
TF_FN int first_of_share(const Thread* t) {
  int first = 0;
  TF_UNROLL for (int rows = 1; rows < TF_GROUPS_PER_BLOCK; rows *= 2) {
    if (t->group_in_block & rows) first += TF_DEPTH / (2 * rows);
  }
  return first;
}
