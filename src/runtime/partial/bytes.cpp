// The byte form of a partial state, which docs/partial-states.md specifies.
#include <algorithm>
#include <array>

#include "core/hash.hpp"
#include "core/memory.hpp"
#include "graph/split.hpp"
#include "runtime/partial/partial_impl.hpp"
#include "runtime/partial/version1.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

using runtime::ByteReader;
using runtime::PartialHeader;
using runtime::StateForm;
using runtime::write;
namespace version1 = runtime::version1;

constexpr std::array<char, 4> magic{'T', 'F', 'P', 'S'};
constexpr std::uint32_t format_version = 2;

using Checksum = std::uint64_t;

Checksum checksum(std::span<const std::byte> bytes) {
  return stable_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void write_tensor(std::vector<std::byte>& bytes, const TensorView& tensor, Stream stream) {
  const std::size_t start = bytes.size();
  bytes.resize(start + tensor.spec().bytes());
  copy(tensor, TensorView::contiguous(bytes.data() + start, tensor.dtype, tensor.shape), stream);
}

/// All that comes before the arrays.
std::vector<std::byte> preamble(const StateForm& form, std::int64_t offset, std::int64_t length) {
  std::vector<std::byte> bytes;
  write(bytes, magic);
  write(bytes, format_version);
  for (const std::byte byte : form.header.bytes()) bytes.push_back(byte);
  write(bytes, offset);
  write(bytes, length);
  write(bytes, static_cast<std::uint16_t>(form.types.size()));
  for (const DType type : form.types) write(bytes, type);
  return bytes;
}

TensorSpec exact_block_spec(const StateForm& form) {
  return {DType::UInt8, {form.rows(), form.exact->format().state_bytes()}};
}

/// Checks the magic number, the version and the checksum.
std::uint32_t checked_version(std::span<const std::byte> bytes) {
  ByteReader start(bytes);
  if (start.value<std::array<char, 4>>() != magic) {
    fail(ErrorKind::InvalidFormat, "it does not start with \"TFPS\"");
  }
  const auto version = start.value<std::uint32_t>();
  if (version < 1 || version > format_version) {
    fail(ErrorKind::InvalidFormat, "it has format version {}, and this build reads 1 to {}",
         version, format_version);
  }
  const auto body = bytes.first(bytes.size() - sizeof(Checksum));
  if (ByteReader(bytes.last(sizeof(Checksum))).value<Checksum>() != checksum(body)) {
    fail(ErrorKind::InvalidFormat, "its checksum is wrong, so it is cut short or damaged");
  }
  return version;
}

void read_exact_states(ByteReader& reader, Partial::Impl& state) {
  if (state.offset != 0 || state.length < 0) {
    fail(ErrorKind::InvalidFormat, "it is an exact sum with offset {} and length {}", state.offset,
         state.length);
  }
  const TensorView states = reader.tensor(exact_block_spec(*state.form));
  for (std::int64_t row = 0; row < states.shape[0]; ++row) {
    const std::int64_t count =
        numerics::checked_count(static_cast<const std::byte*>(states.data) + row * states.shape[1]);
    if (count >= 0 && count <= state.length) continue;
    fail(ErrorKind::InvalidFormat, "sum {} is not one of at most {} terms", row, state.length);
  }
  state.blocks = copy_to(states, state.execution.device, state.execution.stream).owner();
}

void read_subtrees(ByteReader& reader, bool is_version1, Partial::Impl& state) {
  const PartialHeader& header = state.form->header;
  const runtime::FoldRound& last_round = *state.form->round;
  const graph::Graph& graph = last_round.graph();
  const runtime::ExecutionOptions& execution = state.execution;

  const Dims rows = reduced_shape(header.shape(1), header.reduced(), /*keepdims=*/true);
  std::vector<Tensor> earlier_on_host;
  const auto read_state = [&](int round) {
    const std::vector<DType> types = graph::state_types(graph, round);
    std::vector<TensorView> stored;
    for (const DType type : is_version1 ? version1::state_types(header, graph, round) : types) {
      stored.push_back(reader.tensor({type, rows}));
    }
    if (is_version1) return version1::migrate(header, types, earlier_on_host, stored);
    std::vector<Tensor> fields;
    for (const TensorView& field : stored) fields.emplace_back(nullptr, field);
    return fields;
  };

  for (int round = 1; round < graph.rounds(); ++round) {
    for (const Tensor& field : read_state(round)) {
      earlier_on_host.push_back(field);
      state.earlier.push_back(copy_to(field, execution.device, execution.stream));
    }
  }
  // Reading comes first, so that nothing is allocated for a size that the bytes only claim.
  std::vector<std::vector<Tensor>> subtrees;
  last_round.for_each_subtree(
      state.form->range_of(state.offset, state.length),
      [&](graph::Window /*subtree*/) { subtrees.push_back(read_state(graph.rounds())); });
  state.blocks = runtime::allocate_bytes(std::ssize(subtrees) * last_round.block_bytes(),
                                         execution.device, execution.stream);
  for (std::int64_t index = 0; const std::vector<Tensor>& stored : subtrees) {
    const void* const block = advance(state.blocks.get(), index++ * last_round.block_bytes());
    for (std::size_t i = 0; const TensorView& field : last_round.fields(block, execution.device)) {
      copy(stored[i++], field, execution.stream);
    }
  }
}

Partial::Impl parse(std::span<const std::byte> bytes, const runtime::ExecutionOptions& execution) {
  const bool is_version1 = checked_version(bytes) == 1;
  const auto body = bytes.first(bytes.size() - sizeof(Checksum));
  ByteReader reader(body);
  reader.take(sizeof magic + sizeof format_version);
  Partial::Impl state{
      .form = form_of(is_version1 ? version1::read_header(reader) : PartialHeader::read(reader)),
      .offset = reader.value<std::int64_t>(),
      .length = reader.value<std::int64_t>(),
      .execution = execution,
      .result_device = execution.device};
  if (!is_version1) {
    reader.take(reader.value<std::uint16_t>());
    if (!std::ranges::equal(body.first(body.size() - reader.remaining()),
                            preamble(*state.form, state.offset, state.length))) {
      fail(ErrorKind::InvalidFormat, "its fields are not those of {} with its options",
           to_string(state.form->header.op()));
    }
  }
  state.form->exact ? read_exact_states(reader, state) : read_subtrees(reader, is_version1, state);
  if (reader.remaining() > 0) {
    fail(ErrorKind::InvalidFormat, "it has {} bytes too many", reader.remaining());
  }
  return state;
}

}  // namespace

std::vector<std::byte> Partial::to_bytes(std::optional<Stream> stream) const {
  const StateForm& form = *impl_->form;
  const runtime::ExecutionOptions execution = impl_->on(stream);
  std::vector<std::byte> bytes = preamble(form, offset(), length());
  const auto add = [&](const TensorView& array) { write_tensor(bytes, array, execution.stream); };
  const void* block = impl_->blocks.get();
  for (const Tensor& state : impl_->earlier) add(state);
  if (form.exact) {
    add(TensorView::contiguous(block, DType::UInt8, exact_block_spec(form).shape,
                               execution.device));
  } else {
    form.round->for_each_subtree(form.range_of(offset(), length()), [&](graph::Window /*subtree*/) {
      std::ranges::for_each(form.round->fields(block, execution.device), add);
      block = advance(block, form.round->block_bytes());
    });
  }
  write(bytes, checksum(bytes));
  return bytes;
}

Partial Partial::from_bytes(std::span<const std::byte> bytes, Device device, Stream stream) {
  try {
    return parse(bytes, {device, stream}).share();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    const bool blames_device = kind == ErrorKind::Unavailable || kind == ErrorKind::OutOfMemory ||
                               kind == ErrorKind::Backend;
    if (blames_device) throw;
    fail(ErrorKind::InvalidFormat, "cannot read the partial state: {}", error.what());
  }
}

}  // namespace treefold
