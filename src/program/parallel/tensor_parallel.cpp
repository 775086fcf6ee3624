#include "treefold/tensor_parallel.hpp"

#include <exception>
#include <optional>
#include <thread>

#include "program/checks.hpp"
#include "program/parallel/all_reduce.hpp"
#include "program/parallel/lowering.hpp"
#include "program/parallel/splitter.hpp"
#include "program/program_impl.hpp"

namespace treefold {
namespace {

/// The view of one input of a chip's program: given as such, or cut from the whole.
TensorView find_input(const program::Module& source, const NamedSpec& wanted,
                      const NamedViews& inputs) {
  if (const auto given = inputs.find(wanted.name); given != inputs.end()) {
    check_input(wanted, given->second);
    return given->second;
  }
  const program::Statement& statement = source.source_of(source.names.at(wanted.name));
  if (statement.opcode() != program::Opcode::Slice) fail_missing_input(wanted);
  const program::NamedValue& whole = source.values[*statement.tensor("x")];
  const auto [axis, start, length] = program::slice_range(source, statement);
  return find_input(source, {whole.name, whole.spec}, inputs).slice(axis, start, length);
}

void check_names(const program::Module& source, const NamedViews& inputs) {
  for (const auto& [name, view] : inputs) {
    const auto found = source.names.find(name);
    if (found != source.names.end() &&
        program::is_loaded(source, source.source_of(found->second))) {
      continue;
    }
    fail(ErrorKind::InvalidArgument, "the program has no input '{}'", name);
  }
}

/// What one rank runs, and the inputs that it reads, on `options.device` if that is set.
struct ChipWork {
  ChipWork(const Program& whole, const NamedViews& given, int chip, const ProgramOptions& options)
      : own(whole.impl().module.declares_chips ? chip_program(whole, chip) : whole) {
    for (const NamedSpec& wanted : own.inputs()) {
      TensorView view = find_input(whole.impl().module, wanted, given);
      if (options.device.value_or(view.device) != view.device) {
        view = copies.emplace_back(copy_to(view, *options.device, options.stream));
      }
      inputs.emplace(wanted.name, view);
    }
  }

  Program own;
  NamedViews inputs;
  std::vector<Tensor> copies;
};

/// Moves the outputs to the device of the first input that is given.
NamedTensors bring_home(NamedTensors outputs, const Program& program, const NamedViews& inputs,
                        Stream stream) {
  if (inputs.empty()) return outputs;
  const auto first = inputs.find(program.inputs()[0].name);
  const Device home = (first != inputs.end() ? first : inputs.begin())->second.device;
  for (auto& [name, tensor] : outputs) {
    if (tensor.device() != home) tensor = copy_to(tensor, home, stream);
  }
  return outputs;
}

/// Calls `work` for each rank on a thread of its own, and rethrows the failure that came first.
void run_ranks(std::vector<Group>& groups, const std::function<void(Group&)>& work) {
  std::once_flag failed;
  std::exception_ptr failure;
  const auto guarded = [&](Group& group, const auto& action) {
    try {
      action(group);
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
      group.abort();
    }
  };
  std::vector<std::jthread> threads;
  for (Group& rank : groups) {
    guarded(rank, [&](Group& group) { threads.emplace_back([&] { guarded(group, work); }); });
  }
  threads.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

Manifest manifest_of(const Program& program) {
  return program::make_manifest(program.impl().module, program.impl().collectives);
}

Program split_program(const Program& program, int chips, FoldOrder order) {
  return make_program(program::split(program.impl().module, chips, order));
}

Program chip_program(const Program& program, int chip) {
  const Program::Impl& impl = program.impl();
  if (chip < 0 || chip >= impl.module.chips) {
    fail(ErrorKind::InvalidArgument, "there is no chip {}; use 0 to {}", chip,
         impl.module.chips - 1);
  }
  return impl.chip_programs.get(std::to_string(chip), [&] {
    Program part = make_program(program::lower(impl.module, impl.collectives, chip));
    part.impl().fingerprints.get(
        {}, [&] { return program::fingerprint_of(part.impl().module, impl.module, chip); });
    return part;
  });
}

std::vector<AllReduceStatement> all_reduces_of(const Program& program) {
  std::vector<AllReduceStatement> statements;
  for (auto& [index, statement] : program::all_reduces_of(program.impl().module)) {
    statements.push_back(std::move(statement));
  }
  return statements;
}

NamedTensors run_on_chips(const Program& program, const NamedViews& inputs,
                          std::span<const Device> devices, const ProgramOptions& options) {
  const int chips = program.impl().module.chips;
  if (devices.size() != 1 && std::ssize(devices) != chips) {
    fail(ErrorKind::InvalidArgument, "the program has {} chips, but {} devices were given", chips,
         devices.size());
  }
  if (options.device) {
    fail(ErrorKind::InvalidArgument, "the chips have devices of their own; do not name another");
  }
  check_names(program.impl().module, inputs);
  std::vector<Device> placed(devices.begin(), devices.end());
  placed.resize(chips, devices[0]);

  // The caller's stream belongs to one device, so the chips use their devices' default streams.
  for (const auto& [name, view] : inputs) synchronize(view.device, options.stream);
  std::vector<Group> groups = Group::threads(placed);
  NamedTensors outputs;
  run_ranks(groups, [&](Group& group) {
    ProgramOptions own = options;
    own.device = placed[group.rank()];
    own.stream = {};
    const ChipWork work(program, inputs, group.rank(), own);
    NamedTensors results = run_program(work.own, work.inputs, own, &group);
    synchronize(*own.device);
    if (group.rank() == 0) outputs = bring_home(std::move(results), program, inputs, {});
  });
  const Device home = outputs.begin()->second.device();
  synchronize(home);
  if (home.kind == DeviceKind::Cuda && options.stream != Stream{}) {
    // The caller's work on the outputs must be ordered before they are freed.
    NamedTensors moved;
    for (const auto& [name, tensor] : outputs) moved[name] = copy_to(tensor, home, options.stream);
    synchronize(home, options.stream);
    return moved;
  }
  return outputs;
}

NamedTensors run_as_rank(const Program& program, const NamedViews& inputs, Group& group,
                         const ProgramOptions& options) {
  const program::Module& source = program.impl().module;
  std::optional<ChipWork> work;
  const auto prepare = [&] {
    if (source.declares_chips && group.size() != source.chips) {
      fail(ErrorKind::InvalidArgument, "the program has {} chips, but the group has {} ranks",
           source.chips, group.size());
    }
    check_names(source, inputs);
    work.emplace(program, inputs, group.rank(), options);
    for (const AllReduceStatement& statement : all_reduces_of(work->own)) {
      program::check_group(statement, &group);
    }
    work->own.prepare(work->inputs, options);  // What cannot be compiled fails now, on every rank.
    return work->own.impl().fingerprint();
  };
  NamedTensors outputs;
  program::run_together(group, options.stream, prepare,
                        [&] { outputs = run_program(work->own, work->inputs, options, &group); });
  return bring_home(std::move(outputs), program, inputs, options.stream);
}

}  // namespace treefold
