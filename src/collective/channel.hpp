// What the algorithms need of a transport: steps that move bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "collective/announcement.hpp"
#include "core/memory.hpp"

namespace treefold::collective {

/// Blocks start on a cache line, which also suits every kernel.
inline constexpr std::int64_t block_alignment = 64;

enum class Pattern : std::uint8_t {
  AllGather,  ///< The outbox holds one block, for everyone.
  AllToAll,   ///< The outbox holds a block for each rank.
};

/// A block for each rank, or from each.
struct Blocks {
  const void* first = nullptr;
  std::int64_t stride = 0;

  void* operator[](int rank) const { return advance(first, rank * stride); }
};

/// An outbox whose blocks lie back to back.
inline Blocks packed_outbox(const void* memory, Pattern pattern, std::int64_t bytes) {
  return {memory, pattern == Pattern::AllToAll ? bytes : 0};
}

struct ChannelInfo {
  std::string_view name;
  int rank = 0;
  int size = 1;
  Device device{};               ///< Where the outbox and the received blocks lie.
  std::int64_t block_bytes = 0;  ///< The largest block; the same on every rank.
  bool announces = true;
};

/// The size of a block when the blocks of all ranks should fit in `budget` bytes.
constexpr std::int64_t block_bytes_for(std::int64_t budget, int size) {
  constexpr std::int64_t page = 4096;
  return std::max<std::int64_t>(budget / size / page, 1) * page;
}

/// A step is: `outbox`, fill it, perhaps `announce`, then `exchange`. It may also end after
/// `announce`, or consist of that alone. What a step receives stays valid, and apart from the next
/// outbox, until the next `announce` or `exchange`.
class Channel {
 public:
  explicit Channel(const ChannelInfo& info) : info_(info) {}
  virtual ~Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  const ChannelInfo& info() const { return info_; }

  /// Where to put the block for each rank. `bytes`, the size of a block, is a multiple of
  /// `block_alignment`.
  virtual Blocks outbox(Pattern pattern, std::int64_t bytes, Stream stream) = 0;

  /// The announcements of all ranks, on the host. They come before the data because ranks that
  /// disagree on a size must not exchange it.
  virtual Blocks announce(const Announcement& announcement, Stream stream) = 0;

  /// Takes the arguments that `outbox` did.
  virtual Blocks exchange(Pattern pattern, std::int64_t bytes, Stream stream) = 0;

  /// Ends the steps of one call.
  virtual void finish(Stream /*stream*/) {}

  /// This rank will take no more steps, though others may expect it to.
  virtual void abort() noexcept = 0;

 private:
  ChannelInfo info_;
};

}  // namespace treefold::collective
