// The kernel's parameters, and where a thread stands in the work. schedule.hpp defines the terms,
// and its knobs arrive as macros of the same names. source.cpp also defines these:
//
//   TF_BACKWARDS  positions count down through the main operand's memory
//   TF_HAS_TAIL   a row ends within a pack
//   TF_NARROWS_TO_...  `result` gives a float32, and leaves its cast to the store
//   TF_SLOT_BITS  the base-2 logarithm of TF_SLOTS
//   TF_RANK       the number of kept axes
//   TF_WAITS, TF_PUBLISHES_TILES, TF_PUBLISHES_DIGITS   which `Job` the launch has

#define TF_SLOTS (TF_LANES * TF_WORKERS)
#define TF_THREADS (TF_SLOTS * TF_GROUPS)
#define TF_SLOT_STRIDE (TF_COLUMNS ? TF_GROUPS : 1)  // In threads.
#define TF_PACK (TF_WIDTH * TF_DEPTH)
#define TF_PACKS (TF_BATCH * TF_STEPS)  // Of a thread.
#define TF_STEP_POSITIONS (TF_LANES * TF_DEPTH)
#define TF_WORKER_POSITIONS (TF_STEPS * TF_STEP_POSITIONS)

// scan.cpp writes these fields in this order.
typedef struct {
  i64 length;
  i64 groups;
  i64 sets;
  i64 last_tile;
  i64 entries;        // That each set publishes.
  i64 first_entry;    // With TF_PUBLISHES_DIGITS: the first that it reads,
  i64 next_entry;     // and the first that it writes.
  i64 kept[TF_RANK];  // The last one counts groups.
  struct {
    i64 position;
    i64 kept[TF_RANK];
  } strides[TF_INPUTS + 1];
} Parameters;

// How an operand lies in memory.
typedef struct {
  int operand;
  int size;
  int alignment;  // Of an element, up to its size.
  bool swapped;
  bool has_vectors;  // Each whole pack is one aligned vector.
  i64 position_step;
} Access;

typedef struct {
  const Parameters* p;
  u32 set;
  u32 tile;
  int group;  // In the block.
  int slot;   // Among the threads that share the group.
  i64 first;  // The position of its first pack.
  int left;   // The row's positions from there, as far as the thread can reach.
  TF_GLOBAL char* workspace;
  TF_LOCAL u32* scratch;  // For emulated shuffles.
} Thread;

// Sets vary fastest, so that a tile's predecessor starts as long before it as it can.
TF_FN void locate(Thread* t, const Parameters* p, u32 block) {
  const u32 thread = tf_thread();
  t->p = p;
  t->set = TF_DIGITS > 0 ? block % (u32)p->sets : block;
  t->tile = TF_DIGITS > 0 ? block / (u32)p->sets : 0;
  t->group = TF_COLUMNS ? thread % TF_GROUPS : thread / TF_SLOTS;
  t->slot = thread / TF_SLOT_STRIDE % TF_SLOTS;
  const i64 worker = (i64)t->tile * TF_WORKERS + (u32)t->slot / TF_LANES;
  t->first = worker * TF_WORKER_POSITIONS + (u32)t->slot % TF_LANES * TF_DEPTH;
  const i64 left = p->length - t->first;
  t->left = left < TF_WORKER_POSITIONS ? (int)left : TF_WORKER_POSITIONS;
}
