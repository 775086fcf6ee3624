// Pins the bits of results. Users store such hashes, so a line of golden_v1.txt changes only where
// it held a wrong result, and the changelog then says for which inputs.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <sstream>

#include "core/hash.hpp"
#include "kinds.hpp"
#include "reference/reference.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum Reduction;

constexpr std::string_view golden_text =
#include "golden_v1.inc"
    ;

/// Hashes the results of several calls: plain, with special values, and with options.
template <typename Reduce>
std::string golden_line(Reduction op, DType type, Reduce reduce_with) {
  const TensorSpec spec{type, {12, 203}};
  const Tensor usual = random_tensor(spec, 1, telling_values(op), 203);
  const Tensor special = random_tensor(spec, 2, Values::Special, 203);
  const Tensor second = random_tensor(spec, 3);
  const Tensor mask = random_tensor({DType::Bool, spec.shape}, 4);
  const Tensor ids = vector_of(DType::Int64, {0, 1, 2, 50, 64, 99, 127, 128, 201, 202, 203, -1});

  ReduceOptions plain{.axes = 1};
  if (op == Dot) plain.other = second;
  if (op == LogProb || op == CrossEntropy) plain.ids = ids;
  if (op == TopK) plain.k = 7;

  ReduceOptions varied = plain;
  varied.skip_nan = takes_skip_nan(op);
  if (takes_where(op)) varied.where = mask;
  if (op == Var || op == Std || op == VarMean) varied.correction = 1;
  if (op == Norm) varied.ord = 1;
  if (op == CrossEntropy) {
    varied.ignore_index = -1;
    varied.temperature = 0.7;
  }
  if (op == TopK) varied.largest = false;
  varied.reverse = takes(op, "reverse");
  if (is_norm_layer(op) && is_float(type)) varied.weight = second;
  if (op == LayerNorm && is_float(type)) varied.bias = usual;

  // A float32 result shows every bit of a narrow type's accumulator.
  ReduceOptions unrounded = plain;
  if (op != ArgMin && op != ArgMax && op != TopK) unrounded.dtype = DType::Float32;

  std::uint64_t hash = 0;
  for (const Tensor& x : {usual, special}) {
    for (const ReduceOptions& options : {plain, varied, unrounded}) {
      for (const Tensor& result : reduce_with(op, x, options)) {
        hash =
            stable_hash(std::string_view(result.data<char>(), result.view().spec().bytes()), hash);
      }
    }
  }
  return fmt::format("{} {} {:016x}", to_string(op), to_string(type), hash);
}

template <typename Reduce>
void expect_golden(Reduce reduce_with) {
  std::istringstream lines{std::string(golden_text)};
  for (const Reduction op : all_reductions()) {
    for (const DType type : all_dtypes) {
      std::string line;
      std::getline(lines, line);
      EXPECT_EQ(golden_line(op, type, reduce_with), line);
    }
  }
}

// The rest of the suite ties every other device and schedule to the reference.
TEST(Golden, TheReference) { expect_golden(reference::reduce); }
TEST(Golden, TheLibrary) {
  expect_golden([](const auto&... arguments) { return reduce(arguments...); });
}

}  // namespace
}  // namespace treefold::test
