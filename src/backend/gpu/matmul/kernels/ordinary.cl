// The matrix product in ordinary arithmetic, for every type and device.
//
// A block walks along k in stages of TF_TILE_K terms. While it multiplies one stage out of shared
// memory, the next is on its way into registers. Each thread owns TF_THREAD_M x TF_THREAD_N results
// and runs their chains in the order of k, so the tile's shape cannot change a bit.
//
// Both operands have dense lines that start on 16 bytes, and are read four elements at a time. The
// lines of a "k-major" operand run along k. `extent` is the tile's length on its other axis.

enum {
  threads_m = TF_TILE_M / TF_THREAD_M,
  threads_n = TF_TILE_N / TF_THREAD_N,
  // A thread's rows and columns come in runs of up to four, spread evenly over the tile.
  run_m = TF_MIN(TF_THREAD_M, 4),
  run_n = TF_MIN(TF_THREAD_N, 4),
  load_words = TF_INPUT_SIZE,  // Of four elements.
  // Shared memory has a gap after every four k, which spreads the stores over the banks.
  gap = TF_TILE_K == 8    ? 16
        : TF_TILE_K == 16 ? 8
                          : 4,
  // A thread reads its run for one k at once. If that is one value, it reads four k at once.
  a_has_fours = run_m == 1,
  b_has_fours = run_n == 1,
};

#if TF_THREADS * 4 % TF_TILE_M != 0 || TF_THREADS * 4 % TF_TILE_N != 0 || \
    TF_THREADS * 4 % TF_TILE_K != 0
#error "one load by each thread must cover whole lines"
#endif

#define TF_LOADS(extent) (((extent) * TF_TILE_K / 4 + TF_THREADS - 1) / TF_THREADS)
#define TF_STAGE_SIZE(extent) (TF_TILE_K / 4 * (4 * (extent) + gap))

// A term's place in shared memory: [k / 4, extent, k % 4] with fours, and else [k, extent].
TF_FN u32 place(int extent, bool has_fours, u32 k, u32 across) {
  return k / 4 * (4 * extent + gap) + (has_fours ? across * 4 + k % 4 : k % 4 * extent + across);
}

// Where in a stage a thread's load number `load` starts.
typedef struct {
  int line, along;  // The line, and the element in it.
  int k, across;    // The same, by axis.
  bool exists;
} Spot;

TF_FN Spot find_spot(int extent, bool is_k_major, int load) {
  const u32 per_line = (is_k_major ? TF_TILE_K : extent) / 4;
  Spot spot;
  spot.line = (u32)tf_thread() / per_line + load * (TF_THREADS / per_line);
  spot.along = (u32)tf_thread() % per_line * 4;
  spot.k = is_k_major ? spot.along : spot.line;
  spot.across = is_k_major ? spot.line : spot.along;
  spot.exists = (load + 1) * TF_THREADS * 4 <= extent * TF_TILE_K ||
                spot.line < (is_k_major ? extent : TF_TILE_K);
  return spot;
}

// A thread's way through one operand.
typedef struct {
  const TF_GLOBAL char* next;  // Its first load of the next stage.
  i64 pitch;                   // Between lines.
  int inside;                  // How much of the extent lies in the matrix.
} Reader;

TF_FN Reader start_reader(int extent, bool is_k_major, const TF_GLOBAL char* matrix, i64 pitch,
                          i64 across, i64 length, i64 k) {
  const Spot spot = find_spot(extent, is_k_major, 0);
  Reader reader;
  reader.next = matrix + ((is_k_major ? across : k) + spot.line) * pitch +
                ((is_k_major ? k : across) + spot.along) * TF_INPUT_SIZE;
  reader.pitch = pitch;
  reader.inside = (int)TF_MIN(length - across, extent);
  return reader;
}

// Loads the first `terms` of the next stage. A load may pass the end of a line, but not the aligned
// 16 bytes that hold its last element.
TF_FN void fetch(int extent, bool is_k_major, u32* words, Reader* reader, int terms) {
  const int lines_apart = TF_THREADS * 4 / (is_k_major ? TF_TILE_K : extent);
  enum { parts = TF_INPUT_SIZE == 8 ? 2 : 1 };
  TF_UNROLL for (int i = 0; i < TF_LOADS(extent) * parts; ++i) {
    const Spot spot = find_spot(extent, is_k_major, i / parts);
    const int skipped = i % parts * 2;
    const bool wanted = spot.k + (is_k_major ? skipped : 0) < terms &&
                        spot.across + (is_k_major ? 0 : skipped) < reader->inside;
    load_run(words + i * load_words / parts,
             reader->next + i / parts * lines_apart * reader->pitch + i % parts * 16,
             4 * TF_INPUT_SIZE / parts, 16, wanted);
  }
  reader->next += TF_TILE_K * (is_k_major ? TF_INPUT_SIZE : reader->pitch);
}

// Converts what was fetched and puts it in shared memory. Terms outside [first, end) belong to
// another chain or to none. They become zeros, which leave a chain as it is.
TF_FN void stash(int extent, bool is_k_major, bool has_fours, TF_LOCAL Sum* stage, const u32* words,
                 int first, int end) {
  TF_UNROLL for (int load = 0; load < TF_LOADS(extent); ++load) {
    const Spot spot = find_spot(extent, is_k_major, load);
    if (!spot.exists) continue;
    TF_LOCAL Sum* to = stage + place(extent, has_fours, spot.k, spot.across);
    TF_UNROLL for (int i = 0; i < 4; ++i) {
      const int k = spot.k + (is_k_major ? i : 0);
      const bool is_kept = (first == 0 && end == TF_TILE_K) || (k >= first && k < end);
      const u64 bits = get_bits(words + load * load_words, i * TF_INPUT_SIZE, TF_INPUT_SIZE);
      to[place(extent, has_fours, is_k_major ? i : 0, is_k_major ? 0 : i)] =
          is_kept ? TF_READ_INPUT(bits) : (Sum)0;
    }
  }
}

// The row or column of a thread's value number `i`, relative to its first.
TF_FN int spread(int i, int run, int threads) { return i / run * run * threads + i % run; }

// A thread's terms, given the place of its first.
TF_FN Sum a_term(const TF_LOCAL Sum* a, int i, int k) {
  return a[place(TF_TILE_M, a_has_fours, k, spread(i, run_m, threads_m))];
}
TF_FN Sum b_term(const TF_LOCAL Sum* b, int j, int k) {
  return b[place(TF_TILE_N, b_has_fours, k, spread(j, run_n, threads_n))];
}

#ifdef TF_LEAST_EXPONENT
TF_FN void multiply(Sum* sums, const TF_LOCAL Sum* a, const TF_LOCAL Sum* b) {
  TF_NO_UNROLL for (int first = 0; first < TF_TILE_K; first += TF_GROUP_SIZE) {
    TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) {
      f32 x[TF_GROUP_SIZE], y[TF_GROUP_SIZE];
      TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; ++k) {
        x[k] = a_term(a, i / TF_THREAD_N, first + k);
        y[k] = b_term(b, i % TF_THREAD_N, first + k);
      }
      sums[i] = tf_group_step(sums[i], x, y, TF_LEAST_EXPONENT);
    }
  }
}
#else
TF_FN void multiply(Sum* sums, const TF_LOCAL Sum* a, const TF_LOCAL Sum* b) {
  TF_UNROLL for (int k = 0; k < TF_TILE_K; ++k) {
    Sum x[TF_THREAD_M], y[TF_THREAD_N];
    TF_UNROLL for (int i = 0; i < TF_THREAD_M; ++i) x[i] = a_term(a, i, k);
    TF_UNROLL for (int j = 0; j < TF_THREAD_N; ++j) y[j] = b_term(b, j, k);
    TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) {
      sums[i] = TF_MULTIPLY_ADD(x[i / TF_THREAD_N], y[i % TF_THREAD_N], sums[i]);
    }
  }
}
#endif

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT)
matmul(TF_MATMUL_POINTERS, const TF_GRID_CONSTANT Parameters parameters) {
  const Parameters* p = &parameters;
  TF_SHARED Sum a_stages[2][TF_STAGE_SIZE(TF_TILE_M)] __attribute__((aligned(16)));
  TF_SHARED Sum b_stages[2][TF_STAGE_SIZE(TF_TILE_N)] __attribute__((aligned(16)));

  // Neighbouring threads take two rows in turn. Shared memory serves a wide load in half the time
  // if threads ask for the same address in pairs, and this way they do for both operands.
  const u32 thread = tf_thread(), pair = threads_m % 2 == 0 ? 2 : 1;
  const int own_row = (thread / (pair * threads_n) * pair + thread % pair) * run_m;
  const int own_column = thread / pair % threads_n * run_n;
  tf_admit_next_kernel();

  for (u32 index = tf_block(); index < p->items; index += (u32)p->blocks) {
    const Item item = find_item(p, index);
    Sum sums[TF_SUMS], held[TF_HELD_LEVELS * TF_SUMS + 1];
    i64 begin = item.begin;
    u64 chain = 0;
    do {
      // Loads are aligned, so the first stage may start a few terms before the chain.
      const i64 end = TF_MIN(begin + p->chain_length, item.end), origin = begin & ~3;
      Reader from_a = start_reader(TF_TILE_M, TF_A_IS_K_MAJOR,
                                   TF_POINTER(a) + batch_offset(p, &p->a, item.matrix), p->a.row,
                                   item.row, p->m, origin);
      Reader from_b = start_reader(TF_TILE_N, TF_B_IS_K_MAJOR,
                                   TF_POINTER(b) + batch_offset(p, &p->b, item.matrix), p->b.row,
                                   item.column, p->n, origin);
      u32 a_words[TF_LOADS(TF_TILE_M) * load_words], b_words[TF_LOADS(TF_TILE_N) * load_words];
      i64 left = end - origin;
      int first = (int)(begin - origin), terms = (int)TF_MIN(left, TF_TILE_K);
      fetch(TF_TILE_M, TF_A_IS_K_MAJOR, a_words, &from_a, terms);
      fetch(TF_TILE_N, TF_B_IS_K_MAJOR, b_words, &from_b, terms);

      TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) sums[i] = 0;
      TF_NO_UNROLL for (int side = 0; terms > 0; side ^= 1, first = 0) {
        if (first == 0 && terms == TF_TILE_K) {  // With constants, the common case tests no term.
          stash(TF_TILE_M, TF_A_IS_K_MAJOR, a_has_fours, a_stages[side], a_words, 0, TF_TILE_K);
          stash(TF_TILE_N, TF_B_IS_K_MAJOR, b_has_fours, b_stages[side], b_words, 0, TF_TILE_K);
        } else {
          stash(TF_TILE_M, TF_A_IS_K_MAJOR, a_has_fours, a_stages[side], a_words, first, terms);
          stash(TF_TILE_N, TF_B_IS_K_MAJOR, b_has_fours, b_stages[side], b_words, first, terms);
        }
        left -= TF_TILE_K;
        terms = (int)TF_MIN(left, TF_TILE_K);
        fetch(TF_TILE_M, TF_A_IS_K_MAJOR, a_words, &from_a, terms);
        fetch(TF_TILE_N, TF_B_IS_K_MAJOR, b_words, &from_b, terms);
        tf_barrier();
        multiply(sums, a_stages[side] + place(TF_TILE_M, a_has_fours, 0, own_row),
                 b_stages[side] + place(TF_TILE_N, b_has_fours, 0, own_column));
      }
      tf_barrier();  // The next chain may stash on the side that was read last.
      join_chain(p, sums, held, 0, TF_POINTER(nodes), chain++, end == item.end);
      begin = end;
    } while (begin < item.end);

    TF_GLOBAL char* to = TF_POINTER(result) + batch_offset(p, &p->result, item.matrix);
    const TF_GLOBAL char* addends = TF_POINTER(bias) + batch_offset(p, &p->bias, item.matrix);
    TF_UNROLL for (int i = 0; i < TF_SUMS; i += run_n) {
      const i64 row = item.row + own_row + spread(i / TF_THREAD_N, run_m, threads_m);
      const i64 column = item.column + own_column + spread(i % TF_THREAD_N, run_n, threads_n);
      if (row >= p->m || column >= p->n) continue;
      if (p->splits == 1) {
        store_results(p, to, addends, row, column, sums + i, run_n);
      } else {
        store_sums(TF_POINTER(partials) + item.split * p->split_bytes +
                       partial_offset(p, item.matrix, row, column),
                   sums + i, run_n);
      }
    }
  }
}
