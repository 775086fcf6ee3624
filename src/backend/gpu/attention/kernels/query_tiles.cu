// What the Hopper kernels whose tiles hold queries share: the forward pass, and the queries'
// gradients. Keys and values stream past.
//
// Groups, blocks and segments count from a query's first visible key, so queries can share a
// product only if they agree on it. A tile makes one job for each first key among its queries. That
// is one under a causal mask or padding, and one for each document that a packed tile touches.

constexpr int lane_rows = TF_ROWS / 32;  // The rows whose spans each lane of the producer keeps.

// In a job's `ends`: the row belongs to another job, or does not exist.
constexpr int no_row = -2;

// ---- The producer ----

TF_FN int heads_in(const Parameters* p, Tile tile) {
  return TF_MIN(p->tile_heads, p->group - tile.head);
}

TF_FN u32 bytes_of_queries(const Parameters* p, Tile tile) {
  return heads_in(p, tile) * p->tile_rows * TF_COLUMNS * 2;
}

// Copies the tile's rows of one tensor, with a box for each head. Rows beyond them keep whatever
// they hold, which reaches only results that are dropped.
TF_FN void load_queries(u32 to, const Arguments& arguments, int role, Tile tile, u32 barrier) {
  const Parameters* p = &arguments.parameters;
  TF_NO_UNROLL for (int head = 0; head < heads_in(p, tile); ++head) {
    load_rows(to + head * p->tile_rows * line_bytes, TF_ROWS, arguments, role,
              make_row(tile.batch, tile.key_head * p->group + tile.head + head, tile.row, true),
              TF_MIN(p->queries - tile.row, p->tile_rows), barrier);
  }
}

// Loads a job's operands, in the order in which there is room for them. The backward pass starts
// with a slot of the tile's results.
TF_FN void feed_job(Rings& rings, const Arguments& arguments, Tile tile, int begin, int end) {
  const Parameters* p = &arguments.parameters;
  if constexpr (!TF_IS_FORWARD) {
    static_assert(TF_IS_FORWARD || TF_ROWS == TF_STREAMED_ROWS);
    const SlotTicket slot = rings.slots.take();
    slot.await_empty();
    if (lane() == 0) {
      arrive_and_expect(slot.full(), bytes_of_queries(p, tile));
      load_queries(address_of(slot), arguments, Result, tile, slot.full());
    }
  }
  TF_NO_UNROLL for (int key = begin; key < end; key += TF_STREAMED_ROWS) {
    stream_rows(rings, arguments, Keys, key_at(p, tile, key), end);
    if (key == begin) {
      const TileTicket ticket = rings.tiles.take();
      ticket.await_empty();
      if (lane() == 0) {
        arrive_and_expect(ticket.full(), tile_matrices * bytes_of_queries(p, tile));
        TF_UNROLL for (int i = 0; i < tile_matrices; ++i) {
          load_queries(address_of(ticket, i), arguments, i == 0 ? Queries : ResultGradient, tile,
                       ticket.full());
        }
      }
    }
    stream_rows(rings, arguments, Values, key_at(p, tile, key), end);
  }
}

TF_FN void produce_query_tile(Rings& rings, const Arguments& arguments, const Call& call,
                              Tile tile) {
  const Parameters* p = call.p;
  int firsts[lane_rows], ends[lane_rows];
  u32 unplain = 0;  // A bit for each row.
  TF_UNROLL for (int i = 0; i < lane_rows; ++i) {
    const Span span = span_of(&call, query_in_tile(p, tile, 32 * i + lane()));
    firsts[i] = span.first, ends[i] = span.end, unplain |= !span.is_plain << i;
  }

  for (int first = no_row;;) {
    int next = TF_NO_KEY;
    TF_UNROLL for (const int own : firsts) next = own > first ? min(next, own) : next;
    first = __reduce_min_sync(~0U, next);
    if (first == TF_NO_KEY) return;

    int end = -1, least_end = TF_NO_KEY;
    u32 rows = 0;
    TF_UNROLL for (int i = 0; i < lane_rows; ++i) {
      if (firsts[i] != first) continue;
      end = max(end, ends[i]), least_end = min(least_end, ends[i]);
      rows |= 1 << i;
    }
    end = __reduce_max_sync(~0U, end);

    // All keys are one job, even if there are none, unless segments are stored.
    for (int segment = tile.split;; segment += p->splits) {
      const int begin = first + segment * TF_ATTENTION_SEGMENT;
      if (p->stores_segments && begin >= end) break;
      const int stop = p->stores_segments ? min(end, begin + TF_ATTENTION_SEGMENT) : end;
      post_job(rings, [&](Job& job) {
        job.tile = tile, job.begin = begin, job.segment = segment;
        job.steps = steps_for(stop - begin);
        job.least_end = __reduce_min_sync(~0U, least_end);
        job.reads_mask = __any_sync(~0U, rows & unplain);
        const auto end_of = [&](int i) { return rows >> i & 1 ? ends[i] : no_row; };
        TF_UNROLL for (int i = 0; i < lane_rows; ++i) job.ends[32 * i + lane()] = end_of(i);
        TF_UNROLL for (int i = 0; i < warpgroups; ++i) {
          const int own = __reduce_max_sync(~0U, max(end_of(2 * i), end_of(2 * i + 1)));
          job.own_keys[i] = own == no_row ? -1 : max(min(own, stop) - begin, 0);
        }
      });
      if (begin < stop) feed_job(rings, arguments, tile, begin, stop);
      if (!p->stores_segments) break;
    }
  }
}

// ---- The consumers ----

// It exists only if it belongs to the job.
TF_FN Row query_in_job(const Parameters* p, const Job& job, int row) {
  Row query = query_in_tile(p, job.tile, row);
  query.exists = job.ends[row] != no_row;
  return query;
}

// A row that is not the job's reads the tile's first instead, so that no load needs a condition.
TF_FN Row query_to_read(const Parameters* p, const Job& job, int row) {
  return query_in_tile(p, job.tile, job.ends[row] != no_row ? row : 0);
}

// What `store_rows` wants of this lane.
TF_FN i64 address_for_lane(const Call& call, int role, const Job& job, int warp) {
  const Row query = query_in_job(call.p, job, 16 * warp + lane() % 16);
  return query.exists ? tf_address_of(row_of(&call, role, query)) : 0;
}

// Turns the products of a step into scores, which are -inf for hidden keys.
TF_FN void find_scores(f32 (&scores)[pair_count], const Call& call, const Job& job, int warp,
                       int step) {
  const Parameters* p = call.p;
  const int key = job.begin + step * TF_STREAMED_ROWS;
  if (mask_type(p) != NoMask && uniform(job.reads_mask)) {
    const i32 stride = tf_opaque((i32)p->strides[Mask].column);
    char* rows[2];
    TF_UNROLL for (int half = 0; half < TF_HALVES; ++half) {
      rows[half] = row_of(&call, Mask, query_to_read(p, job, tf_opaque(own_row(warp, half))));
    }
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      if (!is_used(i)) continue;
      const int column = min(key + first_column() + column_of(i), p->keys - 1);
      scores[i] = masked_score(p, scores[i], tf_advance(rows[half_of(i)], column, stride));
    }
  } else {
    TF_UNROLL for (f32& score : scores) score *= score_factor(p);
  }

  if (tf_in_all_lanes(key + TF_STREAMED_ROWS <= job.least_end)) return;
  TF_UNROLL for (int half = 0; half < TF_HALVES; ++half) {
    const int count = job.ends[own_row(warp, half)] - key - first_column();
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      if (half_of(i) == half && column_of(i) >= count) scores[i] = -TF_INFINITY;
    }
  }
}
