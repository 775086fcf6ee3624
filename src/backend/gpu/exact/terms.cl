// Adds up terms exactly.
//
// Every thread has a whole sum of its own in shared memory. A term then costs the same few integer
// instructions whatever its value, and needs no atomics. The threads' digits are interleaved, so
// that no two threads of a plane meet in one bank.
//
// A row is shared by `workers` threads: `lanes` in each of `pieces` blocks. They take its packs in
// turn, as cards are dealt. The lanes then add their sums together, and store a result; or, if
// there are several pieces, a state for states.cl to merge.

typedef struct {
  Rows rows;
  i64 length;  // Of a row.
  i64 lane_bits;
  i64 pieces;
  i64 row_step;  // The rows that the grid takes at once.
  i64 packs;     // The whole packs in a row.
  i64 tail;      // The terms at the end of each run of the last axis that fill no pack.
  // The reduced axes, the last of which counts packs, and `workers` as an index along them.
  i64 lengths[TF_RANK];
  i64 steps[TF_RANK];
  i64 strides[TF_OUT][TF_RANK];  // Along the last axis, those of one term.
} Parameters;

// A pack of a row.
typedef struct {
  i64 indices[TF_RANK];
  i64 offsets[TF_OUT];
} Cursor;

TF_FN void move(Cursor* at, const Parameters* p, int axis, i64 count) {
  at->indices[axis] += count;
  TF_UNROLL for (int k = 0; k < TF_OUT; ++k) {
    at->offsets[k] += count * p->strides[k][axis] * (axis == TF_RANK - 1 ? TF_PACK : 1);
  }
}

// Index number `number` of the axes up to `last`.
TF_FN Cursor cursor_at(const Parameters* p, i64 number, int last) {
  Cursor at = {{0}, {0}};
  TF_UNROLL for (int axis = last; axis >= 0; --axis) {
    const i64 outer = axis == 0 ? 0 : number / p->lengths[axis];
    move(&at, p, axis, number - outer * p->lengths[axis]);
    number = outer;
  }
  return at;
}

// Goes on to the thread's next pack as an odometer would, with no division.
TF_FN void step_on(Cursor* at, const Parameters* p) {
  TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {
    move(at, p, axis, p->steps[axis]);
    if (axis > 0 && at->indices[axis] >= p->lengths[axis]) {
      move(at, p, axis, -p->lengths[axis]);
      move(at, p, axis - 1, 1);
    }
  }
}

// ---- Terms ----

typedef struct {
  u32 x[TF_WORDS(TF_PACK * TF_SIZE)];
  u32 mask[TF_WORDS(TF_PACK)];
  u32 factor[TF_WORDS(TF_PACK * TF_SIZE)];
} Pack;

// `alignment` is that of a dense pack, or if `is_dense` is false that of each term.
TF_FN void load_operand(u32* words, const TF_GLOBAL char* from, i64 stride, int count, int size,
                        bool is_dense, int alignment, bool wanted) {
  if (is_dense) {
    load_run(words, from, count * size, alignment, wanted);
    return;
  }
  TF_UNROLL for (int i = 0; i < count; ++i) {
    u32 term[2];
    load_run(term, from + i * stride, size, alignment, wanted);
    put_bits(words, i * size, size, get_bits(term, 0, size));
  }
}

// Loads a pack, or with a `count` of 1 any one term. Gives zeros unless it is `wanted`.
TF_FN void load_pack(Pack* pack, TF_GLOBAL char* const* row, const Cursor* at, const Parameters* p,
                     int count, bool wanted) {
#define TF_LOAD(words, k, size)                                                         \
  load_operand(words, row[k] + at->offsets[k], p->strides[k][TF_RANK - 1], count, size, \
               k##_IS_DENSE, k##_ALIGNMENT, wanted)
  TF_LOAD(pack->x, TF_X, TF_SIZE);
#if TF_HAS_MASK
  TF_LOAD(pack->mask, TF_MASK, 1);
#endif
#if TF_HAS_FACTOR
  TF_LOAD(pack->factor, TF_FACTOR, TF_SIZE);
#endif
}

// The bits of a float32, a float64 or a 64-bit integer.
TF_FN Term term_of(const u32* words, int index, bool is_swapped) {
  const u64 stored = get_bits(words, index * TF_SIZE, TF_SIZE);
  const u64 bits = is_swapped ? swap_bytes(stored, TF_SIZE) : stored;
  return TF_WIDEN(bits);
}

// Writes a pack's terms to `a`, and their factors to `b`. Gives how many it skipped, and made 0.
TF_FN int unpack(const Pack* pack, int count, Term* a, Term* b) {
  int skipped = 0;
  TF_UNROLL for (int i = 0; i < count; ++i) {
    a[i] = term_of(pack->x, i, TF_X_IS_SWAPPED);
    b[i] = 1;  // As a float this is a positive number, which changes no infinity.
    bool is_skipped = TF_HAS_MASK && get_bits(pack->mask, i, 1) == 0;
#if TF_HAS_FACTOR
    b[i] = is_skipped ? 0 : term_of(pack->factor, i, TF_FACTOR_IS_SWAPPED);
#endif
#if TF_SKIPS_NAN
    is_skipped |= TF_TYPED(tf_is_nan)(a[i]);
#endif
    a[i] = is_skipped ? 0 : a[i];
    skipped += is_skipped ? 1 : 0;
  }
  return skipped;
}

TF_FN void add_terms(ExactDigits* sum, const Term* a, const Term* b, int count) {
#if TF_IS_FLOAT
  int greatest_scale = 0;
  TF_UNROLL for (int i = 0; i < count; ++i) {
    greatest_scale = max(greatest_scale, max(TF_TYPED(tf_scale)(a[i]), TF_TYPED(tf_scale)(b[i])));
    if (TF_HAS_FACTOR) TF_TYPED(tf_exact_add_product)(sum, a[i], b[i]);
    if (!TF_HAS_FACTOR) TF_TYPED(tf_exact_add)(sum, a[i]);
  }
  if (greatest_scale < TF_TYPED(tf_scale)(~(Term)0)) return;  // That of a NaN.
  TF_UNROLL for (int i = 0; i < count; ++i) {
    sum->specials |= TF_TYPED(tf_product_specials)(a[i], b[i]);
  }
#else
  TF_UNROLL for (int i = 0; i < count; ++i) tf_exact_add_integers(sum, a[i], b[i], TF_IS_SIGNED);
#endif
}

// ---- Rows ----

// Loads the thread's next packs, of which it has `own` left, and gives how many there were.
TF_FN int load_turn(Pack* packs, TF_GLOBAL char* const* row, Cursor* at, const Parameters* p,
                    i64 own) {
  const int wanted = (int)(own < 0 ? 0 : own < TF_LOADS ? own : TF_LOADS);
  TF_UNROLL for (int k = 0; k < TF_LOADS; ++k) {
    load_pack(&packs[k], row, at, p, TF_PACK, k < wanted);
    step_on(at, p);
  }
  tf_end_loads();
  return wanted;
}

// Adds `own` packs. The sums leave room for few threads, so each loads its next turn before it adds
// up this one. All go through the same `turns`, as `tf_end_loads` requires.
TF_FN void add_packs(ExactDigits* sum, TF_GLOBAL char* const* row, Cursor at, const Parameters* p,
                     i64 own, i64 turns) {
  Pack next[TF_LOADS];
  int loaded = load_turn(next, row, &at, p, own);
  for (i64 turn = 1; turn <= turns; ++turn) {
    Term a[TF_LOADS * TF_PACK];
    Term b[TF_LOADS * TF_PACK];
    int skipped = 0;
    TF_UNROLL for (int k = 0; k < TF_LOADS; ++k) {
      const int of_pack = unpack(&next[k], TF_PACK, a + k * TF_PACK, b + k * TF_PACK);
      skipped += k < loaded ? of_pack : 0;
    }
    sum->count -= skipped;
    loaded = load_turn(next, row, &at, p, own - turn * TF_LOADS);
    add_terms(sum, a, b, TF_LOADS * TF_PACK);

    // With many terms, looking for the digits in use costs less than following them. Forgetting
    // what was followed lets the compiler leave that work out.
    if (TF_HAS_MANY_TERMS) sum->first = 0, sum->end = TF_EXACT_DIGITS;
    if ((u32)turn % (TF_CARRY_PERIOD / (TF_LOADS * TF_PACK)) == 0) {
      if (TF_HAS_MANY_TERMS) find_used_digits(sum);
      tf_exact_carry(sum);
    }
  }
  if (TF_HAS_MANY_TERMS) find_used_digits(sum);
}

TF_FN void add_tails(ExactDigits* sum, TF_GLOBAL char* const* row, const Parameters* p, i64 worker,
                     i64 workers) {
  const i64 run_packs = p->lengths[TF_RANK - 1];
  for (i64 run = worker; run * run_packs < p->packs; run += workers) {
    Cursor at = cursor_at(p, run, TF_RANK - 2);
    move(&at, p, TF_RANK - 1, run_packs);
    tf_exact_carry(sum);
    for (int i = 0; i < p->tail; ++i) {
      Pack pack;
      load_pack(&pack, row, &at, p, 1, true);
      Term a;
      Term b;
      sum->count -= unpack(&pack, 1, &a, &b);
      add_terms(sum, &a, &b, 1);
      TF_UNROLL for (int k = 0; k < TF_OUT; ++k) at.offsets[k] += p->strides[k][TF_RANK - 1];
    }
  }
}

// Leaves the sum of a row's lanes with the first, and the others' empty. Their digits lie `apart`.
// The two places after a sum's digits pass on its other fields.
TF_FN void join_lanes(ExactDigits* sum, int lane, int lanes, int apart) {
  if (lanes > 1) tf_exact_carry(sum);
  for (int half_way = lanes / 2; half_way > 0; half_way /= 2) {
    TF_DIGIT(sum, TF_EXACT_DIGITS) = sum->count;
    TF_DIGIT(sum, TF_EXACT_DIGITS + 1) = sum->specials | sum->first << 8 | sum->end << 16;
    tf_barrier();
    if (lane < half_way) {
      ExactDigits other = {sum->digits + half_way * apart};
      const int fields = (int)TF_DIGIT(&other, TF_EXACT_DIGITS + 1);
      const int first = TF_EXACT_TRACKS ? fields >> 8 & 0xff : 0;
      const int end = TF_EXACT_TRACKS ? fields >> 16 : TF_EXACT_DIGITS;
      for (int i = first; i < end; ++i) {
        TF_DIGIT(sum, i) += TF_DIGIT(&other, i);
        TF_DIGIT(&other, i) = 0;
      }
      tf_exact_use(sum, first, end);
      sum->specials |= fields & 0xff;
      sum->count += TF_DIGIT(&other, TF_EXACT_DIGITS);
    }
    tf_barrier();
  }
  if (lane > 0) tf_exact_start(sum);
}

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
exact_sum(TF_POINTER_PARAMETER(x), TF_POINTER_PARAMETER(mask), TF_POINTER_PARAMETER(factor),
          TF_POINTER_PARAMETER(out), const TF_GRID_CONSTANT Parameters p) {
  TF_SHARED i64 digits[(TF_EXACT_DIGITS + 2) * TF_THREADS];
  ExactDigits sum = {digits + tf_thread()};
  for (int i = 0; i < TF_EXACT_DIGITS; ++i) TF_DIGIT(&sum, i) = 0;
  tf_exact_start(&sum);
  tf_admit_next_kernel();

  // Neighbouring threads read neighbouring memory, whichever way the rows lie.
  const int lanes = 1 << p.lane_bits;
  const int block_rows = TF_THREADS >> p.lane_bits;
  const int lane = TF_IS_COLUMNS ? tf_thread() / block_rows : tf_thread() & (lanes - 1);
  const int place = TF_IS_COLUMNS ? tf_thread() % block_rows : tf_thread() >> p.lane_bits;
  const i64 piece = tf_block() % (int)p.pieces;
  const i64 workers = lanes * p.pieces;
  const i64 worker = lanes * piece + lane;
  const i64 own = p.packs / workers + (worker < p.packs % workers ? 1 : 0);
  const i64 turns = ((p.packs + workers - 1) / workers + TF_LOADS - 1) / TF_LOADS;
  const Cursor start = cursor_at(&p, worker, TF_RANK - 1);

  for (i64 first = (i64)(tf_block() / (int)p.pieces) * block_rows; first < p.rows.count;
       first += p.row_step) {
    const bool has_row = first + place < p.rows.count;
    i64 offsets[TF_OPERANDS];
    find_row(&p.rows, first + place, offsets);
    TF_GLOBAL char* const row[TF_OUT] = {
        tf_opaque_pointer(TF_POINTER(x) + offsets[TF_X]),
        tf_opaque_pointer(TF_POINTER(mask) + offsets[TF_MASK]),
        tf_opaque_pointer(TF_POINTER(factor) + offsets[TF_FACTOR])};
    if (worker == 0) sum.count = p.length;
    add_packs(&sum, row, start, &p, has_row ? own : 0, turns);
    if (TF_PACK > 1 && has_row && p.tail > 0) add_tails(&sum, row, &p, worker, workers);
    join_lanes(&sum, lane, lanes, TF_IS_COLUMNS ? block_rows : 1);
    if (has_row && lane == 0) {
      store_sum(&sum, TF_POINTER(out) + offsets[TF_OUT] + 4 * TF_STATE_WORDS * piece,
                p.rows.target);
    }
  }
}
