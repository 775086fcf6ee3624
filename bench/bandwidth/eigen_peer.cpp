#include "eigen_peer.hpp"

#define EIGEN_USE_THREADS
#include <unsupported/Eigen/CXX11/Tensor>

namespace bench {

namespace {

template <typename T, int Rank>
using View = Eigen::TensorMap<Eigen::Tensor<T, Rank, Eigen::RowMajor>>;

// Eigen picks its vectorised paths only when the axes are known at compile time.
template <typename Element, typename Accumulator, int Rank, int... Reduced>
Kernel reduction(const treefold::Dims& lengths, bool mean, int threads) {
  constexpr int kept_rank = Rank - static_cast<int>(sizeof...(Reduced));
  Eigen::DSizes<Eigen::Index, Rank> input_shape;
  Eigen::DSizes<Eigen::Index, kept_rank> output_shape;
  for (int axis = 0, kept = 0; axis < Rank; ++axis) {
    input_shape[axis] = lengths[axis];
    if constexpr (kept_rank > 0) {
      if (((axis != Reduced) && ...)) output_shape[kept++] = lengths[axis];
    }
  }
  const auto pool = std::make_shared<Eigen::ThreadPool>(threads);
  const auto factor = static_cast<Accumulator>(mean ? 1.0 / (lengths[Reduced] * ...) : 1.0);
  return [=](const void* input, void* output) {
    const View<const Element, Rank> x(static_cast<const Element*>(input), input_shape);
    View<Element, kept_rank> y(static_cast<Element*>(output), output_shape);
    const Eigen::ThreadPoolDevice device(pool.get(), threads);
    const Eigen::IndexList<Eigen::type2index<Reduced>...> axes;
    if constexpr (std::is_same_v<Element, Accumulator>) {
      y.device(device) = x.sum(axes) * factor;
    } else {
      y.device(device) =
          (x.template cast<Accumulator>().sum(axes) * factor).template cast<Element>();
    }
  };
}

template <typename Element, typename Accumulator>
Kernel typed_reduction(const Workload& workload, int threads) {
  const auto [lengths, first_is_reduced] = merge_axes(workload);
  const bool mean = workload.op == treefold::Reduction::Mean;
  if (first_is_reduced) {
    if (lengths.size() == 1) return reduction<Element, Accumulator, 1, 0>(lengths, mean, threads);
    if (lengths.size() == 2) return reduction<Element, Accumulator, 2, 0>(lengths, mean, threads);
    if (lengths.size() == 3) {
      return reduction<Element, Accumulator, 3, 0, 2>(lengths, mean, threads);
    }
  } else {
    if (lengths.size() == 2) return reduction<Element, Accumulator, 2, 1>(lengths, mean, threads);
    if (lengths.size() == 3) return reduction<Element, Accumulator, 3, 1>(lengths, mean, threads);
  }
  return {};
}

}  // namespace

Kernel eigen_kernel(const Workload& workload, int threads) {
  using treefold::DType;
  switch (workload.input.dtype) {
    case DType::Float64: return typed_reduction<double, double>(workload, threads);
    case DType::Float32: return typed_reduction<float, float>(workload, threads);
    case DType::Float16: return typed_reduction<Eigen::half, float>(workload, threads);
    case DType::BFloat16: return typed_reduction<Eigen::bfloat16, float>(workload, threads);
    default: return {};
  }
}

}  // namespace bench
