// What both kernels of exact sums know of the rows: where each lies, and how its sum is stored.

// Operands are the input, the mask, the factor and the output, whether or not there is one of each.
enum { TF_X, TF_MASK, TF_FACTOR, TF_OUT, TF_OPERANDS };
enum { TF_STATE_WORDS = TF_STATE_DIGITS + TF_EXACT_DIGITS };

typedef struct {
  struct ExactTarget target;
  i64 count;
  i64 lengths[TF_KEPT_RANK];
  i64 strides[TF_OPERANDS][TF_KEPT_RANK];
} Rows;

TF_FN void find_row(const Rows* rows, i64 row, i64* offsets) {
  TF_UNROLL for (int k = 0; k < TF_OPERANDS; ++k) offsets[k] = 0;
  TF_UNROLL for (int axis = TF_KEPT_RANK - 1; axis >= 0; --axis) {
    const i64 outer = axis == 0 ? 0 : row / rows->lengths[axis];
    const i64 index = row - outer * rows->lengths[axis];
    TF_UNROLL for (int k = 0; k < TF_OPERANDS; ++k) offsets[k] += index * rows->strides[k][axis];
    row = outer;
  }
}

TF_FN void find_used_digits(ExactDigits* sum) {
  if (!TF_EXACT_TRACKS) return;
  sum->first = TF_EXACT_DIGITS;
  sum->end = 0;
  _Pragma("unroll 17") for (int i = 0; i < TF_EXACT_DIGITS; ++i) {
    if (TF_DIGIT(sum, i) != 0) tf_exact_use(sum, i, i + 1);
  }
}

// Leaves `sum` empty.
TF_FN void store_sum(ExactDigits* sum, TF_GLOBAL char* to, struct ExactTarget target) {
  const u32 flags = tf_exact_settle(sum);
  TF_GLOBAL u32* words = (TF_GLOBAL u32*)to;
  if (target.kind == TF_TO_STATE) {
    words[0] = (u32)sum->count;
    words[1] = (u32)(sum->count >> 32);
    words[TF_STATE_FLAGS] = flags;
    for (int i = 0; i < TF_EXACT_DIGITS; ++i) words[TF_STATE_DIGITS + i] = (u32)TF_DIGIT(sum, i);
  } else {
    const u64 bits = tf_exact_result(sum, flags, target);
    if ((((size_t)to | target.size) & 3) == 0) {
      words[0] = (u32)bits;
      if (target.size == 8) words[1] = (u32)(bits >> 32);
    } else {
      for (int i = 0; i < target.size; ++i) to[i] = (char)(bits >> (8 * i));
    }
  }
  tf_exact_clear(sum);
}
