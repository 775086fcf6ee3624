// The dialect layer for OpenCL C 1.2. dialect_cuda.cl says what each name means.

#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;
typedef bool pred;

#define TF_FN static inline __attribute__((always_inline))
#define TF_KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define TF_KERNEL_SHARING(threads, blocks) TF_KERNEL(threads)
#define TF_POINTER_PARAMETER(name) __global char *name, i64 name##_offset
#define TF_POINTER(name) (name + name##_offset)
#define TF_GRID_CONSTANT
#define TF_GLOBAL __global
#define TF_LOCAL __local
#define TF_SHARED __local
// Plain `unroll` makes Clang unroll a helper's loop in part, before inlining has fixed its count.
#define TF_UNROLL _Pragma("clang loop unroll(full)")
#define TF_NO_UNROLL _Pragma("unroll 1")

TF_FN int tf_thread(void) { return (int)get_local_id(0); }
TF_FN int tf_block(void) { return (int)get_group_id(0); }
TF_FN void tf_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }
TF_FN u32 tf_shared_add(__local u32* counter, u32 amount) { return atomic_add(counter, amount); }

#if TF_EMULATES_PLANES
TF_FN u32 tf_shuffle_xor(u32 x, int mask, __local u32* scratch) {
  scratch[tf_thread()] = x;
  tf_barrier();
  x = scratch[tf_thread() ^ mask];
  tf_barrier();
  return x;
}
#elif TF_HAS_PLANES && defined(cl_khr_subgroup_shuffle)
#define tf_shuffle_xor(x, mask, scratch) sub_group_shuffle_xor((u32)(x), (u32)(mask))
#elif TF_HAS_PLANES
#define tf_shuffle_xor(x, mask, scratch) intel_sub_group_shuffle_xor((u32)(x), (u32)(mask))
#endif

#if TF_EMULATES_PLANES
#define tf_plane_barrier tf_barrier
#else
#define tf_plane_barrier() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
#endif

TF_FN bool tf_in_all_lanes(bool condition) { return false; }

TF_FN u32 tf_mul_hi(u32 a, u32 b) { return mul_hi(a, b); }
TF_FN int tf_leading_zeros(u32 x) { return (int)clz(x); }
#define tf_step tf_advance
TF_FN __global char* tf_advance(__global char* pointer, i32 count, i32 stride) {
  return pointer + (i64)count * stride;
}
TF_FN u32 tf_funnel_left(u32 low, u32 high, u32 bits) {
  return (u32)(((u64)high << 32 | low) << (bits & 31) >> 32);
}
TF_FN u32 tf_funnel_right(u32 low, u32 high, u32 bits) {
  return (u32)(((u64)high << 32 | low) >> (bits & 31));
}

TF_FN f32 tf_fma_f32(f32 a, f32 b, f32 c) { return fma(a, b, c); }
TF_FN f32 tf_sqrt_f32(f32 a) { return sqrt(a); }
TF_FN f32 tf_abs_f32(f32 a) { return fabs(a); }
TF_FN u32 tf_bits_f32(f32 a) { return as_uint(a); }
TF_FN f32 tf_from_bits_f32(u32 bits) { return as_float(bits); }

#if TF_HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
TF_FN f64 tf_fma_f64(f64 a, f64 b, f64 c) { return fma(a, b, c); }
TF_FN f64 tf_sqrt_f64(f64 a) { return sqrt(a); }
TF_FN f64 tf_abs_f64(f64 a) { return fabs(a); }
TF_FN u64 tf_bits_f64(f64 a) { return as_ulong(a); }
TF_FN f64 tf_from_bits_f64(u64 bits) { return as_double(bits); }
#endif

TF_FN void tf_copy_to_shared(__local uint4* to, const __global uint4* from) { *to = *from; }
TF_FN void tf_finish_copies(void) {}
TF_FN void tf_await_previous_kernel(void) {}
TF_FN void tf_admit_next_kernel(void) {}
TF_FN void tf_end_loads(void) {}
TF_FN void tf_prefetch(const __global char* byte) {}
TF_FN u32 tf_opaque(u32 x) { return x; }
TF_FN __global char* tf_opaque_pointer(__global char* pointer) { return pointer; }
