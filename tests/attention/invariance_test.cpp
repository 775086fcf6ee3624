// One document's causal prefill on the CPU sets the bits. Every other way to run its queries, on
// every device, must give them again.
#include <map>

#include "problem.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"

namespace treefold::test {
namespace {

/// It has a second segment, with a short block.
constexpr std::int64_t tokens = 533;

Tensor all_nan(const TensorSpec& spec) {
  return from_bits(spec, std::vector(element_count(spec.shape), ~std::uint64_t{0}));
}

/// `tensor` at `first` along an axis of `length`, and NaN elsewhere.
Tensor among_nans(const Tensor& tensor, int axis, std::int64_t first, std::int64_t length) {
  TensorSpec spec = tensor.view().spec();
  spec.shape[axis] = length;
  Tensor padded = all_nan(spec);
  copy(tensor, sliced(padded, axis, first, tensor.shape()[axis]));
  return padded;
}

/// Writes the tensors of `part` over those of `whole`, from `first` along an axis.
void insert(const AttentionProblem& part, const AttentionProblem& whole, int axis,
            std::int64_t first) {
  for (const auto tensor : {&AttentionProblem::q, &AttentionProblem::k, &AttentionProblem::v,
                            &AttentionProblem::gradient}) {
    copy(part.*tensor, sliced(whole.*tensor, axis, first, (part.*tensor).shape()[axis]));
  }
}

std::vector<Tensor> slices_of(const std::vector<Tensor>& outputs, Output last, int axis,
                              std::int64_t first, std::int64_t count) {
  std::vector<Tensor> slices;
  for (int i = 0; i <= last; ++i) slices.push_back(sliced(outputs[i], axis, first, count));
  return slices;
}

struct Setting {
  DType type;
  std::int64_t size;
  Device device;
};

std::vector<Setting> settings() {
  std::vector<Setting> list;
  for (const Device device : test_devices()) {
    const bool is_full = coverage() == Coverage::Full;
    list.push_back({DType::Float32, 64, device});
    if (device.kind == DeviceKind::OpenCl && !is_full) continue;
    list.push_back({DType::BFloat16, 64, device});
    if (device.kind == DeviceKind::Cuda || is_full) list.push_back({DType::Float16, 128, device});
  }
  return list;
}

class AttentionInvariance : public testing::TestWithParam<Setting> {
 protected:
  static AttentionProblem random_problem(std::int64_t batch, std::int64_t length, int seed) {
    AttentionProblem problem(GetParam().type, {batch, 2, 1, length, length, GetParam().size}, seed);
    problem.scale = 0.04;  // Many keys then count.
    return problem;
  }

  struct Prefill {
    AttentionProblem problem;
    std::vector<Tensor> outputs;
  };

  static const Prefill& prefill() {
    static std::map<DType, Prefill> known;
    if (!known.contains(GetParam().type)) {
      AttentionProblem problem = random_problem(1, tokens, 0);
      problem.causal = true;
      known.emplace(GetParam().type, Prefill{problem, problem.run({}, OfValues, {.threads = 1})});
    }
    return known.at(GetParam().type);
  }

  static const AttentionProblem& document() { return prefill().problem; }

  /// Some of the document's queries, up to their gradients, which depend on no other query.
  static std::vector<Tensor> of_queries(std::int64_t first, std::int64_t count) {
    return slices_of(prefill().outputs, OfQueries, token_axis, first, count);
  }

  static std::vector<Tensor> run(const AttentionProblem& problem, Output last,
                                 const ReduceOptions& options = {}) {
    return problem.run(GetParam().device, last, options);
  }
};

TEST_P(AttentionInvariance, AWholePrefillWithAnyThreads) {
  EXPECT_TRUE(same_bits(prefill().outputs, run(document(), OfValues, {.threads = 7})));
  EXPECT_TRUE(same_bits(prefill().outputs[Result], run(document(), Result, {.threads = 2})[0]));
}

TEST_P(AttentionInvariance, DecodingAgainstAViewOfTheCache) {
  for (const std::int64_t token : {0, 1, 15, 16, 127, 128, 300, 511, 512, 532}) {
    AttentionProblem step = document().cut(token, 1, 0, token + 1);
    step.causal = token % 2 == 0;
    EXPECT_TRUE(same_bits(of_queries(token, 1), run(step, OfQueries))) << token;
  }
}

TEST_P(AttentionInvariance, DecodingAgainstAMaskedCacheOfNans) {
  constexpr std::int64_t capacity = 1700;
  for (const auto& [padding, token] : {std::pair{0, 0}, {0, 520}, {5, 130}, {700, 532}}) {
    AttentionProblem step = document().cut(token, 1, 0, token + 1);
    step.k = among_nans(step.k, token_axis, padding, capacity);
    step.v = among_nans(step.v, token_axis, padding, capacity);
    step.causal = false;
    step.mask = mask_of(DType::Bool, 1, capacity, [first = padding, last = token](auto, auto key) {
      return key >= first && key <= first + last;
    });
    EXPECT_TRUE(same_bits(of_queries(token, 1), run(step, OfQueries))) << token;
  }
}

TEST_P(AttentionInvariance, AChunkedPrefill) {
  for (const auto& [first, count] : {std::pair{0, 3}, {3, 70}, {250, 7}, {400, 133}}) {
    EXPECT_TRUE(same_bits(of_queries(first, count),
                          run(document().cut(first, count, 0, first + count), OfQueries)))
        << first;
  }
}

TEST_P(AttentionInvariance, InABatch) {
  AttentionProblem batch = random_problem(2, tokens, 1);
  batch.causal = true;
  insert(document(), batch, 0, 1);
  EXPECT_TRUE(same_bits(prefill().outputs, slices_of(run(batch, OfValues), OfValues, 0, 1, 1)));
}

TEST_P(AttentionInvariance, WithRepeatedHeadsForGroupedOnes) {
  AttentionProblem repeated = document().cut(500, 33, 0, tokens);
  for (Tensor* tensor : {&repeated.k, &repeated.v}) {
    *tensor = copy_to(tensor->view().broadcast_to({1, 2, tokens, GetParam().size}), {});
  }
  EXPECT_TRUE(same_bits(of_queries(500, 33), run(repeated, OfQueries)));
}

TEST_P(AttentionInvariance, PaddedOnBothSidesWithNans) {
  constexpr std::int64_t left = 37;
  constexpr std::int64_t length = left + tokens + 10;
  AttentionProblem padded = document();
  for (Tensor* tensor : {&padded.q, &padded.k, &padded.v, &padded.gradient}) {
    *tensor = among_nans(*tensor, token_axis, left, length);
  }
  padded.causal = false;
  for (const DType type : {DType::Bool, GetParam().type}) {
    padded.mask = mask_of(type, length, length, [](std::int64_t query, std::int64_t key) {
      return key >= left && key <= query && query < left + tokens;
    });
    const std::vector<Tensor> outputs = run(padded, OfValues);
    EXPECT_TRUE(
        same_bits(prefill().outputs, slices_of(outputs, OfValues, token_axis, left, tokens)));
    for (const Output output : {Result, OfQueries, OfKeys, OfValues}) {
      const Tensor padding = copy_to(sliced(outputs[output], token_axis, 0, left), {});
      EXPECT_EQ(read_bits(padding), std::vector<std::uint64_t>(padding.view().size()));
    }
  }
}

// As in a trainer: the padding's queries do see keys, but their loss is not counted.
TEST_P(AttentionInvariance, PaddedOnTheRightWithNoMask) {
  AttentionProblem padded = random_problem(1, tokens + 21, 2);
  padded.causal = true;
  const TensorSpec spec = padded.gradient.view().spec();
  padded.gradient = from_bits(spec, std::vector<std::uint64_t>(element_count(spec.shape)));
  insert(document(), padded, token_axis, 0);
  EXPECT_TRUE(same_bits(prefill().outputs,
                        slices_of(run(padded, OfValues), OfValues, token_axis, 0, tokens)));
}

TEST_P(AttentionInvariance, PackedWithOtherDocuments) {
  constexpr std::int64_t first = 45;
  constexpr std::int64_t length = first + tokens + 9;
  AttentionProblem packed = random_problem(1, length, 3);
  insert(document(), packed, token_axis, first);
  const auto document_of = [](std::int64_t token) {
    return int{token >= 7} + int{token >= first} + int{token >= first + tokens};
  };
  packed.causal = true;
  packed.mask = mask_of(DType::Bool, length, length, [&](std::int64_t query, std::int64_t key) {
    return document_of(query) == document_of(key);
  });
  // In 16 bits, the gradients of keys and values depend on where a document starts.
  const Output last = size_of(GetParam().type) == 2 ? OfQueries : OfValues;
  EXPECT_TRUE(same_bits(slices_of(prefill().outputs, last, token_axis, 0, tokens),
                        slices_of(run(packed, last), last, token_axis, first, tokens)));
}

TEST_P(AttentionInvariance, ASlidingWindowIsACacheThatForgets) {
  constexpr std::int64_t window = 140;
  constexpr std::int64_t length = 200;
  AttentionProblem sliding = document().cut(0, length, 0, length);
  sliding.mask = mask_of(DType::Bool, length, length,
                         [](std::int64_t query, std::int64_t key) { return key > query - window; });
  const std::vector<Tensor> outputs = run(sliding, OfValues);
  EXPECT_TRUE(same_bits(sliding.run({}, OfValues, {.threads = 1}), outputs));
  for (const std::int64_t token : {139, 140, 141, 163, 199}) {
    EXPECT_TRUE(same_bits(slices_of(outputs, OfQueries, token_axis, token, 1),
                          run(document().cut(token, 1, token + 1 - window, window), OfQueries)))
        << token;
  }
}

TEST_P(AttentionInvariance, HolesMayHoldAnything) {
  AttentionProblem holed = random_problem(1, 170, 4);
  const auto is_kept = [](std::int64_t /*query*/, std::int64_t key) { return key % 50 < 43; };
  holed.mask = mask_of(DType::Bool, 1, 170, is_kept);
  const std::vector<Tensor> expected = holed.run({}, OfValues);
  for (const Tensor& tensor : {holed.k, holed.v}) {
    for (const std::int64_t first : {43, 93, 143}) {
      const Tensor hole = sliced(tensor, token_axis, first, 7);
      copy(all_nan(hole.view().spec()), hole);
    }
  }
  EXPECT_TRUE(same_bits(expected, run(holed, OfValues)));
}

INSTANTIATE_TEST_SUITE_P(On, AttentionInvariance, testing::ValuesIn(settings()),
                         [](const testing::TestParamInfo<Setting>& setting) {
                           std::string name = to_string(setting.param.device) + "_";
                           std::erase(name, ':');
                           return name.append(to_string(setting.param.type));
                         });

}  // namespace
}  // namespace treefold::test
