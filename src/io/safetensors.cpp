// A .safetensors file is a length, a JSON header of that length, and the tensors without gaps.
#include <algorithm>
#include <array>
#include <tuple>

#include "core/fail.hpp"
#include "io/formats.hpp"
#include "io/little_endian.hpp"
#include "io/small_floats.hpp"
#include "serial/field.hpp"

namespace treefold::io {
namespace {

constexpr std::size_t max_depth = 32;

/// A tensor of rank 4 takes ten values of a header.
constexpr std::size_t max_values = 10 * max_tensors_per_file;

std::string name_in_header(DType type) {
  switch (type) {
    case DType::BFloat16: return "BF16";
    case DType::Float8E4M3FN: return "F8_E4M3";
    case DType::Float8E5M2: return "F8_E5M2";
    case DType::Bool: return "BOOL";
    default: break;
  }
  const char kind = is_float(type) ? 'F' : is_signed_integer(type) ? 'I' : 'U';
  return fmt::format("{}{}", kind, 8 * size_of(type));
}

/// The types of the format that are no `DType`.
struct ForeignType {
  std::string_view name_in_header;
  std::string_view name;  ///< As in PyTorch and ml_dtypes.
  int bits;
  std::span<const float> values{};
  DType word = DType::UInt8;
};

constexpr std::array<ForeignType, 7> foreign_types{{
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8, float8_e4m3fnuz_values},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8, float8_e5m2fnuz_values},
    {"F8_E8M0", "float8_e8m0fnu", 8, float8_e8m0fnu_values},
    {"F4", "float4_e2m1fn", 4, float4_e2m1fn_values},
    // The format does not say how these are packed, so their values cannot be read.
    {"F6_E2M3", "float6_e2m3fn", 6},
    {"F6_E3M2", "float6_e3m2fn", 6},
    {"C64", "complex64", 64, {}, DType::UInt32},
}};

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

Entry entry_of(const std::string& type, const Dims& shape, std::int64_t bytes) {
  const auto* own = std::ranges::find(all_dtypes, type, name_in_header);
  if (own != all_dtypes.end()) return {.spec = {*own, shape}};

  const Error refusal(ErrorKind::InvalidType, fmt::format("unsupported type {:.40}", type));
  const auto* known = std::ranges::find(foreign_types, type, &ForeignType::name_in_header);
  if (known == foreign_types.end())
    return foreign_entry({type, shape}, DType::UInt8, bytes, refusal);
  return foreign_entry({std::string(known->name), shape, known->bits, known->values}, known->word,
                       bytes, refusal);
}

Entry read_entry(const serial::Field& tensor, std::int64_t bytes) {
  const std::string& type = tensor["dtype"].string();
  const Dims shape = tensor["shape"].shape();
  Entry entry = entry_of(type, shape, bytes);
  if (entry.spec.bytes() != bytes) {
    fail(ErrorKind::InvalidFormat, "{} {} takes {} bytes, but its offsets span {}", type,
         to_string(shape), entry.spec.bytes(), bytes);
  }
  return entry;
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
    Entry& entry = entries.emplace_back();
    try {
      entry = read_entry(serial::Field(member.value), extent.end - extent.begin);
    } catch (const Error& error) {
      entry.refusal = error;
    }
    entry.name = member.key;
    entry.offset = extent.begin;
  }
  const std::int64_t data_offset = 8 + std::ssize(text);
  check_tiling(std::move(extents), std::ssize(bytes) - data_offset);
  for (Entry& entry : entries) entry.offset += data_offset;
  return entries;
}

std::optional<std::vector<IndexEntry>> read_index(std::string_view bytes) {
  const serial::Value document =
      serial::parse_json(bytes, {max_index_bytes, max_values, max_depth});
  const serial::Field root(document);
  const auto map = root.is<serial::Object>() ? root.find("weight_map") : std::nullopt;
  if (!map) return std::nullopt;

  std::vector<IndexEntry> entries;
  for (const serial::Member& member : map->members()) {
    entries.push_back({member.key, (*map)[member].string()});
  }
  return entries;
}

}  // namespace treefold::io
