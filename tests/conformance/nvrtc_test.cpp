// Compiles the CUDA dialect for an H100, which needs NVRTC but no GPU.
#include <gtest/gtest.h>

#include <atomic>

#include "backend/cuda/cuda.hpp"
#include "kinds.hpp"
#include "parallel_for.hpp"
#include "runtime/backends.hpp"
#include "support/devices.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

/// An H100 that compiles kernels and can do nothing else.
class CompilingDriver final : public gpu::Driver {
 public:
  explicit CompilingDriver(std::atomic<int>& kernels) : kernels_(kernels) {}

  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const gpu::Kernel> compile(const std::string& source,
                                             const std::string& entry) override {
    EXPECT_NE(cuda::compile_cubin(source, info_.architecture).find(entry), std::string::npos);
    ++kernels_;
    return nullptr;
  }

  std::shared_ptr<void> allocate(std::size_t, Stream) override { cannot_run(); }
  void copy(void*, const void*, std::size_t, backend::Direction, Stream) override { cannot_run(); }
  void synchronize(Stream) override { cannot_run(); }
  bool is_capturing(Stream) override { return false; }
  double time(const std::function<void()>&, Stream) override { cannot_run(); }

 private:
  [[noreturn]] static void cannot_run() {
    throw std::logic_error("preparing must not use the GPU");
  }

  std::atomic<int>& kernels_;
  DeviceInfo info_{.device = {DeviceKind::Cuda, 63},
                   .name = "H100",
                   .architecture = "sm_90",
                   .compute_units = 132,
                   .min_plane_width = 32,
                   .max_plane_width = 32,
                   .memory_bytes = 80LL << 30,
                   .cache_bytes = 50 << 20};
  gpu::Capabilities capabilities_{.dialect = gpu::Dialect::Cuda,
                                  .max_block_threads = 1024,
                                  .max_shared_bytes = 48 << 10,
                                  .max_parameter_bytes = 4096,
                                  .max_cluster_blocks = 16,
                                  .overlaps_launches = true};
};

/// Every op twice, with the types, layouts and strategies going round at different rates.
std::vector<Case> spread() {
  const std::vector<Geometry> geometries{
      {{1 << 20, 3}, 1}, {{65'536, 49}, 1},    {{16'384, 4096}, 1}, {{64, 151'936}, 1},
      {{1 << 28}, 0},    {{8192, 8192}, 0},    {{1 << 24, 4}, 0},   {{4096, 50'257}, 1},
      {{1 << 20, 1}, 1}, {{64, 1024, 256}, 1}, {{1LL << 33}, 0}};
  std::vector<Case> cases;
  for (std::size_t i = 0; i < 2 * all_reductions().size(); ++i) {
    const Reduction op = all_reductions()[i / 2];
    const auto& [shape, axis] = geometries[i % geometries.size()];
    const DType type = i % 2 == 0 ? all_dtypes[i / 2 % 4] : all_dtypes[i / 2 % all_dtypes.size()];
    Case& recipe = cases.emplace_back(Case{op, type, shape, {.axes = axis}});
    if (i % 3 == 2) recipe.options.strategy = ReduceStrategy{i / 3 % 2 == 1, i / 6 % 2 == 1};
    if (i % 7 == 6) recipe.storage = {.padding = 1, .byte_swapped = true};
    if (i % 5 == 4 && takes_where(op)) recipe.where = shape;
  }
  cases.push_back({Reduction::Sum, DType::Float32, {4096, 4096}, {}, {.order = {1, 0}}});
  cases.push_back({Reduction::VarMean, DType::BFloat16, {64, 256, 56, 56}, {.axes = {0, 2, 3}}});
  return cases;
}

Plan prepare_without_data(const Case& recipe, Device device) {
  const TensorView x = lay_out({recipe.dtype, recipe.shape}, recipe.storage);
  ReduceOptions options = recipe.options;
  options.device = device;
  options.tune = TuneMode::Off;
  if (recipe.where) options.where = lay_out({DType::Bool, *recipe.where}, {});
  if (recipe.op == Reduction::Dot) options.other = x;
  if (recipe.op == Reduction::LogProb) options.ids = lay_out({DType::Int64, {}}, {});
  return prepare(recipe.op, x, options);
}

TEST(Nvrtc, CompilesASpreadOfTasksWithinTheWorkspaceLimit) {
  try {
    cuda::compile_cubin("", "sm_90");
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unavailable) GTEST_SKIP() << error.what();
    throw;
  }
  static std::atomic<int> kernels;
  auto driver = std::make_unique<CompilingDriver>(kernels);
  const Device device = driver->info().device;
  runtime::install_backend(device, gpu::make_backend(std::move(driver)));

  const std::vector<Case> cases = spread();
  parallel_for(cases.size(), [&](std::size_t i) {
    const Case& recipe = cases[i];
    SCOPED_TRACE(to_string(recipe));
    const std::size_t limit = TensorSpec{recipe.dtype, recipe.shape}.bytes() / 50 + (1 << 20);
    EXPECT_NO_THROW(EXPECT_LE(prepare_without_data(recipe, device).workspace_bytes(), limit));
  });
  EXPECT_GE(kernels, cases.size());
}

}  // namespace
}  // namespace treefold::test
