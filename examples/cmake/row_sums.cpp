#include <array>
#include <iostream>
#include <treefold/treefold.hpp>

int main() {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  const auto x = treefold::TensorView::contiguous(values.data(), treefold::DType::Float32, {2, 3});

  const treefold::Tensor sums = treefold::sum(x, {.axes = 1});
  std::cout << "row sums: " << sums.data<float>()[0] << ", " << sums.data<float>()[1] << '\n';

  try {
    treefold::sum(x, {.axes = 2});
  } catch (const treefold::Error& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
}
