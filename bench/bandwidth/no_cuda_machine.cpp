#include <stdexcept>

#include "machine.hpp"

namespace bench {

std::unique_ptr<Machine> make_cuda_machine(treefold::Device /*device*/) {
  throw std::runtime_error("this benchmark was built without nvcc; put it on PATH and build anew");
}

}  // namespace bench
