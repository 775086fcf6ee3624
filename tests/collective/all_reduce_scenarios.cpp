#include <algorithm>
#include <cmath>
#include <cstring>

#include "collective/scenarios.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum Reduction;
using enum DType;

constexpr std::array algorithms{Algorithm::Gather, Algorithm::Exchange};

TensorView row(const TensorView& stacked, int rank) {
  const Dims shape(std::span(stacked.shape.begin() + 1, stacked.shape.end()));
  return stacked.slice(0, rank, 1).reshape(shape);
}

Tensor all_reduced(Group& group, const TensorView& x, const CollectiveOptions& options = {}) {
  Tensor out = poisoned(x.spec(), group.device());
  group.all_reduce(place(x, group.device()), out, options);
  return out;
}

Number all_reduced(Group& group, DType type, Number value, const CollectiveOptions& options = {}) {
  return read_numbers(copy_to(all_reduced(group, vector_of(type, {value}), options), {}))[0];
}

Tensor local(Reduction op, const TensorView& stacked) {
  return reference::reduce(op, stacked, {.axes = 0})[0];
}

/// `count` copies of a vector, as the rows of a dense tensor.
Tensor repeated(const TensorView& vector, std::int64_t count) {
  return copy_to(vector.broadcast_to({count, vector.size()}), {});
}

void equals_the_local_reduction(Group& group) {
  for (const DType type : {Float32, Float64, Float16, BFloat16}) {
    if (has_gpu(group) && type != BFloat16) continue;
    for (const Reduction op : {Sum, Mean, Prod, Min, Max}) {
      for (const Values values :
           {telling_values(op), Values::Special, Values::Tiny, Values::Huge}) {
        const Tensor stacked = random_tensor({type, {group.size(), 131}}, 1, values);
        for (const Algorithm algorithm : algorithms) {
          const CollectiveOptions options{.op = op, .algorithm = algorithm};
          EXPECT_TRUE(same_bits(local(op, stacked),
                                all_reduced(group, row(stacked, group.rank()), options)))
              << to_string(op) << " " << to_string(algorithm);
        }
      }
    }
  }
}

// The two orders and the roundings, spelled out. The terms' sums are exact in a `Number`.
Number spelled_sum(std::vector<Number> terms, FoldOrder order, DType accumulator) {
  while (terms.size() > 1) {
    const std::size_t pairs = order == FoldOrder::Chain ? 1 : terms.size() / 2;
    for (std::size_t i = 0; i < pairs; ++i) {
      terms[i] = reference::round_to(accumulator, terms[i] + terms[i + 1]);
      terms.erase(terms.begin() + i + 1);
    }
  }
  return terms[0];
}

void keeps_order_and_accumulator_apart(Group& group) {
  for (const DType type : {BFloat16, Float32}) {
    if (has_gpu(group) && type != BFloat16) continue;
    const Tensor stacked = random_tensor({type, {group.size(), 99}}, 2);
    for (const FoldOrder order : {FoldOrder::Tree, FoldOrder::Chain}) {
      for (const auto& [accumulator, sums] : {std::pair{Accumulator::Wide, Float32},
                                              {Accumulator::Own, type},
                                              {Accumulator::Float64, Float64}}) {
        std::vector<Number> expected;
        for (int i = 0; i < 99; ++i) {
          expected.push_back(spelled_sum(read_numbers(stacked.view().slice(1, i, 1)), order, sums));
        }
        const CollectiveOptions options{.order = order, .accumulator = accumulator};
        EXPECT_TRUE(same_bits(vector_of(type, expected),
                              all_reduced(group, row(stacked, group.rank()), options)))
            << to_string(order) << " " << to_string(accumulator);
      }
    }
  }
}

void keeps_integer_types(Group& group) {
  const int size = group.size();
  const bool is_first = group.rank() == 0;
  EXPECT_EQ(all_reduced(group, Int8, 100), static_cast<std::int8_t>(100 * size));
  EXPECT_EQ(all_reduced(group, UInt8, 2, {.op = Prod}), size < 8 ? 1 << size : 0);
  EXPECT_EQ(all_reduced(group, Int32, 2e9, {.op = Mean}), 2e9);
  EXPECT_EQ(all_reduced(group, Int16, is_first ? -7 : 0, {.op = Mean}), -7 / size);
  EXPECT_EQ(all_reduced(group, Int8, 100, {.op = Mean, .accumulator = Accumulator::Own}),
            static_cast<std::int8_t>(100 * size) / size);
  EXPECT_EQ(all_reduced(group, UInt64, 0x1p63L + group.rank(), {.op = Max}), 0x1p63L + size - 1);
  EXPECT_EQ(all_reduced(group, Bool, is_first, {.op = Max}), 1);
  EXPECT_EQ(all_reduced(group, Bool, is_first, {.op = Min}), size == 1);
}

void takes_exact_means_of_the_widest_integers(Group& group) {
  for (const DType type : {Int64, UInt64}) {
    if (has_gpu(group) && type != Int64) continue;
    for (const Values values : {Values::Mixed, Values::Special, Values::Ties}) {
      const Tensor stacked = random_tensor({type, {group.size(), 70}}, 8, values, 2);
      std::vector<std::uint64_t> expected;
      for (int i = 0; i < 70; ++i) {
        __extension__ __int128 sum = 0;
        for (const Number term : read_numbers(stacked.view().slice(1, i, 1))) {
          sum += static_cast<decltype(sum)>(term);
        }
        expected.push_back(static_cast<std::uint64_t>(sum / group.size()));
      }
      for (const FoldOrder order : {FoldOrder::Tree, FoldOrder::Chain}) {
        EXPECT_TRUE(same_bits(from_bits({type, {70}}, expected),
                              all_reduced(group, row(stacked, group.rank()), {Mean, order})));
      }
    }
  }
  EXPECT_EQ(all_reduced(group, Int64, 0x1p62L, {Mean}), 0x1p62L);
}

void avoids_the_known_faults(Group& group) {
  if (group.size() == 3) {
    const Number value = group.rank() == 0 ? 256 : 1;
    EXPECT_EQ(all_reduced(group, BFloat16, value), 258);
    EXPECT_EQ(all_reduced(group, BFloat16, value, {.accumulator = Accumulator::Own}), 256);
  }
  for (int holder = 0; holder < group.size(); ++holder) {
    const Tensor x = vector_of(Float32, {group.rank() == holder ? NAN : 5.0 + group.rank()});
    EXPECT_TRUE(same_bits(from_bits({Float32, {1}}, {0x7fc00000}), all_reduced(group, x, {Max})));
  }
  const std::uint64_t size = group.size();
  EXPECT_TRUE(same_bits(from_bits({Float32, {2}}, {0x80000000, size}),
                        all_reduced(group, from_bits({Float32, {2}}, {0x80000000, 1}))));
  for (const Algorithm algorithm : algorithms) {
    const Tensor x =
        place(repeated(vector_of(Float64, {std::exp2(group.rank())}), 50), group.device());
    group.all_reduce(x, x, {.algorithm = algorithm});
    EXPECT_TRUE(same_bits(repeated(vector_of(Float64, {std::exp2(group.size()) - 1}), 50), x));
  }
}

void ignores_the_size_of_the_message(Group& group) {
  const Tensor stacked = random_tensor({Float32, {group.size(), 1021}}, 3);
  const TensorView own = row(stacked, group.rank());
  const Tensor sums = local(Sum, stacked);
  for (const int length : {0, 1, 7}) {
    EXPECT_TRUE(
        same_bits(sums.view().slice(0, 0, length), all_reduced(group, own.slice(0, 0, length))));
  }
  // Just over 2^20 elements.
  const Tensor expected = repeated(sums, 1028);
  for (const Algorithm algorithm : algorithms) {
    const Tensor x = copy_to(repeated(own, 1028), group.device());
    group.all_reduce(x, x, {.algorithm = algorithm});
    const Tensor result = copy_to(x, {});
    EXPECT_EQ(std::memcmp(expected.data(), result.data(), x.view().spec().bytes()), 0);
  }
}

void takes_any_layout(Group& group) {
  const TensorSpec spec{Float32, {3, 41, 17}};
  const Tensor stacked = random_tensor({Float32, {group.size(), 3, 41, 17}}, 4);
  const Tensor expected = local(Sum, stacked);
  const std::array<Storage, 3> storages{
      {{.order = {2, 0, 1}, .steps = {1, -1, 2}}, {.offset = 1}, {.byte_swapped = true}}};
  for (const Algorithm algorithm : algorithms) {
    const Tensor x =
        place(store(row(stacked, group.rank()), storages[group.rank() % 3]), group.device());
    const Tensor out =
        place(store(poisoned(spec), storages[(group.rank() + 1) % 2]), group.device());
    group.all_reduce(x, out, {.algorithm = algorithm});
    EXPECT_TRUE(same_bits(expected, out));

    const Tensor mirrored = place(row(stacked, group.rank()), group.device());
    const TensorView overlapping = mirrored.view().slice(1, 40, 41, -1);
    group.all_reduce(mirrored, overlapping, {.algorithm = algorithm});
    EXPECT_TRUE(same_bits(expected, overlapping));
  }
}

void takes_several_tensors(Group& group) {
  const std::int64_t size = group.size();
  std::vector<Tensor> stacks;
  for (const TensorSpec& spec : std::vector<TensorSpec>{{Float32, {size, 5}},
                                                        {Float32, {size, 0}},
                                                        {Float32, {size}},
                                                        {Float32, {size, 3, 70}},
                                                        {BFloat16, {size, 33}}}) {
    stacks.push_back(random_tensor(spec, stacks.size()));
  }
  for (const Algorithm algorithm : algorithms) {
    std::vector<Tensor> owned;
    for (const Tensor& stack : stacks)
      owned.push_back(place(row(stack, group.rank()), group.device()));
    const std::vector<TensorView> views(owned.begin(), owned.end());
    group.all_reduce(views, views, {.algorithm = algorithm});
    for (std::size_t i = 0; i < views.size(); ++i) {
      EXPECT_TRUE(same_bits(local(Sum, stacks[i]), views[i])) << i;
    }
  }
}

void scatters_and_gathers(Group& group) {
  const int size = group.size();
  const Tensor stacked = random_tensor({Float32, {size, size, 37}}, 5);
  const Tensor expected = local(Sum, stacked);
  for (const bool in_place : {false, true}) {
    const Tensor x = place(row(stacked, group.rank()), group.device());
    const Tensor apart = poisoned({Float32, {37}}, group.device());
    const TensorView part = in_place ? row(x, group.rank()) : apart.view();
    group.reduce_scatter(x, part);
    EXPECT_TRUE(same_bits(row(expected, group.rank()), part));
    group.all_gather(part, x);
    EXPECT_TRUE(same_bits(expected, x));
  }
}

// Each part is longer than a block of shared memory.
void scatters_and_gathers_in_several_steps(Group& group) {
  const Tensor whole = random_tensor({Int32, {group.size(), 200'000 / group.size() + 1}}, 7);
  const Tensor x = place(whole, group.device());
  const Tensor part = poisoned(row(whole, 0).spec(), group.device());
  group.reduce_scatter(x, part, {.op = Max});
  EXPECT_TRUE(same_bits(row(whole, group.rank()), part));
  const Tensor joined = poisoned(whole.view().spec(), group.device());
  group.all_gather(part, joined);
  EXPECT_TRUE(same_bits(whole, joined));
}

void runs_ops_in_the_order_of_their_devices(Group& group) {
  const Tensor stacked = random_tensor({Float32, {group.size(), 2, 30}}, 6);
  const std::vector<ir::DeviceIdIr> reversed(group.device_ids().rbegin(),
                                             group.device_ids().rend());
  const auto op =
      ir::AllReduceOpIr::create({.id = {1}, .shape = {2, 30}}, ir::ReduceOperation::Mean, reversed,
                                [] { return ir::TensorId{2}; });
  const Tensor x = place(row(stacked, group.rank()), group.device());
  group.all_reduce(op, x, x);
  EXPECT_TRUE(
      same_bits(local(Mean, stacked.view().slice(0, group.size() - 1, group.size(), -1)), x));
}

}  // namespace

void check_all_reduce(Group& group) {
  equals_the_local_reduction(group);
  keeps_order_and_accumulator_apart(group);
  keeps_integer_types(group);
  takes_exact_means_of_the_widest_integers(group);
  avoids_the_known_faults(group);
  ignores_the_size_of_the_message(group);
  takes_any_layout(group);
  takes_several_tensors(group);
  scatters_and_gathers(group);
  scatters_and_gathers_in_several_steps(group);
  runs_ops_in_the_order_of_their_devices(group);
}

}  // namespace treefold::test
