// Known answers, each aimed at one way in which a device could change a bit.
#include "treefold/check.hpp"

#include <array>
#include <cstring>
#include <random>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "treefold/reduce.hpp"

namespace treefold {
namespace {

using enum DType;
using enum Reduction;

/// The bits of each element are `(random & varying) | fixed`. The first four patterns give both
/// signs and 16 binades, so that the order of a sum shows in its bits.
struct Pattern {
  DType type;
  std::uint64_t varying;
  std::uint64_t fixed;
};
constexpr Pattern doubles{Float64, 0x80ffffffffffffff, 0x3f00000000000000};
constexpr Pattern floats{Float32, 0x87ffffff, 0x38000000};
constexpr Pattern bfloats{BFloat16, 0x87ff, 0x3800};
constexpr Pattern halves{Float16, 0xbfff, 0};
constexpr Pattern subnormals{Float32, 0x807fffff, 0};
constexpr Pattern ties_and_nans{Float32, 0xc0400000, 0x3f800000};  ///< 1, 1.5, infinity and NaN.
constexpr Pattern integers{Int64, ~std::uint64_t{0}, 0};

struct KnownAnswer {
  std::string_view name;
  Reduction op;
  Pattern pattern;
  std::int64_t rows;
  std::int64_t columns;
  int axis;
  std::uint64_t hash;
};

constexpr std::array<KnownAnswer, 12> known_answers{{
    {"order of a row", Sum, floats, 33, 1001, 1, 0xb95d74acd84df198},
    {"order of a column", Sum, floats, 1001, 36, 0, 0x20d4ba9cefa2cb48},
    {"order of a long row", Sum, floats, 2, 200'003, 1, 0xc69807ea43eef412},
    {"subnormals", Mean, subnormals, 64, 7, 1, 0xbc0e2d41fec0399a},
    {"rounded squares and square root", Norm, floats, 512, 3, 1, 0x868f15e262699ae8},
    {"fused multiply-add and division", Var, floats, 64, 100, 1, 0xf17d9da035052c06},
    {"exp and log", LogSoftmax, floats, 64, 100, 1, 0xe73f8fb050125b3e},
    {"rounding to float16", Mean, halves, 512, 4, 1, 0xccfa9dcc2baf7314},
    {"rounding to bfloat16", RmsNorm, bfloats, 16, 256, 1, 0x5826a87d07e37351},
    {"NaN and ties", MaxWithIndex, ties_and_nans, 256, 5, 1, 0xbe1c85485f852053},
    {"64-bit integers", Sum, integers, 16, 100, 1, 0x3bdb9f93c5a9b8ac},
    {"float64", Softmax, doubles, 16, 100, 1, 0x3713c51c1304f0cf},
}};

Tensor make_input(const KnownAnswer& known) {
  const Pattern& pattern = known.pattern;
  const Tensor x = Tensor::empty({pattern.type, {known.rows, known.columns}});
  const int size = size_of(pattern.type);
  std::mt19937_64 random;  // The standard fixes its sequence.
  for (std::int64_t i = 0; i < known.rows * known.columns; ++i) {
    const std::uint64_t bits = (random() & pattern.varying) | pattern.fixed;
    std::memcpy(x.data<char>() + i * size, &bits, size);
  }
  return x;
}

std::string find_failure(const KnownAnswer& known, Device device) try {
  const ReduceOptions options{.axes = known.axis, .device = device, .tune = TuneMode::Off};
  std::uint64_t hash = 0;
  for (const Tensor& result : reduce(known.op, make_input(known), options)) {
    hash = stable_hash(std::string_view(result.data<char>(), result.view().spec().bytes()), hash);
  }
  if (hash == known.hash) return "";
  return fmt::format("{} of {} gave bits with the hash {:#018x}, not {:#018x}", to_string(known.op),
                     to_string(known.pattern.type), hash, known.hash);
} catch (const Error& error) {
  return error.what();
}

}  // namespace

std::vector<CheckResult> check_device(Device device) {
  const bool has_float64 = device_info(device).has_float64;
  std::vector<CheckResult> results;
  for (const KnownAnswer& known : known_answers) {
    if (known.pattern.type == Float64 && !has_float64) continue;
    results.push_back({std::string(known.name), find_failure(known, device)});
  }
  return results;
}

}  // namespace treefold
