#include "readers.hpp"

#include <array>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "io/formats.hpp"
#include "program/checks.hpp"
#include "program/parallel/lowering.hpp"
#include "program/parallel/splitter.hpp"
#include "program/steps.hpp"
#include "program/text/text.hpp"
#include "treefold/ir.hpp"

namespace treefold::fuzz {
namespace {

void touch_ends(std::string_view file, const std::vector<io::Entry>& entries) {
  for (const io::Entry& entry : entries) {
    if (entry.refusal && !entry.foreign) throw Error(*entry.refusal);
    const Tensor tensor = io::tensor_of(entry, {nullptr, file});
    const std::int64_t size = byte_range(tensor).size();
    ensure(size == entry.spec.bytes(), "a stored tensor is dense");
    const std::int64_t room = entry.member ? entry.member->size : std::ssize(file);
    ensure(entry.offset >= 0 && size <= room - entry.offset, "a tensor lies within its file");
    if (size > 0) {
      const volatile char* bytes = tensor.data<char>();
      [[maybe_unused]] const int ends = bytes[0] + bytes[size - 1];
    }
  }
}

void read_npy(std::string_view bytes) {
  io::detect_format(bytes, "x.npy");
  touch_ends(bytes, io::read_npy_arrays(bytes, "x", std::nullopt));
}

void read_npz(std::string_view bytes) { touch_ends(bytes, io::read_npz(bytes, std::nullopt)); }
void read_safetensors(std::string_view bytes) { touch_ends(bytes, io::read_safetensors(bytes)); }
void read_index(std::string_view bytes) { io::read_index(bytes); }

void check_round_trips(const ir::Op& op) {
  try {
    ensure(ir::Op::from_json(op.to_json()) == op, "an op's JSON reads back");
    ensure(ir::from_msgpack<ir::Op>(ir::to_msgpack(op)) == op, "an op's MessagePack reads back");
  } catch (const Error& error) {
    ensure(false, error.what());
  }
}

void read_op_json(std::string_view bytes) { check_round_trips(ir::Op::from_json(bytes)); }

void read_op_msgpack(std::string_view bytes) {
  const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
  check_round_trips(ir::from_msgpack<ir::Op>({data, bytes.size()}));
}

/// What is printed from a valid program is one too, and prints as itself.
void check_text(const program::Module& module) {
  const std::string text = program::to_text(module);
  try {
    program::Module again = program::parse_module(text);
    program::find_collectives(again);
    ensure(program::to_text(again) == text, "a program's text reads back");
  } catch (const Error& error) {
    ensure(false, error.what());
  }
}

void read_program(std::string_view bytes) {
  program::Module module = program::parse_module(bytes);
  const auto collectives = program::find_collectives(module);
  check_text(module);
  check_text(program::lower(module, collectives, module.chips - 1));
  std::vector<TensorView> inputs;
  for (const program::ValueId input : module.inputs) {
    inputs.push_back(program::stand_in(module.values[input].spec));
  }
  for (const bool fuse : {true, false}) program::plan_steps(module, inputs, fuse);
  std::optional<program::Module> split;
  try {
    split = program::split(module, 3, FoldOrder::Tree);
  } catch (const Error&) {
    return;  // Most programs have nothing to split.
  }
  check_text(*split);
}

constexpr auto all_readers = std::to_array<Reader>({
    {"npy", read_npy},
    {"npz", read_npz},
    {"safetensors", read_safetensors},
    {"index", read_index},
    {"op_json", read_op_json},
    {"op_msgpack", read_op_msgpack},
    {"program", read_program},
});

}  // namespace

std::span<const Reader> readers() { return all_readers; }

bool accepts(const Reader& reader, std::string_view bytes) {
  try {
    reader.read(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace treefold::fuzz
