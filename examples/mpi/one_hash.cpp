// Sums the rows of a matrix whose columns are spread over the ranks, and prints a hash of the sums.
// It is the same for any number of ranks, and the same as that of examples/one_hash.py.
#include <cinttypes>
#include <cstdio>
#include <treefold/mpi.hpp>
#include <vector>

namespace {

constexpr std::int64_t rows = 16;
constexpr std::int64_t columns = 100'003;

float element(std::int64_t row, std::int64_t column) {
  return static_cast<float>((row * columns + column) * 7919 % 10007 - 5003) / 7;
}

std::uint64_t fnv1a(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::byte byte : bytes)
    hash = (hash ^ std::to_integer<unsigned>(byte)) * 0x100000001b3;
  return hash;
}

void sum_rows(treefold::Group group) {
  const std::int64_t first = columns * group.rank() / group.size();
  const std::int64_t end = columns * (group.rank() + 1) / group.size();
  std::vector<float> values;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = first; column < end; ++column)
      values.push_back(element(row, column));
  }

  const auto shard = treefold::TensorView::contiguous(values.data(), treefold::DType::Float32,
                                                      {rows, end - first});
  const treefold::Tensor sums =
      group.reduce_sharded(treefold::Reduction::Sum, shard, {.axes = 1})[0];

  const std::uint64_t hash = fnv1a(std::as_bytes(std::span(sums.data<float>(), rows)));
  if (group.rank() == 0) std::printf("%016" PRIx64 "\n", hash);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  sum_rows(treefold::group_from_mpi(MPI_COMM_WORLD));
  MPI_Finalize();
}
