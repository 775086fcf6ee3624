// One collective call, as one rank sees it.
//
// Ranks pair their calls only by counting: the nth call of one meets the nth call of the others. A
// rank that dropped out of a call unnoticed would therefore send the data of its next call into
// this one. So a call has just three ways to end:
//
//   finished   Every rank took every step.
//   refused    Some rank could not start, or the ranks' arguments differ. All learn that from the
//              headers, throw before writing anything, and can go on with their next call.
//   failed     A rank stopped partway. It aborts the group, which takes no more calls.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <vector>

#include "collective/channel.hpp"
#include "collective/rank_reducer.hpp"

namespace treefold {

struct Group::Impl {
  /// `devices` holds those of all ranks, or none if they are all of one kind.
  explicit Impl(std::unique_ptr<collective::Channel> opened, std::span<const Device> devices = {});

  void abort() noexcept;

  std::unique_ptr<collective::Channel> channel;
  collective::RankReducer reducer;
  std::vector<int> ranks;  ///< 0, 1, 2...: the usual order of folding.
  std::vector<ir::DeviceIdIr> device_ids;
  std::vector<void*> terms;
  std::atomic<std::uint64_t> calls{0};
  std::atomic<bool> is_busy{false};
  std::atomic<bool> has_missed_a_call{false};  ///< One was turned away because the rank was busy.
  std::atomic<bool> has_failed{false};
};

namespace collective {

class Exchange {
 public:
  /// Makes one call. `body(exchange)` fills in the header, checks its arguments, takes its steps
  /// and calls `finish`. If it throws before its first step, the call is refused.
  template <typename Body>
  static auto run(Group::Impl& group, Collective collective, Stream stream, Body body) {
    Exchange exchange(group, collective, stream);
    exchange.require_usable_group();
    try {
      return body(exchange);
    } catch (const std::exception&) {
      exchange.refuse();
      throw;
    }
  }

  ~Exchange();
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  /// What the first step compares between the ranks.
  CallHeader& header() { return header_; }

  const ChannelInfo& info() const { return group_.channel->info(); }
  Stream stream() const { return stream_; }
  RankReducer& reducer() { return group_.reducer; }

  /// Scratch space with room for one pointer per rank.
  std::span<void*> terms() { return group_.terms; }

  /// Compares the ranks' headers, which the first step otherwise does, and gives them all. They
  /// last until the next step. An outbox that is already filled travels with them where it can.
  Blocks compare_headers();

  /// A step: fill the outbox, then `transfer` it to get what the other ranks sent. See `Channel`.
  Blocks outbox(Pattern pattern, std::int64_t bytes) {
    return group_.channel->outbox(pattern, bytes, stream_);
  }
  Blocks transfer(Pattern pattern, std::int64_t bytes);

  /// Declares that no rank has more steps to take, so the group survives whatever is thrown next.
  void finish();

  /// Tells the other ranks that this one cannot make the call. It is too late after the first step.
  void refuse();

 private:
  Exchange(Group::Impl& group, Collective collective, Stream stream);

  void require_usable_group() const;
  void compare_headers_once();

  Group::Impl& group_;
  CallHeader header_;
  Stream stream_;
  bool has_started_ = false;
  bool is_finished_ = false;
};

}  // namespace collective
}  // namespace treefold
