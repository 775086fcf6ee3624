#include <algorithm>

#include "collective/scenarios.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum Reduction;
using enum DType;

void names_what_ranks_disagree_on(Group& group) {
  if (group.size() == 1) return;
  const bool is_odd = group.rank() == group.size() - 1;
  const Tensor x = place(vector_of(Float32, {1, 2, 3, 4, 5}), group.device());
  const Tensor out = poisoned(x.view().spec(), group.device());
  const auto disagrees = [&](std::string_view words, const std::function<void()>& odd_call) {
    return fails_with(ErrorKind::Mismatch, words,
                      [&] { is_odd ? odd_call() : group.all_reduce(x, out); });
  };
  const auto with = [&](CollectiveOptions options) {
    return [&, options] { group.all_reduce(x, out, options); };
  };
  const TensorView four = x.view().slice(0, 0, 4);
  const Tensor integers = poisoned({Int32, {5}}, group.device());
  EXPECT_TRUE(disagrees("on size: rank 0 has 5", [&] { group.all_reduce(four, four); }));
  EXPECT_TRUE(
      disagrees("on type: rank 0 has float32", [&] { group.all_reduce(integers, integers); }));
  const TensorView column = x.view().reshape({5, 1});
  EXPECT_TRUE(disagrees("on the shape", [&] { group.all_reduce(column, column); }));
  EXPECT_TRUE(disagrees("on op: rank 0 has sum", with({.op = Max})));
  EXPECT_TRUE(disagrees("on numerics version", with({.numerics = 2})));
  EXPECT_TRUE(disagrees("on order", with({.order = FoldOrder::Chain})));
  EXPECT_TRUE(disagrees("on accumulator", with({.accumulator = Accumulator::Own})));
  EXPECT_TRUE(disagrees("on algorithm", with({.algorithm = Algorithm::Exchange})));
  EXPECT_TRUE(disagrees("on the collective", [&] { group.reduce_sharded(Sum, x); }));
  EXPECT_TRUE(fails_with(is_odd ? ErrorKind::InvalidArgument : ErrorKind::Mismatch,
                         is_odd ? "out has shape [4]" : "refused its own arguments",
                         [&] { group.all_reduce(x, is_odd ? four : out.view()); }));
  EXPECT_TRUE(same_bits(poisoned(out.view().spec()), out));

  const int cut = is_odd ? 2 : 3;
  const std::array halves{x.view().slice(0, 0, cut), x.view().slice(0, cut, 5 - cut)};
  EXPECT_TRUE(fails_with(ErrorKind::Mismatch, "shape of some tensor",
                         [&] { group.all_reduce(halves, halves); }));

  group.all_reduce(x, out, {.op = Max});
  EXPECT_TRUE(same_bits(x, out));
}

void stays_in_step_after_a_refusal(Group& group) {
  if (group.size() == 1) return group.refuse();
  const Tensor x = place(vector_of(Float32, {1}), group.device());
  const Tensor out = poisoned(x.view().spec(), group.device());
  const std::uint64_t calls = group.calls();
  if (group.rank() == 0) {
    group.refuse();
  } else {
    EXPECT_TRUE(
        fails_with(ErrorKind::Mismatch, "rank 0 refused", [&] { group.all_reduce(x, out); }));
  }
  // A rank that has an error of its own gets that one.
  if (group.rank() == 0) {
    group.refuse();
  } else {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "cannot combine",
                           [&] { group.all_reduce(x, out, {.op = Var}); }));
  }
  EXPECT_EQ(group.calls(), calls + 2);
  EXPECT_TRUE(same_bits(poisoned(out.view().spec()), out));
  group.all_reduce(x, out);
  EXPECT_TRUE(same_bits(vector_of(Float32, {1.0 * group.size()}), out));
}

void refuses_wrong_arguments(Group& group) {
  const Tensor x = poisoned({Float32, {2 * group.size() + 1}}, group.device());
  const auto refuses = [&](ErrorKind kind, std::string_view words, DType type,
                           CollectiveOptions options) {
    return fails_with(kind, words, [&] {
      const Tensor one = poisoned({type, {1}});
      group.all_reduce(one, one, options);
    });
  };
  using enum ErrorKind;
  EXPECT_TRUE(refuses(InvalidArgument, "cannot combine with var", Float32, {.op = Var}));
  EXPECT_TRUE(refuses(InvalidArgument, "numerics version 9", Float32, {.numerics = 9}));
  EXPECT_TRUE(refuses(InvalidType, "input only", Float8E5M2, {}));
  EXPECT_TRUE(refuses(InvalidType, "bool", Bool, {}));
  EXPECT_TRUE(refuses(InvalidType, "float64", Int32, {.accumulator = Accumulator::Float64}));
  const std::array twice{x.view(), x.view()};
  const std::array pair{x.view().slice(0, 0, 1), x.view().slice(0, 1, 1)};
  const std::array swapped{pair[1], pair[0]};
  const TensorView few = x.view().slice(0, 0, 1);
  EXPECT_TRUE(fails_with(InvalidArgument, "overlap", [&] { group.all_reduce(twice, twice); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "overlap", [&] { group.all_reduce(pair, swapped); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "parts", [&] { group.reduce_scatter(x, few); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "parts", [&] { group.all_gather(few, x); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "distinct",
                         [&] { group.all_reduce(x, few.broadcast_to(x.shape())); }));
}

void refuses_wrong_ops(Group& group) {
  const Tensor x = poisoned({Float32, {4}}, group.device());
  const std::vector<ir::DeviceIdIr> all(group.device_ids().begin(), group.device_ids().end());
  const auto run = [&](const std::vector<ir::DeviceIdIr>& devices, const Dims& shape = {4}) {
    return [&, devices, shape] {
      group.all_reduce({.tensor = {.id = {1}, .shape = shape},
                        .out = {.id = {2}, .shape = shape, .status = ir::TensorStatus::NotInit},
                        .device_ids = devices},
                       x, x);
    };
  };
  const auto with = [&](ir::DeviceIdIr further) {
    auto devices = all;
    devices.push_back(further);
    return devices;
  };
  using enum ErrorKind;
  EXPECT_TRUE(fails_with(InvalidArgument, "device_ids", run(with(all[0]))));
  EXPECT_TRUE(fails_with(InvalidArgument, "unknown device", run(with({0, 99}))));
  EXPECT_TRUE(fails_with(InvalidArgument, "unknown device", run({{9, 0}})));
  EXPECT_TRUE(fails_with(InvalidArgument, "the op takes float32 [2, 2]", run(all, {2, 2})));
  if (group.size() == 1) return;
  EXPECT_TRUE(fails_with(InvalidArgument, "names 1 of", run({all[0]})));
  auto rotated = all;
  std::ranges::rotate(rotated, rotated.begin() + group.rank());
  EXPECT_TRUE(fails_with(Mismatch, "order of device_ids", run(rotated)));
}

}  // namespace

void check_errors(Group& group) {
  names_what_ranks_disagree_on(group);
  stays_in_step_after_a_refusal(group);
  refuses_wrong_arguments(group);
  refuses_wrong_ops(group);
}

}  // namespace treefold::test
