#include "backend/gpu/codegen/prelude.hpp"

#include <fmt/core.h>

#include <future>

namespace treefold::gpu {
namespace {

constexpr std::string_view cuda_dialect =
#include "embedded/backend/gpu/kernels/dialect_cuda.cl"
    ;

constexpr std::string_view opencl_dialect =
#include "embedded/backend/gpu/kernels/dialect_opencl.cl"
    ;

// Each file uses those before it.
// clang-format off
constexpr std::string_view common =
#include "embedded/numerics/portable/arithmetic.inc"
#include "embedded/numerics/portable/casts.inc"
#include "embedded/numerics/portable/combiners.inc"
#include "embedded/numerics/portable/exp.inc"
#include "embedded/numerics/portable/log.inc"
#include "embedded/numerics/portable/tanh.inc"
#include "embedded/backend/gpu/kernels/bits.cl"
    ;
// clang-format on

}  // namespace

std::string prelude(const DeviceInfo& device, const Capabilities& capabilities) {
  return fmt::format(
      "#define TF_HAS_F64 {:d}\n#define TF_HAS_PLANES {:d}\n#define TF_EMULATES_PLANES {:d}\n{}{}",
      device.has_float64, ReduceStrategy::for_device(device, false).use_planes,
      capabilities.emulates_planes,
      capabilities.dialect == Dialect::Cuda ? cuda_dialect : opencl_dialect, common);
}

std::vector<std::shared_ptr<const Kernel>> compile_all(Driver& driver, const std::string& prelude,
                                                       std::span<const std::string> sources,
                                                       const std::string& entry) {
  const auto compile = [&](std::size_t i) { return driver.compile(prelude + sources[i], entry); };
  std::vector<std::future<std::shared_ptr<const Kernel>>> others;
  for (std::size_t i = 1; i < sources.size(); ++i) others.push_back(std::async(compile, i));
  std::vector kernels{compile(0)};
  for (auto& other : others) kernels.push_back(other.get());
  return kernels;
}

std::string_view kernel_type(DType type) {
  constexpr std::array<std::string_view, all_dtypes.size()> names{
      "f64", "f32", "f16", "bf16", "e4m3", "e5m2", "i8",  "i16",
      "i32", "i64", "u8",  "u16",  "u32",  "u64",  "pred"};
  return names[static_cast<int>(type)];
}

}  // namespace treefold::gpu
