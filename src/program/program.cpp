#include <ostream>

#include "core/memory.hpp"
#include "ir/text.hpp"
#include "program/program_impl.hpp"
#include "runtime/backends.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

std::vector<NamedSpec> named_specs(const ir::Listing& listing, std::span<const ir::ValueId> ids) {
  std::vector<NamedSpec> specs;
  for (const ir::ValueId id : ids)
    specs.push_back({listing.values[id].name, listing.values[id].spec});
  return specs;
}

[[noreturn]] void fail_unknown_input(const Program& program, const NamedViews& given) {
  NamedViews unknown = given;
  for (const NamedSpec& input : program.inputs()) unknown.erase(input.name);
  fail(ErrorKind::InvalidArgument, "the program has no input '{}'", unknown.begin()->first);
}

}  // namespace

Program::Impl::Impl(ir::Listing finished)
    : listing(std::move(finished)),
      collectives(parallel::find_collectives(listing)),
      inputs(named_specs(listing, listing.inputs)),
      outputs(named_specs(listing, listing.outputs)) {}

Program make_program(ir::Listing finished) {
  return Program(std::make_shared<Program::Impl>(std::move(finished)));
}

void fail_missing_input(const NamedSpec& declared) {
  fail(ErrorKind::InvalidArgument, "input '{}' is missing; the program declares it as {}",
       declared.name, ir::short_name(declared.spec));
}

void check_input(const NamedSpec& declared, const TensorView& view) {
  if (view.spec() != declared.spec) {
    fail(view.dtype != declared.spec.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
         "input '{}' is {}, but the program declares {}", declared.name,
         ir::short_name(view.spec()), ir::short_name(declared.spec));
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
                         const ProgramOptions& options, Group* group) {
  std::vector<TensorView> views = ordered_inputs(program, inputs);
  const Device home = views.empty() ? options.device.value_or(Device{}) : views[0].device;
  NamedViews there;
  std::vector<Tensor> copies;
  std::vector<const void*> sources;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (options.device.value_or(views[i].device) != views[i].device) {
      views[i] = copies.emplace_back(runtime::bring_to(views[i], *options.device, options.stream));
    }
    there.emplace(program.inputs()[i].name, views[i]);
    sources.push_back(views[i].data);
  }

  const ProgramPlan plan = program.prepare(there, options);
  NamedTensors outputs;
  std::vector<void*> targets;
  for (const auto& [name, spec] : program.outputs()) {
    targets.push_back((outputs[name] = Tensor::empty(spec, plan.device(), options.stream)).data());
  }
  std::shared_ptr<void> workspace;
  if (const std::size_t bytes = plan.workspace_bytes(); bytes > 0) {
    workspace = runtime::backend_for(plan.device()).memory().allocate(bytes, options.stream);
  }
  plan.run(sources, targets, workspace.get(), options.stream, group);
  if (plan.device() != home) {
    for (auto& [name, tensor] : outputs) tensor = copy_to(tensor, home, options.stream);
  }
  return outputs;
}

Program Program::parse(std::string_view text) {
  if (text.size() > max_text_bytes) {
    fail(ErrorKind::InvalidFormat, "the program is longer than the limit of {} MiB",
         max_text_bytes >> 20);
  }
  return make_program(ir::parse_listing(text));
}

std::span<const NamedSpec> Program::inputs() const { return impl_->inputs; }
std::span<const NamedSpec> Program::outputs() const { return impl_->outputs; }

const TensorSpec& Program::spec(std::string_view name) const {
  const ir::Listing& listing = impl_->listing;
  const auto found = listing.names.find(std::string(name));
  if (found == listing.names.end()) {
    fail(ErrorKind::InvalidArgument, "the program has nothing named '{}'", name);
  }
  return listing.values[found->second].spec;
}

NamedTensors Program::run(const NamedViews& inputs, const ProgramOptions& options) const {
  return run_program(*this, inputs, options, nullptr);
}

std::string to_string(const Program& program) { return ir::to_text(program.impl().listing); }

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << to_string(program);
}

}  // namespace treefold
