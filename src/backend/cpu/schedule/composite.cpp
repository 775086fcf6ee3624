#include "backend/cpu/schedule/composite.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "backend/cpu/schedule/policy.hpp"
#include "backend/workspace.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::cpu {
namespace {

using backend::Executable;

backend::Schedule prefixed(std::string_view prefix, const Executable& executable) {
  backend::Schedule schedule = executable.schedule();
  schedule.description.insert(0, prefix);
  return schedule;
}

class Sequence final : public Executable {
 public:
  Sequence(std::size_t input_count, std::string_view prefix, std::unique_ptr<Executable> first,
           Arrays arrays, std::unique_ptr<Executable> second)
      : input_count_(input_count),
        prefix_(prefix),
        first_(std::move(first)),
        arrays_(std::move(arrays)),
        second_(std::move(second)) {}

  backend::Schedule schedule() const override { return prefixed(prefix_, *first_); }
  std::string source() const override { return first_->source() + second_->source(); }

  std::size_t workspace_bytes() const override {
    return arrays_.bytes + std::max(first_->workspace_bytes(), second_->workspace_bytes());
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    const auto outputs = operands.subspan(input_count_);
    std::vector<void*> pointers(operands.begin(), outputs.begin());
    for (const std::int64_t offset : arrays_.offsets) {
      pointers.push_back(advance(workspace, offset));
    }
    first_->run(pointers, advance(workspace, arrays_.bytes), stream);
    pointers.insert(pointers.end(), outputs.begin(), outputs.end());
    second_->run(pointers, advance(workspace, arrays_.bytes), stream);
  }

 private:
  std::size_t input_count_;
  std::string prefix_;
  std::unique_ptr<Executable> first_;
  Arrays arrays_;
  std::unique_ptr<Executable> second_;
};

class Sliced final : public Executable {
 public:
  Sliced(const graph::Layout& layout, int axis, std::vector<Slices> slices)
      : slices_(std::move(slices)) {
    for (const graph::Operand& operand : layout.operands) {
      strides_.push_back(operand.kept_strides[axis]);
    }
  }

  backend::Schedule schedule() const override { return prefixed("sliced-", first()); }
  std::string source() const override { return first().source(); }

  std::size_t workspace_bytes() const override {
    std::size_t bytes = 0;
    for (const Slices& some : slices_) bytes = std::max(bytes, some.executable->workspace_bytes());
    return bytes;
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::vector<void*> pointers(operands.size());
    std::int64_t start = 0;
    for (const auto& [executable, length, count] : slices_) {
      for (std::int64_t slice = 0; slice < count; ++slice, start += length) {
        for (std::size_t i = 0; i < pointers.size(); ++i) {
          pointers[i] = advance(operands[i], start * strides_[i]);
        }
        executable->run(pointers, workspace, stream);
      }
    }
  }

 private:
  const Executable& first() const { return *slices_.front().executable; }

  std::vector<Slices> slices_;
  std::vector<std::int64_t> strides_;
};

}  // namespace

std::int64_t workspace_budget(const graph::FoldTask& task) {
  // A mask or a second input does not raise the limit, which is a share of the main one.
  const graph::Layout& layout = task.layout;
  const std::int64_t elements = std::min(layout.rows * layout.length, std::int64_t{1} << 56);
  const std::int64_t limit =
      backend::workspace_limit(elements * size_of(task.graph.operand_type(layout.main)));
  return std::min(
      graph::bytes_moved(task) / workspace_policy.traffic_divisor + workspace_policy.floor,
      limit - workspace_policy.reserve);
}

Arrays::Arrays(std::span<const DType> types, std::int64_t count) {
  for (const DType type : types) {
    offsets.push_back(bytes);
    bytes += round_up(count * size_of(type), max_alignment);
  }
}

std::unique_ptr<Executable> in_sequence(const graph::FoldTask& task, std::string_view prefix,
                                        std::unique_ptr<Executable> first, Arrays arrays,
                                        std::unique_ptr<Executable> second) {
  return std::make_unique<Sequence>(task.graph.inputs().size(), prefix, std::move(first),
                                    std::move(arrays), std::move(second));
}

std::unique_ptr<Executable> in_slices(const graph::FoldTask& task, int axis,
                                      std::vector<Slices> slices) {
  return std::make_unique<Sliced>(task.layout, axis, std::move(slices));
}

}  // namespace treefold::cpu
