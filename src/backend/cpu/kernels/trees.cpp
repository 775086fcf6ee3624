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
  if (!along) return {Across<L>::fold, N::merge, FoldRanges::Subtrees, Across<L>::max_lines};
  FoldKernel found{Along<L>::fold, N::merge, FoldRanges::Subtrees, Along<L>::max_width,
                   (N::has_extra ? 160 : 80) / L::size};
  if constexpr (tree != Tree::SumOfNumbers && tree != Tree::SumOfProducts) {
    found.fold_skewed = Skewed<L>::fold;
  }
  return found;
}

template <Tree tree>
FoldKernel find_source(DType source, DType type, bool along) {
  if (source == type) {
    return type == DType::Float64 ? kernel<tree, DType::Float64, f64>(along)
                                  : kernel<tree, DType::Float32>(along);
  }
  // Each kernel takes seconds to compile, and for these a separate conversion costs little.
  if constexpr (tree == Tree::Product || tree == Tree::SumOfNumbers || HWY_TARGET == HWY_SCALAR) {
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
    case Tree::SumOfNumbers: return find_source<Tree::SumOfNumbers>(source, type, along);
    case Tree::SumOfProducts: return find_source<Tree::SumOfProducts>(source, type, along);
    case Tree::Product: return find_source<Tree::Product>(source, type, along);
    case Tree::Moments: return find_source<Tree::Moments>(source, type, along);
  }
  no_such_kernel();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
