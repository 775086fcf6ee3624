// The byte form of a partial state, which docs/partial-states.md specifies.
#include <array>
#include <bit>
#include <cstring>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "graph/split.hpp"
#include "runtime/partial/partial_impl.hpp"

namespace treefold {
namespace {

using runtime::PartialFold;

constexpr std::array<char, 4> magic{'T', 'F', 'P', 'S'};
constexpr std::uint32_t format_version = 1;

struct Header {
  std::array<char, 4> tag = magic;
  std::uint32_t version = format_version;
  runtime::PartialHeader signature;
  std::int64_t offset = 0;
  std::int64_t length = 0;
};
static_assert(sizeof(Header) == 184 && std::endian::native == std::endian::little);

using Checksum = std::uint64_t;

Checksum checksum(std::span<const std::byte> bytes) {
  return stable_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

template <typename T>
void write(std::vector<std::byte>& bytes, const T& value) {
  const auto source = std::as_bytes(std::span(&value, 1));
  bytes.insert(bytes.end(), source.begin(), source.end());
}

void write_tensor(std::vector<std::byte>& bytes, const TensorView& tensor, Stream stream) {
  const std::size_t start = bytes.size();
  bytes.resize(start + tensor.spec().bytes());
  copy(tensor, TensorView::contiguous(bytes.data() + start, tensor.dtype, tensor.shape), stream);
}

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::size_t remaining() const { return rest_.size(); }

  void require(std::size_t count) const {
    if (count > rest_.size()) fail(ErrorKind::InvalidFormat, "it is cut short");
  }

  template <typename T>
  T value() {
    T result{};
    std::memcpy(&result, take(sizeof(T)), sizeof(T));
    return result;
  }

  TensorView tensor(const TensorSpec& spec) {
    return TensorView::contiguous(take(spec.bytes()), spec.dtype, spec.shape);
  }

 private:
  const std::byte* take(std::size_t count) {
    require(count);
    return std::exchange(rest_, rest_.subspan(count)).data();
  }

  std::span<const std::byte> rest_;
};

// Checks the envelope, and returns all but the checksum.
std::span<const std::byte> checked_body(std::span<const std::byte> bytes) {
  Reader start(bytes);
  if (start.value<std::array<char, 4>>() != magic) {
    fail(ErrorKind::InvalidFormat, "it does not start with \"TFPS\"");
  }
  if (const auto version = start.value<std::uint32_t>(); version != format_version) {
    fail(ErrorKind::InvalidFormat, "it has format version {}, and this build reads {}", version,
         format_version);
  }
  const auto body = bytes.first(bytes.size() - sizeof(Checksum));
  if (Reader(bytes.last(sizeof(Checksum))).value<Checksum>() != checksum(body)) {
    fail(ErrorKind::InvalidFormat, "its checksum is wrong, so it is cut short or damaged");
  }
  return body;
}

Partial::Impl parse(std::span<const std::byte> bytes, const runtime::ExecutionOptions& execution) {
  Reader reader(checked_body(bytes));
  const auto header = reader.value<Header>();
  const runtime::PartialHeader& signature = header.signature;
  const graph::Graph graph = graph_of(signature);
  const Dims rows = reduced_shape(signature.shape(1), signature.reduced(), /*keepdims=*/true);

  std::vector<Tensor> earlier;
  for (int round = 1; round < graph.rounds(); ++round) {
    for (const DType type : graph::state_types(graph, round)) {
      earlier.push_back(copy_to(reader.tensor({type, rows}), execution.device, execution.stream));
    }
  }
  PartialFold fold =
      start_fold(signature, graph, header.offset, header.length, execution, std::move(earlier));
  const graph::Window all{signature.positions(header.offset), signature.positions(header.length)};
  for (const graph::Window range : fold.cut(all)) {
    reader.require(element_count(rows));  // Before anything of the claimed size is allocated.
    const Tensor block = fold.new_block();
    for (const TensorView& field : fold.fields(block)) {
      copy(reader.tensor(field.spec()), field, execution.stream);
    }
    fold.append({range, block});
  }
  if (reader.remaining() > 0) {
    fail(ErrorKind::InvalidFormat, "it has {} bytes too many", reader.remaining());
  }
  return {signature, header.offset, header.length, execution.device, std::move(fold)};
}

}  // namespace

std::vector<std::byte> Partial::to_bytes(std::optional<Stream> stream) const {
  const PartialFold fold = impl_->on(stream).fold;
  const Stream queue = fold.execution().stream;
  std::vector<std::byte> bytes;
  write(bytes, Header{.signature = impl_->signature, .offset = offset(), .length = length()});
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
