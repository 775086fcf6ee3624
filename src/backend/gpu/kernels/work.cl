// Deals the work out. From a thread's number and its block's, `locate` finds its group, its piece
// and its first pack. Blocks with neighbouring numbers run at about the same time, so each mapping
// numbers the work in the order of memory.

// The piece that a skewed block takes of the slab that starts at `start`. It may not exist.
TF_FN Index skewed_piece(const Thread* t, Index start) {
  return (start + TF_ONE_STEP_PIECE - 1) / TF_ONE_STEP_PIECE + t->slab_piece;
}

// Skewed blocks form a grid of slabs by pieces, and each shares cache lines with its neighbours
// along both sides. The shorter side varies first, so that all of those run close together.
TF_FN Index take_skewed_work(Thread* t, const Parameters* p, Index number) {
  const bool is_narrow = p->piece_digits[0].value < p->piece_digits[1].value;
  if (!is_narrow) t->slab_piece = take_digit(&number, p->piece_digits[1]);
  t->first_slab = take_digit(&number, p->piece_digits[0]) * TF_GROUPS_PER_BLOCK;
  if (is_narrow) t->slab_piece = take_digit(&number, p->piece_digits[1]);

  const Index start = (t->first_slab + t->group_in_block) * (Index)p->slab.value;
  const Index piece = skewed_piece(t, start);
  t->has_rows = piece * TF_ONE_STEP_PIECE < least(start + (Index)p->slab.value, (Index)p->length);
  t->piece = t->has_rows ? piece : 0;
  return number;
}

// Splits `number` into the digits that `Schedule::piece_digits` describes, which vary in the order
// of memory, and puts them together again in the order of the tree.
TF_FN Index take_transposed_work(Thread* t, const Parameters* p, Index number) {
  const Index leading = take_digit(&number, p->piece_digits[0]);
  const Index near_group = take_digit(&number, p->inner_work);
  const Index inner_slab = take_digit(&number, p->piece_digits[1]);
  const Index piece = take_digit(&number, p->piece_digits[2]);
  const Index before = take_digit(&number, p->piece_digits[3]);
  const Index slab = before * (Index)p->piece_digits[0].value + leading;
  t->piece =
      (slab * (Index)p->piece_digits[1].value + inner_slab) * (Index)p->piece_digits[2].value +
      piece;
  return number * (Index)p->inner_work.value + near_group;
}

// Sets the thread's piece, and returns its group.
TF_FN Index take_work(Thread* t, const Parameters* p) {
  Index number = (u32)tf_block() / TF_CLUSTER;
  if (TF_SKEWED) return take_skewed_work(t, p, number);
  if (TF_TRANSPOSED)
    return take_transposed_work(t, p, number * TF_GROUPS_PER_BLOCK + t->group_in_block);
  const Index inner = TF_SPLIT ? take_digit(&number, p->inner_work) : 0;
  const bool groups_first = TF_SPLIT && TF_COLUMNS;
  t->piece = groups_first ? number : inner;
  t->first_group = (groups_first ? inner : number) * TF_GROUPS_PER_BLOCK;
  return t->first_group + t->group_in_block;
}

TF_FN void locate(Thread* t, const Parameters* p, TF_GLOBAL char* const* operands) {
  const u32 thread = tf_thread();
  t->p = p;
  t->lane = thread % TF_LANES;
  t->group_in_block = thread / TF_LANES % TF_GROUPS_PER_BLOCK;
  t->worker = TF_WORKERS > 1 ? thread / (TF_LANES * TF_GROUPS_PER_BLOCK) : 0;
  t->rank = (u32)tf_block() % TF_CLUSTER;

  const Index group = take_work(t, p);
  if (!TF_SKEWED) t->has_rows = group < (Index)p->groups;

#if TF_OUTBOXES > 0
  const Index last = (Index)p->groups - 1;
  const Index first_of_plane = least(group - (u32)t->group_in_block % (TF_PLANE / TF_LANES), last);
  t->plane_rows =
      TF_PLANE > TF_LANES ? (int)least(last + 1 - first_of_plane, TF_PLANE / TF_LANES) : 1;
  t->row_in_plane = TF_PLANE > TF_LANES ? (int)(least(group, last) - first_of_plane) : 0;
#endif

  const Index steps = TF_ONE_STEP ? 1 : (Index)p->steps;
  const Index block_chunk = (t->piece * TF_CLUSTER + t->rank) * TF_WORKERS * steps;
  const Index chunks = (row_positions(p) + TF_CHUNK_POSITIONS - 1) / TF_CHUNK_POSITIONS;
  const Index own_chunk = block_chunk + t->worker * steps;
  t->first_pack = (TF_FITTED ? 0 : own_chunk * TF_CHUNK_PACKS) + t->lane;
  // Knowing its low bits, the compiler would add with `or`, and work out each pack's address anew.
  if (TF_OUTBOXES > 0 && TF_FITTED) t->first_pack = (i32)tf_opaque(t->lane);
  // An emulated shuffle is a barrier, so there every worker takes as many steps as the first.
  const Index first_chunk = TF_EMULATES_PLANES ? block_chunk : own_chunk;
  t->steps = TF_ONE_STEP || TF_EVEN ? steps : least(steps, chunks - least(first_chunk, chunks));

  TF_UNROLL for (int i = 0; i < TF_OPERANDS; ++i) {
    t->rows[i] = group_at(p, i, operands[i], group);
    if (TF_SPLIT && i >= TF_INPUTS) t->rows[i] += t->piece * p->strides[i].piece;
  }
}
