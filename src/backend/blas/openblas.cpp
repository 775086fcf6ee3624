// OpenBLAS cuts a product among its threads in ways that change bits. So the result is cut here,
// into tiles that depend on the shape alone, and each tile is one call on one thread.
#include <algorithm>
#include <limits>
#include <mutex>

#include "backend/blas/blas.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/integers.hpp"
#include "core/library.hpp"
#include "numerics/scalar.hpp"

namespace treefold::blas {
namespace {

constexpr std::int64_t tile_side = 256;
constexpr std::int64_t elements_per_conversion = 1 << 16;
constexpr int row_major = 101;
constexpr int not_transposed = 111;

template <typename T>
using Gemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k, T alpha,
                      const T* a, int lda, const T* b, int ldb, T beta, T* c, int ldc);

struct Api {
  Library library{{"libopenblas.so.0", "libopenblas.so"},
                  "matmul on the CPU needs OpenBLAS; install libopenblas-dev"};
  Gemm<float> sgemm = library["cblas_sgemm"];
  Gemm<double> dgemm = library["cblas_dgemm"];
  int (*get_threads)() = library["openblas_get_num_threads"];
  void (*set_threads)(int) = library["openblas_set_num_threads"];
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

/// Holds OpenBLAS to one thread while any of these lives. The setting belongs to the process, where
/// NumPy may share it, so the last one restores it.
class OneBlasThread {
 public:
  OneBlasThread() {
    const std::scoped_lock lock(mutex);
    if (holders++ == 0) saved = api().get_threads();
    api().set_threads(1);
  }
  ~OneBlasThread() {
    const std::scoped_lock lock(mutex);
    if (--holders == 0) api().set_threads(saved);
  }
  OneBlasThread(const OneBlasThread&) = delete;
  OneBlasThread& operator=(const OneBlasThread&) = delete;

 private:
  static inline std::mutex mutex;
  static inline int holders = 0;
  static inline int saved = 1;
};

class Product final : public backend::Executable {
 public:
  Product(const graph::MatmulTask& task, int threads) : task_(task), threads_(threads) {}

  backend::Schedule schedule() const override { return {.description = "OpenBLAS"}; }
  std::string source() const override { return {}; }

  std::size_t workspace_bytes() const override {
    const auto [type, m, k, n] = task_;
    return size_of(type) == 2 ? sizeof(float) * (m * k + k * n + m * n) : 0;
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    using namespace numerics;  // NOLINT(google-build-using-namespace)
    switch (task_.type) {
      case DType::Float64: return multiply(api().dgemm, operands[0], operands[1], operands[2]);
      case DType::Float32: return multiply(api().sgemm, operands[0], operands[1], operands[2]);
      case DType::Float16: return widened<tf_cast_f16_f32, tf_cast_f32_f16>(operands, workspace);
      default: return widened<tf_cast_bf16_f32, tf_cast_f32_bf16>(operands, workspace);
    }
  }

 private:
  template <typename T>
  void multiply(Gemm<T> gemm, const void* a, const void* b, void* c) const {
    const auto k = static_cast<int>(task_.k);
    const auto n = static_cast<int>(task_.n);
    const std::int64_t across = ceil_div(n, tile_side);
    const OneBlasThread one_thread;
    cpu::parallel_for(ceil_div(task_.m, tile_side) * across, threads_, [&](std::int64_t tile) {
      const OneBlasThread here_too;  // A build for OpenMP keeps the setting for each thread.
      const std::int64_t row = tile / across * tile_side;
      const std::int64_t column = tile % across * tile_side;
      gemm(row_major, not_transposed, not_transposed,
           static_cast<int>(std::min(tile_side, task_.m - row)),
           static_cast<int>(std::min(tile_side, n - column)), k, 1,
           static_cast<const T*>(a) + row * k, k, static_cast<const T*>(b) + column, n, 0,
           static_cast<T*>(c) + row * n + column, n);
    });
  }

  template <auto cast, typename From, typename To>
  void convert(const From* from, To* to, std::int64_t count) const {
    cpu::parallel_for(ceil_div(count, elements_per_conversion), threads_, [&](std::int64_t part) {
      const std::int64_t first = part * elements_per_conversion;
      const std::int64_t last = std::min(count, first + elements_per_conversion);
      std::transform(from + first, from + last, to + first, [](From x) { return cast(x); });
    });
  }

  /// Multiplies 16-bit floats in float32, and rounds once.
  template <auto widen, auto narrow>
  void widened(std::span<void* const> operands, void* workspace) const {
    const auto [type, m, k, n] = task_;
    auto* const a = static_cast<float*>(workspace);
    float* const b = a + m * k;
    float* const c = b + k * n;
    convert<widen>(static_cast<const std::uint16_t*>(operands[0]), a, m * k);
    convert<widen>(static_cast<const std::uint16_t*>(operands[1]), b, k * n);
    multiply(api().sgemm, a, b, c);
    convert<narrow>(c, static_cast<std::uint16_t*>(operands[2]), m * n);
  }

  graph::MatmulTask task_;
  int threads_;
};

}  // namespace

std::unique_ptr<backend::Executable> compile_openblas(const graph::MatmulTask& task, int threads) {
  if (std::max(task.k, task.n) > std::numeric_limits<int>::max()) {
    fail(ErrorKind::InvalidArgument, "OpenBLAS takes lengths below 2^31, not [{}, {}]", task.k,
         task.n);
  }
  api();
  return std::make_unique<Product>(task, threads);
}

}  // namespace treefold::blas
