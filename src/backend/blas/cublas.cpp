// cuBLAS through its Lt interface, which lets the algorithm be fixed when the product is prepared,
// from the shape and the one alignment that every operand has, and keeps no state between calls.
#include <array>
#include <type_traits>

#include "backend/blas/blas.hpp"
#include "backend/cuda/context.hpp"
#include "backend/cuda/cuda.hpp"
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/library.hpp"
#include "core/memory.hpp"
#include "core/once_map.hpp"

namespace treefold::blas {
namespace {

using Handle = void*;

// These mirror cublasLt.h, so that the library builds without the toolkit.
enum DataType : int { Real32 = 0, Real64 = 1, Real16 = 2, RealBrain16 = 14 };  // NOLINT
enum ComputeType : int { Compute32 = 68, Compute64 = 70 };                     // NOLINT
constexpr int prefer_max_workspace = 1;
constexpr int prefer_reduction_schemes = 3;
constexpr std::array prefer_alignments{5, 6, 7, 8};
constexpr std::uint32_t reduce_in_compute_type = 2;

struct Heuristic {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

constexpr std::uint64_t max_workspace_bytes = 32 << 20;
constexpr std::int64_t workspace_alignment = 256;

struct Api {
  Library library{{"libcublasLt.so.13", "libcublasLt.so.12"},
                  "matmul on CUDA needs cuBLAS; install it with the CUDA toolkit or with `pip "
                  "install nvidia-cublas`",
                  cuda::library_folders()};
  const char* (*status_text)(int) = library["cublasLtGetStatusString"];
  int (*create)(Handle*) = library["cublasLtCreate"];
  int (*create_operation)(Handle*, ComputeType,
                          DataType scale) = library["cublasLtMatmulDescCreate"];
  int (*destroy_operation)(Handle) = library["cublasLtMatmulDescDestroy"];
  int (*create_matrix)(Handle*, DataType, std::uint64_t rows, std::uint64_t columns,
                       std::int64_t stride) = library["cublasLtMatrixLayoutCreate"];
  int (*destroy_matrix)(Handle) = library["cublasLtMatrixLayoutDestroy"];
  int (*create_preference)(Handle*) = library["cublasLtMatmulPreferenceCreate"];
  int (*destroy_preference)(Handle) = library["cublasLtMatmulPreferenceDestroy"];
  int (*prefer)(Handle, int attribute, const void*,
                std::size_t) = library["cublasLtMatmulPreferenceSetAttribute"];
  int (*choose)(Handle, Handle operation, Handle a, Handle b, Handle c, Handle d, Handle preference,
                int wanted, Heuristic*, int* found) = library["cublasLtMatmulAlgoGetHeuristic"];
  int (*multiply)(Handle, Handle operation, const void* alpha, const void* a, Handle, const void* b,
                  Handle, const void* beta, const void* c, Handle, void* d, Handle,
                  const void* algorithm, void* workspace, std::size_t,
                  Handle stream) = library["cublasLtMatmul"];
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

void check(int status, std::string_view action) {
  if (status == 0) return;
  fail(ErrorKind::Backend, "cuBLAS could not {}: {}", action, api().status_text(status));
}

using Owned = std::unique_ptr<void, int (*)(Handle)>;

template <typename... Parameters>
Owned make(int (*create)(Handle*, Parameters...), int (*destroy)(Handle),
           std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...), "describe a matmul");
  return {handle, destroy};
}

/// Like the primary context, it stays for the life of the process.
Handle handle_for(int device_index, cuda::Context context) {
  static OnceMap<Handle> handles;
  return handles.get(std::to_string(device_index), [&] {
    const cuda::ContextScope scope(context);
    const cuda::RelaxedCapture relaxed;
    Handle handle = nullptr;
    check(api().create(&handle), "start");
    return handle;
  });
}

/// cuBLAS is column-major, so it is given the transposes, in the opposite order.
Owned transposed(DType type, std::int64_t rows, std::int64_t columns) {
  constexpr std::array types{Real64, Real32, Real16, RealBrain16};
  return make(api().create_matrix, api().destroy_matrix, types[static_cast<int>(type)], columns,
              rows, columns);
}

class Product final : public backend::Executable {
 public:
  Product(const graph::MatmulTask& task, int device_index)
      : is_double_(task.type == DType::Float64),
        context_(device_index),
        handle_(handle_for(device_index, context_)),
        operation_(make(api().create_operation, api().destroy_operation,
                        is_double_ ? Compute64 : Compute32, is_double_ ? Real64 : Real32)),
        a_(transposed(task.type, task.m, task.k)),
        b_(transposed(task.type, task.k, task.n)),
        c_(transposed(task.type, task.m, task.n)) {
    const cuda::ContextScope scope(context_);
    const cuda::RelaxedCapture relaxed;
    const Owned preference = make(api().create_preference, api().destroy_preference);
    const auto prefer = [&](int attribute, auto value) {
      check(api().prefer(preference.get(), attribute, &value, sizeof value), "set a preference");
    };
    prefer(prefer_max_workspace, max_workspace_bytes);
    prefer(prefer_reduction_schemes, reduce_in_compute_type);
    for (const int operand : prefer_alignments) prefer(operand, std::uint32_t{max_alignment});
    int found = 0;
    check(api().choose(handle_, operation_.get(), b_.get(), a_.get(), c_.get(), c_.get(),
                       preference.get(), 1, &choice_, &found),
          "choose an algorithm");
    if (found == 0) {
      fail(ErrorKind::Backend, "cuBLAS has no algorithm for {} [{}, {}] times [{}, {}]",
           to_string(task.type), task.m, task.k, task.k, task.n);
    }
  }

  backend::Schedule schedule() const override { return {.description = "cuBLAS"}; }
  std::string source() const override { return {}; }

  std::size_t workspace_bytes() const override {
    return choice_.workspace_bytes + workspace_alignment;
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    is_double_ ? run_as<double>(operands, workspace, stream)
               : run_as<float>(operands, workspace, stream);
  }

 private:
  template <typename Scale>
  void run_as(std::span<void* const> operands, void* workspace, Stream stream) const {
    const cuda::StreamScope scope(context_, stream);
    const Scale one = 1;
    const Scale zero = 0;
    const auto address = reinterpret_cast<std::intptr_t>(workspace);
    void* const aligned = advance(workspace, round_up(address, workspace_alignment) - address);
    check(api().multiply(handle_, operation_.get(), &one, operands[1], b_.get(), operands[0],
                         a_.get(), &zero, operands[2], c_.get(), operands[2], c_.get(),
                         &choice_.algorithm, aligned, choice_.workspace_bytes, scope.stream()),
          "multiply");
  }

  bool is_double_;
  cuda::Context context_;
  Handle handle_;
  Owned operation_;
  Owned a_;
  Owned b_;
  Owned c_;
  Heuristic choice_{};
};

}  // namespace

std::unique_ptr<backend::Executable> compile_cublas(const graph::MatmulTask& task,
                                                    int device_index) {
  return std::make_unique<Product>(task, device_index);
}

}  // namespace treefold::blas
