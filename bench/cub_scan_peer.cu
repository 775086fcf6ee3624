// CUB's scans, behind the interface of cub_peer.hpp. Several rows are one scan by key.
#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>
#include <string_view>

#include "cub_combiners.hpp"
#include "cub_peer.hpp"

namespace {

struct Multiply {
  __device__ float operator()(float a, float b) const { return a * b; }
};

struct RowOf {
  unsigned length;

  __host__ __device__ unsigned operator()(unsigned element) const { return element / length; }
};

template <typename Element, typename Result = Element, typename Combiner>
int scan_whole(CubCall& call, Combiner combiner) {
  return cub::DeviceScan::InclusiveScan(
      call.workspace, call.workspace_bytes, static_cast<const Element*>(call.input),
      static_cast<Result*>(call.output), combiner, static_cast<int>(call.length),
      static_cast<cudaStream_t>(call.stream));
}

int sum_rows(CubCall& call) {
  const auto keys = thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0),
                                                    RowOf{static_cast<unsigned>(call.length)});
  return cub::DeviceScan::InclusiveSumByKey(
      call.workspace, call.workspace_bytes, keys, static_cast<const float*>(call.input),
      static_cast<float*>(call.output), static_cast<int>(call.rows * call.length),
      cuda::std::equal_to<>{}, static_cast<cudaStream_t>(call.stream));
}

}  // namespace

int cub_reduce(CubCall* call) {
  const std::string_view op = call->op;
  const std::string_view dtype = call->dtype;
  if (call->rows * call->length > INT32_MAX) return cub_unsupported;
  if (call->rows > 1) {
    return op == "cumsum" && dtype == "float32" ? sum_rows(*call) : cub_unsupported;
  }
  if (op == "cumsum") {
    if (dtype == "float32") return scan_whole<float>(*call, cuda::std::plus<>{});
    if (dtype == "float64") return scan_whole<double>(*call, cuda::std::plus<>{});
    if (dtype == "bfloat16") return scan_whole<__nv_bfloat16>(*call, Add<float>{});
    if (dtype == "int32") return scan_whole<std::int32_t, std::int64_t>(*call, Add<std::int64_t>{});
  }
  if (op == "cumprod" && dtype == "float32") return scan_whole<float>(*call, Multiply{});
  if (op == "cummax" && dtype == "float32") return scan_whole<float>(*call, Max{});
  return cub_unsupported;
}
