// Float sums, products and moments in the canonical order, straight from narrow sources.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/trees.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/across-inl.hpp"
#include "backend/cpu/kernels/along-inl.hpp"
#include "backend/cpu/kernels/skewed-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// `T` is the accumulator.
template <Tree tree, DType source, typename T = f32>
FoldKernel kernel(bool along) {
  using L = Leaves<tree, source, T>;
  using N = typename L::N;
  if (!along) {
    return {Across<L>::fold,      N::merge, FoldRanges::Subtrees,
            Across<L>::max_lines, 0,        Across<L>::max_lines};
  }
  return {.fold = Along<L>::fold,
          .merge = N::merge,
          .ranges = FoldRanges::Subtrees,
          .max_length = 1 << 20,
          .overhead = (N::has_extra ? 160 : 80) / L::size,
          .max_ragged = Along<L>::unrolled * N::lanes,
          .fold_skewed = Skewed<L>::fold};
}

template <Tree tree>
FoldKernel find_source(DType source, DType type, bool along) {
  if (source == type) {
    return type == DType::Float64 ? kernel<tree, DType::Float64, f64>(along)
                                  : kernel<tree, DType::Float32>(along);
  }
  // Each kernel takes seconds to compile, and for these a separate conversion costs little.
  if constexpr (tree == Tree::Product || HWY_TARGET == HWY_SCALAR) {
    return {};
  } else {
    switch (source) {
      case DType::Float32: return kernel<tree, DType::Float32, f64>(along);
      case DType::Float16: return kernel<tree, DType::Float16>(along);
      case DType::BFloat16: return kernel<tree, DType::BFloat16>(along);
      default: no_such_kernel();
    }
  }
}

}  // namespace

FoldKernel find_tree(Tree tree, DType source, DType type, bool along) {
  switch (tree) {
    case Tree::Sum: return find_source<Tree::Sum>(source, type, along);
    case Tree::SumOfSquares: return find_source<Tree::SumOfSquares>(source, type, along);
    case Tree::Product: return find_source<Tree::Product>(source, type, along);
    case Tree::Moments: return find_source<Tree::Moments>(source, type, along);
  }
  no_such_kernel();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
