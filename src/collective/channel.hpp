// What the algorithms need of a transport. All ranks move in lockstep: in one *step*, each fills
// its *outbox* with blocks of bytes, and then receives one block from every rank.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "collective/call_header.hpp"
#include "core/memory.hpp"

namespace treefold::collective {

/// Blocks start on a cache line, which also suits every kernel.
inline constexpr std::int64_t block_alignment = 64;

enum class Pattern : std::uint8_t {
  AllGather,  ///< The outbox holds one block, for everyone.
  AllToAll,   ///< The outbox holds a block for each rank.
};

/// The addresses of evenly spaced blocks, indexed by the rank that each goes to or came from.
struct Blocks {
  const void* first = nullptr;
  std::int64_t stride = 0;

  void* operator[](int rank) const { return advance(first, rank * stride); }
};

/// An outbox whose blocks lie back to back. For an all-gather, all ranks get the same block.
inline Blocks packed_outbox(const void* memory, Pattern pattern, std::int64_t bytes) {
  return {memory, pattern == Pattern::AllToAll ? bytes : 0};
}

struct ChannelInfo {
  std::string_view name;
  int rank = 0;
  int size = 1;
  Device device{};               ///< Where the outbox and the received blocks lie.
  std::int64_t block_bytes = 0;  ///< The largest block; the same on every rank.
  bool compares_headers = true;  ///< False only for NCCL with `GroupOptions::check` off.
};

/// The size of a block when the blocks of all ranks should fit in `budget` bytes.
constexpr std::int64_t block_bytes_for(std::int64_t budget, int size) {
  constexpr std::int64_t page = 4096;
  return std::max<std::int64_t>(budget / size / page, 1) * page;
}

/// The calls of one step are `outbox`, then `gather_headers` if it is the first step of a
/// collective call, then `transfer`. A step may stop after `gather_headers`, and then needs no
/// outbox.
///
/// What a step received stays valid until the next `gather_headers` or `transfer`, and does not
/// overlap the next outbox. An algorithm can therefore fold from one straight into the other.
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

  /// The headers of all ranks, on the host. They come before the data because ranks that
  /// disagree on a size must not exchange it.
  virtual Blocks gather_headers(const CallHeader& header, Stream stream) = 0;

  /// Sends the outbox, and returns the block from each rank. `pattern` is that of `outbox`, and
  /// `bytes` too, though an all-gather may send fewer.
  virtual Blocks transfer(Pattern pattern, std::int64_t bytes, Stream stream) = 0;

  /// Ends the steps of one call.
  virtual void finish(Stream /*stream*/) {}

  /// False once the library under the channel is shut down. No step may be taken then.
  virtual bool is_open() const noexcept { return true; }

  /// This rank will take no more steps, though others may expect it to.
  virtual void abort() noexcept = 0;

 private:
  ChannelInfo info_;
};

}  // namespace treefold::collective
