#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treefold/view.hpp"

namespace treefold::collective {

/// The elements of tensors of one type, each in row-major order, as one sequence. Ranges of it are
/// copied to and from dense blocks on `device`, so no tensor is ever copied whole.
class Message {
 public:
  /// `tensors` is not empty, and outlives the message.
  Message(std::span<const TensorView> tensors, Device device, Stream stream);

  DType type() const { return tensors_.front().dtype; }
  std::int64_t size() const { return parts_.back().end; }

  /// The address of a non-empty range, if it already lies as a dense block on the device, or null.
  void* dense(std::int64_t first, std::int64_t count) const;

  void read(std::int64_t first, std::int64_t count, void* block) const;
  void write(std::int64_t first, std::int64_t count, const void* block) const;

 private:
  struct Part {
    std::int64_t begin;
    std::int64_t end;
    bool is_dense;
  };
  enum class Way : std::uint8_t { ToBlock, FromBlock };

  std::size_t part_at(std::int64_t position) const;
  void transfer(std::int64_t first, std::int64_t count, void* block, Way way) const;

  std::span<const TensorView> tensors_;
  std::vector<Part> parts_;
  Device device_;
  Stream stream_;
};

}  // namespace treefold::collective
