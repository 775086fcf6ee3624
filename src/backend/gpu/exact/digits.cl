// What exact_sum.inc needs to keep a sum's digits in shared memory, TF_DIGIT_STRIDE apart.

typedef struct {
  TF_LOCAL i64* digits;
  int first;
  int end;
  u32 specials;
  i64 count;
} ExactDigits;

#define TF_DIGIT(sum, i) (sum)->digits[(i) * TF_DIGIT_STRIDE]
