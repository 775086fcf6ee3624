// The directory of an archive. Offsets and names of records are those of PKWARE's APPNOTE.TXT.
#include "io/zip.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/little_endian.hpp"
#include "treefold/io.hpp"

namespace treefold::io {
namespace {

constexpr std::uint64_t local_signature = 0x04034b50;
constexpr std::uint64_t central_signature = 0x02014b50;
constexpr std::uint64_t zip64_end_signature = 0x06064b50;
constexpr std::uint64_t zip64_locator_signature = 0x07064b50;
constexpr std::uint64_t in_zip64_field = 0xffffffff;
constexpr std::uint64_t max_directory_bytes = std::uint64_t{256} << 20;
constexpr std::uint64_t max_deflate_ratio = 1032;

[[noreturn]] void refuse(std::string_view cause) {
  fail(ErrorKind::InvalidFormat, "the archive is cut short or damaged: {}", cause);
}

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) refuse("a record runs past the end");
  return bytes.substr(offset, size);
}

struct Directory {
  std::uint64_t count = 0;
  std::string_view records;
};

Directory find_directory(std::string_view archive) {
  constexpr std::size_t end_bytes = 22;
  constexpr std::size_t locator_bytes = 20;
  constexpr std::size_t max_comment_bytes = 0xffff;
  const std::size_t tail = archive.size() - std::min(archive.size(), end_bytes + max_comment_bytes);
  const std::size_t found = archive.substr(tail).rfind("PK\5\6");
  if (found == archive.npos) refuse("it has no directory at its end");

  const std::size_t end = tail + found;
  const std::string_view plain = slice(archive, end, end_bytes);
  if (end < locator_bytes ||
      little_endian(archive, end - locator_bytes, 4) != zip64_locator_signature) {
    return {little_endian(plain, 10, 2),
            slice(archive, little_endian(plain, 16, 4), little_endian(plain, 12, 4))};
  }
  const std::string_view record = slice(archive, little_endian(archive, end - 12, 8), 56);
  if (little_endian(record, 0, 4) != zip64_end_signature) refuse("its zip64 record is missing");
  return {little_endian(record, 32, 8),
          slice(archive, little_endian(record, 48, 8), little_endian(record, 40, 8))};
}

/// The block of an extra field that holds the 64-bit forms of the fields that overflowed.
std::string_view zip64_block(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view block = slice(extra, 4, little_endian(extra, 2, 2));
    if (little_endian(extra, 0, 2) == 1) return block;
    extra.remove_prefix(4 + block.size());
  }
  return {};
}

/// Where the bytes of the member with this local header start.
std::uint64_t data_offset(std::string_view archive, std::uint64_t header_offset) {
  const std::string_view header = slice(archive, header_offset, 30);
  if (little_endian(header, 0, 4) != local_signature) refuse("a member's header is missing");
  const std::uint64_t offset =
      header_offset + header.size() + little_endian(header, 26, 2) + little_endian(header, 28, 2);
  release(header);
  return offset;
}

/// Reads the first of `records`, and moves past it.
ZipEntry read_entry(std::string_view archive, std::string_view& records) {
  const std::string_view fixed = slice(records, 0, 46);
  if (little_endian(fixed, 0, 4) != central_signature) refuse("its directory has a bad record");
  const std::string_view name = slice(records, fixed.size(), little_endian(fixed, 28, 2));
  const std::string_view extra =
      slice(records, fixed.size() + name.size(), little_endian(fixed, 30, 2));
  const std::size_t length =
      fixed.size() + name.size() + extra.size() + little_endian(fixed, 32, 2);
  records.remove_prefix(slice(records, 0, length).size());

  const std::uint64_t method = little_endian(fixed, 10, 2);
  const bool encrypted = (little_endian(fixed, 8, 2) & 1) != 0;
  if (encrypted || (method != 0 && method != 8)) {
    fail(ErrorKind::InvalidFormat, "its member '{}' is {}; only stored and deflated ones are read",
         name, encrypted ? "encrypted" : fmt::format("compressed by method {}", method));
  }

  std::size_t wide_fields = 0;
  const auto field = [&](std::size_t at) {
    const std::uint64_t value = little_endian(fixed, at, 4);
    return value == in_zip64_field ? little_endian(zip64_block(extra), 8 * wide_fields++, 8)
                                   : value;
  };
  const std::uint64_t size = field(24);
  const std::uint64_t stored_size = field(20);
  const std::uint64_t offset = data_offset(archive, field(42));
  const std::string_view stored = slice(archive, offset, stored_size);
  if (method == 0 ? size != stored.size() : size / max_deflate_ratio > stored.size()) {
    refuse(fmt::format("'{}' claims {} bytes, but stores {}", name, size, stored.size()));
  }
  return {std::string(name),
          {.offset = static_cast<std::int64_t>(offset),
           .stored_size = std::ssize(stored),
           .size = static_cast<std::int64_t>(size),
           .crc = static_cast<std::uint32_t>(little_endian(fixed, 16, 4)),
           .deflated = method != 0}};
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(std::string_view archive) {
  auto [count, records] = find_directory(archive);
  if (count > max_tensors_per_file || records.size() > max_directory_bytes) {
    fail(ErrorKind::InvalidFormat, "it lists {} members in {} bytes; the limits are {} and {}",
         count, records.size(), max_tensors_per_file, max_directory_bytes);
  }
  std::vector<ZipEntry> entries;
  while (entries.size() < count) entries.push_back(read_entry(archive, records));
  if (!records.empty()) refuse("its directory has more records than it counts");

  std::ranges::sort(entries, {}, [](const ZipEntry& entry) { return entry.member.offset; });
  for (std::size_t i = 1; i < entries.size(); ++i) {
    const ZipMember& before = entries[i - 1].member;
    if (before.offset + before.stored_size > entries[i].member.offset) {
      refuse(fmt::format("'{}' and '{}' overlap", entries[i - 1].name, entries[i].name));
    }
  }
  return entries;
}

}  // namespace treefold::io
