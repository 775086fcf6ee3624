// `Program`: checks its inputs, moves them to the device, and runs its steps.
#include <atomic>
#include <ostream>

#include "core/memory.hpp"
#include "program/program_impl.hpp"
#include "program/text/text.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

std::atomic<std::uint64_t> next_id = 0;

std::vector<NamedSpec> named_specs(const program::Module& module,
                                   std::span<const program::ValueId> ids) {
  std::vector<NamedSpec> specs;
  for (const program::ValueId id : ids)
    specs.push_back({module.values[id].name, module.values[id].spec});
  return specs;
}

[[noreturn]] void fail_unknown_input(const Program& program, const NamedViews& given) {
  NamedViews unknown = given;
  for (const NamedSpec& input : program.inputs()) unknown.erase(input.name);
  fail(ErrorKind::InvalidArgument, "the program has no input '{}'", unknown.begin()->first);
}

}  // namespace

Program::Impl::Impl(program::Module finished)
    : module(std::move(finished)),
      collectives(program::find_collectives(module)),
      inputs(named_specs(module, module.inputs)),
      outputs(named_specs(module, module.outputs)),
      id(next_id++) {}

Program make_program(program::Module finished) {
  return Program(std::make_shared<Program::Impl>(std::move(finished)));
}

void fail_missing_input(const NamedSpec& declared) {
  fail(ErrorKind::InvalidArgument, "input '{}' is missing; the program declares it as {}",
       declared.name, program::short_name(declared.spec));
}

void check_input(const NamedSpec& declared, const TensorView& view) {
  if (view.spec() != declared.spec) {
    fail(view.dtype != declared.spec.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
         "input '{}' is {}, but the program declares {}", declared.name,
         program::short_name(view.spec()), program::short_name(declared.spec));
  }
  byte_range(view);
}

std::vector<TensorView> ordered_inputs(const Program& program, const NamedViews& inputs) {
  std::vector<TensorView> views;
  views.reserve(program.inputs().size());
  for (const NamedSpec& declared : program.inputs()) {
    const auto given = inputs.find(declared.name);
    if (given == inputs.end()) fail_missing_input(declared);
    check_input(declared, views.emplace_back(given->second));
  }
  if (inputs.size() > views.size()) fail_unknown_input(program, inputs);
  return views;
}

NamedTensors run_program(const Program& program, const NamedViews& inputs,
                         const ProgramOptions& options, Group* group, const Allocator& allocator) {
  std::vector<TensorView> views = ordered_inputs(program, inputs);
  const Device home = views.empty() ? options.device.value_or(Device{}) : views[0].device;
  std::vector<Tensor> copies;
  std::vector<const void*> sources;
  for (TensorView& view : views) {
    if (options.device.value_or(view.device) != view.device) {
      view = copies.emplace_back(runtime::bring_to(view, *options.device, options.stream));
    }
    sources.push_back(view.data);
  }
  std::vector<Tensor> results = allocate_and_run(*steps_of_program(program.impl(), views, options),
                                                 sources, {home, allocator}, options.stream, group);
  NamedTensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs[program.outputs()[i].name] = std::move(results[i]);
  }
  return outputs;
}

Program Program::parse(std::string_view text) {
  if (text.size() > max_text_bytes) {
    fail(ErrorKind::InvalidFormat, "the program is longer than the limit of {} MiB",
         max_text_bytes >> 20);
  }
  return make_program(program::parse_module(text));
}

std::span<const NamedSpec> Program::inputs() const { return impl_->inputs; }
std::span<const NamedSpec> Program::outputs() const { return impl_->outputs; }

const TensorSpec& Program::spec(std::string_view name) const {
  const program::Module& module = impl_->module;
  const auto found = module.names.find(std::string(name));
  if (found == module.names.end()) {
    fail(ErrorKind::InvalidArgument, "the program has nothing named '{}'", name);
  }
  return module.values[found->second].spec;
}

NamedTensors Program::run(const NamedViews& inputs, const ProgramOptions& options,
                          const Allocator& allocator) const {
  return run_program(*this, inputs, options, nullptr, allocator);
}

std::string to_string(const Program& program) { return program::to_text(program.impl().module); }

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << to_string(program);
}

}  // namespace treefold
