#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "treefold/tensor.hpp"
#include "tune/scratch_layout.hpp"

namespace treefold::tune {

/// Tensors for candidates to run on, so that tuning never touches the caller's. The inputs hold
/// random values of mixed magnitude.
class Scratch {
 public:
  Scratch(backend::Backend& backend, const graph::Task& real, Stream stream);

  const graph::Task& task() const { return layout_.task; }

  /// Runs, and returns the outputs. They are first filled with a fixed pattern, so that an element
  /// which the executable fails to write shows.
  std::vector<Tensor> run(const backend::Executable& executable) const;

  /// Compiles the kernels that the methods below use.
  void compile_checks();

  /// Runs, and keeps the outputs for `agrees` to compare with, byte for byte.
  void set_reference(const backend::Executable& executable);
  bool agrees(const backend::Executable& executable) const;

  /// The mean seconds of `repeats` runs.
  double time(const backend::Executable& executable, int repeats);

  /// The time that the task would take at the speed of a plain sum. It is 0 where a candidate could
  /// be faster than that: on the CPU, or if the real call finds its data in the cache.
  double floor_seconds();

 private:
  std::shared_ptr<void> allocate(std::int64_t bytes) const;
  std::shared_ptr<void> workspace_for(const backend::Executable& executable) const;
  void fill(void* to, std::int64_t bytes, const std::vector<std::byte>& pattern) const;
  std::int64_t bytes_of_copies(int operand) const;
  void* buffer(int operand, std::int64_t copy) const;
  std::vector<void*> operands(std::int64_t copy) const;
  int first_output() const { return layout_.info.inputs; }

  backend::Backend& backend_;
  Stream stream_;
  ScratchLayout layout_;
  bool cold_;                ///< Whether the real call is too large to find its data in the cache.
  std::int64_t copies_ = 1;  ///< Timed runs take turns with these, and so find none in the cache.
  std::int64_t turn_ = 0;
  std::vector<std::shared_ptr<void>> buffers_;

  struct Reference {
    std::shared_ptr<void> bytes;
    std::unique_ptr<backend::Executable> compare;
  };
  std::vector<Reference> references_;
  std::unique_ptr<backend::Executable> sum_;
};

}  // namespace treefold::tune
