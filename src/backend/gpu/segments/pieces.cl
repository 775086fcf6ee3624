// Folds packs, and takes the state of a piece to where it belongs.

// The tree of `count` positions. `depth` is a power of two that bounds them, and like `is_full` a
// constant. The loops unroll into the tree itself: `pending` is a binary counter of subtrees.
TF_FN State fold_pack(const Job* job, Segment segment, Index position, int count, int depth,
                      bool is_full) {
  Pack pack;
  load_pack(job, &pack, segment, position, count, depth);
  State pending[6];
  State carry = identity();
  TF_UNROLL for (int v = 0; v < depth; ++v) {
#define TF_LEAF(row) put_leaf(&pack, row, v, position + v, segment.length, &carry);
    TF_EACH_ROW(TF_LEAF);
    carry = choose(1, is_full || v < count, carry, identity());
    TF_UNROLL for (int level = 0; level < 6; ++level) {
      const int below = (1 << level) - 1;
      if ((v & below) != below) continue;
      if ((v >> level & 1) != 0) {
        carry = combine(1, pending[level], carry);
      } else {
        pending[level] = carry;
      }
    }
  }
  return carry;
}

// The axis is cut into *stretches* as long as a piece. In each starts at most one first piece that
// has others after it, and one later piece, so each has two entries.
TF_FN i64 entry_of(i64 stretch, i64 piece) { return 2 * stretch + (piece == 0 ? 1 : 0); }

TF_FN TF_GLOBAL Entry* entry_at(const Job* job, i64 entry) {
  return (TF_GLOBAL Entry*)(invalid_flag(job) + 1) + entry;
}

TF_FN TF_GLOBAL State* state_at(const Job* job, i64 entry) {
  return (TF_GLOBAL State*)(job->workspace + job->p->states_offset) + entry * job->p->groups +
         job->group;
}

// Stores the results if the piece is the whole segment, and otherwise saves it for the merge.
TF_FN void deliver(const Job* job, Segment segment, Index piece, State state) {
  if (segment.length <= TF_PIECE) {
    store_results(job, &state, segment.number, segment.length);
    return;
  }
  const i64 entry = entry_of(segment.start / TF_PIECE + piece, piece);
  *state_at(job, entry) = state;
  if (job->group == 0) {
    const Entry saved = {segment.number, segment.length, piece};
    *entry_at(job, entry) = saved;
  }
}
