#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "collective/channel.hpp"
#include "collective/rank_fold.hpp"
#include "treefold/error.hpp"

namespace treefold {

struct Group::Impl {
  /// `devices` holds those of all ranks, or none if they are all of one kind.
  explicit Impl(std::unique_ptr<collective::Channel> opened, std::span<const Device> devices = {});

  void abort() noexcept;

  std::unique_ptr<collective::Channel> channel;
  collective::RankFolder folder;
  std::vector<int> ranks;  ///< 0, 1, 2...: the usual order of folding.
  std::vector<ir::DeviceIdIr> device_ids;
  std::vector<void*> terms;
  std::atomic<bool> is_busy{false};
  std::atomic<bool> has_failed{false};
};

namespace collective {

/// One collective call on one rank. Its first step compares the announcements of all ranks. If it
/// ends in any way that the other ranks cannot know of, the group fails.
class Meeting {
 public:
  Meeting(Group::Impl& group, Collective collective, Stream stream);
  ~Meeting();
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

  /// Runs `prepare`, which fills in the announcement and checks this rank's arguments. If it
  /// throws, the other ranks throw too.
  template <typename Prepare>
  auto prepare(Prepare prepare) {
    try {
      return prepare(announcement_);
    } catch (const Error&) {
      refuse();
      throw;
    }
  }

  const ChannelInfo& info() const { return group_.channel->info(); }
  Stream stream() const { return stream_; }
  RankFolder& folder() { return group_.folder; }

  /// Room for a pointer per rank.
  std::span<void*> terms() { return group_.terms; }

  Blocks outbox(Pattern pattern, std::int64_t bytes) {
    return group_.channel->outbox(pattern, bytes, stream_);
  }
  Blocks exchange(Pattern pattern, std::int64_t bytes);

  /// Every rank is at the same step, and has no more to take.
  void finish();

 private:
  void agree();
  void refuse();

  Group::Impl& group_;
  Announcement announcement_;
  Stream stream_;
  bool must_announce_;
  bool is_finished_ = false;
};

}  // namespace collective
}  // namespace treefold
