/* The C interface, for C99 and later: reductions of host arrays, and exact accumulators.
 *
 * A function that can fail returns a status, and has then changed nothing. Any number of threads
 * may call at once, each with its own accumulators. */
#ifndef TREEFOLD_TREEFOLD_H
#define TREEFOLD_TREEFOLD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum treefold_status {
  TREEFOLD_OK = 0,
  TREEFOLD_INVALID_ARGUMENT = 1, /* A pointer, shape or option that the call cannot take. */
  TREEFOLD_INVALID_AXIS = 2,     /* An axis that is out of range or repeated. */
  TREEFOLD_INVALID_TYPE = 3,     /* An element type that the call cannot take. */
  TREEFOLD_OUT_OF_MEMORY = 4,
  TREEFOLD_UNAVAILABLE = 5, /* Something that the call needs, such as MPI, is not running. */
  TREEFOLD_MISMATCH = 6,    /* The ranks disagree, or another rank's arguments are wrong. */
  TREEFOLD_FAILED = 7       /* Any other failure. */
} treefold_status;

/* Why this thread's last failed call failed, or "". It is valid until the thread's next failure. */
const char* treefold_last_error(void);

/* The types of elements. A bool is one byte, true if it is not 0. */
enum {
  TREEFOLD_FLOAT64 = 1,
  TREEFOLD_FLOAT32 = 2,
  TREEFOLD_INT32 = 3,
  TREEFOLD_INT64 = 4,
  TREEFOLD_BOOL = 5
};

/* Elements that the caller owns. The interior of `double u[NY + 2][NX + 2]` is
 *
 *     int64_t shape[] = {NY, NX}, strides[] = {sizeof u[0], sizeof u[0][0]};
 *     treefold_array interior = {&u[1][1], TREEFOLD_FLOAT64, 2, shape, strides};
 */
typedef struct treefold_array {
  const void* data; /* The first element. It may be null if there is none. */
  int type;
  int rank;                    /* The number of axes: 0 for a scalar, and at most 16. */
  const int64_t* shape;        /* The length of each axis. */
  const int64_t* byte_strides; /* Of each axis, and of any sign. Null means dense and row-major. */
} treefold_array;

/* The values to reduce. An array that is left as zeros is absent. The others are broadcast to `x`
 * by NumPy's rules, so a mask of a grid serves every level of a field. */
typedef struct treefold_field {
  treefold_array x;
  treefold_array where; /* Bools. False skips an element. */
  treefold_array other; /* Of the type of `x`: the second factor of "dot", or a sum's weights. */
  bool skip_nan;        /* Skips an element where `x` is NaN. */
} treefold_field;

/* Zeros are the defaults. */
typedef struct treefold_options {
  const int* axes; /* The axes to reduce. Null means all of them. */
  int axis_count;
  bool exact;        /* "sum", "dot" and "mean": the true result, rounded once. */
  double correction; /* "var" and "std": subtracted from the count. */
} treefold_options;

/* Runs the op of this name, such as "sum", "dot", "mean", "max", "var" or "norm", and writes to the
 * elements of `result`. That has the shape of the axes that are not reduced, and its type is the
 * call's `dtype`. `options` may be null. */
treefold_status treefold_reduce(const char* op, const treefold_field* field,
                                const treefold_options* options, const treefold_array* result);

/* A sum that is never rounded, and so depends on no order. It owns no memory: start with `{0}`,
 * copy it by assignment, and free nothing. Its bytes are not a format to store. */
typedef struct treefold_accumulator {
  int64_t words[160];
} treefold_accumulator;

/* Adds all of a field's elements, or their products with `other`. */
treefold_status treefold_accumulator_add(treefold_accumulator* accumulator,
                                         const treefold_field* field);

/* Adds all that `other` holds. */
treefold_status treefold_accumulator_merge(treefold_accumulator* accumulator,
                                           const treefold_accumulator* other);

/* These and the next cannot fail. `accumulator` must not be null. */
void treefold_accumulator_add_term(treefold_accumulator* accumulator, double term);
void treefold_accumulator_add_product(treefold_accumulator* accumulator, double a, double b);

/* The sum and the mean, each rounded once, and the number of terms that were not skipped. The mean
 * divides by that number, even if the terms had weights. */
double treefold_accumulator_sum(const treefold_accumulator* accumulator);
double treefold_accumulator_mean(const treefold_accumulator* accumulator);
int64_t treefold_accumulator_count(const treefold_accumulator* accumulator);

#ifdef __cplusplus
}
#endif

#endif
