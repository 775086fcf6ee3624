// Times a float32 sum across ranks, by Treefold and by MPI_Allreduce in turn:
//
//     mpirun -n 2 build/bin/all_reduce [--algorithms] [--messages] [BYTES...]
//
// With --sharded it times `reduce_sharded` of a float64 shard of so many bytes instead, and the
// all-reduce of one `ExactSum`, against MPI_Allreduce of one float64, alone and after a local sum.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <functional>
#include <numeric>
#include <span>
#include <string_view>
#include <treefold/mpi.hpp>
#include <treefold/reduce.hpp>
#include <vector>

namespace {

using treefold::Algorithm;
using Call = std::function<void()>;

constexpr int rounds = 15;

/// The seconds per call on the slowest rank.
double time_batch(const Call& call, std::int64_t calls) {
  call();
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (std::int64_t i = 0; i < calls; ++i) call();
  double seconds = (MPI_Wtime() - start) / static_cast<double>(calls);
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

/// The contenders take turns, so that a change in the machine's load touches them all.
std::vector<double> median_microseconds(const std::vector<Call>& contenders, std::int64_t calls) {
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      times[i].push_back(time_batch(contenders[i], calls));
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& samples : times) {
    std::ranges::sort(samples);
    medians.push_back(samples[rounds / 2] * 1e6);
  }
  return medians;
}

void measure(treefold::Group& group, int bytes, bool in_place,
             const std::vector<Algorithm>& algorithms) {
  const int count = bytes / 4;
  const treefold::Tensor x = treefold::Tensor::empty({treefold::DType::Float32, {count}});
  const treefold::Tensor out = in_place ? x : treefold::Tensor::empty(x.view().spec());
  // Processors have short cuts for zeros. In place the sums grow to infinity, which has none.
  std::iota(x.data<float>(), x.data<float>() + count, 1.0F);

  std::vector<Call> contenders{[&] {
    MPI_Allreduce(in_place ? MPI_IN_PLACE : x.data(), out.data(), count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  }};
  for (const Algorithm algorithm : algorithms) {
    contenders.emplace_back([&, algorithm] { group.all_reduce(x, out, {.algorithm = algorithm}); });
  }
  const std::vector<double> times =
      median_microseconds(contenders, std::clamp((16 << 20) / bytes, 1, 1000));
  if (group.rank() != 0) return;
  fmt::print("{:>10} {:>9} {:>8.2f}", bytes, in_place ? "yes" : "no", times[1] / times[0]);
  for (const double time : times) fmt::print(" {:>11.2f}", time);
  fmt::print("\n");
  std::fflush(stdout);
}

void measure_sharded(treefold::Group& group, int bytes) {
  using treefold::Reduction;
  const treefold::Tensor x = treefold::Tensor::empty({treefold::DType::Float64, {bytes / 8}});
  std::iota(x.data<double>(), x.data<double>() + bytes / 8, 0.1);
  const double own = 0.1;
  double total = 0;
  treefold::ExactSum own_sum;
  own_sum.add(x);
  std::vector<treefold::ExactSum> sums(1);

  const std::vector<double> times = median_microseconds(
      {[&] { MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); },
       [&] {
         MPI_Allreduce(treefold::sum(x).data(), &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
       },
       [&] { group.reduce_sharded(Reduction::Sum, x); },
       [&] { group.reduce_sharded(Reduction::Sum, x, {.exact = true}); },
       [&] {
         sums[0] = own_sum;
         group.all_reduce(sums);
       }},
      1000);
  if (group.rank() != 0) return;
  fmt::print("{:>10} {:>8.2f}", bytes, times[0]);
  for (const double time : std::span(times).subspan(1)) {
    fmt::print(" {:>8.2f} ({:>4.1f}x)", time, time / times[0]);
  }
  fmt::print("\n");
}

std::vector<int> sizes_among(const std::vector<std::string_view>& arguments,
                             const std::vector<int>& usual) {
  std::vector<int> sizes;
  for (const std::string_view argument : arguments) {
    int bytes = 0;
    std::from_chars(argument.begin(), argument.end(), bytes);
    if (bytes > 0) sizes.push_back(bytes);
  }
  return sizes.empty() ? usual : sizes;
}

void run(const std::vector<std::string_view>& flags) {
  const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) > 0; };
  treefold::Group group =
      treefold::group_from_mpi(MPI_COMM_WORLD, {.shared_memory = !has("--messages")});
  std::vector algorithms{Algorithm::Auto};
  if (has("--algorithms")) algorithms = {Algorithm::Auto, Algorithm::Gather, Algorithm::Exchange};

  if (group.rank() == 0) {
    fmt::print("{} ranks over {}; microseconds per call\n", group.size(), group.transport());
  }
  if (has("--sharded")) {
    if (group.rank() == 0) {
      fmt::print("{:>10} {:>8} {:>16} {:>16} {:>16} {:>16}\n", "bytes", "MPI", "sum, then MPI",
                 "plain", "exact", "ExactSum");
    }
    for (const int bytes : sizes_among(flags, {8, 128, 800, 4000, 8000, 65'536}))
      measure_sharded(group, bytes);
    return;
  }
  if (group.rank() == 0) {
    fmt::print("{:>10} {:>9} {:>8} {:>11}", "bytes", "in place", "auto/MPI", "MPI");
    for (const Algorithm algorithm : algorithms) fmt::print(" {:>11}", to_string(algorithm));
    fmt::print("\n");
  }
  for (const int bytes : sizes_among(flags, {64, 4 << 10, 64 << 10, 1 << 20, 64 << 20})) {
    for (const bool in_place : {false, true}) measure(group, bytes, in_place, algorithms);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  run({argv + 1, argv + argc});
  MPI_Finalize();
}
