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

constexpr bool skips_nans(Tree tree) {
  return tree == Tree::SumOfNumbers || tree == Tree::MomentsOfNumbers;
}

/// Within one range, `Nodes` count exactly in `T`. States hold 64-bit integers, so the counts are
/// written to the end of that field and then converted.
template <typename T, auto fold, bool along>
void fold_counting(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
  const i64 rows = along ? args.extent.lines : args.extent.width;
  std::byte* const integers = out[2];
  std::byte* const floats = integers + round_up(rows, packet) * (bytes_of<i64> - bytes_of<T>);
  fold({out[0], out[1], floats}, args, prefetcher);
  TREEFOLD_LANES_ARE_INDEPENDENT
  for (i64 row = 0; row < rows; ++row)
    put<i64>(integers, row, static_cast<i32>(get<T>(floats, row)));
}

/// `T` is the accumulator.
template <Tree tree, DType source, typename T = f32>
FoldKernel kernel(bool along) {
  using L = Leaves<tree, source, T>;
  using N = typename L::N;
  FoldKernel found{.fold = along ? Along<L>::fold : Across<L>::fold,
                   .merge = nullptr,
                   .ranges = FoldRanges::Subtrees,
                   .max_length = along ? Along<L>::max_width : Across<L>::max_lines,
                   .overhead = along ? 80 * N::field_count / L::size : 0};
  if constexpr (N::counts) {
    found.fold =
        along ? fold_counting<T, Along<L>::fold, true> : fold_counting<T, Across<L>::fold, false>;
    found.merge = find_fold(Combiner::Moments, source, along).merge;
  } else {
    found.merge = N::merge;
  }
  if constexpr (!skips_nans(tree) && tree != Tree::SumOfProducts) {
    if (along) found.fold_skewed = Skewed<L>::fold;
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
  if constexpr (tree == Tree::Product || skips_nans(tree) || HWY_TARGET == HWY_SCALAR) {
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
    case Tree::MomentsOfNumbers: return find_source<Tree::MomentsOfNumbers>(source, type, along);
  }
  no_such_kernel();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
