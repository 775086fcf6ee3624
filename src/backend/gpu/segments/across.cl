// Folds segments whose columns are neighbours in memory. Each thread folds whole pieces, for a
// group of columns of its own, so threads exchange nothing.
//
// A *worker* is some neighbouring threads that take the same pieces. The first workers take one
// stretch of the axis each, and fold the piece that starts there unless it is a segment's first.
// The others take a few segments each, and fold their first pieces.

#define TF_LANE_BITS(p) ((int)(p).knobs[0])
#define TF_BLOCKS_ACROSS(p) ((u32)(p).knobs[1])
#define TF_SEGMENTS_PER_WORKER(p) ((p).knobs[2])

// A thread folds a piece in steps of one pack.
typedef struct {
  Segment segment;
  Index position;
} Steps;

TF_FN State fold_step(const Job* job, Steps steps, int step) {
  const Index position = steps.position + step * TF_DEPTH;
  const int count = (int)TF_LEAST(steps.segment.length - position, TF_DEPTH);
  return fold_pack(job, steps.segment, position, count, TF_DEPTH, false);
}

// steps.cl defines it.
TF_FN State fold_steps(const Job* job, Steps steps, int count);

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_segments(TF_POINTER_PARAMETERS, const TF_GRID_CONSTANT Parameters p) {
  start_kernel();
  const int bits = TF_LANE_BITS(p);
  const i64 group =
      ((i64)(tf_block() % TF_BLOCKS_ACROSS(p)) << bits) + (tf_thread() & ((1 << bits) - 1));
  const i64 worker =
      (i64)(tf_block() / TF_BLOCKS_ACROSS(p)) * (TF_THREADS >> bits) + (tf_thread() >> bits);
  if (group >= p.groups) return;
  Job job = {&p, TF_POINTERS, 0};
  move_to_group(&job, group);

  const bool takes_stretch = worker < p.targets;
  const i64 first = takes_stretch ? TF_GREATEST(search_result(&job, worker), 1) - 1
                                  : (worker - p.targets) * TF_SEGMENTS_PER_WORKER(p);
  const Index end =
      (Index)TF_LEAST(first + (takes_stretch ? 1 : TF_SEGMENTS_PER_WORKER(p)), p.segments);
  Bounds ahead = bounds_of(&job, (Index)first, first < end);
  TF_NO_UNROLL for (Index number = (Index)first; number < end; ++number) {
    note_if_invalid(&job, are_invalid(&job, ahead));
    const Segment segment = segment_within(&job, number, ahead);
    ahead = bounds_of(&job, number + 1, number + 1 < end);
    const Index position =
        takes_stretch ? ((Index)worker * TF_PIECE - segment.start + TF_PIECE - 1) & -TF_PIECE : 0;
    if (takes_stretch && (position <= 0 || position >= segment.length)) return;

    const int count = (int)TF_LEAST(segment.length - position, TF_PIECE);
    const Steps steps = {segment, position};
    State state = identity();
    if (count > 2) {
      state = fold_steps(&job, steps, (count + TF_DEPTH - 1) / TF_DEPTH);
    } else if (count > 0) {
      state = fold_pack(&job, segment, position, count, 2, false);
    }
    deliver(&job, segment, position / TF_PIECE, state);
  }
}
