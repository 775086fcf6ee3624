// Where a thread stands in the work. The TF_ macros come from its `Schedule`: see schedule.hpp.
// `Index` and `Stride` have 32 bits if that is enough, since one instruction then makes an address.

#define TF_THREADS (TF_LANES * TF_TEAMS * TF_WORKERS)
#define TF_CHUNK_PACKS (TF_LANES * TF_LOADS)

typedef struct {
  i64 value;
  i64 multiplier;  // With `shift`, divides a 31-bit number by `value`.
  i64 shift;
} Divisor;

typedef union {
  Stride bytes;
  i64 word;  // Every parameter is a little-endian word.
} Step;

// parameters.cpp writes these fields in this order.
typedef struct {
  i64 length;      // Positions in a row.
  i64 first;       // The place of position 0 in row-major order of the reduced axes.
  i64 row_length;  // What the graph's `Length` is, which differs in a kernel that merges pieces.
  i64 steps;       // Chunks in a worker's run.
  i64 groups;      // Groups of TF_WIDTH rows.
  i64 last_start;  // Of the last group along the last kept axis. It may overlap the one before.
  Divisor inner_blocks;        // The count of whichever varies first: pieces, or blocks of teams.
  Divisor piece_digits[3];     // Of a transposed row: the densest axis, those after, those before.
  Divisor kept[TF_KEPT_RANK];  // The last one counts groups.
  Divisor reduced[TF_REDUCED_RANK];
  struct {
    i64 piece;
    Step kept[TF_KEPT_RANK];
    Step reduced[TF_REDUCED_RANK];
  } strides[TF_OPERANDS];
} Parameters;

typedef struct {
  const Parameters* p;
  int lane;
  int team;
  int worker;
  int rank;  // Of the block, in its cluster.
  Index piece;
  Index first_group;  // Of the block.
  bool has_rows;      // A team past the last group repeats that group's work, and stores nothing.
  Index first_pack;
  Index steps;
  TF_GLOBAL char* rows[TF_OPERANDS];  // Position 0 of the team's first row.
  TF_LOCAL u32* scratch;              // For emulated shuffles.
  TF_LOCAL u32* stage;                // The block's copy of a staged input.
  int stage_offset;
} Thread;

// Returns `*number` modulo the divisor, and leaves the quotient there.
TF_FN Index take_digit(Index* number, Divisor divisor) {
  const Index whole = *number;
  *number = sizeof(Index) == 8
                ? whole / (Index)divisor.value
                : (Index)((tf_mul_hi((u32)whole, (u32)divisor.multiplier) + (u32)whole) >>
                          (u32)divisor.shift);
  return whole - *number * (Index)divisor.value;
}

TF_FN Index least(Index a, Index b) { return a < b ? a : b; }

TF_FN Index row_positions(const Parameters* p) {
  return TF_FIXED_LENGTH > 0 ? TF_FIXED_LENGTH : (Index)p->length;
}

TF_FN i64 group_offset(const Parameters* p, int operand, Index group) {
  group = least(group, (Index)p->groups - 1);
  i64 offset = 0;
  TF_UNROLL for (int axis = TF_KEPT_RANK - 1; axis >= 0; --axis) {
    Index coordinate = axis > 0 ? take_digit(&group, p->kept[axis]) : group;
    if (axis == TF_KEPT_RANK - 1 && TF_WIDTH > 1) {
      coordinate = least(coordinate * TF_WIDTH, (Index)p->last_start);
    }
    offset += (i64)coordinate * p->strides[operand].kept[axis].bytes;
  }
  return offset;
}

// `step` is the operand's last reduced stride, as a constant where it is one.
TF_FN i64 position_offset(const Parameters* p, int operand, i64 step, Index position) {
  if (TF_REDUCED_RANK == 1) return position * step;
  position += (Index)p->first;
  i64 offset = take_digit(&position, p->reduced[TF_REDUCED_RANK - 1]) * step;
  TF_UNROLL for (int axis = TF_REDUCED_RANK - 2; axis >= 0; --axis) {
    const Index coordinate = axis > 0 ? take_digit(&position, p->reduced[axis]) : position;
    offset += (i64)coordinate * p->strides[operand].reduced[axis].bytes;
  }
  return offset;
}

// Sets the team's piece and returns its group, so that neighbouring teams and blocks, which run
// together, read neighbouring memory.
TF_FN Index take_work(Thread* t, const Parameters* p) {
  Index number = (u32)tf_block() / TF_CLUSTER;
  if (TF_TRANSPOSED) {
    number = number * TF_TEAMS + t->team;
    const Index dense = take_digit(&number, p->piece_digits[0]);
    const Index after = take_digit(&number, p->piece_digits[1]);
    const Index before = take_digit(&number, p->piece_digits[2]);
    t->piece =
        (before * (Index)p->piece_digits[0].value + dense) * (Index)p->piece_digits[1].value +
        after;
    return number;
  }
  const Index inner = TF_SPLIT ? take_digit(&number, p->inner_blocks) : 0;
  const bool groups_first = TF_SPLIT && TF_ACROSS;
  t->piece = groups_first ? number : inner;
  t->first_group = (groups_first ? inner : number) * TF_TEAMS;
  return t->first_group + t->team;
}

TF_FN void locate(Thread* t, const Parameters* p, TF_GLOBAL char* const* operands) {
  const u32 thread = tf_thread();
  t->p = p;
  t->lane = thread % TF_LANES;
  t->team = thread / TF_LANES % TF_TEAMS;
  t->worker = TF_WORKERS > 1 ? thread / (TF_LANES * TF_TEAMS) : 0;
  t->rank = (u32)tf_block() % TF_CLUSTER;

  const Index group = take_work(t, p);
  t->has_rows = group < (Index)p->groups;

  const Index steps = TF_ONE_STEP ? 1 : (Index)p->steps;
  const Index block_chunk = (t->piece * TF_CLUSTER + t->rank) * TF_WORKERS * steps;
  const Index chunk_positions = TF_CHUNK_PACKS * TF_DEPTH;
  const Index chunks = (row_positions(p) + chunk_positions - 1) / chunk_positions;
  const Index own_chunk = block_chunk + t->worker * steps;
  t->first_pack = own_chunk * TF_CHUNK_PACKS + t->lane;
  // An emulated shuffle is a barrier, so there every worker takes as many steps as the first.
  const Index first_chunk = TF_EMULATES_PLANES ? block_chunk : own_chunk;
  t->steps = TF_ONE_STEP || TF_EVEN ? steps : least(steps, chunks - least(first_chunk, chunks));

  TF_UNROLL for (int i = 0; i < TF_OPERANDS; ++i) {
    t->rows[i] = operands[i] + group_offset(p, i, group);
    if (TF_SPLIT && i >= TF_INPUTS) t->rows[i] += t->piece * p->strides[i].piece;
  }
}
