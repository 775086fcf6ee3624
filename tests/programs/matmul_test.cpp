#include <fmt/core.h>

#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

using enum DType;

Program product(DType type, int m, int k, int n) {
  return Program::parse(
      fmt::format("input a: {0}[{1}, {2}]\ninput b: {0}[{2}, {3}]\n"
                  "c = matmul(a, b)\noutput c",
                  to_string(type), m, k, n));
}

// Sums of -1, 0 and 1 are exact in any order, so a plain loop gives the bits, up to a zero's sign.
TEST(Matmul, MultipliesExactValuesExactly) {
  for (const DType type : {Float64, Float32, Float16, BFloat16}) {
    for (const auto& [m, k, n] :
         {std::array{1, 1, 1}, {3, 700, 5}, {259, 3, 261}, {2, 0, 3}, {0, 2, 3}}) {
      const Tensor a = random_tensor({type, {m, k}}, 1, Values::Ties);
      const Tensor b = random_tensor({type, {k, n}}, 2, Values::Ties);
      const std::vector<Number> left = read_numbers(a);
      const std::vector<Number> right = read_numbers(b);
      std::vector<Number> sums(static_cast<std::size_t>(m) * n);
      for (int i = 0; i < m * n; ++i) {
        for (int j = 0; j < k; ++j) sums[i] += left[i / n * k + j] * right[j * n + i % n];
      }
      for (const Device device : matmul_devices()) {
        const Tensor c =
            product(type, m, k, n).run({{"a", a}, {"b", b}}, {.device = device}).at("c");
        EXPECT_TRUE(read_numbers(c) == sums)
            << to_string(type) << " with k = " << k << " on " << to_string(device);
      }
    }
  }
}

TEST(Matmul, BitsDependOnNeitherThreadsNorLayout) {
  for (const Device device : matmul_devices()) {
    for (const auto& [type, m, k, n] : {std::tuple{Float32, 1, 300, 77},
                                        {Float32, 70, 520, 530},
                                        {Float64, 9, 33, 1},
                                        {BFloat16, 16, 1024, 64}}) {
      const Program program = product(type, m, k, n);
      const Inputs dense = random_inputs(program, 1);
      const NamedTensors expected = program.run(dense, {.device = device, .threads = 1});
      for (const Storage& storage : {Storage{},
                                     {.offset = 16},
                                     {.offset = 48},
                                     {.offset = 2},
                                     {.order = {1, 0}},
                                     {.padding = 64}}) {
        Inputs moved;
        for (const auto& [name, tensor] : dense.tensors) {
          moved.tensors[name] = place(store(tensor, storage), device);
        }
        EXPECT_TRUE(same_outputs(expected, program.run(moved, {.threads = 3})))
            << to_string(device) << to_string(storage) << " with k = " << k;
      }
    }
  }
}

TEST(Matmul, IsRefusedOnOpenCl) {
  const auto device = std::ranges::find(test_devices(), DeviceKind::OpenCl, &Device::kind);
  if (device == test_devices().end()) GTEST_SKIP() << "there is no OpenCL device";
  const Program program = product(Float32, 2, 2, 2);
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "matmul runs on the CPU and on CUDA",
                         [&] { program.run(random_inputs(program, 1), {.device = *device}); }));
}

}  // namespace
}  // namespace treefold::test
