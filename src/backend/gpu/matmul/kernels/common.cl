// What all kernels of a matrix product share: their arguments, and finding elements.

typedef struct Parameters Parameters;
typedef struct Strides Strides;

// Every kernel takes the same arguments, and ignores those that it has no use for.
#define TF_MATMUL_POINTERS                                                      \
  TF_POINTER_PARAMETER(a), TF_POINTER_PARAMETER(b), TF_POINTER_PARAMETER(bias), \
      TF_POINTER_PARAMETER(result), TF_POINTER_PARAMETER(partials), TF_POINTER_PARAMETER(nodes)

#define TF_MIN(a, b) ((a) < (b) ? (a) : (b))

// The offset of matrix number `matrix` in an operand.
TF_FN i64 batch_offset(const Parameters* p, const Strides* strides, u32 matrix) {
  i64 offset = 0;
  TF_NO_UNROLL for (int axis = (int)p->batch_rank - 1; axis >= 0; --axis) {
    offset += matrix % (u32)p->batch[axis] * strides->batch[axis];
    matrix /= (u32)p->batch[axis];
  }
  return offset;
}

TF_FN u64 load_element(const TF_GLOBAL char* from, int size, int alignment) {
  u32 words[2];
  load_run(words, from, size, alignment, true);
  return get_bits(words, 0, size);
}

TF_FN void store_element(TF_GLOBAL char* to, u64 bits, int size, int alignment) {
  const u32 words[2] = {(u32)bits, (u32)(bits >> 32)};
  store_run(to, words, 0, size, alignment);
}
