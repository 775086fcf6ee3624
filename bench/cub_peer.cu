#include "cub_peer.hpp"

#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cmath>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <string_view>

#include "cub_combiners.hpp"

namespace {

struct Or {
  __device__ std::uint8_t operator()(std::uint8_t a, std::uint8_t b) const { return a | b; }
};

struct Square {
  __device__ float operator()(float x) const { return x * x; }
};

struct Root {
  __device__ float operator()(float x) const { return sqrtf(x); }
};

template <typename Accumulator, typename Result>
struct Scale {
  Accumulator factor;

  __device__ Result operator()(Accumulator x) const { return static_cast<Result>(x * factor); }
};

struct StoreIndex {
  std::int64_t* output;

  template <typename Pair>
  __device__ void operator()(std::ptrdiff_t row, Pair pair) const {
    output[row] = pair.key;
  }
};

struct RowStart {
  int length;

  __host__ __device__ int operator()(int row) const { return row * length; }
};

auto row_starts(const CubCall& call) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int>(0),
                                         RowStart{static_cast<int>(call.length)});
}

cudaStream_t stream_of(const CubCall& call) { return static_cast<cudaStream_t>(call.stream); }

template <typename Element, typename Result, typename Combiner, typename Accumulator>
int fold(CubCall& call, Combiner combiner, Accumulator identity, Accumulator factor = 1) {
  const auto* input = static_cast<const Element*>(call.input);
  const auto output = thrust::make_transform_output_iterator(static_cast<Result*>(call.output),
                                                             Scale<Accumulator, Result>{factor});
  if (call.rows == 1) {
    return cub::DeviceReduce::Reduce(call.workspace, call.workspace_bytes, input, output,
                                     static_cast<int>(call.length), combiner, identity,
                                     stream_of(call));
  }
  return cub::DeviceSegmentedReduce::Reduce(call.workspace, call.workspace_bytes, input, output,
                                            call.rows, row_starts(call), row_starts(call) + 1,
                                            combiner, identity, stream_of(call));
}

template <typename Element, typename Accumulator>
int float_sum(CubCall& call, bool mean) {
  const auto factor = static_cast<Accumulator>(mean ? 1.0 / call.length : 1.0);
  return fold<Element, Element>(call, Add<Accumulator>{}, Accumulator{0}, factor);
}

template <typename Element>
int argmax(CubCall& call) {
  const auto* input = static_cast<const Element*>(call.input);
  auto* output = static_cast<std::int64_t*>(call.output);
  if (call.rows == 1) {
    return cub::DeviceReduce::ArgMax(call.workspace, call.workspace_bytes, input,
                                     thrust::make_discard_iterator(), output, call.length,
                                     stream_of(call));
  }
  return cub::DeviceSegmentedReduce::ArgMax(
      call.workspace, call.workspace_bytes, input,
      thrust::make_tabulate_output_iterator(StoreIndex{output}), call.rows, row_starts(call),
      row_starts(call) + 1, stream_of(call));
}

int norm(CubCall& call) {
  return cub::DeviceReduce::TransformReduce(
      call.workspace, call.workspace_bytes, static_cast<const float*>(call.input),
      thrust::make_transform_output_iterator(static_cast<float*>(call.output), Root{}),
      static_cast<int>(call.length), Add<float>{}, Square{}, 0.0F, stream_of(call));
}

}  // namespace

int cub_reduce(CubCall* call) {
  const std::string_view op = call->op;
  const std::string_view dtype = call->dtype;
  if (call->rows * call->length > INT32_MAX) return cub_unsupported;

  if (op == "sum" || op == "mean") {
    if (dtype == "float64") return float_sum<double, double>(*call, op == "mean");
    if (dtype == "float32") return float_sum<float, float>(*call, op == "mean");
    if (dtype == "bfloat16") return float_sum<__nv_bfloat16, float>(*call, op == "mean");
  }
  if (op == "sum" && dtype == "int8") {
    return fold<std::int8_t, std::int64_t>(*call, Add<std::int64_t>{}, std::int64_t{0});
  }
  if (op == "max" && dtype == "bfloat16") {
    return fold<__nv_bfloat16, __nv_bfloat16>(*call, Max{}, -INFINITY);
  }
  if (op == "any" && dtype == "bool") {
    return fold<std::uint8_t, bool>(*call, Or{}, std::uint8_t{0});
  }
  if (op == "argmax" && dtype == "float32") return argmax<float>(*call);
  if (op == "argmax" && dtype == "bfloat16") return argmax<__nv_bfloat16>(*call);
  if (op == "norm" && dtype == "float32" && call->rows == 1) return norm(*call);
  return cub_unsupported;
}
