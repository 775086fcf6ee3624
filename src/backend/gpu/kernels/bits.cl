// Moves bits: between memory and words, and between words and elements. Sizes and alignments are
// constants wherever these functions are used, so each call compiles to one of its cases.

#define TF_WORDS(bytes) (((bytes) + 3) / 4)

// The widest access that moves `bytes` bytes from an address with this alignment.
TF_FN int access_bytes(int bytes, int alignment) {
  return (bytes | alignment) & -(bytes | alignment);
}

// Reads consecutive bytes into words, or gives zeros. Only the loads depend on `wanted`: a branch
// around more would make each run wait for memory before the next is asked for.
//
// Only the first `present` bytes need exist, and the others get any value. `like` is an address
// with the remainder of `from` modulo 4, whose arithmetic several runs may share.
TF_FN void load_part(u32* words, const TF_GLOBAL char* from, int bytes, int alignment, bool wanted,
                     int present, const TF_GLOBAL char* like) {
  const int unit = access_bytes(bytes, alignment);
  if (unit == 16) {
    TF_UNROLL for (int k = 0; k < bytes / 16; ++k) {
      uint4 four = {0, 0, 0, 0};
      if (wanted && 16 * k < present) four = ((const TF_GLOBAL uint4*)from)[k];
      words[4 * k] = four.x, words[4 * k + 1] = four.y;
      words[4 * k + 2] = four.z, words[4 * k + 3] = four.w;
    }
  } else if (unit == 8) {
    TF_UNROLL for (int k = 0; k < bytes / 8; ++k) {
      uint2 two = {0, 0};
      if (wanted && 8 * k < present) two = ((const TF_GLOBAL uint2*)from)[k];
      words[2 * k] = two.x, words[2 * k + 1] = two.y;
    }
  } else if (unit == bytes && bytes < 4) {
    words[0] = !wanted ? 0 : bytes == 2 ? *(const TF_GLOBAL u16*)from : *(const TF_GLOBAL u8*)from;
  } else {
    // Aligned words, shifted into place. Each holds a byte of the run, so none can fault.
    const int shift = alignment >= 4 ? 0 : (int)((size_t)like & 3);
    const TF_GLOBAL u32* aligned = (const TF_GLOBAL u32*)(from - shift);
    u32 low = wanted ? aligned[0] : 0;
    TF_UNROLL for (int k = 0; k < TF_WORDS(bytes); ++k) {
      const bool reaches = 4 * k + 4 < present || 4 * k + 4 < present + shift;
      const u32 high = wanted && reaches ? aligned[k + 1] : 0;
      words[k] = alignment >= 4 ? low : tf_funnel_right(low, high, 8 * (u32)(size_t)like);
      low = high;
    }
  }
}

TF_FN void load_run(u32* words, const TF_GLOBAL char* from, int bytes, int alignment, bool wanted) {
  load_part(words, from, bytes, alignment, wanted, bytes, from);
}

// The same from shared memory, where the word after the run may be read too.
TF_FN void load_shared_run(u32* words, const TF_LOCAL uint4* memory, int offset, int bytes,
                           int alignment) {
  const int unit = access_bytes(bytes, alignment);
  const TF_LOCAL char* from = (const TF_LOCAL char*)memory + offset;
  if (unit == 16) {
    TF_UNROLL for (int k = 0; k < bytes / 16; ++k) {
      const uint4 four = ((const TF_LOCAL uint4*)from)[k];
      words[4 * k] = four.x, words[4 * k + 1] = four.y;
      words[4 * k + 2] = four.z, words[4 * k + 3] = four.w;
    }
  } else if (unit == bytes && bytes < 4) {
    words[0] = bytes == 2 ? *(const TF_LOCAL u16*)from : *(const TF_LOCAL u8*)from;
  } else {
    const int shift = alignment >= 4 ? 0 : offset & 3;
    const TF_LOCAL u32* aligned = (const TF_LOCAL u32*)(from - shift);
    TF_UNROLL for (int k = 0; k < TF_WORDS(bytes); ++k) {
      words[k] =
          alignment >= 4 ? aligned[k] : tf_funnel_right(aligned[k], aligned[k + 1], 8 * shift);
    }
  }
}

// Writes one aligned element.
TF_FN void store_shared(TF_LOCAL char* to, const u32* words, int size) {
  if (size == 8) *(TF_LOCAL u64*)to = (u64)words[1] << 32 | words[0];
  if (size == 4) *(TF_LOCAL u32*)to = words[0];
  if (size == 2) *(TF_LOCAL u16*)to = (u16)words[0];
  if (size == 1) *(TF_LOCAL u8*)to = (u8)words[0];
}

// The element of `size` bytes that starts `offset` bytes into `words`.
TF_FN u64 get_bits(const u32* words, int offset, int size) {
  const u32 word = words[offset / 4];
  if (size == 8) return (u64)words[offset / 4 + 1] << 32 | word;
  return size == 4 ? word : word >> (offset % 4 * 8) & ((1U << (size % 4 * 8)) - 1);
}

// Elements must be put in rising order: the first in a word clears the rest of it.
TF_FN void put_bits(u32* words, int offset, int size, u64 bits) {
  words[offset / 4] = (offset % 4 == 0 ? 0 : words[offset / 4]) | (u32)bits << (offset % 4 * 8);
  if (size == 8) words[offset / 4 + 1] = (u32)(bits >> 32);
}

TF_FN u64 swap_bytes(u64 bits, int size) {
  u64 swapped = 0;
  TF_UNROLL for (int k = 0; k < size; ++k) swapped = swapped << 8 | (bits >> (8 * k) & 0xff);
  return swapped;
}

// Writes words to an even address: as aligned words, with a half word at each end if need be.
TF_FN void store_shifted(TF_GLOBAL char* to, const u32* words, int count) {
  const int shift = (int)((size_t)to & 2);
  TF_GLOBAL u32* aligned = (TF_GLOBAL u32*)(to + shift);
  TF_UNROLL for (int k = 0; k < count - 1; ++k) {
    aligned[k] = tf_funnel_right(words[k], words[k + 1], 8 * shift);
  }
  if (shift == 0) {
    aligned[count - 1] = words[count - 1];
  } else {
    ((TF_GLOBAL u16*)to)[0] = (u16)words[0];
    ((TF_GLOBAL u16*)to)[2 * count - 1] = (u16)(words[count - 1] >> 16);
  }
}

// Writes the `bytes` bytes that start `offset` bytes into `words`.
TF_FN void store_run(TF_GLOBAL char* to, const u32* words, int offset, int bytes, int alignment) {
  const int unit = access_bytes(bytes, alignment);
  if (unit == 2 && bytes >= 8 && (bytes | offset) % 4 == 0) {
    store_shifted(to, words + offset / 4, bytes / 4);
    return;
  }
  TF_UNROLL for (int k = 0; k < bytes / unit; ++k) {
    const u32* word = words + (offset + k * unit) / 4;
    if (unit == 16) {
      const uint4 four = {word[0], word[1], word[2], word[3]};
      ((TF_GLOBAL uint4*)to)[k] = four;
    } else if (unit == 8) {
      const uint2 two = {word[0], word[1]};
      ((TF_GLOBAL uint2*)to)[k] = two;
    } else if (unit == 4) {
      ((TF_GLOBAL u32*)to)[k] = word[0];
    } else if (unit == 2) {
      ((TF_GLOBAL u16*)to)[k] = (u16)get_bits(words, offset + 2 * k, 2);
    } else {
      ((TF_GLOBAL u8*)to)[k] = (u8)get_bits(words, offset + k, 1);
    }
  }
}

// value_of_T and bits_of_T convert between a value and its bits, zero-extended. codegen/prelude.cpp
// applies TF_INTEGER_BITS to every type but the two below.
#define TF_INTEGER_BITS(T, U)                        \
  TF_FN T value_of_##T(u64 bits) { return (T)bits; } \
  TF_FN u64 bits_of_##T(T x) { return (U)x; }
#define TF_FLOAT_BITS(T, U)                                            \
  TF_FN T value_of_##T(u64 bits) { return tf_from_bits_##T((U)bits); } \
  TF_FN u64 bits_of_##T(T x) { return tf_bits_##T(x); }

TF_FLOAT_BITS(f32, u32)
#if TF_HAS_F64
TF_FLOAT_BITS(f64, u64)
#endif

// Rounds two neighbours to 16 bits, and gives the word that they share.
#ifndef TF_NATIVE_HALVES
#define TF_CAST_PAIR(T)                                                  \
  TF_FN u32 tf_cast_pair_##T(f32 low, f32 high) {                        \
    return (u32)tf_cast_f32_##T(high) << 16 | (u32)tf_cast_f32_##T(low); \
  }
TF_CAST_PAIR(f16)
TF_CAST_PAIR(bf16)
#endif
