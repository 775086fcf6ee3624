// Takes a tile's sums from the registers of the tensor cores to memory.
//
// Each warp has 16 rows. Of every eight columns, lane l holds columns 2 (l % 4) and the next, in
// rows l / 4 and l / 4 + 8. The warp gathers them into boxes in shared memory, and the copy engine
// stores those while the warp goes on to its next tile.

constexpr int box_columns = TF_RESULT_LINE_BYTES / TF_RESULT_SIZE;
constexpr int box_bytes = 16 * TF_RESULT_LINE_BYTES;

// Rounds two neighbours, as `result_bits` does, and writes them to shared memory.
TF_FN void stash_pair(char* to, f32 left, f32 right) {
#if TF_RESULT_SIZE == 2
  // Adding +0 turns -0 into +0. Any NaN is then 0x7fff, the greatest signed 16-bit number.
  constexpr u32 nans = (TF_RESULT_INFINITY | TF_RESULT_INFINITY >> 1) * 0x10001;
  asm("{ cvt.rn." TF_RESULT_NAME "x2.f32 %0, %2, %1; add.rn." TF_RESULT_NAME
      "x2 %0, %0, %3;"
      "  min.s16x2 %0, %0, %4; }"
      : "=&r"(*(u32*)to)
      : "f"(left), "f"(right), "r"(0), "r"(nans));
#else
  *(uint2*)to = {(u32)result_bits(left), (u32)result_bits(right)};
#endif
}

// The way out for a result that the copy engine cannot address.
TF_FN void copy_box(const Parameters* p, char* result, i64 row, i64 column, const char* box) {
  const int count = (int)TF_MIN(p->m - row, 16) * box_columns;
  const int columns = (int)TF_MIN(p->n - column, box_columns);
  result += row * p->result.row + column * p->result.column;
  _Pragma("unroll 4") for (u32 i = tf_thread() % 32; i < count; i += 32) {
    if (i % box_columns >= columns) continue;
    const char* from = box + swizzled<TF_RESULT_LINE_BYTES>(i * TF_RESULT_SIZE);
    store_element(result + i / box_columns * p->result.row + i % box_columns * p->result.column,
                  TF_RESULT_SIZE == 2 ? *(const u16*)from : *(const u32*)from, TF_RESULT_SIZE,
                  TF_RESULT_ALIGNMENT);
  }
}

// A warp's TF_RESULT_BOXES boxes, which it uses in turn.
struct ResultWriter {
  char* boxes;
  u32 turn = 0;

  TF_FN void write(const Parameters* p, const TensorMap* map, char* result, const char* bias,
                   u32 matrix, int row, int column, const f32* sums) {
    const int lane = tf_opaque(tf_thread()) % 32;  // Or its addresses would occupy registers.
    const i64 offset = batch_offset(p, &p->result, matrix);
    bias += batch_offset(p, &p->bias, matrix);
    TF_UNROLL for (int first = 0; first < TF_TILE_N; first += box_columns) {
      if (column + first >= p->n) break;
      char* box = boxes + turn++ % TF_RESULT_BOXES * box_bytes;
      if (lane == 0) await_stores<TF_RESULT_BOXES - 1>();
      __syncwarp();
      TF_UNROLL for (int i = 0; i < box_columns / 2; i += 2) {
        const int y = lane / 4 + i % 4 * 4, x = i / 4 * 8 + lane % 4 * 2;
        stash_pair(box + swizzled<TF_RESULT_LINE_BYTES>((y * box_columns + x) * TF_RESULT_SIZE),
                   add_bias(p, sums[first / 2 + i], bias, row + y, column + first + x),
                   add_bias(p, sums[first / 2 + i + 1], bias, row + y, column + first + x + 1));
      }
      publish_box();
      __syncwarp();
      if (!p->is_result_aligned) {
        copy_box(p, result + offset, row, column + first, box);
      } else if (lane == 0) {
        store_box(map, column + first, row, (int)offset, (u32)__cvta_generic_to_shared(box));
      }
    }
  }
};

TF_FN void write_partials(const Parameters* p, char* split, u32 matrix, int row, int column,
                          const f32* sums) {
  row += tf_thread() % 32 / 4;
  column += tf_thread() % 4 * 2;
  TF_UNROLL for (int half = 0; half < 2; ++half, row += 8) {
    char* to = split + partial_offset(p, matrix, row, column);
    const int columns = row < p->m ? (int)p->n - column : 0;
    TF_UNROLL for (int x = 0; x < TF_TILE_N; x += 8) {
      if (x < columns) store_sums(to + x * TF_SUM_SIZE, sums + x / 2 + 2 * half, 2);
    }
  }
}
