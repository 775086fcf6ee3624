// How the Hopper kernels are fed. A block stays on its compute unit, and takes items in turn.
//
// One producer warp cuts each item into *jobs*, and has the copy engine bring their operands: a
// *tile* that stays for the whole job, and rows that stream past it through *slots*. Each consumer
// warpgroup owns 64 rows of the tile. Jobs, tiles and slots each go through a ring:
//
//     producer:   await_empty -> fill, or start copies -> (the copies' bytes complete it)
//     consumers:  await_full  -> use                   -> release
//
// The producer runs ahead, so the next job's operands load while this one's results are stored.
// A matrix in shared memory is a row of *panels*, each with 64 columns of all its rows.

constexpr int warpgroups = TF_ROWS / 64;
constexpr int consumer_warps = 4 * warpgroups;
constexpr int line_bytes = 128;  // A row of a panel.
constexpr int panels = TF_COLUMNS / 64;
constexpr int tile_bytes = TF_ROWS * TF_COLUMNS * 2;
constexpr int slot_bytes = TF_STREAMED_ROWS * TF_COLUMNS * 2;

struct Arguments {
  TensorMap maps[Result + 1];
  MapSteps steps[Result + 1];
  Parameters parameters;
};

struct Job {
  Tile tile;
  int steps;  // Each takes TF_STREAMED_ROWS rows. It is -1 when no job is left.

  // The rest is for a tile of queries.
  int begin;                 // The first key.
  int segment;               // Its number, if the job is one segment.
  int least_end;             // Of the job's queries.
  int reads_mask;            // Whether any of their spans is not plain.
  int own_keys[warpgroups];  // That each warpgroup needs, or -1 if it has no query.
  int ends[TF_ROWS];         // Of each query's span.
};

// What the gradients of keys need to know of one step's queries.
struct alignas(8) QueryNotes {
  f32 log_sums[TF_STREAMED_ROWS], deltas[TF_STREAMED_ROWS];
  int firsts[TF_STREAMED_ROWS], ends[TF_STREAMED_ROWS];
  int head, query;
  int sees_all;        // Whether each span covers the tile.
  int all_have_begun;  // Whether none starts after the tile's first key.
  int reads_mask;
};

// ---- Shared memory ----

// Forward, a tile is the queries, and a warp's scratch holds its totals. Backward, a tile is two
// matrices, and the scratch only passes results on.
constexpr int tile_matrices = TF_IS_FORWARD ? 1 : 2;
constexpr int scratch_bytes = 16 * TF_COLUMNS * (TF_IS_FORWARD ? 4 : 2);

constexpr int job_depth = 2;
constexpr int tile_depth = TF_COLUMNS == 64 ? 2 : 1;
constexpr int step_bytes = 2 * slot_bytes + (TF_HOLDS_QUERIES ? 0 : sizeof(QueryNotes));
constexpr int fixed_bytes = tile_depth * tile_matrices * tile_bytes +
                            consumer_warps * scratch_bytes + job_depth * sizeof(Job) + 512;
constexpr int free_bytes = TF_MIN(TF_SHARED_BYTES - fixed_bytes, 4 * step_bytes);
constexpr int slot_depth = TF_HOLDS_QUERIES ? free_bytes / slot_bytes : free_bytes / step_bytes * 2;
constexpr int ring_places = job_depth + tile_depth + slot_depth;

struct Shared {
  char tiles[tile_depth][tile_matrices][tile_bytes];
  char slots[slot_depth][slot_bytes];
  uint4 scratch[consumer_warps][scratch_bytes / 16];
  u64 barriers[ring_places][2];
  Job jobs[job_depth];
#if !TF_HOLDS_QUERIES
  QueryNotes notes[slot_depth / 2];
#endif
};
static_assert(sizeof(Shared) <= TF_SHARED_BYTES && slot_depth >= 2);

extern __shared__ __align__(1024) char shared_memory[];
TF_FN Shared& shared() { return *(Shared*)shared_memory; }
TF_FN u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

TF_FN int lane() { return tf_thread() & 31; }

// Tells the compiler that a warp agrees on a value, as the tensor cores require of their operands.
TF_FN int uniform(int value) { return __shfl_sync(~0U, value, 0); }

TF_FN int steps_for(u32 rows) { return (rows + TF_STREAMED_ROWS - 1) / TF_STREAMED_ROWS; }

// ---- Rings ----

// One use of a place in a ring. The places' barriers start at number `First`.
template <int Depth, int First>
struct Ticket {
  u32 number = 0;

  TF_FN Ticket take() { return {number++}; }
  TF_FN u32 place() const { return number % Depth; }
  TF_FN u32 full() const { return shared_address(shared().barriers[First + place()]); }
  TF_FN void await_full() const { await_phase(full(), number / Depth & 1); }
  TF_FN void await_empty() const { await_phase(full() + 8, ~(number / Depth) & 1); }
  TF_FN void release() const { arrive_for_warp(full() + 8); }
  TF_FN void pass_on() const { await_full(), __syncwarp(), release(); }
};

using JobTicket = Ticket<job_depth, 0>;
using TileTicket = Ticket<tile_depth, job_depth>;
using SlotTicket = Ticket<slot_depth, job_depth + tile_depth>;

// A warp's next ticket in each ring. All warps take all tickets.
struct Rings {
  JobTicket jobs;
  TileTicket tiles;
  SlotTicket slots;
};

TF_FN u32 address_of(TileTicket tile, int matrix) {
  return shared_address(shared().tiles[tile.place()][matrix]);
}
TF_FN u32 address_of(SlotTicket slot) { return shared_address(shared().slots[slot.place()]); }

// ---- The producer ----

// Copies `count` rows from `start` on, and zeros for the rest of a box.
//
// A tensor map's second axis is a window of one box, which its third axis slides over the tensor.
// The window is placed so that it ends with the last row wanted, and the box reaches past it. So a
// cache's unused rows are never read, although only the device may know where they start.
TF_FN void load_rows(u32 to, int panel_rows, const Arguments& arguments, int role, Row start,
                     int count, u32 barrier) {
  const MapSteps& steps = arguments.steps[role];
  const int window =
      start.batch * steps.batch + start.head * steps.head + (start.index + count) * steps.row;
  TF_UNROLL for (int panel = 0; panel < panels; ++panel) {
    load_box(to + panel * panel_rows * line_bytes, &arguments.maps[role], 64 * panel,
             steps.box_rows - count, window, barrier);
  }
}

// Fills a slot that is known to be empty, with the rows from `start` to `end` that it has room for.
TF_FN void fill_slot(SlotTicket slot, const Arguments& arguments, int role, Row start, int end) {
  if (lane() != 0) return;
  arrive_and_expect(slot.full(), slot_bytes);
  load_rows(address_of(slot), TF_STREAMED_ROWS, arguments, role, start,
            TF_MIN(end - start.index, TF_STREAMED_ROWS), slot.full());
}

TF_FN void stream_rows(Rings& rings, const Arguments& arguments, int role, Row start, int end) {
  const SlotTicket slot = rings.slots.take();
  slot.await_empty();
  fill_slot(slot, arguments, role, start, end);
}

// The warp writes a job with `describe`, and hands it to the consumers.
template <typename Describe>
TF_FN void post_job(Rings& rings, Describe describe) {
  const JobTicket ticket = rings.jobs.take();
  ticket.await_empty();
  describe(shared().jobs[ticket.place()]);
  __syncwarp();
  arrive_for_warp(ticket.full());
}

// Items differ in work, so if there is a counter, each goes to the first block that is free.
TF_FN u32 next_item(const Call& call, u32 item) {
  if (!call.p->has_signals) return item + call.p->blocks;
  if (lane() == 0) item = atomicAdd(&signals_of(&call)->items_taken[!TF_HOLDS_QUERIES], 1);
  return uniform(item) + call.p->blocks;
}

// ---- The kernel ----

// The producer calls `produce(rings, tile)` for each item, and the consumers then call
// `consume(rings, job, warp)` for each job.
template <typename Produce, typename Consume>
TF_FN void run_pipeline(const Arguments& arguments, const Call& call, Produce produce,
                        Consume consume) {
  const int warp = uniform(tf_thread() / 32);
  if (tf_thread() < ring_places) {
    const u32 full = shared_address(shared().barriers[tf_thread()]);
    init_barrier(full, 1);
    init_barrier(full + 8, consumer_warps);
    publish_barriers();
  }
  if (warp == 1 && lane() <= Result && arguments.steps[lane()].box_rows > 0) {
    prefetch_map(&arguments.maps[lane()]);
  }
  tf_barrier();

  Rings rings;
  if (warp >= consumer_warps) {
    if constexpr (warpgroups > 1) shrink_registers<40>();
    if (warp > consumer_warps) return;
    for (u32 item = tf_block(); item < call.p->items; item = next_item(call, item)) {
      const Tile tile = find_tile(call.p, item, TF_HOLDS_QUERIES);
      tf_await_previous_kernel();  // The consumers touch no memory before their first job.
      tf_admit_next_kernel();
      produce(rings, tile);
    }
    post_job(rings, [](Job& job) { job.steps = -1; });
  } else {
    if constexpr (warpgroups > 1) grow_registers<232>();
    while (true) {
      const JobTicket ticket = rings.jobs.take();
      ticket.await_full();
      const Job& job = shared().jobs[ticket.place()];
      if (uniform(job.steps) < 0) break;
      consume(rings, job, warp);
      __syncwarp();
      ticket.release();
    }
  }
}
