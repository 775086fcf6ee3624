// The operators that CUB's reductions and scans share.
#pragma once

#include <cmath>

// It widens its own operands, because CUB vectorises loads only from plain pointers.
template <typename Accumulator>
struct Add {
  template <typename A, typename B>
  __device__ Accumulator operator()(A a, B b) const {
    return static_cast<Accumulator>(a) + static_cast<Accumulator>(b);
  }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
