// A warpgroup's matrices in registers, and their products on the tensor cores.
//
// Each warp has 16 rows. Of every eight columns, lane l holds columns 2 (l % 4) and the next, in
// rows l / 4 and l / 4 + 8: its two *halves*. Sums that are rounded in pairs are, as they lie, the
// left factor of another product.

TF_FN constexpr int half_of(int i) { return i / 2 % 2; }
TF_FN constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }  // From `first_column`.
// A tile of eight rows or fewer, as in decoding, has nothing in its second halves.
TF_FN constexpr bool is_used(int i) { return half_of(i) < TF_HALVES; }
TF_FN int first_column() { return lane() % 4 * 2; }
TF_FN int own_row(int warp, int half) { return 16 * warp + lane() / 4 + 8 * half; }

// ---- Group steps ----

#define TF_SUMS_8(i)                                                                         \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), "+f"(sums[i + 4]), \
      "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define TF_SUMS_32(i) TF_SUMS_8(i), TF_SUMS_8(i + 8), TF_SUMS_8(i + 16), TF_SUMS_8(i + 24)
#define TF_TEN(tens)                                                                             \
  ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens \
  "7,%" #tens "8,%" #tens "9"
#define TF_NAMES_30 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" TF_TEN(1) TF_TEN(2)
#define TF_NAMES_64 TF_NAMES_30 ",%30,%31"
#define TF_NAMES_128 TF_NAMES_30 TF_TEN(3) TF_TEN(4) TF_TEN(5) ",%60,%61,%62,%63"
#define TF_STEP(columns, adds, factors, transposes)                                        \
  "{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #columns \
  "k16.f32." TF_TYPE_NAME "." TF_TYPE_NAME " {" TF_NAMES_##columns "}, " factors           \
                                                                   ", p, 1, 1, " transposes "; }"

// Starts a step with both factors in shared memory, their rows along the terms. Unless it `adds`
// to the sums, it starts their chains.
template <int Columns>
TF_FN void start_step(f32* sums, u64 a, u64 b, int adds) {
  if constexpr (Columns == 64) {
    asm volatile(TF_STEP(64, "%34", "%32, %33", "0, 0")
                 : TF_SUMS_32(0)
                 : "l"(a), "l"(b), "r"(adds));
  } else {
    asm volatile(TF_STEP(128, "%66", "%64, %65", "0, 0")
                 : TF_SUMS_32(0), TF_SUMS_32(32)
                 : "l"(a), "l"(b), "r"(adds));
  }
}

// The same with the left factor in registers, and a row of the right one for each term.
template <int Columns>
TF_FN void start_step(f32* sums, const u32* a, u64 b, int adds) {
  if constexpr (Columns == 64) {
    asm volatile(TF_STEP(64, "%37", "{%32, %33, %34, %35}, %36", "1")
                 : TF_SUMS_32(0)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(adds));
  } else {
    asm volatile(TF_STEP(128, "%69", "{%64, %65, %66, %67}, %68", "1")
                 : TF_SUMS_32(0), TF_SUMS_32(32)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(adds));
  }
}

// The compiler does not know that steps end late. It moves no use of the sums across this.
template <int Count>
TF_FN void pin(f32 (&sums)[Count]) {
  TF_UNROLL for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// Waits for all steps, but only after the arithmetic that is meant to overlap them. The assembler
// would move the wait above that, unless a loop stood between: one that finds a slot still full.
TF_FN void await_steps_late(SlotTicket in_use) {
  in_use.await_full();
  await_steps<0>();
}

// Moves a descriptor. Its address never carries into the upper word.
TF_FN u64 moved(u64 descriptor, int bytes) {
  return descriptor & ~0xffffffffULL | (u32)descriptor + bytes / 16;
}

// ---- Products. Each is one commit ----

constexpr int pair_count = TF_STREAMED_ROWS / 2;  // A thread's share of 64 x TF_STREAMED_ROWS.

// Starts to multiply each of the warpgroup's rows of the tile with each row in a slot.
TF_FN void start_row_products(f32 (&products)[pair_count], u32 tile, int warp, SlotTicket slot) {
  const u64 a = matrix_descriptor<line_bytes>(tile + warp / 4 * 64 * line_bytes, 0);
  const u64 b = matrix_descriptor<line_bytes>(address_of(slot), 0);
  begin_steps();
  TF_UNROLL for (int step = 0; step < TF_COLUMNS / 16; ++step) {
    const int panel = step / 4 * line_bytes, along = step % 4 * 32;
    start_step<TF_STREAMED_ROWS>(products, moved(a, panel * TF_ROWS + along),
                                 moved(b, panel * TF_STREAMED_ROWS + along), step > 0);
  }
  commit_steps();
}

// Starts to take a slot's rows, times their coefficients, into the sums of some columns.
template <int Count>
TF_FN void start_terms(f32 (&sums)[Count], const u32 (&coefficients)[pair_count / 2],
                       SlotTicket slot, bool adds, int first_column = 0) {
  constexpr int panel_bytes = TF_STREAMED_ROWS * line_bytes, width = TF_MIN(2 * Count, 128);
  const u64 b = matrix_descriptor<line_bytes>(address_of(slot) + first_column / 64 * panel_bytes,
                                              width > 64 ? panel_bytes : 0);
  pin(sums);
  begin_steps();
  TF_UNROLL for (int step = 0; step < TF_STREAMED_ROWS / 16; ++step) {
    TF_UNROLL for (int column = 0; column < 2 * Count; column += width) {
      start_step<width>(sums + column / 2, coefficients + 4 * step,
                        moved(b, column / 64 * panel_bytes + step * 16 * line_bytes),
                        adds || step > 0);
    }
  }
  commit_steps();
}

// ---- Values ----

TF_FN u32 round_pair(f32 left, f32 right) {
  u32 pair;
  asm("cvt.rn." TF_TYPE_NAME "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(left), "f"(right));
  return pair;
}

TF_FN void round_pairs(u32 (&pairs)[pair_count / 2], const f32 (&values)[pair_count]) {
  TF_UNROLL for (int i = 0; i < pair_count / 2; ++i) {
    pairs[i] = is_used(2 * i) ? round_pair(values[2 * i], values[2 * i + 1]) : 0;
  }
}

// As `tf_weight_narrow`, but 1 where that is NaN. Callers bring the NaN in by another way.
TF_FN f32 weight_of(f32 score, f32 top) { return tf_weight_of_gap(__saturatef(top - score)); }

// The tree over a row's lanes, of which each of four threads has two.
TF_FN f32 join_lanes(f32 even, f32 odd) {
  f32 sum = even + odd;
  sum += __shfl_xor_sync(~0U, sum, 1);
  return sum + __shfl_xor_sync(~0U, sum, 2);
}

// The score of a pair whose entry in the mask must be read, or -inf if it is hidden.
TF_FN f32 masked_score(const Parameters* p, f32 product, const char* entry) {
  f32 bias;
  const bool is_visible = decode_mask(p, load_mask(p, entry), &bias);
  return is_visible ? tf_score_narrow(product, score_factor(p), bias) : -TF_INFINITY;
}

// ---- Results ----

// Multiplies each half by its factor, and stores the warp's rows as `to_element` gives them. Lane r
// has the address of row r, or 0. They pass through the scratch, to leave as whole lines.
template <int Count>
TF_FN void store_rows(const Call& call, int warp, const f32 (&sums)[Count], const f32 (&factors)[2],
                      i64 own_address, int columns) {
  constexpr int pieces = Count / 4;  // Of 16 bytes in a row.
  constexpr u32 nans = TF_TYPE_NAN * 0x10001;
  uint4* scratch = shared().scratch[warp];
  const int l = tf_opaque(lane());  // Or the addresses below would occupy registers for good.
  const auto piece_at = [&](int row, int piece) {
    return scratch + row * pieces + (piece ^ row % 8);
  };

  __syncwarp();
  TF_UNROLL for (int i = 0; i < Count; i += 8) {
    u32 pairs[4];
    TF_UNROLL for (int j = 0; j < 4; ++j) {
      const f32* pair = sums + i + 2 * j;
      pairs[j] =
          is_used(2 * j) ? round_pair(pair[0] * factors[j % 2], pair[1] * factors[j % 2]) : 0;
    }
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(piece_at(l % 16, i / 4 + l / 16))),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
  }
  __syncwarp();

  u32 changes = 0;
  TF_UNROLL for (int first = 0; first < 8 * TF_HALVES; first += 32 / pieces) {
    const int row = first + l / pieces, piece = l % pieces;
    const i64 address = __shfl_sync(~0U, own_address, row);
    const uint4 loaded = *piece_at(row, piece);
    u32 words[4] = {loaded.x, loaded.y, loaded.z, loaded.w}, changed = 0;
    TF_UNROLL for (u32& word : words) {
      // Adding +0 turns -0 into +0. Any NaN is 0x7fff, the greatest signed 16-bit number.
      asm("add.rn." TF_TYPE_NAME "x2 %0, %0, %1;" : "+r"(word) : "r"(0));
      const u32 canonical = __vmins2(word, nans);
      changed |= canonical ^ word;
      word = canonical;
    }
    if (address == 0 || 8 * piece >= columns) continue;
    store_run(tf_pointer_to(address) + 16 * piece, words, 0, 16, 16);
    changes |= changed;
  }
  if (changes != 0 && call.p->has_signals) signals_of(&call)->has_nan = 1;
}
