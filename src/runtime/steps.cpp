#include "runtime/steps.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.hpp"
#include "core/memory.hpp"

namespace treefold::runtime {
namespace {

/// Room for a few pointers that costs no allocation, and for any number at the cost of one.
class Pointers {
 public:
  explicit Pointers(std::size_t count) : many_(count > few_.size() ? count : 0), count_(count) {}

  std::span<void*> get() { return {many_.empty() ? few_.data() : many_.data(), count_}; }

 private:
  std::array<void*, graph::max_operands> few_{};
  std::vector<void*> many_;
  std::size_t count_;
};

void check_address(std::string_view role, std::size_t index, const void* address, int alignment) {
  if (alignment > 0 && address == nullptr) {
    fail(ErrorKind::InvalidArgument, "{} {} has elements, but its address is null", role, index);
  }
  if (alignment_of(address) < alignment) {
    fail(ErrorKind::InvalidArgument, "{} {} is at {}, but the plan needs memory aligned to {}",
         role, index, address, alignment);
  }
}

CallMemory own_memory(Device device, std::span<const TensorSpec> results,
                      std::size_t workspace_bytes, Stream stream) {
  CallMemory memory;
  for (const TensorSpec& spec : results)
    memory.results.push_back(Tensor::empty(spec, device, stream));
  if (workspace_bytes > 0) {
    const TensorSpec spec{DType::UInt8, {static_cast<std::int64_t>(workspace_bytes)}};
    memory.workspace = Tensor::empty(spec, device, stream);
  }
  return memory;
}

CallMemory allocate(const Destination& destination, std::span<const TensorSpec> results,
                    std::size_t workspace_bytes, Stream stream) {
  if (!destination.out.empty()) results = {};
  CallMemory memory = destination.allocator
                          ? destination.allocator(results, workspace_bytes)
                          : own_memory(destination.device, results, workspace_bytes, stream);
  const auto is_as_asked = [&](const Tensor& result, const TensorSpec& spec) {
    const TensorView& view = result.view();
    return view.dtype == spec.dtype && view.shape == spec.shape &&
           view.device == destination.device && view.is_contiguous();
  };
  if (!std::ranges::equal(memory.results, results, is_as_asked)) {
    fail(ErrorKind::InvalidArgument,
         "the allocator must give one dense tensor on {} for each result",
         to_string(destination.device));
  }
  for (const TensorView& out : destination.out) memory.results.emplace_back(nullptr, out);
  return memory;
}

}  // namespace

Steps::Steps(Device device, std::span<const TensorView> inputs, std::vector<TensorSpec> results,
             Alignment alignment, std::size_t intermediate_bytes)
    : device_(device), results_(std::move(results)), intermediate_bytes_(intermediate_bytes) {
  const auto require = [&](bool has_elements, int bytes) {
    const int strict = alignment == Alignment::AsPrepared ? bytes : 1;
    alignments_.push_back(has_elements ? strict : 0);
  };
  for (const TensorView& input : inputs) require(input.size() > 0, alignment_of(input.data));
  for (const TensorSpec& result : results_) require(result.bytes() > 0, max_alignment);
}

void Steps::add(PreparedTask task, std::vector<Address> operands) {
  scratch_bytes_ = std::max(scratch_bytes_, task.workspace_bytes());
  provisional_ |= task.is_provisional();
  steps_.push_back({std::move(task), std::move(operands)});
}

void Steps::add(CollectiveStep collective, std::vector<Address> operands) {
  steps_.push_back({std::move(collective), std::move(operands)});
}

void Steps::add(PreparedTask task) {
  std::vector<Address> operands;
  for (int buffer = 0; buffer < std::ssize(alignments_); ++buffer) operands.push_back({buffer});
  add(std::move(task), std::move(operands));
}

const PreparedTask& Steps::task(std::size_t step) const {
  return std::get<PreparedTask>(steps_.at(step).work);
}

void Steps::check(std::span<const void* const> inputs, std::span<void* const> results,
                  void* workspace, const Group* group) const {
  if (results.size() != results_.size() || inputs.size() + results.size() != alignments_.size()) {
    fail(ErrorKind::InvalidArgument, "the plan takes {} inputs and {} results, not {} and {}",
         alignments_.size() - results_.size(), results_.size(), inputs.size(), results.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_address("input", i, inputs[i], alignments_[i]);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    check_address("result", i, results[i], alignments_[inputs.size() + i]);
  }
  if (workspace_bytes() > 0 && (workspace == nullptr || alignment_of(workspace) < max_alignment)) {
    fail(ErrorKind::InvalidArgument, "the plan needs a workspace of {} bytes aligned to {}, not {}",
         workspace_bytes(), max_alignment, workspace);
  }
  for (const Step& step : steps_) {
    if (const auto* collective = std::get_if<CollectiveStep>(&step.work)) collective->check(group);
  }
}

void Steps::run(std::span<const void* const> inputs, std::span<void* const> results,
                void* workspace, Stream stream, Group* group) const {
  check(inputs, results, workspace, group);
  const auto pointer_to = [&](const Address& address) {
    const std::size_t buffer = address.buffer;
    if (buffer < inputs.size()) return advance(inputs[buffer], address.offset);
    const std::size_t result = buffer - inputs.size();
    return advance(result < results.size() ? results[result] : workspace, address.offset);
  };
  void* const scratch = advance(workspace, static_cast<std::int64_t>(intermediate_bytes_));
  for (const Step& step : steps_) {
    Pointers operands(step.operands.size());
    std::ranges::transform(step.operands, operands.get().begin(), pointer_to);
    if (const auto* task = std::get_if<PreparedTask>(&step.work)) {
      task->run(operands.get(), scratch, stream);
    } else {
      std::get<CollectiveStep>(step.work).run(operands.get(), stream, *group);
    }
  }
}

std::vector<Tensor> allocate_and_run(const Steps& steps, std::span<const void* const> inputs,
                                     const Destination& destination, Stream stream, Group* group) {
  if (destination.needs_copies || destination.device != steps.device()) {
    CallMemory targets = allocate(destination, steps.results(), 0, stream);
    const std::vector<Tensor> results =
        allocate_and_run(steps, inputs, {steps.device(), Allocator{}}, stream, group);
    for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], targets.results[i], stream);
    return std::move(targets.results);
  }
  CallMemory memory = allocate(destination, steps.results(), steps.workspace_bytes(), stream);
  Pointers results(memory.results.size());
  std::ranges::transform(memory.results, results.get().begin(), &Tensor::data<>);
  steps.run(inputs, results.get(), memory.workspace.data(), stream, group);
  return std::move(memory.results);
}

}  // namespace treefold::runtime
