// Compares every device, and every instruction set of the CPU, with the scalar reference.
#include <fmt/core.h>

#include <cmath>

#include "core/hash.hpp"
#include "problem.hpp"
#include "support/compare.hpp"
#include "support/processor.hpp"

namespace treefold::test {
namespace {

using enum DType;

constexpr std::array attention_types{BFloat16, Float16, Float32, Float64};

void expect_reference_bits(const AttentionProblem& problem, Reach reach, Output last = OfValues) {
  SCOPED_TRACE(problem.description());
  const std::vector<Tensor> expected = problem.expected(last);
  for (const Device device : devices_within(reach)) {
    if (device.kind != DeviceKind::Cpu) {
      EXPECT_TRUE(same_bits(expected, problem.run(device, last))) << to_string(device);
      continue;
    }
    for (const std::string& name : cpu::instruction_sets()) {
      const AsProcessor processor(name);
      for (const bool shared : {false, true}) {  // The backward pass in one pass, and in two.
        EXPECT_TRUE(same_bits(expected, problem.run(device, last, {.strategy = {{true, shared}}})))
            << name << (shared ? ", shared" : "");
      }
    }
  }
}

void set(const Tensor& tensor, const Dims& at, Number value) {
  TensorView element = tensor;
  for (int axis = 0; axis < at.size(); ++axis) element = element.slice(axis, at[axis], 1);
  reference::write_bits(element,
                        std::vector(element.size(), reference::encode(element.dtype, value)));
}

TEST(AttentionBits, KnownAnswers) {
  for (const DType type : attention_types) {
    // The scores are all 0, so each query takes the mean of the values that it sees.
    const Tensor q = from_numbers({type, {1, 1, 5, 1}}, {0, 0, 0, 0, 0});
    const Tensor v = from_numbers({type, {1, 1, 4, 1}}, {8, -8, 0, 12});
    const AttentionSaved saved = attention_forward(q, v, v, {.causal = true});
    EXPECT_EQ(read_numbers(saved.result), (std::vector<Number>{0, 8, 0, 0, 3}));
    EXPECT_EQ(read_numbers(saved.statistics)[0], INFINITY);

    const Tensor g = from_numbers({type, {1, 1, 5, 1}}, {1, 5, 0, 0, 0});
    const AttentionGradients gradients = attention_backward(q, v, v, g, saved, {.causal = true});
    EXPECT_EQ(read_numbers(gradients.v), (std::vector<Number>{5, 0, 0, 0}));
    EXPECT_EQ(read_numbers(gradients.q), std::vector<Number>(5));
  }
}

TEST(AttentionBits, BlocksAndSegments) {
  for (const DType type : attention_types) {
    AttentionProblem problem(type, {.queries = 2, .keys = 1153});
    problem.causal = true;
    problem.scale = 0.05;
    const bool is_usual = type == BFloat16 || type == Float32;
    expect_reference_bits(problem, is_usual ? Reach::EveryDevice : Reach::CpuAndCuda);
  }
}

TEST(AttentionBits, ManyQueriesAndHeads) {
  for (const DType type : {BFloat16, Float32}) {
    for (const bool causal : {false, true}) {
      AttentionProblem problem(type, {2, 4, 2, /*queries=*/131, /*keys=*/37, /*size=*/8});
      problem.causal = causal;  // The first 94 queries then see nothing.
      expect_reference_bits(problem, Reach::CpuAndCuda);
    }
  }
}

TEST(AttentionBits, HeadSizes) {
  for (const auto& [size, value_size] : {std::pair{1, 1}, {17, 80}, {128, 128}, {256, 250}}) {
    for (const DType type : {Float16, size == 17 ? Float32 : Float64}) {
      expect_reference_bits({type, {1, 2, 1, /*queries=*/5, /*keys=*/35, size, value_size}},
                            type == Float16 ? Reach::CpuAndCuda : Reach::Cpu);
    }
  }
}

TEST(AttentionBits, LengthsOfZero) {
  for (const Heads& shape : std::vector<Heads>{{.batch = 0},
                                               {.heads = 0},
                                               {.heads = 0, .key_heads = 0},
                                               {.queries = 0},
                                               {.keys = 0},
                                               {.size = 0, .value_size = 3},
                                               {.size = 3, .value_size = 0}}) {
    for (const DType type : {BFloat16, Float32}) {
      AttentionProblem problem(type, shape);
      problem.mask = random_tensor({Bool, {shape.queries, shape.keys}}, 1);
      expect_reference_bits(problem, type == BFloat16 ? Reach::CpuAndCuda : Reach::Cpu, OfMask);
    }
  }
}

TEST(AttentionBits, MasksBroadcastAndHaveHoles) {
  for (const DType type : {BFloat16, Float32}) {
    AttentionProblem problem(type, {.batch = 2, .queries = 3, .keys = 140});
    for (const Dims& shape : {Dims{2, 2, 3, 140}, {2, 1, 1, 140}, {3, 140}, {2, 3, 1}, {}}) {
      problem.mask = random_tensor({Bool, shape}, 7);
      problem.causal = shape.size() == 2;
      expect_reference_bits(problem, Reach::EveryDevice);
    }
  }
}

TEST(AttentionBits, AdditiveMasks) {
  for (const auto& [type, mask_type] : {std::pair{BFloat16, BFloat16},
                                        {Float16, Float16},
                                        {Float16, Float32},
                                        {Float32, Float32},
                                        {Float64, Float64},
                                        {Float64, Float32}}) {
    AttentionProblem problem(type, {.queries = 6, .keys = 140});
    const Tensor mask = random_tensor({mask_type, {2, 6, 140}}, 7, Values::Moderate);
    const Number least = read_numbers(mask_of(mask_type, 1, 1, std::less<>()))[0];
    const Number hiding = -std::ldexp(Number{1}, std::ilogb(least));
    set(mask, {0, 0}, least);
    set(mask, {0, 1, 0}, -INFINITY);
    set(mask, {0, 2, 0}, hiding);
    set(mask, {0, 3, 0}, hiding * 0.99);
    set(mask, {1, 0, 77}, least);
    set(mask, {1, 1, 139}, -1e4);
    set(mask, {1, 2}, -1e4);
    problem.mask = mask;
    const bool is_usual = mask_type == BFloat16;
    expect_reference_bits(problem, is_usual ? Reach::EveryDevice : Reach::CpuAndCuda, OfMask);
    set(mask, {1, 3, 5}, NAN);
    set(mask, {1, 4, 135}, INFINITY);
    expect_reference_bits(problem, is_usual ? Reach::CpuAndCuda : Reach::Cpu, OfMask);
  }
}

TEST(AttentionBits, ExtremeValuesAndScales) {
  for (const DType type : attention_types) {
    const Reach reach = type == Float64 ? Reach::Cpu : Reach::CpuAndCuda;
    for (const Values values : {Values::Mixed, Values::Ties, Values::Tiny, Values::Huge}) {
      expect_reference_bits({type, {.heads = 1, .queries = 2, .keys = 131}, 0, values}, reach);
    }
    AttentionProblem problem(type, {.heads = 1, .queries = 2, .keys = 131});
    for (const double scale : {0.0, -0.3, 2.0, 1e30}) {
      problem.scale = scale;
      expect_reference_bits(problem, reach);
    }
  }
}

// Each head has one element that is not finite, which only its later queries or earlier keys meet.
TEST(AttentionBits, WhatIsNotFiniteSpoilsOnlyWhatSeesIt) {
  for (const DType type : {BFloat16, Float32}) {
    AttentionProblem problem(type, {1, 6, 6, /*queries=*/19, /*keys=*/19});
    problem.causal = true;
    set(problem.k, {0, 0, 9, 3}, NAN);
    set(problem.k, {0, 1, 9, 3}, INFINITY);
    set(problem.v, {0, 2, 9, 3}, NAN);
    set(problem.v, {0, 3, 9, 3}, -INFINITY);
    set(problem.q, {0, 4, 9, 3}, NAN);
    set(problem.gradient, {0, 5, 9, 3}, INFINITY);
    expect_reference_bits(problem, Reach::EveryDevice);
    for (const Number x : read_numbers(problem.run({}, Result)[0].view().slice(token_axis, 0, 9))) {
      ASSERT_TRUE(std::isfinite(x));
    }
  }
}

TEST(AttentionBits, AnyLayout) {
  const std::vector<Storage> storages{{},
                                      {.order = {0, 2, 1, 3}},
                                      {.order = {0, 1, 3, 2}},
                                      {.order = {3, 2, 1, 0}, .steps = {1, -1, -1, 2}},
                                      {.padding = 3, .offset = 1},
                                      {.steps = {0, 0, 1, 1}},
                                      {.byte_swapped = true}};
  for (const DType type : {Float32, BFloat16}) {
    const AttentionProblem dense(type, {2, 4, 2, /*queries=*/2, /*keys=*/32});
    const Tensor mask = random_tensor({type, {2, 4, 2, 32}}, 7, Values::Moderate);
    for (std::size_t i = 0; i < storages.size(); ++i) {
      AttentionProblem problem = dense;
      problem.k = store(dense.k, storages[i]);
      problem.v = store(dense.v, storages[i]);
      problem.q = store(dense.q, storages[(i + 1) % storages.size()]);
      problem.gradient = store(dense.gradient, storages[(i + 2) % storages.size()]);
      problem.mask = store(mask, storages[(i + 3) % storages.size()]);
      expect_reference_bits(problem, type == BFloat16 ? Reach::CpuAndCuda : Reach::Cpu);
    }
  }
}

// Users store hashes of results, so these never change.
TEST(AttentionBits, Golden) {
  for (const auto& [type, golden] : {std::pair{BFloat16, "941da4c5aa53ed41"},
                                     {Float16, "f7ccfdcdd297471e"},
                                     {Float32, "7045557aed301781"},
                                     {Float64, "d5bdd1b041ba2731"}}) {
    AttentionProblem problem(type, {.queries = 18, .keys = 530, .size = 20, .value_size = 9});
    problem.causal = true;
    problem.mask = random_tensor({type, {18, 530}}, 7, Values::Moderate);
    set(*problem.mask, {0}, -INFINITY);
    set(*problem.mask, {1, 0}, -INFINITY);
    for (const auto& outputs : {problem.expected(OfMask), problem.run({}, OfMask)}) {
      std::uint64_t hash = 0;
      for (const Tensor& x : outputs) {
        hash = stable_hash(std::string_view(x.data<char>(), x.view().spec().bytes()), hash);
      }
      EXPECT_EQ(fmt::format("{:016x}", hash), golden) << to_string(type);
    }
  }
}

}  // namespace
}  // namespace treefold::test
