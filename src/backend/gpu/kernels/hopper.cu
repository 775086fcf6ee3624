// Hopper's asynchronous instructions, as functions. Shared memory is named by 32-bit addresses.

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// ---- Barriers in shared memory. One completes a phase when all its arrivals and bytes are in ----

TF_FN void init_barrier(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Makes new barriers visible to the copy engine and to the cluster, once the threads have met.
TF_FN void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

TF_FN void arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// A whole warp calls this, and arrives once. It has no branch, after which the compiler would doubt
// that the warp agrees on its loop counters.
TF_FN void arrive_for_warp(u32 barrier) {
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, ~0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
          barrier)
      : "memory");
}

// Arrives at the same barrier of another block in the cluster.
TF_FN void arrive_in_block(u32 barrier, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(barrier) : "r"(rank));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TF_FN void arrive_and_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Waits for the end of the phase with this parity. On a new barrier, parity 1 has ended.
TF_FN void await_phase(u32 barrier, u32 parity) {
  u32 has_ended;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        "  selp.u32 %0, 1, 0, p; }"
        : "=r"(has_ended)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (!has_ended);
}

// ---- Bulk tensor copies. A box starts at element x of line y in matrix z ----

TF_FN void prefetch_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// What lies outside the tensor arrives as zeros, and counts towards the barrier's bytes.
TF_FN void load_box(u32 to, const TensorMap* map, int x, int y, int z, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier)
      : "memory");
}

// The same, to that place and barrier in each block of the cluster whose bit is set in `ranks`.
TF_FN void multicast_box(u32 to, const TensorMap* map, int x, int y, int z, u32 barrier,
                         u16 ranks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "h"(ranks)
      : "memory");
}

// Each thread that wrote a box calls this before the box is stored.
TF_FN void publish_box() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// What lies outside the tensor is dropped.
TF_FN void store_box(const TensorMap* map, int x, int y, int z, u32 from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group;" ::"l"(map),
      "r"(x), "r"(y), "r"(z), "r"(from)
      : "memory");
}

// Waits until all but this thread's latest stores have read their boxes.
template <int Latest>
TF_FN void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Latest) : "memory");
}

// Boxes are swizzled in shared memory: the 16-byte pieces of each line of 32, 64 or 128 bytes are
// permuted, so that a column of pieces covers all banks. This is where byte `offset` lies.
template <int LineBytes>
TF_FN u32 swizzled(u32 offset) {
  return offset ^ (offset >> 3 & (LineBytes - 16));
}

// ---- Tensor cores. All four warps of a warpgroup call these together ----

// Describes swizzled lines. Groups of eight lines are adjacent. If the lines run across k, the next
// piece of each is `panel_bytes` further on. Adding n to the result moves it by 16 n bytes.
template <int LineBytes>
TF_FN u64 matrix_descriptor(u32 address, u32 panel_bytes) {
  constexpr u64 swizzle = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return swizzle << 62 | (u64)(8 * LineBytes / 16) << 32 | panel_bytes / 16 << 16 |
         (address & 0x3ffff) / 16;
}

TF_FN void begin_steps() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TF_FN void commit_steps() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest commits.
template <int Latest>
TF_FN void await_steps() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Latest) : "memory");
}

// ---- Registers move between the warpgroups of a block ----

template <int Count>
TF_FN void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
TF_FN void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}
