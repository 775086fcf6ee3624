// Assembles the source of the reduction kernel for one launch. Most of it is fixed text from
// kernels/, in a subset of C that CUDA and OpenCL share. Macros carry the schedule, and a few
// generated functions carry the graph:
//
//   generated   the TF_ macros of the schedule and operands         kernel_source.cpp
//   fixed       addresses, loads and stores                         thread.cl to stores.cl
//   generated   the fields of a `State`                             fold_source.cpp
//   fixed       moving states between threads                       states.cl
//   generated   `combine`                                           fold_source.cpp
//   generated   the graph's loads, maps and stores                  graph_source.cpp
//   fixed       the tree, and the entry point                       chunk.cl to reduce.cl
//
// Everything is inlined and nearly every argument is a constant, so the compiler drops the cases
// that a kernel does not use.
#pragma once

#include <string>
#include <string_view>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

inline constexpr std::string_view kernel_entry = "treefold_reduce";

/// The reduction kernel for one launch, to follow the prelude. Lengths and most strides are left to
/// the parameters, so tasks of nearby sizes share a source.
std::string kernel_source(const LaunchSpec& spec);

/// The text that all reduction kernels share.
std::string kernel_templates();

}  // namespace treefold::gpu
