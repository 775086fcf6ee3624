#include "backend/gpu/codegen/prelude.hpp"

#include <fmt/core.h>

#include <future>

#include "numerics/portable_types.hpp"
#include "numerics/types.hpp"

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
#include "embedded/numerics/portable/erf.inc"
#include "embedded/numerics/portable/philox.inc"
#include "embedded/numerics/portable/sin_cos.inc"
#include "embedded/backend/gpu/kernels/bits.cl"
    ;
// clang-format on

bool is_narrow_float(DType type) { return is_float(type) && numerics::working_type(type) != type; }

/// Kernels hold a float that is narrower than float32 as its bits.
std::string narrow_float_types() {
  std::string text;
  for (const DType type : all_dtypes) {
    if (!is_narrow_float(type)) continue;
    text += fmt::format("typedef unsigned {} {};\n", size_of(type) == 2 ? "short" : "char",
                        numerics::portable_name(type));
  }
  return text;
}

/// `value_of_T` and `bits_of_T` for each type that kernels hold as an integer.
std::string integer_conversions() {
  std::string text;
  for (const DType type : all_dtypes) {
    if (is_float(type) && !is_narrow_float(type)) continue;
    text +=
        fmt::format("TF_INTEGER_BITS({}, u{})\n", numerics::portable_name(type), 8 * size_of(type));
  }
  return text;
}

}  // namespace

std::string prelude(const DeviceInfo& device, const Capabilities& capabilities) {
  return fmt::format(
      "#define TF_HAS_F64 {:d}\n#define TF_HAS_PLANES {:d}\n#define TF_EMULATES_PLANES {:d}\n"
      "{}{}{}{}",
      device.has_float64, ReduceStrategy::for_device(device, false).use_planes,
      capabilities.emulates_planes, narrow_float_types(),
      capabilities.dialect == Dialect::Cuda ? cuda_dialect : opencl_dialect, common,
      integer_conversions());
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

std::string listing(std::string prelude, std::span<const std::string> sources) {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    prelude +=
        fmt::format("\n// ==== Kernel {} of {} ====\n\n{}", i + 1, sources.size(), sources[i]);
  }
  return prelude;
}

}  // namespace treefold::gpu
