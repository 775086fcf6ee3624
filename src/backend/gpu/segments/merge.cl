// Some levels of the tree above the pieces. A thread joins TF_FAN_IN saved states that are a
// *distance* of pieces apart, and leaves the result in the first, or finishes the segment.
//
// A segment's pieces start in consecutive stretches. So of the pieces that the first of those
// states covers, just one starts in a stretch that is a multiple of the distance. Only such
// stretches have threads.

#define TF_FAN_IN (TF_LOADS << TF_LEVELS)
#define TF_DISTANCE_BITS(p) ((int)(p).knobs[0])
#define TF_ENTRIES(p) ((p).knobs[1])
#define TF_ALL_THREADS(p) ((p).knobs[2])

// A thread joins its states in steps of TF_LOADS.
typedef struct {
  i64 stretch;  // In which the segment starts.
  i64 first;    // The number of the first piece.
  i64 distance;
  int count;
} Steps;

TF_FN TF_GLOBAL State* saved_state(const Job* job, Steps steps, int number) {
  const i64 piece = steps.first + number * steps.distance;
  return state_at(job, entry_of(steps.stretch + piece, piece));
}

TF_FN State fold_step(const Job* job, Steps steps, int step) {
  State states[2 * TF_LOADS];
  TF_UNROLL for (int k = 0; k < TF_LOADS; ++k) {
    const int number = step * TF_LOADS + k;
    const State saved = *saved_state(job, steps, TF_LEAST(number, steps.count - 1));
    states[k] = choose(1, number < steps.count, saved, identity());
  }
  TF_UNROLL for (int k = 0; k < TF_LOADS - 1; ++k) {
    states[TF_LOADS + k] = combine(1, states[2 * k], states[2 * k + 1]);
  }
  return states[2 * TF_LOADS - 2];
}

// steps.cl defines it.
TF_FN State fold_steps(const Job* job, Steps steps, int count);

TF_FN void store_invalid_results(Job job, i64 thread) {
  const State state = identity();
  const i64 groups = job.p->groups;
  for (i64 i = thread; i < job.p->segments * groups; i += TF_ALL_THREADS(*job.p)) {
    Job moved = job;
    move_to_group(&moved, i % groups);
    store_results(&moved, &state, i / groups, -1);
  }
}

TF_KERNEL(TF_THREADS)
treefold_segments(TF_POINTER_PARAMETERS, const TF_GRID_CONSTANT Parameters p) {
  start_kernel();
  Job job = {&p, TF_POINTERS, 0};
  const int bits = TF_DISTANCE_BITS(p);
  const i64 thread = (i64)tf_block() * TF_THREADS + tf_thread();
  const i64 number = p.groups > 1 ? thread / p.groups : thread;
  const i64 stretch = number / 2 << bits;
  Entry entry = {0, 0, 0};
  if (2 * stretch < TF_ENTRIES(p)) entry = *entry_at(&job, 2 * stretch + number % 2);
  if (TF_CHECKS && *invalid_flag(&job) != 0) {
    if (bits == 0) store_invalid_results(job, thread);
    return;
  }

  const i64 distance = (i64)1 << bits;
  const i64 pieces = (entry.length + TF_PIECE - 1) / TF_PIECE;
  const i64 past = entry.piece & (TF_FAN_IN * distance - 1);
  if (pieces <= distance || past >= distance) return;
  move_to_group(&job, thread - number * p.groups);
  const i64 first = entry.piece - past;
  const Steps steps = {stretch - entry.piece, first, distance,
                       (int)TF_LEAST((pieces - first + distance - 1) >> bits, TF_FAN_IN)};
  const State state = fold_steps(&job, steps, (steps.count + TF_LOADS - 1) / TF_LOADS);
  if (pieces > TF_FAN_IN * distance) {
    *saved_state(&job, steps, 0) = state;
  } else {
    store_results(&job, &state, entry.segment, entry.length);
  }
}
