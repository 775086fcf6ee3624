// The byte form of a partial state, which docs/partial-states.md specifies.
#include <algorithm>
#include <array>

#include "core/hash.hpp"
#include "graph/split.hpp"
#include "runtime/partial/partial_impl.hpp"
#include "runtime/partial/state_graph.hpp"
#include "runtime/partial/version1.hpp"

namespace treefold {
namespace {

using runtime::ByteReader;
using runtime::PartialFold;
using runtime::PartialHeader;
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
std::vector<std::byte> preamble(const PartialHeader& header, std::int64_t offset,
                                std::int64_t length, const graph::Graph& graph) {
  std::vector<std::byte> bytes;
  write(bytes, magic);
  write(bytes, format_version);
  header.append_to(bytes);
  write(bytes, offset);
  write(bytes, length);
  const std::vector<DType> types = graph::state_types(graph, graph.rounds());
  write(bytes, static_cast<std::uint16_t>(types.size()));
  for (const DType type : types) write(bytes, type);
  return bytes;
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

Partial::Impl parse(std::span<const std::byte> bytes, const runtime::ExecutionOptions& execution) {
  const bool is_version1 = checked_version(bytes) == 1;
  const auto body = bytes.first(bytes.size() - sizeof(Checksum));
  ByteReader reader(body);
  reader.take(sizeof magic + sizeof format_version);
  const PartialHeader header =
      is_version1 ? version1::read_header(reader) : PartialHeader::read(reader);
  const auto offset = reader.value<std::int64_t>();
  const auto length = reader.value<std::int64_t>();
  const graph::Graph graph = state_graph(header);
  if (!is_version1) {
    reader.take(reader.value<std::uint16_t>());
    if (!std::ranges::equal(body.first(body.size() - reader.remaining()),
                            preamble(header, offset, length, graph))) {
      fail(ErrorKind::InvalidFormat, "its fields are not those of {} with its options",
           to_string(header.op()));
    }
  }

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

  std::vector<Tensor> earlier;
  for (int round = 1; round < graph.rounds(); ++round) {
    for (const Tensor& field : read_state(round)) {
      earlier_on_host.push_back(field);
      earlier.push_back(copy_to(field, execution.device, execution.stream));
    }
  }
  PartialFold fold = start_fold(header, graph, offset, length, execution, std::move(earlier));
  for (const graph::Window range : fold.cut({header.positions(offset), header.positions(length)})) {
    // Reading comes first, so that nothing is allocated for a size that the bytes only claim.
    const std::vector<Tensor> fields = read_state(graph.rounds());
    const Tensor block = fold.new_block();
    for (std::size_t i = 0; const TensorView& field : fold.fields(block))
      copy(fields[i++], field, execution.stream);
    fold.append({range, block});
  }
  if (reader.remaining() > 0) {
    fail(ErrorKind::InvalidFormat, "it has {} bytes too many", reader.remaining());
  }
  return {header, offset, length, execution.device, std::move(fold)};
}

}  // namespace

std::vector<std::byte> Partial::to_bytes(std::optional<Stream> stream) const {
  const PartialFold fold = impl_->on(stream).fold;
  const Stream queue = fold.execution().stream;
  std::vector<std::byte> bytes =
      preamble(impl_->header, offset(), length(), state_graph(impl_->header));
  for (const Tensor& state : fold.earlier()) write_tensor(bytes, state, queue);
  for (const PartialFold::Subtree& subtree : fold.subtrees()) {
    for (const TensorView& field : fold.fields(subtree.block)) write_tensor(bytes, field, queue);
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
