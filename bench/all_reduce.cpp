// Times a float32 sum across ranks, by Treefold and by MPI_Allreduce in turn:
//
//     mpirun -n 2 build/bin/all_reduce [--algorithms] [--messages] [BYTES...]
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <functional>
#include <numeric>
#include <string_view>
#include <treefold/mpi.hpp>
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

std::vector<int> sizes_among(const std::vector<std::string_view>& arguments) {
  std::vector<int> sizes;
  for (const std::string_view argument : arguments) {
    int bytes = 0;
    std::from_chars(argument.begin(), argument.end(), bytes);
    if (bytes > 0) sizes.push_back(bytes);
  }
  if (sizes.empty()) return {64, 4 << 10, 64 << 10, 1 << 20, 64 << 20};
  return sizes;
}

void run(const std::vector<std::string_view>& flags) {
  const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) > 0; };
  treefold::Group group =
      treefold::group_from_mpi(MPI_COMM_WORLD, {.shared_memory = !has("--messages")});
  std::vector algorithms{Algorithm::Auto};
  if (has("--algorithms")) algorithms = {Algorithm::Auto, Algorithm::Gather, Algorithm::Exchange};

  if (group.rank() == 0) {
    fmt::print("{} ranks over {}; microseconds per call\n", group.size(), group.transport());
    fmt::print("{:>10} {:>9} {:>8} {:>11}", "bytes", "in place", "auto/MPI", "MPI");
    for (const Algorithm algorithm : algorithms) fmt::print(" {:>11}", to_string(algorithm));
    fmt::print("\n");
  }
  for (const int bytes : sizes_among(flags)) {
    for (const bool in_place : {false, true}) measure(group, bytes, in_place, algorithms);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  run({argv + 1, argv + argc});
  MPI_Finalize();
}
