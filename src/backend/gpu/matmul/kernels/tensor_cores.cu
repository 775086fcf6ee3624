// The 16-bit matrix product on Hopper's tensor cores, whose `wgmma` instruction is the group step.
//
// One producer thread has the copy engine fill a ring of TF_STAGES stages in shared memory, each
// with TF_TILE_K terms of both operands. Consumer warpgroups multiply the stages, 64 rows each.
//
//     producer:   await empty[s] -> copy into s -> (the bytes complete full[s])
//     consumers:  await full[s]  -> multiply s  -> arrive at empty[s]
//
// The producer runs ahead across chains and items, so the next tile loads while this one is stored.
// The blocks of a cluster have neighbouring tiles. Each copies a part of an operand that they share
// to all of them, so a stage is empty only when the whole cluster has read it.
//
// A tile of fewer than 64 rows streams the weights for a few rows. The tensor cores still read 64:
// the rest are whatever follows in shared memory, and their results are dropped.

constexpr int consumer_warps = TF_WORKERS / 32;
constexpr int cluster_blocks = TF_CLUSTER_M * TF_CLUSTER_N;
constexpr int stage_steps = TF_TILE_K / 16;

// Starts one group step for 64 x TF_TILE_N sums, or from +0 unless it `resumes`. The host spells
// out the instruction with its list of registers, from %3 on.
TF_FN void start_step(f32* sums, u64 a, u64 b, u32 resumes) {
  asm volatile("{ .reg .pred resumes; setp.ne.u32 resumes, %2, 0;" TF_WGMMA "}"
               : "+l"(a), "+l"(b), "+r"(resumes), TF_WGMMA_SUMS(sums));
}

// The compiler does not know that steps end late. It moves no use of the sums across this.
TF_FN void pin_sums(f32* sums) {
  TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// One operand's part of a stage: panels of lines, each line a swizzled piece of a line in memory.
// `Extent` is the tile's length across k, and `Sharers` blocks need the same part.
template <int Extent, bool IsKMajor, int LineBytes, int Sharers>
struct Operand {
  static constexpr int lines = IsKMajor ? Extent : TF_TILE_K;
  static constexpr int panel_bytes = lines * LineBytes;
  static constexpr int bytes = Extent * TF_TILE_K * 2;
  static constexpr int panels = bytes / panel_bytes;

  // Copies this block's share of the lines of every panel.
  static TF_FN void load(u32 to, const TensorMap* map, int across, int k, int matrix, u32 barrier,
                         int share, u16 ranks) {
    const int line = share * (lines / Sharers);
    TF_UNROLL for (int panel = 0; panel < panels; ++panel) {
      const u32 box = to + panel * panel_bytes + line * LineBytes;
      const int x = (IsKMajor ? k : across) + panel * (LineBytes / 2);
      const int y = (IsKMajor ? across : k) + line;
      if (Sharers == 1) {
        load_box(box, map, x, y, matrix, barrier);
      } else {
        multicast_box(box, map, x, y, matrix, barrier, ranks);
      }
    }
  }

  // For the first step of a stage, from `across` on, which is a multiple of 64.
  static TF_FN u64 descriptor(u32 address, int across) {
    address += IsKMajor ? across * LineBytes : across / 64 * panel_bytes;
    return matrix_descriptor<LineBytes>(address, IsKMajor || panels == 1 ? 0 : panel_bytes);
  }

  // What to add to that for a later step.
  static TF_FN u32 step_offset(u32 step) {
    return IsKMajor ? step / 4 * (panel_bytes / 16) + step % 4 * 2 : step * LineBytes;
  }
};

using A = Operand<TF_TILE_M, TF_A_IS_K_MAJOR, TF_A_LINE_BYTES, TF_CLUSTER_N>;
using B = Operand<TF_TILE_N, TF_B_IS_K_MAJOR, TF_B_LINE_BYTES, TF_CLUSTER_M>;

// Shared memory holds the stages, the boxes of results, perhaps a level of the tree, and barriers.
constexpr int stage_bytes = A::bytes + B::bytes;
constexpr int boxes_offset = TF_STAGES * stage_bytes;
constexpr int level_offset = boxes_offset + consumer_warps * TF_RESULT_BOXES * box_bytes;
constexpr int barriers_offset = level_offset + TF_SHARED_LEVELS * level_bytes;
static_assert(barriers_offset + 16 * TF_STAGES <= TF_SHARED_BYTES);
static_assert(boxes_offset - B::bytes + 64 * 128 <= TF_SHARED_BYTES, "64 rows can be read");

// A place in the ring.
struct Ring {
  u32 memory;
  u32 stage = 0;
  u32 lap = 0;  // Its parity.

  TF_FN u32 a() const { return memory + stage * stage_bytes; }
  TF_FN u32 b() const { return a() + A::bytes; }
  TF_FN u32 full() const { return memory + barriers_offset + 16 * stage; }
  TF_FN u32 empty() const { return full() + 8; }
  TF_FN void advance() {
    if (++stage == TF_STAGES) stage = 0, lap ^= 1;
  }
};

struct Arguments {
  TensorMap a, b, result;
  Parameters parameters;
};

TF_FN int rank_m() { return (u32)tf_block() % TF_CLUSTER_M; }
TF_FN int rank_n() { return (u32)tf_block() / TF_CLUSTER_M % TF_CLUSTER_N; }

// Calls `work` with each item of this block. Finding the first overlaps the previous kernel.
template <typename Work>
TF_FN void for_each_item(const Parameters* p, Work work) {
  for (u32 index = (u32)tf_block() / cluster_blocks; index < p->items;
       index += (u32)p->blocks / cluster_blocks) {
    Item item = find_item(p, index);
    item.row += rank_m() * TF_TILE_M;
    item.column += rank_n() * TF_TILE_N;
    tf_await_previous_kernel();
    tf_admit_next_kernel();
    work(item);
  }
}

TF_FN void produce(const Arguments& arguments, Ring ring) {
  const Parameters* p = &arguments.parameters;
  u16 same_rows = 0;
  TF_UNROLL for (int j = 0; j < TF_CLUSTER_N; ++j) same_rows |= 1 << (j * TF_CLUSTER_M + rank_m());
  const u16 same_columns = ((1 << TF_CLUSTER_M) - 1) << rank_n() * TF_CLUSTER_M;

  for_each_item(p, [&](const Item& item) {
    const int a_matrix = (int)batch_offset(p, &p->a, item.matrix);
    const int b_matrix = (int)batch_offset(p, &p->b, item.matrix);
    TF_NO_UNROLL for (int k = (int)item.begin; k < (int)item.end; k += TF_TILE_K, ring.advance()) {
      await_phase(ring.empty(), ring.lap ^ 1);
      arrive_and_expect(ring.full(), stage_bytes);
      B::load(ring.b(), &arguments.b, (int)item.column, k, b_matrix, ring.full(), rank_m(),
              same_columns);
      A::load(ring.a(), &arguments.a, (int)item.row, k, a_matrix, ring.full(), rank_n(), same_rows);
    }
  });
  // The block must not end while others may still arrive at its barriers.
  for (int i = 0; cluster_blocks > 1 && i < TF_STAGES; ++i, ring.advance()) {
    await_phase(ring.empty(), ring.lap ^ 1);
  }
}

// A warpgroup's way through the ring. A chain may start and end anywhere in a stage.
struct Consumer {
  Ring ring;
  u64 first_a, first_b;  // The descriptors of stage 0.
  int step = 0;          // The next one in this stage.
  u32 finished = 0;      // The empty barrier of a stage whose last step has been started, or 0.

  // Arrives at an empty barrier, unless it is 0, in every block of the cluster.
  static TF_FN void release(u32 empty) {
    const u32 lane = tf_thread() % 32;
    if (empty == 0 || lane >= cluster_blocks) return;
    cluster_blocks == 1 ? arrive(empty) : arrive_in_block(empty, lane);
  }

  // Returns the empty barrier of the stage that was left.
  TF_FN u32 leave_stage() {
    const u32 empty = ring.empty();
    ring.advance();
    step = 0;
    return empty;
  }

  // Each stage is started before the one before it is awaited, so the tensor cores stay busy.
  TF_FN void start_chain(f32* sums, int steps) {
    u32 resumes = 0;
    TF_NO_UNROLL do {
      const u64 a = first_a + ring.stage * (stage_bytes / 16),
                b = first_b + ring.stage * (stage_bytes / 16);
      await_phase(ring.full(), ring.lap);
      if (step == 0 && steps >= stage_steps) {
        begin_steps();
        TF_UNROLL for (int s = 0; s < stage_steps; ++s) {
          start_step(sums, a + A::step_offset(s), b + B::step_offset(s), s > 0 || resumes);
        }
        commit_steps();
        step = stage_steps, steps -= stage_steps, resumes = 1;
      } else {
        TF_NO_UNROLL do {
          begin_steps();
          start_step(sums, a + A::step_offset(step), b + B::step_offset(step), resumes);
          commit_steps();
          ++step, --steps, resumes = 1;
        }
        while (step < stage_steps && steps > 0);
      }
      if (finished != 0) await_steps<1>();
      release(finished);
      finished = step == stage_steps ? leave_stage() : 0;
    }
    while (steps > 0);
  }

  TF_FN void await_chains() {
    await_steps<0>();
    release(finished);
    finished = 0;
  }
};

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT)
matmul(TF_MATMUL_POINTERS, const TF_GRID_CONSTANT Arguments arguments) {
  extern __shared__ __align__(1024) char memory[];
  const Parameters* p = &arguments.parameters;
  const Ring ring{(u32)__cvta_generic_to_shared(memory)};
  // The shuffle tells the compiler that a warp agrees on this, as the tensor cores require.
  const int warp = __shfl_sync(~0U, tf_thread() / 32, 0);

  if (tf_thread() == TF_WORKERS) {
    prefetch_map(&arguments.a);
    prefetch_map(&arguments.b);
    if (p->is_result_aligned) prefetch_map(&arguments.result);
  }
  if (tf_thread() < TF_STAGES) {
    const Ring own{ring.memory, (u32)tf_thread()};
    init_barrier(own.full(), 1);
    init_barrier(own.empty(), consumer_warps * cluster_blocks);
    publish_barriers();
  }
  tf_barrier();
  if (cluster_blocks > 1) tf_cluster_arrive(), tf_cluster_wait();

  if (warp >= consumer_warps) {
    if constexpr (TF_CONSUMER_REGISTERS > 0) shrink_registers<TF_PRODUCER_REGISTERS>();
    if (tf_thread() == TF_WORKERS) produce(arguments, ring);
  } else {
    if constexpr (TF_CONSUMER_REGISTERS > 0) grow_registers<TF_CONSUMER_REGISTERS>();
    Consumer consumer{ring, A::descriptor(ring.a(), warp / 4 * 64), B::descriptor(ring.b(), 0)};
    ResultWriter writer{memory + boxes_offset + warp * TF_RESULT_BOXES * box_bytes};

    for_each_item(p, [&](const Item& item) {
      const int row = (int)item.row + 16 * warp;
      const bool has_rows = 16 * warp < TF_TILE_M && row < p->m;
      // No step reads these zeros. They show the compiler that the last item's values are dead.
      f32 sums[TF_SUMS] = {}, held[TF_HELD_LEVELS * TF_SUMS + 1] = {};
      u32 chain = 0;
      for (int left = (int)(item.end - item.begin); left > 0; left -= (int)p->chain_length) {
        // The first chain of a pair runs where it would come to rest, in the tree's lowest level.
        // The second then follows it with no pause.
        if (TF_HELD_LEVELS > 0) pin_sums(held);
        pin_sums(sums);
        if (TF_HELD_LEVELS > 0 && left > p->chain_length) {
          consumer.start_chain(held, (int)p->chain_length / 16);
          left -= (int)p->chain_length, ++chain;
        }
        consumer.start_chain(sums, (TF_MIN(left, (int)p->chain_length) + 15) / 16);
        consumer.await_chains();
        if (TF_HELD_LEVELS > 0) pin_sums(held);
        pin_sums(sums);
        if (!has_rows) continue;
        join_chain(p, sums, held, memory + level_offset, nodes, chain++, left <= p->chain_length);
      }
      if (consumer.step > 0) consumer.release(consumer.leave_stage());

      if (has_rows && p->splits == 1) {
        writer.write(p, &arguments.result, result, bias, item.matrix, row, (int)item.column, sums);
      } else if (has_rows) {
        write_partials(p, partials + item.split * p->split_bytes, item.matrix, row,
                       (int)item.column, sums);
      }
    });
    await_stores<0>();
  }
}
