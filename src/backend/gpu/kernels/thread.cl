// Where a thread stands in the work. The TF_ macros come from its `Schedule`: see schedule.hpp.
// `Index` and `Stride` have 32 bits if that is enough, since one instruction then makes an address.

#define TF_THREADS (TF_LANES * TF_GROUPS_PER_BLOCK * TF_WORKERS)
#define TF_CHUNK_PACKS (TF_LANES * TF_LOADS)
#define TF_CHUNK_POSITIONS (TF_CHUNK_PACKS * TF_DEPTH)
#define TF_ONE_STEP_PIECE (TF_CHUNK_POSITIONS * TF_WORKERS)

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
  i64 tile_last;   // The last index of the axis TF_TILE_AXIS.
  Divisor inner_work;  // `Schedule` explains these two.
  Divisor piece_digits[4];
  Divisor slab;
  Divisor kept[TF_KEPT_RANK];  // They count tiles, which are often single groups.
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
  int group_in_block;
  int worker;
  int rank;  // Of the block, in its cluster.
  Index piece;
  Index first_group;  // Of the block.
  Index first_slab;   // Of the block, with TF_SKEWED; and which piece of each slab it takes.
  Index slab_piece;
  bool has_rows;  // A team past the last group repeats that group's work, and stores nothing.
  Index first_pack;
  Index steps;
  TF_GLOBAL char* rows[TF_OPERANDS];  // Position 0 of the team's first row.
  TF_LOCAL u32* scratch;              // For emulated shuffles.
  TF_LOCAL uint4* staging;            // The block's copy of a staged input.
  int staging_offset;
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

// The compiler splits a vector that is stored at an address from `tf_advance`, so those get plain
// arithmetic, as do numbers of 64 bits.
TF_FN bool has_plain_addresses(int operand) {
  const bool stores_vectors = operand >= TF_INPUTS && (TF_WIDTH > 1 || TF_EMITS);
  return stores_vectors || sizeof(Index) > 4 || sizeof(Stride) > 4;
}

// Moves through an operand by `count` strides that are known only at run time.
TF_FN TF_GLOBAL char* advance(int operand, TF_GLOBAL char* from, Index count, Stride stride) {
  if (has_plain_addresses(operand)) return from + (i64)count * stride;
  return tf_advance(from, (i32)count, (i32)stride);
}

TF_FN Index least(Index a, Index b) { return a < b ? a : b; }

TF_FN Index row_positions(const Parameters* p) {
  return TF_FIXED_LENGTH > 0 ? TF_FIXED_LENGTH : (Index)p->length;
}

TF_FN Index whole_packs(const Thread* t) { return row_positions(t->p) / TF_DEPTH; }

// Groups are numbered within a tile first. One that lies past the end of an axis moves back.
TF_FN TF_GLOBAL char* group_at(const Parameters* p, int operand, TF_GLOBAL char* pointer,
                               Index group) {
  group = least(group, (Index)p->groups - 1);
  const Index in_tile = group % (TF_TILE_WIDTH * TF_TILE_HEIGHT);
  group /= TF_TILE_WIDTH * TF_TILE_HEIGHT;
  TF_UNROLL for (int axis = TF_KEPT_RANK - 1; axis >= 0; --axis) {
    Index coordinate = axis > 0 ? take_digit(&group, p->kept[axis]) : group;
    if (axis == TF_KEPT_RANK - 1 && TF_WIDTH * TF_TILE_WIDTH > 1) {
      coordinate = coordinate * TF_TILE_WIDTH + in_tile % TF_TILE_WIDTH;
      coordinate = least(coordinate * TF_WIDTH, (Index)p->last_start);
    } else if (axis == TF_TILE_AXIS && TF_TILE_HEIGHT > 1) {
      coordinate = coordinate * TF_TILE_HEIGHT + in_tile / TF_TILE_WIDTH;
      coordinate = least(coordinate, (Index)p->tile_last);
    }
    pointer = advance(operand, pointer, coordinate, p->strides[operand].kept[axis].bytes);
  }
  return pointer;
}
