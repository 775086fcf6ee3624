// Running CPU work on the threads of a program's OpenMP runtime.
#pragma once

namespace treefold {

/// The type of `GOMP_parallel`, which the runtimes of GCC, LLVM and Intel all export.
using OpenMpParallel = void (*)(void (*work)(void*), void* data, unsigned threads, unsigned flags);

/// Has later CPU calls run on the caller's OpenMP team, or with null on Treefold's own threads.
/// It changes no result. Idle OpenMP threads spin for milliseconds, so where Treefold's calls and
/// parallel regions alternate, two sets of threads would take each other's cores.
void use_openmp_threads(OpenMpParallel parallel) noexcept;

}  // namespace treefold
