// The tables of ops and options agree with each other, and with what calls do.
#include <gtest/gtest.h>

#include <set>

#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

TEST(Tables, StoredIdsKeepTheirValues) {
  std::string names;
  for (const Reduction op : all_reductions().first(26)) names.append(to_string(op)).append(" ");
  EXPECT_EQ(names,
            "sum prod mean min max absmax argmin argmax any all count_nonzero var std var_mean "
            "minmax norm logsumexp min_with_index max_with_index topk dot log_prob softmax "
            "log_softmax rms_norm layer_norm ");
}

TEST(Tables, OpsNameOnlyOptionsThatExist) {
  std::set<std::string_view> parameters{"axis"};
  std::set<std::string_view> keywords;
  const ReduceOptions options;
  for_each_option(options, [&](const OptionInfo& option, const auto& /*field*/) {
    if (option.use == OptionUse::Parameter) parameters.insert(option.name);
    if (option.use == OptionUse::Keyword) keywords.insert(option.name);
  });
  for (const Reduction op : all_reductions()) {
    for (const auto name : op_info(op).parameters) EXPECT_TRUE(parameters.contains(name)) << name;
    for (const auto name : op_info(op).keywords) EXPECT_TRUE(keywords.contains(name)) << name;
  }
}

TEST(Tables, EveryResultHasAName) {
  const Tensor x = random_tensor({DType::Float32, {3, 3}}, 1);
  const Tensor ids = vector_of(DType::Int64, {0, 1, 2});
  for (const Reduction op : all_reductions()) {
    ReduceOptions options;
    for_each_option(options, [&](const OptionInfo& option, auto& field) {
      if constexpr (requires { field->byte_strides; }) {
        const bool is_required =
            op_info(op).required > 0 && op_info(op).parameters[0] == option.name;
        if (is_required) field = option.elements == OptionElements::Integers ? ids : x;
      }
    });
    EXPECT_EQ(infer_results(op, x, options).size(), op_info(op).results.size()) << to_string(op);
  }
}

}  // namespace
}  // namespace treefold::test
