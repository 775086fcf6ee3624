// The C++ interface of gradients. tests/python/test_gradients.py checks their values.
#include <gtest/gtest.h>

#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

TEST(Gradients, OfADotProductAreTheOtherFactorTimesTheIncomingOne) {
  const Tensor x = vector_of(DType::Float32, {1, 2, 3, 4, 5, 6});
  const Tensor y = vector_of(DType::Float32, {1, -1, 2});
  const Tensor incoming = vector_of(DType::Float32, {10, 100});
  const std::vector<Tensor> both = gradients(Reduction::Dot, x.view().reshape({2, 3}), {.other = y},
                                             {.incoming = {incoming}, .wrt = {"other", "x"}});
  EXPECT_TRUE(same_bits(vector_of(DType::Float32, {410, 520, 630}), both[0]));
  EXPECT_TRUE(same_bits(vector_of(DType::Float32, {10, -10, 20, 100, -100, 200}),
                        both[1].view().reshape({6})));
}

TEST(Gradients, AnInputThatIsNotReadNeedsNoMemory) {
  const Tensor x = random_tensor({DType::BFloat16, {5, 70}}, 1, Values::Moderate);
  const Tensor incoming = random_tensor(x.view().spec(), 2, Values::Moderate);
  const Tensor y = softmax(x);
  ASSERT_FALSE(gradient_info(Reduction::Softmax).value().reads_input);
  const TensorView shape_only = TensorView::contiguous(nullptr, x.dtype(), x.shape());
  EXPECT_TRUE(same_bits(
      gradients(Reduction::Softmax, x, {}, {.incoming = {incoming}}),
      gradients(Reduction::Softmax, shape_only, {}, {.incoming = {incoming}, .results = {y}})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "null", [&] {
    gradients(Reduction::Softmax, shape_only, {}, {.incoming = {incoming}});
  }));
}

TEST(Gradients, HaveTheSameBitsOnEveryDeviceAndMayOverwriteAnInput) {
  const Tensor x = random_tensor({DType::Float32, {37, 200}}, 1, Values::Moderate);
  const Tensor weight = random_tensor({DType::Float32, {200}}, 2, Values::Moderate);
  const Tensor incoming = random_tensor(x.view().spec(), 3, Values::Moderate);
  const std::vector<Tensor> expected = gradients(Reduction::RmsNorm, x, {.weight = weight},
                                                 {.incoming = {incoming}, .wrt = {"x", "weight"}});
  for (const Device device : test_devices()) {
    const Tensor shared = copy_to(incoming, {});
    const Tensor of_weight = Tensor::empty(weight.view().spec());
    gradients(Reduction::RmsNorm, x,
              {.weight = weight, .out = {shared, of_weight}, .device = device},
              {.incoming = {shared}, .wrt = {"x", "weight"}});
    EXPECT_TRUE(same_bits(expected, {shared, of_weight})) << to_string(device);
  }
}

}  // namespace
}  // namespace treefold::test
