// The dialect layer for CUDA. dialect_opencl.cl defines the same names, up to the last section.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef bool pred;

#define TF_FN __device__ __forceinline__
#define TF_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
// Also asks for few enough registers that `blocks` blocks fit on one compute unit.
#define TF_KERNEL_SHARING(threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks)
#define TF_POINTER_PARAMETER(name) char* name
#define TF_POINTER(name) (name)
#define TF_GRID_CONSTANT __grid_constant__  // A parameter whose address is taken is not copied.
#define TF_GLOBAL
#define TF_LOCAL              // Qualifies a pointer to shared memory.
#define TF_SHARED __shared__  // Declares shared memory, in a kernel's outermost scope.
#define TF_UNROLL _Pragma("unroll")
#define TF_NO_UNROLL _Pragma("unroll 1")

TF_FN int tf_thread() { return threadIdx.x; }
TF_FN int tf_block() { return blockIdx.x; }
TF_FN void tf_barrier() { __syncthreads(); }
TF_FN void tf_plane_barrier() { __syncwarp(); }
TF_FN u32 tf_shared_add(u32* counter, u32 amount) { return atomicAdd(counter, amount); }

// `scratch` is one word per thread where planes are emulated, and otherwise unused.
TF_FN u32 tf_shuffle_xor(u32 x, int mask, u32* scratch) { return __shfl_xor_sync(~0U, x, mask); }

// Whether a condition holds in every lane of the plane. A dialect may always answer no.
TF_FN bool tf_in_all_lanes(bool condition) { return __all_sync(~0U, condition); }

// Whether a condition holds anywhere in the block, or in the plane. OpenCL has neither.
TF_FN bool tf_in_any_thread(bool condition) { return __syncthreads_or(condition); }
TF_FN bool tf_in_any_lane(bool condition) { return __any_sync(~0U, condition); }

TF_FN u32 tf_mul_hi(u32 a, u32 b) { return __umulhi(a, b); }
TF_FN int tf_leading_zeros(u32 x) { return __clz(x); }
// These shift by `bits` modulo 32.
TF_FN u32 tf_funnel_left(u32 low, u32 high, u32 bits) { return __funnelshift_l(low, high, bits); }
TF_FN u32 tf_funnel_right(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }

TF_FN f32 tf_fma_f32(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
TF_FN f64 tf_fma_f64(f64 a, f64 b, f64 c) { return __fma_rn(a, b, c); }
TF_FN f32 tf_sqrt_f32(f32 a) { return __fsqrt_rn(a); }
TF_FN f64 tf_sqrt_f64(f64 a) { return __dsqrt_rn(a); }
TF_FN f32 tf_abs_f32(f32 a) { return fabsf(a); }
TF_FN f64 tf_abs_f64(f64 a) { return fabs(a); }
TF_FN u32 tf_bits_f32(f32 a) { return __float_as_uint(a); }
TF_FN u64 tf_bits_f64(f64 a) { return __double_as_longlong(a); }
TF_FN f32 tf_from_bits_f32(u32 bits) { return __uint_as_float(bits); }
TF_FN f64 tf_from_bits_f64(u64 bits) { return __longlong_as_double(bits); }

// Starts a copy of 16 bytes. It is done once its thread has called `tf_finish_copies`.
TF_FN void tf_copy_to_shared(uint4* to, const uint4* from) {
#if __CUDA_ARCH__ >= 800
  const u32 address = (u32)__cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *to = *from;
#endif
}

TF_FN void tf_finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// A kernel that is launched to overlap the previous one waits for it before it touches memory.
#if __CUDA_ARCH__ >= 900
TF_FN void tf_await_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TF_FN void tf_admit_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
TF_FN void tf_await_previous_kernel() {}
TF_FN void tf_admit_next_kernel() {}
#endif

// Hides a value's history, so that the compiler keeps the value rather than all it derived from it.
TF_FN u32 tf_opaque(u32 x) {
  asm volatile("" : "+r"(x));
  return x;
}

// A pointer to global memory as a number, and back.
TF_FN i64 tf_address_of(const char* pointer) { return __cvta_generic_to_global(pointer); }
TF_FN char* tf_pointer_to(i64 address) { return (char*)__cvta_global_to_generic(address); }

// Hides an address's history, or the compiler would add it up anew for every load.
TF_FN char* tf_opaque_pointer(const char* pointer) {
  i64 address = tf_address_of(pointer);
  asm("" : "+l"(address));
  return tf_pointer_to(address);
}

// Left to itself, the compiler multiplies in 64 bits, or keeps many products in registers.
TF_FN char* tf_advance(char* pointer, i32 count, i32 stride) {
  i64 address = tf_address_of(pointer);
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(stride));
  return tf_pointer_to(address);
}

// The same for a count that is often a constant, for which `tf_advance` takes three instructions
// and this takes one. Used for every address, it makes some kernels for dense rows slower.
TF_FN char* tf_step(char* pointer, i32 count, i32 stride) {
  i64 address = tf_address_of(pointer);
  asm("{ .reg .b32 low, high; mov.b64 {low, high}, %0;"
      "  mad.lo.cc.s32 low, %1, %2, low; madc.hi.s32 high, %1, %2, high;"
      "  mov.b64 %0, {low, high}; }"
      : "+l"(address)
      : "r"(count), "r"(stride));
  return tf_pointer_to(address);
}

// Called by a whole plane, keeps the compiler from waiting for one load before it issues the next.
TF_FN void tf_end_loads() { __syncwarp(); }

// Starts to bring a line into the second-level cache.
TF_FN void tf_prefetch(const char* byte) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(tf_address_of(byte)));
}

// ---- Instructions that stand in for portable numerics ----

#if __CUDA_ARCH__ >= 800
#define TF_NATIVE_MIN_MAX
TF_FN f32 tf_min_f32(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TF_FN f32 tf_max_f32(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// The extremum of 16-bit floats, compared two at a time where they lie.
#define TF_PACKED_EXTREMUM(name, T)                            \
  TF_FN u32 tf_##name##_pairs_##T(u32 a, u32 b) {              \
    asm(#name ".NaN." #T "x2 %0, %0, %1;" : "+r"(a) : "r"(b)); \
    return a;                                                  \
  }
TF_PACKED_EXTREMUM(min, f16)
TF_PACKED_EXTREMUM(max, f16)
TF_PACKED_EXTREMUM(min, bf16)
TF_PACKED_EXTREMUM(max, bf16)

// The narrowing instructions give the NaN 0x7fff, which is above every other signed 16-bit result.
#define TF_NATIVE_HALVES
TF_FN f32 tf_cast_f16_f32(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}
TF_FN f16 tf_cast_f32_f16(f32 x) {
  i32 high;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(high) : "f"(x), "f"(0.0F));
  return (f16)((u32)min(high, 0x7e000000) >> 16);
}
TF_FN bf16 tf_cast_f32_bf16(f32 x) {
  i32 high;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(high) : "f"(x), "f"(0.0F));
  return (bf16)((u32)min(high, 0x7fc00000) >> 16);
}
#define TF_CAST_PAIR(T, nans)                                                  \
  TF_FN u32 tf_cast_pair_##T(f32 low, f32 high) {                              \
    u32 pair;                                                                  \
    asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)); \
    return __vmins2(pair, nans);                                               \
  }
TF_CAST_PAIR(f16, 0x7e007e00)
TF_CAST_PAIR(bf16, 0x7fc07fc0)
#endif

// ---- Clusters. Blocks write to each other's shared memory, and a mailbox counts what arrives ----

#if __CUDA_ARCH__ >= 900
TF_FN u32 tf_address_in_block(const void* own, int rank) {
  u32 address = (u32)__cvta_generic_to_shared(own);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

TF_FN void tf_open_mailbox(u64* mailbox, int bytes) {
  const u32 address = (u32)__cvta_generic_to_shared(mailbox);
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
               : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Every thread calls both, in this order, between opening mailboxes and sending to them.
TF_FN void tf_cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TF_FN void tf_cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Writes 4 or 8 bytes to block `rank`, where `pointer` lies in this block's own shared memory.
TF_FN void tf_send(void* pointer, u64 bits, int bytes, u64* mailbox, int rank) {
  const u32 to = tf_address_in_block(pointer, rank);
  const u32 counter = tf_address_in_block(mailbox, rank);
  if (bytes == 4) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to),
        "r"((u32)bits), "r"(counter)
        : "memory");
  } else {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(to),
        "l"(bits), "r"(counter)
        : "memory");
  }
}

TF_FN void tf_await_mail(u64* mailbox) {
  const u32 address = (u32)__cvta_generic_to_shared(mailbox);
  u32 arrived = 0;
  while (!arrived) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
        : "=r"(arrived)
        : "r"(address)
        : "memory");
  }
  __syncwarp();
}
#endif
