// A .safetensors file is a length, a JSON header of that length, and the tensors without gaps.
#include <algorithm>
#include <array>
#include <tuple>

#include "core/fail.hpp"
#include "io/formats.hpp"
#include "io/little_endian.hpp"
#include "serial/field.hpp"

namespace treefold::io {
namespace {

constexpr std::size_t max_depth = 32;

/// A tensor of rank 4 takes ten values of a header.
constexpr std::size_t max_values = 10 * max_tensors_per_file;

/// By `DType`.
constexpr std::array<std::string_view, all_dtypes.size()> type_names{
    "F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "I8",  "I16",
    "I32", "I64", "U8",  "U16",  "U32",     "U64",     "BOOL"};

struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::string_view name;
};

Extent read_extent(std::string_view name, const serial::Field& tensor) {
  const serial::Field field = tensor["data_offsets"];
  const std::vector<serial::Field> offsets = field.items(2);
  const Extent extent{offsets[0].length(), offsets[1].length(), name};
  if (extent.end < extent.begin) field.refuse("the end comes before the start");
  return extent;
}

TensorSpec read_spec(const serial::Field& tensor, std::int64_t bytes) {
  const std::string& name = tensor["dtype"].string();
  const auto* found = std::ranges::find(type_names, name);
  if (found == type_names.end()) fail(ErrorKind::InvalidType, "unsupported type {:.40}", name);
  const TensorSpec spec{all_dtypes[found - type_names.begin()], tensor["shape"].shape()};
  if (spec.bytes() != bytes) {
    fail(ErrorKind::InvalidFormat, "{} {} takes {} bytes, but its offsets span {}",
         to_string(spec.dtype), to_string(spec.shape), spec.bytes(), bytes);
  }
  return spec;
}

void check_tiling(std::vector<Extent> extents, std::int64_t data_bytes) {
  std::ranges::sort(extents, {}, [](const Extent& e) { return std::tuple(e.begin, e.end); });
  Extent last;
  for (const Extent& extent : extents) {
    if (extent.end > data_bytes) {
      fail(ErrorKind::InvalidFormat,
           "it is cut short, or an offset is wrong: '{}' ends at byte {} of data that has {}",
           extent.name, extent.end, data_bytes);
    }
    if (extent.begin < last.end) {
      fail(ErrorKind::InvalidFormat, "the offsets of '{}' and '{}' overlap", last.name,
           extent.name);
    }
    if (extent.begin > last.end) {
      fail(ErrorKind::InvalidFormat, "the {} bytes before '{}' belong to no tensor",
           extent.begin - last.end, extent.name);
    }
    last = extent;
  }
  if (last.end < data_bytes) {
    fail(ErrorKind::InvalidFormat, "its last {} bytes belong to no tensor", data_bytes - last.end);
  }
}

std::string_view header_of(std::string_view bytes) {
  const std::uint64_t length = little_endian(bytes, 0, 8);
  if (length > max_safetensors_header_bytes) {
    fail(ErrorKind::InvalidFormat, "its header claims {} bytes; the limit is {}", length,
         max_safetensors_header_bytes);
  }
  if (8 + length > bytes.size()) {
    fail(ErrorKind::InvalidFormat, "it is cut short: its header needs {} bytes, and it has {}",
         8 + length, bytes.size());
  }
  return bytes.substr(8, length);
}

}  // namespace

std::vector<Entry> read_safetensors(std::string_view bytes) {
  const std::string_view text = header_of(bytes);
  const serial::Value document =
      serial::parse_json(text, {max_safetensors_header_bytes, max_values, max_depth});
  release(text);
  const serial::Field header(document);
  const std::size_t count = header.members().size() - (header.find("__metadata__") ? 1 : 0);
  if (count > max_tensors_per_file) {
    fail(ErrorKind::InvalidFormat, "it lists {} tensors; the limit is {}", count,
         max_tensors_per_file);
  }

  std::vector<Extent> extents;
  std::vector<Entry> entries;
  entries.reserve(count);
  for (const serial::Member& member : header.members()) {
    if (member.key == "__metadata__") continue;
    const Extent extent = extents.emplace_back(read_extent(member.key, header[member]));
    Entry& entry = entries.emplace_back(Entry{.name = member.key, .offset = extent.begin});
    try {
      entry.spec = read_spec(serial::Field(member.value), extent.end - extent.begin);
    } catch (const Error& error) {
      entry.refusal = error;
    }
  }
  const std::int64_t data_offset = 8 + std::ssize(text);
  check_tiling(std::move(extents), std::ssize(bytes) - data_offset);
  for (Entry& entry : entries) entry.offset += data_offset;
  return entries;
}

std::vector<IndexEntry> read_index(std::string_view bytes) {
  const serial::Value document =
      serial::parse_json(bytes, {max_index_bytes, max_values, max_depth});
  const std::optional<serial::Field> map = serial::Field(document).find("weight_map");
  if (!map) fail(ErrorKind::InvalidFormat, "it is not an index of shards: it has no weight_map");

  std::vector<IndexEntry> entries;
  for (const serial::Member& member : map->members()) {
    entries.push_back({member.key, (*map)[member].string()});
  }
  return entries;
}

}  // namespace treefold::io
