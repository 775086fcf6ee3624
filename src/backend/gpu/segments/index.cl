// Reads offsets or ids, whose type is TF_INDEX_TYPE.

TF_FN i64 index_at(const TF_GLOBAL char* index, i64 stride, i64 place) {
  u32 words[2];
  load_run(words, index + place * stride, TF_INDEX_SIZE, TF_INDEX_ALIGNMENT, true);
  const u64 bits = get_bits(words, 0, TF_INDEX_SIZE);
  return (i64)(TF_INDEX_TYPE)(TF_INDEX_IS_SWAPPED ? swap_bytes(bits, TF_INDEX_SIZE) : bits);
}

#define TF_LEAST(a, b) ((a) < (b) ? (a) : (b))
#define TF_GREATEST(a, b) ((a) > (b) ? (a) : (b))

// Every kernel waits for the one before it first, and so for all before that.
TF_FN void start_kernel(void) {
  tf_await_previous_kernel();
  tf_admit_next_kernel();
}
