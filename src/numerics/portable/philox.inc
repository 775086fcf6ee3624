// Random bits as a function of a counter and a key: Philox4x32-10, of Salmon, Moraes, Dror and
// Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). The last two words of its counter are
// 0, and the last two of its result are dropped. In each pair of words, the first is the lower
// half.

TF_FN u64 tf_philox_u64(u64 counter, u64 key) {
  u32 a = (u32)counter;
  u32 b = (u32)(counter >> 32);
  u32 c = 0;
  u32 d = 0;
  for (u32 step = 0; step < 10; ++step) {
    const u64 first = (u64)a * 0xd2511f53u;
    const u64 second = (u64)c * 0xcd9e8d57u;
    a = (u32)(second >> 32) ^ b ^ ((u32)key + step * 0x9e3779b9u);
    b = (u32)second;
    c = (u32)(first >> 32) ^ d ^ ((u32)(key >> 32) + step * 0xbb67ae85u);
    d = (u32)first;
  }
  return (u64)b << 32 | a;
}

TF_FN u64 tf_shift_right_u64(u64 x, u64 places) { return x >> (places & 63); }
