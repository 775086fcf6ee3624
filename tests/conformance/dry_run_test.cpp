// What can be learnt of an H100's kernels without one: that NVRTC compiles them, and that tensors
// of any size get legal launches and a small workspace.
#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "backend/cuda/cuda.hpp"
#include "core/memory.hpp"
#include "kinds.hpp"
#include "parallel_for.hpp"
#include "runtime/devices.hpp"
#include "support/coverage.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

constexpr gpu::Capabilities h100{.dialect = gpu::Dialect::Cuda,
                                 .max_block_threads = 1024,
                                 .max_shared_bytes = 48 << 10,
                                 .max_parameter_bytes = 4096,
                                 .max_cluster_blocks = 16,
                                 .overlaps_launches = true};

class DryKernel final : public gpu::Kernel {
 public:
  void launch(const gpu::Launch& launch, std::span<void* const> pointers,
              std::span<const std::byte> parameters, Stream /*stream*/) const override {
    EXPECT_TRUE(launch.threads >= 1 && launch.threads <= h100.max_block_threads) << launch.threads;
    EXPECT_TRUE(launch.blocks >= 1 && launch.blocks < (1LL << 31)) << launch.blocks;
    EXPECT_LE(launch.cluster, h100.max_cluster_blocks);
    EXPECT_EQ(launch.blocks % launch.cluster, 0);
    EXPECT_LE(pointers.size_bytes() + parameters.size(), h100.max_parameter_bytes);
  }
};

/// An H100 that has no memory and runs nothing.
class DryDriver final : public gpu::Driver {
 public:
  /// Installs one that passes each kernel's source and entry to `inspect`.
  using Inspect = std::function<void(const std::string&, const std::string&)>;
  static Device install(Inspect inspect, bool has_wgmma = false) {
    static int next_index = 63;
    auto driver = std::make_unique<DryDriver>();
    driver->inspect_ = std::move(inspect);
    driver->capabilities_.has_wgmma = has_wgmma;
    const Device device = driver->info_.device = {DeviceKind::Cuda, next_index++};
    runtime::install_backend(device, gpu::make_backend(std::move(driver)));
    return device;
  }

  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const gpu::Kernel> compile(const std::string& source,
                                             const std::string& entry) override {
    inspect_(source, entry);
    return std::make_shared<DryKernel>();
  }

  std::shared_ptr<void> allocate(std::size_t, Stream) override { cannot_run(); }
  void copy(void*, const void*, std::size_t, backend::Direction, Stream) override { cannot_run(); }
  void synchronize(Stream) override { cannot_run(); }
  bool is_capturing(Stream) override { return false; }
  double time(const std::function<void()>&, Stream) override { cannot_run(); }

 private:
  [[noreturn]] static void cannot_run() { throw std::logic_error("a plan must only launch"); }

  Inspect inspect_;
  gpu::Capabilities capabilities_ = h100;
  DeviceInfo info_{.name = "H100",
                   .architecture = "sm_90",
                   .compute_units = 132,
                   .min_plane_width = 32,
                   .max_plane_width = 32,
                   .memory_bytes = 80LL << 30,
                   .cache_bytes = 50 << 20};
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
    Case& test_case = cases.emplace_back(Case{op, type, shape, {.axes = axis}});
    if (i % 3 == 2) test_case.options.strategy = ReduceStrategy{i / 3 % 2 == 1, i / 6 % 2 == 1};
    if (i % 7 == 6) test_case.storage = {.padding = 1, .byte_swapped = true};
    if (i % 5 == 4 && takes_where(op)) test_case.where = shape;
  }
  for (const Dims& shape : {Dims{4096, 4096}, Dims{4097, 4095}, Dims{65'001, 255}}) {
    cases.push_back({Reduction::Sum, DType::Float32, shape, {}, {.order = {1, 0}}});
  }
  cases.push_back({Reduction::VarMean, DType::BFloat16, {64, 256, 56, 56}, {.axes = {0, 2, 3}}});
  cases.push_back(
      {Reduction::Mean, DType::Float32, {1LL << 33}, {.skip_nan = true, .exact = true}});
  cases.push_back({Reduction::Dot, DType::Float64, {8, 1 << 20}, {.axes = 0, .exact = true}});
  return cases;
}

Plan prepare_without_data(const Case& test_case, Device device) {
  const TensorView x = lay_out({test_case.dtype, test_case.shape}, test_case.storage);
  ReduceOptions options = test_case.options;
  options.device = device;
  options.tune = TuneMode::Off;
  if (test_case.where) options.where = lay_out({DType::Bool, *test_case.where}, {});
  if (test_case.op == Reduction::Dot) options.other = x;
  if (test_case.op == Reduction::LogProb || test_case.op == Reduction::CrossEntropy)
    options.ids = lay_out({DType::Int64, {}}, {});
  return prepare(test_case.op, x, options);
}

void expect_sound(const Case& test_case, Device device) {
  const auto strategy = test_case.options.strategy;
  SCOPED_TRACE(to_string(test_case) + " on " + to_string(device) + " " +
               std::string(strategy ? to_string(*strategy) : ""));
  try {
    const Plan plan = prepare_without_data(test_case, device);
    SCOPED_TRACE(plan.explain().schedule);
    const TensorSpec input{test_case.dtype, test_case.shape};
    if (takes(test_case.op, "reverse")) {
      EXPECT_LE(plan.workspace_bytes(),
                (input.bytes() + plan.results()[0].bytes()) / 6 + (1 << 20));
    } else if (test_case.op !=
               Reduction::TopK) {  // A selection keeps candidates, and has no such limit.
      EXPECT_LE(plan.workspace_bytes(), input.bytes() / 50 + (1 << 20));
    }
    if (device == Device{}) return;
    alignas(64) static char nowhere = 0;
    const bool has_second = test_case.op == Reduction::Dot || test_case.op == Reduction::LogProb ||
                            test_case.op == Reduction::CrossEntropy;
    const std::vector<const void*> inputs(1 + (has_second ? 1 : 0) + (test_case.where ? 1 : 0),
                                          &nowhere);
    plan.run(inputs, std::vector<void*>(plan.results().size(), &nowhere), &nowhere);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

bool lacks_nvrtc() {
  try {
    cuda::compile_cubin("", "sm_90");
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unavailable && may_skip()) return true;
    throw;
  }
  return false;
}

TEST(DryRun, NvrtcCompilesASpreadOfTasks) {
  if (lacks_nvrtc()) GTEST_SKIP() << "no NVRTC";
  static std::atomic<std::size_t> kernels;
  const Device device = DryDriver::install([](const std::string& source, const std::string& entry) {
    EXPECT_NE(cuda::compile_cubin(source, "sm_90").find(entry), std::string::npos);
    ++kernels;
  });
  const std::vector<Case> cases = spread();
  parallel_for(cases.size(), [&](std::size_t i) { expect_sound(cases[i], device); });
  EXPECT_GE(kernels, cases.size());
}

TEST(DryRun, ANormLayersBackwardPassIsOneKernelAndAMerge) {
  if (lacks_nvrtc()) GTEST_SKIP() << "no NVRTC";
  static std::atomic<int> kernels;
  const auto compile = [](const std::string& source, const std::string& entry) {
    EXPECT_NE(cuda::compile_cubin(source, "sm_90").find(entry), std::string::npos);
    ++kernels;
  };
  const Device device = DryDriver::install(compile, /*has_wgmma=*/true);
  auto next = [&, gib = std::int64_t{0}](const Dims& shape) mutable {
    return TensorView::contiguous(advance(nullptr, ++gib << 30), DType::BFloat16, shape, device);
  };
  const auto lend = [&](std::span<const TensorSpec>, std::size_t) {
    return CallMemory{.workspace = {nullptr, TensorView{advance(nullptr, 1LL << 40)}}};
  };
  const Dims shape{16'001, 4096};
  gradients(Reduction::RmsNorm, next(shape),
            {.weight = next({4096}), .out = {next(shape), next({4096})}, .tune = TuneMode::Off},
            {.incoming = {next(shape)}, .wrt = {"x", "weight"}}, lend);
  EXPECT_EQ(kernels, 2);
}

TEST(DryRun, ModestColumnsTakeOneLaunch) {
  const Device device = DryDriver::install([](const std::string&, const std::string&) {});
  const auto launches = [&](const Dims& shape) {
    const Case test_case{Reduction::Var, DType::Float16, shape, {.axes = 0}};
    return prepare_without_data(test_case, device).explain().launches;
  };
  EXPECT_EQ(launches({200, 5000}), 1);
  EXPECT_EQ(launches({20'000, 500}), 2);
}

TEST(DryRun, TensorsOfAnySizeGetSoundPlans) {
  const Device device = DryDriver::install([](const std::string&, const std::string&) {});
  std::mt19937_64 random;
  for (int i = 0; i < 3000; ++i) {
    Case test_case{all_reductions()[i % all_reductions().size()],
                   all_dtypes[random() % all_dtypes.size()]};
    std::uint64_t bits_left = 14 + random() % 22;
    for (int axis = 0; axis < 3; ++axis) {
      const std::uint64_t bits = axis == 2 ? bits_left : random() % (bits_left + 1);
      bits_left -= bits;
      test_case.shape.push_back(
          (1LL << bits) +
          (random() % 2 == 0 ? 0 : static_cast<std::int64_t>(random() % (1ULL << bits))));
    }
    std::swap(test_case.shape[0], test_case.shape[static_cast<int>(random() % 3)]);
    const bool has_two_axes = !takes_one_axis(test_case.op) && random() % 2 == 0;
    test_case.options.axes = has_two_axes ? Axes{static_cast<std::int64_t>(random() % 2), 2}
                                          : Axes(static_cast<std::int64_t>(random() % 3));
    if (random() % 3 == 0)
      test_case.storage.order = random() % 2 == 0 ? Dims{2, 0, 1} : Dims{0, 2, 1};
    if (random() % 3 == 0)
      test_case.options.strategy = ReduceStrategy{random() % 2 == 0, random() % 2 == 0};
    if (takes_where(test_case.op) && random() % 4 == 0) test_case.where = test_case.shape;
    test_case.options.exact = takes(test_case.op, "exact") && i % 3 > 0;
    test_case.options.threads = 16;
    expect_sound(test_case, device);
    expect_sound(test_case, Device{});
  }
}

}  // namespace
}  // namespace treefold::test
