// The kernel's parameters, and where a thread stands in the work. schedule/schedule.hpp defines
// groups, packs, chunks, workers and pieces. Its knobs arrive as macros of the same names, such as
// TF_WIDTH and TF_LANES. codegen/kernel_source.cpp also defines these:
//
//   TF_ROUNDS             the passes over a row that fold
//   TF_USUAL_ROUNDS       those that every row takes; the rest are for a retry
//   TF_PASSES             the usual rounds, and one more if elements are stored
//   TF_RETRIES            rows that raise the alarm are redone in this launch
//   TF_..._FLAG           what the launch does with the alarm's flag; see `FlagUse`
//   TF_EMITS              an output has a value for each position
//   TF_ONE_STEP           a worker has one chunk, which stays in registers between passes
//   TF_SPLIT              rows have several pieces
//   TF_EVEN               the pieces cover a row exactly, so nothing needs a bounds check
//   TF_SPARSE             many of the packs lie past a row's end, and are worth skipping
//   TF_TAIL               the positions after a row's last whole pack
//   TF_FITTED             a row is one chunk, and only the last load can pass its end
//   TF_PARTIAL            such a row ends inside a pack. That is masked, and there is no tail
//   TF_FIXED_LENGTH       the length of a row if it is compiled in, or else 0
//   TF_TESTS_FULLNESS     chunks that lie wholly inside a row get a faster path
//   TF_STRADDLES          a pack may cross the end of the last reduced axis
//   TF_SHORT_LINE         the length of that axis if a pack may span several runs of it, or else 0
//   TF_OUTBOXES           the outputs that go through shared memory; see outbox.cl
//   TF_OUTBOX_VECTORS, TF_SPAN_LOADS  the size of their outboxes; see schedule/outbox.hpp
//   TF_LEVELS             of the binary counter in worker.cl
//   TF_DEPTH_SPAN         TF_DEPTH, rounded up to a power of two
//   TF_LOAD_SPAN          TF_LOADS, rounded likewise
//   TF_POST_SPAN          the workers that share a group, rounded likewise
//   TF_ROWS_AHEAD         a block prefetches the row that comes so many after its own, unless 0
//   TF_FOLLOWS, TF_LEADS  the launch overlaps the one before it, or after it
//   TF_SUMS               the last outputs, which are summed down the columns; see column_sums.cl
//   TF_WHOLE_TURNS        with those, every block has rows for all its turns
//   TF_STAGING_*          see schedule/staging.hpp
//
// `Index` and `Stride` have 32 bits if that is enough, since one instruction then makes an address.

#define TF_THREADS (TF_LANES * TF_GROUPS_PER_BLOCK * TF_WORKERS)
#define TF_CHUNK_PACKS (TF_LANES * TF_LOADS)
#define TF_CHUNK_POSITIONS (TF_CHUNK_PACKS * TF_DEPTH)
#define TF_ONE_STEP_PIECE (TF_CHUNK_POSITIONS * TF_WORKERS)
#define TF_SLOTS \
  (TF_GROUPS_PER_BLOCK * (TF_LANES > 1 ? TF_WORKERS * TF_CLUSTER : (TF_WORKERS + 1) / 2))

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
  i64 first;       // The number of position 0 in row-major order of the reduced axes.
  i64 row_length;  // What the graph's `Length` is, which differs in a kernel that merges pieces.
  i64 steps;       // Chunks that a worker folds.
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
  bool has_rows;  // Threads past the last group repeat that group's work, and store nothing.
  Index first_pack;
  Index steps;
  TF_GLOBAL char* rows[TF_OPERANDS];  // Position 0 of the group's first row.
  TF_LOCAL u32* scratch;              // For emulated shuffles.
  TF_LOCAL uint4* staging;            // The block's copy of a staged input.
  int staging_offset;
  TF_LOCAL uint4* outboxes;  // The plane's.
  int plane_rows;            // How many rows the plane has, and which of them is the thread's.
  int row_in_plane;
} Thread;

// Returns `*number` modulo the divisor, and leaves the quotient there. Repeated calls split a
// number into coordinates, the fastest first.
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

// Whether `wanted` is the position `v` places after `first`. All but the comparison is done once
// for a pack, and even that in 32 bits.
TF_FN bool is_position(i64 wanted, Index first, int v) {
  return (wanted >= 0 && (Index)wanted == wanted ? (Index)wanted : -1) - first == v;
}

TF_FN Index row_positions(const Parameters* p) {
  return TF_FIXED_LENGTH > 0 ? TF_FIXED_LENGTH : (Index)p->length;
}

TF_FN Index whole_packs(const Thread* t) { return row_positions(t->p) / TF_DEPTH; }

// The address of a group's first row. Groups are numbered within a tile first, and then by tile.
// One that would lie past the end of an axis moves back, and repeats rows of its neighbour.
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
