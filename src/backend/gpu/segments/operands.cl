// What the kernels that fold segments share: their parameters, and the loads and stores of their
// operands. shape.hpp defines the terms, and source.cpp these macros:
//
//   TF_ALONG, TF_WIDTH, TF_DEPTH, TF_PIECE   as in `Shape`
//   TF_HAS_ORDER     offsets count along a list of places on the axis, which the sort made
//   TF_HAS_TABLE     the index is a `TensorTable`
//   TF_CHECKS        the offsets are the caller's, and so may be invalid
//
// A segment with invalid offsets counts as empty, so that no address is made of them.

// launches.cpp writes these fields in this order.
typedef struct {
  i64 length;  // Of the divided axis.
  i64 segments;
  i64 index_stride;
  i64 groups;         // Of TF_WIDTH columns.
  i64 targets;        // Of the search before this kernel.
  i64 counts_offset;  // In the workspace, like the next two.
  i64 states_offset;
  i64 order_offset;
  i64 knobs[3];       // Each kernel says what they mean to it.
  i64 kept[TF_RANK];  // The last counts groups.
  struct {
    i64 along;
    i64 kept[TF_RANK];
  } strides[TF_OPERANDS];
} Parameters;

// Says whose state lies in one place of the workspace. An unused one has a length of 0.
typedef struct {
  i64 segment;
  i64 length;
  i64 piece;
} Entry;

typedef struct {
  const Parameters* p;
  TF_GLOBAL char* operands[TF_OPERANDS];  // At the group's first column.
  const TF_GLOBAL char* index;
  TF_GLOBAL char* workspace;
  i64 group;
} Job;

typedef struct {
  Index number;
  Index start;
  Index length;
} Segment;

// All fields are constants.
typedef struct {
  int number;
  int size;
  int alignment;  // Of each load or store.
  bool is_swapped;
  bool is_dense;  // In the direction in which a pack is read.
  int pitch;      // The bytes from one position of a pack to the next.
  u64 if_empty;   // The bits of an output.
  u64 if_invalid;
} Operand;

TF_FN void move_to_group(Job* job, i64 group) {
  job->group = group;
  TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {
    const i64 coordinate = axis > 0 ? group % job->p->kept[axis] : group;
    if (axis > 0) group /= job->p->kept[axis];
    TF_UNROLL for (int i = 0; i < TF_OPERANDS; ++i) {
      job->operands[i] +=
          coordinate * (axis == TF_RANK - 1 ? TF_WIDTH : 1) * job->p->strides[i].kept[axis];
    }
  }
}

TF_FN i64 table_at(const Job* job, int line, i64 segment) {
  return ((const TF_GLOBAL i64*)job->index)[line * (job->p->segments + 1) + segment];
}

// A segment's two offsets, as the index has them.
typedef struct {
  u64 start;
  u64 end;
} Bounds;

TF_FN Bounds bounds_of(const Job* job, Index number, bool is_wanted) {
  const i64 stride = TF_INDEX_IS_DENSE ? TF_INDEX_SIZE : job->p->index_stride;
  const TF_GLOBAL char* from = job->index + number * stride;
  Bounds bounds = {0, 0};
  if (is_wanted) bounds.start = index_at(from, stride, 0), bounds.end = index_at(from, stride, 1);
  return bounds;
}

TF_FN bool are_invalid(const Job* job, Bounds bounds) {
  return TF_CHECKS && (bounds.start > bounds.end || bounds.end > (u64)job->p->length);
}

TF_FN Segment segment_within(const Job* job, Index number, Bounds bounds) {
  const bool is_valid = !are_invalid(job, bounds);
  const Segment segment = {number, is_valid ? (Index)bounds.start : 0,
                           is_valid ? (Index)bounds.end - (Index)bounds.start : 0};
  return segment;
}

// The workspace starts with this flag, and then the entries. The search has cleared both.
TF_FN TF_GLOBAL i64* invalid_flag(const Job* job) { return (TF_GLOBAL i64*)job->workspace; }

TF_FN void note_if_invalid(const Job* job, bool is_invalid) {
  if (TF_CHECKS && is_invalid) *invalid_flag(job) = 1;
}

// What the search found for one of its targets.
TF_FN i64 search_result(const Job* job, i64 target) {
  return ((const TF_GLOBAL i64*)(job->workspace + job->p->counts_offset))[target];
}

// Reads up to 64 `bytes` from any address, of which the first `wanted` must be right. It loads the
// aligned vectors that hold those, and shifts them into place.
TF_FN void load_shifted(u32* words, const TF_GLOBAL char* from, int bytes, int alignment,
                        int wanted) {
  const int shift = (int)((size_t)from & 15);
  const int end = wanted > 0 ? shift + wanted : 0;
  const TF_GLOBAL char* aligned = tf_opaque_pointer((TF_GLOBAL char*)from - shift);
  u32 raw[20];
  TF_UNROLL for (int k = 0; k < 5; ++k) {
    const bool may_reach = 16 * k < bytes + 16 - alignment;
    load_run(raw + 4 * k, aligned + 16 * k, 16, 16, may_reach && 16 * k < end);
  }
  TF_UNROLL for (int k = 0; k < 18; ++k) raw[k] = (shift & 8) != 0 ? raw[k + 2] : raw[k];
  TF_UNROLL for (int k = 0; k < 17; ++k) {
    raw[k] = alignment < 8 && (shift & 4) != 0 ? raw[k + 1] : raw[k];
  }
  TF_UNROLL for (int k = 0; k < TF_WORDS(bytes); ++k) {
    words[k] = alignment < 4 ? tf_funnel_right(raw[k], raw[k + 1], 8 * shift) : raw[k];
  }
}

// Loads `count` positions of a segment, of at most `depth`, which is a constant.
TF_FN void load_input(const Job* job, Operand o, u32* words, Segment segment, Index position,
                      int count, int depth) {
  const i64 stride = TF_ALONG && o.is_dense ? o.size : job->p->strides[o.number].along;
  const i64 place = (i64)segment.start + position;
#if TF_HAS_TABLE
  // NVRTC never finishes if it can see that this pointer was loaded as an integer.
  const i64 address = table_at(job, TF_ADDRESSES + o.number, segment.number);
  const char* from = tf_opaque_pointer(tf_pointer_to(address)) + position * stride;
#else
  const TF_GLOBAL char* from = job->operands[o.number] + (TF_HAS_ORDER ? 0 : place * stride);
#endif
  if (TF_ALONG && o.is_dense) {
    load_shifted(words, from, depth * o.size, o.alignment, count * o.size);
    return;
  }
  const TF_GLOBAL u32* order = (const TF_GLOBAL u32*)(job->workspace + job->p->order_offset);
  TF_UNROLL for (int v = 0; v < depth; ++v) {
    const TF_GLOBAL char* line = from + (TF_HAS_ORDER && v < count ? order[place + v] : v) * stride;
    if (o.is_dense) {
      load_run(words + v * o.pitch / 4, line, TF_WIDTH * o.size, o.alignment, v < count);
      continue;
    }
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      u32 one[2];
      load_run(one, line + row * job->p->strides[o.number].kept[TF_RANK - 1], o.size, o.alignment,
               v < count);
      put_bits(words, v * o.pitch + row * o.size, o.size, get_bits(one, 0, o.size));
    }
  }
}

TF_FN u64 element_of(Operand o, const u32* words, int row, int v) {
  const u64 bits = get_bits(words, v * o.pitch + row * o.size, o.size);
  return o.is_swapped ? swap_bytes(bits, o.size) : bits;
}

// `results` has the bits for each row. A length of -1 stands for invalid offsets.
TF_FN void store_output(const Job* job, Operand o, const u64* results, i64 segment, i64 length) {
  const i64 place = TF_HAS_TABLE ? table_at(job, TF_PLACES, segment) : segment;
  TF_GLOBAL char* to = job->operands[o.number] + place * job->p->strides[o.number].along;
  u32 words[2 * TF_WIDTH];
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    const u64 bits = length > 0 ? results[row] : length == 0 ? o.if_empty : o.if_invalid;
    put_bits(words, row * o.size, o.size, bits);
  }
  if (o.is_dense) {
    store_run(to, words, 0, TF_WIDTH * o.size, o.alignment);
    return;
  }
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    store_run(to + row * job->p->strides[o.number].kept[TF_RANK - 1], words, row * o.size, o.size,
              o.alignment);
  }
}
