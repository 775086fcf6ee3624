// CUB's reductions behind a C interface, for the C++ and the Python benchmarks alike.
#pragma once

#include <cstddef>
#include <cstdint>

/// Reduces each of `rows` dense rows on the device, with the result type that Treefold gives. As
/// in CUB, a null `workspace` only asks for its size.
struct CubCall {
  const char* op;
  const char* dtype;
  std::int64_t rows;
  std::int64_t length;
  const void* input;
  void* output;
  void* workspace;
  std::size_t workspace_bytes;
  void* stream;
};

inline constexpr int cub_unsupported = -1;

/// Returns a `cudaError_t`, or `cub_unsupported` if no kernel was built for this op and type.
extern "C" int cub_reduce(CubCall* call);
