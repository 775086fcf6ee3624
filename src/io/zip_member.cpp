// The contents of a member of an archive.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "io/zip.hpp"

namespace treefold::io {
namespace {

/// The most that is read or inflated in one step. A longer member is inflated to a file.
constexpr std::size_t step_bytes = std::size_t{2} << 20;

class Inflater {
 public:
  explicit Inflater(std::string_view deflated) : rest_(deflated) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() {
    release(step_);
    inflateEnd(&stream_);
  }

  /// The next `count` bytes, at most `step_bytes`.
  std::string read(std::size_t count) {
    std::string bytes(count, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = static_cast<uInt>(count);
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) {
        fail(ErrorKind::InvalidFormat, "its deflated data is damaged: {}",
             stream_.msg != nullptr ? stream_.msg : "it ends too soon");
      }
    }
    return bytes;
  }

 private:
  void refill() {
    release(step_);
    step_ = rest_.substr(0, step_bytes);
    rest_.remove_prefix(step_.size());
    stream_.next_in = reinterpret_cast<const Bytef*>(step_.data());
    stream_.avail_in = static_cast<uInt>(step_.size());
  }

  z_stream stream_{};
  std::string_view step_;
  std::string_view rest_;
};

std::string_view stored_bytes(std::string_view archive, const ZipMember& member) {
  return archive.substr(member.offset, member.stored_size);
}

Bytes inflate_all(std::string_view deflated, std::size_t size) {
  Inflater inflater(deflated);
  if (size <= step_bytes) {
    const auto bytes = std::make_shared<std::string>(inflater.read(size));
    return {bytes, *bytes};
  }
  const File file = File::temporary();
  for (std::size_t done = 0; done < size; done += step_bytes) {
    file.write(inflater.read(std::min(step_bytes, size - done)));
  }
  return map_file(file);
}

std::uint32_t crc_of(std::string_view bytes) {
  uLong crc = 0;
  for (std::size_t done = 0; done < bytes.size(); done += step_bytes) {
    const std::string_view step = bytes.substr(done, step_bytes);
    crc = crc32(crc, reinterpret_cast<const Bytef*>(step.data()), static_cast<uInt>(step.size()));
    release(step);
  }
  return static_cast<std::uint32_t>(crc);
}

}  // namespace

std::string read_start(std::string_view archive, const ZipMember& member, std::size_t count) {
  const std::string_view stored = stored_bytes(archive, member);
  if (member.deflated) return Inflater(stored).read(std::min<std::size_t>(count, member.size));
  std::string start(stored.substr(0, count));
  release(stored.substr(0, count));
  return start;
}

Bytes extract(const Bytes& archive, const ZipMember& member) {
  const std::string_view stored = stored_bytes(archive.view, member);
  Bytes bytes = member.deflated ? inflate_all(stored, member.size) : Bytes{archive.owner, stored};
  if (const std::uint32_t crc = crc_of(bytes.view); crc != member.crc) {
    fail(ErrorKind::InvalidFormat, "its data is damaged: the CRC is {:08x}, and should be {:08x}",
         crc, member.crc);
  }
  return bytes;
}

}  // namespace treefold::io
