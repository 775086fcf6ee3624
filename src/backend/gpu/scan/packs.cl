// Loads a thread's packs as states, and stores their results. Pack k is step k % TF_STEPS of the
// thread's group number k / TF_STEPS, and its element e is state k * TF_PACK + e.

TF_FN Index group_of(const Thread* t, int k) {
  return ((Index)t->set * TF_BATCH + k / TF_STEPS) * TF_GROUPS + t->group;
}

TF_FN bool exists(const Thread* t, int k, int e) {
  const int left = group_of(t, k) < (Index)t->p->groups ? t->left : 0;
  return k % TF_STEPS * TF_STEP_POSITIONS + e % TF_DEPTH < left;
}

TF_FN bool is_whole(const Thread* t, int k) { return exists(t, k, TF_DEPTH - 1); }
TF_FN bool is_tail(const Thread* t, int k) {
  return TF_HAS_TAIL && exists(t, k, 0) && !is_whole(t, k);
}

// Finds element 0 of each pack.
TF_FN void find_packs(const Thread* t, Access a, TF_GLOBAL char* base, TF_GLOBAL char** packs) {
  TF_UNROLL for (int k = 0; k < TF_PACKS; k += TF_STEPS) {
    packs[k] = base + t->first * a.position_step;
    Index rest = group_of(t, k);
    TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {
      Index coordinate = axis > 0 ? rest % (Index)t->p->kept[axis] : rest;
      if (axis > 0) rest /= (Index)t->p->kept[axis];
      if (axis == TF_RANK - 1) coordinate *= TF_WIDTH;
      packs[k] += (i64)coordinate * t->p->strides[a.operand].kept[axis];
    }
    TF_UNROLL for (int step = 1; step < TF_STEPS; ++step) {
      packs[k + step] = packs[k + step - 1] + TF_STEP_POSITIONS * a.position_step;
    }
  }
}

// Turns an element's number into its place in a vector, and back.
TF_FN int in_memory_order(int e) { return TF_BACKWARDS && TF_DEPTH > 1 ? TF_DEPTH - 1 - e : e; }

TF_FN TF_GLOBAL char* element_at(const Thread* t, Access a, TF_GLOBAL char* pack, int place) {
  const i64 step = TF_DEPTH > 1 ? a.position_step : t->p->strides[a.operand].kept[TF_RANK - 1];
  return pack + in_memory_order(place) * step;
}

TF_FN void load_elements(const Thread* t, Access a, TF_GLOBAL char* pack, int k, u32* words) {
  TF_UNROLL for (int place = 0; place < TF_PACK; ++place) {
    u32 one[2];
    load_run(one, element_at(t, a, pack, place), a.size, a.alignment,
             exists(t, k, in_memory_order(place)));
    put_bits(words, place * a.size, a.size, get_bits(one, 0, a.size));
  }
}

#if TF_WAITS
// Asks for the thread's vectors to be brought into the second-level cache.
TF_FN void prefetch_packs(const Thread* t, char* const* operands) {
  TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
    const Access a = access_of(t->p, i);
    char* packs[TF_PACKS];
    find_packs(t, a, operands[i], packs);
    TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
      if (a.has_vectors && is_whole(t, k)) asm volatile("prefetch.global.L2 [%0];" ::"l"(packs[k]));
    }
  }
}
#endif

// Elements past a row's end get some state, which no element before them ever meets.
TF_FN void load_states(const Thread* t, TF_GLOBAL char* const* operands, State* states) {
  TF_GLOBAL char* packs[TF_INPUTS][TF_PACKS];
  u32 words[TF_INPUTS][TF_PACKS][4];
  TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
    const Access a = access_of(t->p, i);
    find_packs(t, a, operands[i], packs[i]);
    TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
      if (a.has_vectors) {
        load_run(words[i][k], element_at(t, a, packs[i][k], 0), TF_PACK * a.size, TF_PACK * a.size,
                 is_whole(t, k));
      } else {
        load_elements(t, a, packs[i][k], k, words[i][k]);
      }
    }
  }
  // The tail comes last, since a branch among the loads would make them wait for each other.
  TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
    TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
      const Access a = access_of(t->p, i);
      if (a.has_vectors && is_tail(t, k)) load_elements(t, a, packs[i][k], k, words[i][k]);
    }
  }
  TF_UNROLL for (int n = 0; n < TF_PACKS * TF_PACK; ++n) {
    u64 inputs[TF_INPUTS];
    TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
      const Access a = access_of(t->p, i);
      const int place = in_memory_order(n % TF_PACK);
      const u64 bits = get_bits(words[i][n / TF_PACK], place * a.size, a.size);
      inputs[i] = a.swapped ? swap_bytes(bits, a.size) : bits;
    }
    states[n] = leaf(inputs);
  }
}

// Puts a pack's results, of `size` bytes each, into words.
TF_FN void put_results(u32* words, const u64* results, int size) {
#if TF_NARROWS_TO_F16 || TF_NARROWS_TO_BF16
  TF_UNROLL for (int k = 0; k < TF_WORDS(TF_PACK * size); ++k) {
    const f32 low = value_of_f32(results[2 * k]);
    const f32 high = value_of_f32(results[(2 * k + 1) % TF_PACK]);
#ifdef TF_NATIVE_HALVES
    // The instruction's NaN is above every other result, as a signed integer.
    u32 pair;
    if (TF_NARROWS_TO_F16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    if (TF_NARROWS_TO_BF16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    words[k] = __vmins2(pair, TF_NARROWS_TO_F16 ? 0x7e007e00 : 0x7fc07fc0);
#else
    words[k] = TF_NARROWS_TO_F16 ? (u32)tf_cast_f32_f16(high) << 16 | tf_cast_f32_f16(low)
                                 : (u32)tf_cast_f32_bf16(high) << 16 | tf_cast_f32_bf16(low);
#endif
  }
#else
  TF_UNROLL for (int e = 0; e < TF_PACK; ++e) put_bits(words, e * size, size, results[e]);
#endif
}

// `before` has the free fields that each row's states still lack.
TF_FN void store_results(const Thread* t, TF_GLOBAL char* base, const State* states,
                         const State* before) {
  const Access a = access_of(t->p, TF_INPUTS);
  TF_GLOBAL char* packs[TF_PACKS];
  find_packs(t, a, base, packs);
  TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
    u64 results[TF_PACK];
    TF_UNROLL for (int e = 0; e < TF_PACK; ++e) {
      const State s = join(TF_FREE | TF_FAR, before[e / TF_DEPTH], states[k * TF_PACK + e]);
      results[in_memory_order(e)] = result(s);
    }
    u32 words[4];
    put_results(words, results, a.size);
    if (a.has_vectors && is_whole(t, k)) {
      store_run(element_at(t, a, packs[k], 0), words, 0, TF_PACK * a.size, TF_PACK * a.size);
    }
    if (a.has_vectors && !is_tail(t, k)) continue;
    TF_UNROLL for (int place = 0; place < TF_PACK; ++place) {
      if (!exists(t, k, in_memory_order(place))) continue;
      store_run(element_at(t, a, packs[k], place), words, place * a.size, a.size, a.alignment);
    }
  }
}
