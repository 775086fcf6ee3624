// As much of the zip format as .npz needs: stored and deflated members, and zip64. Zip libraries
// hide where a stored member lies, which mapping it needs, so zlib does the inflating alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/mapping.hpp"

namespace treefold::io {

struct ZipMember {
  std::int64_t offset = 0;  ///< Of the stored bytes, which lie within the archive.
  std::int64_t stored_size = 0;
  std::int64_t size = 0;
  std::uint32_t crc = 0;
  bool deflated = false;
};

struct ZipEntry {
  std::string name;
  ZipMember member;
};

/// The files of an archive, checked not to overlap.
std::vector<ZipEntry> read_zip_directory(std::string_view archive);

/// The first `count` bytes of a member, or all of a shorter one.
std::string read_start(std::string_view archive, const ZipMember& member, std::size_t count);

/// All of a member, checked against its CRC, at a bounded cost in resident memory.
Bytes extract(const Bytes& archive, const ZipMember& member);

}  // namespace treefold::io
