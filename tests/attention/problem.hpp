// Calls of attention for tests: their tensors on the host, and what each device makes of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/tensors.hpp"
#include "treefold/attention.hpp"

namespace treefold::test {

struct Heads {
  std::int64_t batch = 1;
  std::int64_t heads = 2;
  std::int64_t key_heads = 1;
  std::int64_t queries = 5;
  std::int64_t keys = 150;
  std::int64_t size = 64;
  std::int64_t value_size = size;
};

/// The axis of queries or keys.
inline constexpr int token_axis = 2;

/// What `AttentionProblem::run` gives, in this order.
enum Output : std::uint8_t { Result, Statistics, OfQueries, OfKeys, OfValues, OfMask };

struct AttentionProblem {
  AttentionProblem(DType type, const Heads& shape, int seed = 0, Values values = Values::Moderate);

  /// The outputs up to `last`, from the library. `options` may say how it runs.
  std::vector<Tensor> run(Device device, Output last, ReduceOptions options = {}) const;
  /// The same from the scalar reference.
  std::vector<Tensor> expected(Output last) const;

  /// A view of some of its queries and keys. A mask must have both axes.
  AttentionProblem cut(std::int64_t first_query, std::int64_t queries, std::int64_t first_key,
                       std::int64_t keys) const;

  std::string description() const;

  Tensor q;
  Tensor k;
  Tensor v;
  Tensor gradient;
  std::optional<Tensor> mask;
  bool causal = false;
  std::optional<double> scale;
};

Tensor sliced(const Tensor& tensor, int axis, std::int64_t first, std::int64_t count);

/// [1, 1, queries, keys]. A mask of floats holds 0, and the type's least value where it hides.
Tensor mask_of(DType type, std::int64_t queries, std::int64_t keys,
               const std::function<bool(std::int64_t query, std::int64_t key)>& is_visible);

/// Each new type, head size or kind of mask costs a GPU a compilation, which is slowest on OpenCL.
enum class Reach : std::uint8_t { Cpu, CpuAndCuda, EveryDevice };

/// Those of `test_devices` within reach. All are under `TREEFOLD_TEST_COVERAGE=full`.
std::vector<Device> devices_within(Reach reach);

}  // namespace treefold::test
