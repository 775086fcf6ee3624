#include <map>

#include "core/memory.hpp"
#include "parallel/all_reduce.hpp"
#include "program/program_impl.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/prepared_program.hpp"

namespace treefold {

struct ProgramPlan::Impl {
  runtime::PreparedProgram program;
  Device device;
  /// What each input and then each output must be aligned to; 0 for one with no elements.
  std::vector<int> alignments;
  std::size_t input_count = 0;
  std::map<int, AllReduceStatement> all_reduces;
};

namespace {

constexpr std::size_t max_remembered_plans = 32;

Device choose_device(std::span<const TensorView> inputs, const ProgramOptions& options) {
  if (options.device || inputs.empty()) return options.device.value_or(Device{});
  for (const TensorView& input : inputs) {
    if (input.device == inputs[0].device) continue;
    fail(ErrorKind::InvalidArgument, "inputs are on both {} and {}; move them, or name a device",
         to_string(inputs[0].device), to_string(input.device));
  }
  return inputs[0].device;
}

/// All that a plan depends on beside its program, as bytes.
std::string plan_key(std::span<const TensorView> inputs, const runtime::Placement& placement,
                     bool fuse) {
  std::string key;
  const auto put = [&](auto... values) {
    (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  put(placement.device.kind, placement.device.index, placement.threads, fuse,
      placement.strategy ? 1 + std::hash<ReduceStrategy>()(*placement.strategy) : 0,
      placement.tune ? 1 + static_cast<int>(*placement.tune) : 0, runtime::plan_epoch());
  for (const TensorView& input : inputs) {
    put(reinterpret_cast<std::uintptr_t>(input.data) % max_alignment, input.byte_swapped);
    for (const std::int64_t stride : input.byte_strides) put(stride);
  }
  return key;
}

std::shared_ptr<const ProgramPlan::Impl> make_plan(const Program::Impl& program,
                                                   std::span<const TensorView> inputs,
                                                   const runtime::Placement& placement, bool fuse) {
  std::vector<int> alignments;
  for (const TensorView& input : inputs) {
    alignments.push_back(input.size() > 0 ? alignment_of(input.data) : 0);
  }
  for (const NamedSpec& output : program.outputs) {
    alignments.push_back(output.spec.bytes() > 0 ? max_alignment : 0);
  }
  return std::make_shared<ProgramPlan::Impl>(
      ProgramPlan::Impl{{plan::plan_steps(program.listing, inputs, fuse), placement},
                        placement.device,
                        std::move(alignments),
                        inputs.size(),
                        parallel::all_reduces_of(program.listing)});
}

void check_address(std::string_view role, std::size_t index, const void* address, int alignment) {
  if (alignment == 0 || (address != nullptr && alignment_of(address) >= alignment)) return;
  fail(ErrorKind::InvalidArgument, "{} {} is at {}, but the plan needs memory aligned to {}", role,
       index, address, alignment);
}

}  // namespace

ProgramPlan Program::prepare(const NamedViews& inputs, const ProgramOptions& options) const {
  const std::vector<TensorView> views = ordered_inputs(*this, inputs);
  if (options.threads < 0) {
    fail(ErrorKind::InvalidArgument, "`threads` must be at least 0, not {}", options.threads);
  }
  const runtime::Placement placement{choose_device(views, options), options.stream,
                                     options.strategy, options.threads, options.tune};
  std::string key = plan_key(views, placement, options.fuse);
  std::unique_lock lock(impl_->plans_mutex);
  if (const auto known = impl_->plans.find(key); known != impl_->plans.end()) return known->second;
  lock.unlock();

  const auto made = make_plan(*impl_, views, placement, options.fuse);
  lock.lock();
  if (impl_->plans.size() >= max_remembered_plans) impl_->plans.clear();
  if (!made->program.is_provisional()) impl_->plans.try_emplace(std::move(key), made);
  return ProgramPlan(made);
}

Device ProgramPlan::device() const { return impl_->device; }
std::size_t ProgramPlan::workspace_bytes() const { return impl_->program.workspace_bytes(); }

void ProgramPlan::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                      void* workspace, Stream stream, Group* group) const {
  const std::vector<int>& alignments = impl_->alignments;
  if (inputs.size() != impl_->input_count || inputs.size() + outputs.size() != alignments.size()) {
    fail(ErrorKind::InvalidArgument, "the plan takes {} inputs and {} outputs, not {} and {}",
         impl_->input_count, alignments.size() - impl_->input_count, inputs.size(), outputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    check_address("input", i, inputs[i], alignments[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_address("output", i, outputs[i], alignments[inputs.size() + i]);
  }
  check_address("workspace", 0, workspace, workspace_bytes() > 0 ? max_alignment : 0);
  for (const auto& [index, statement] : impl_->all_reduces) parallel::check_group(statement, group);

  const auto all_reduce = [&](int statement, const void* partial, void* result) {
    parallel::all_reduce(impl_->all_reduces.at(statement), *group, partial, result, impl_->device,
                         stream);
  };
  impl_->program.run(inputs, outputs, workspace, stream, std::cref(all_reduce));
}

}  // namespace treefold
