#include "collective/meeting.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace treefold {

Group::Impl::Impl(std::unique_ptr<collective::Channel> opened, std::span<const Device> devices)
    : channel(std::move(opened)), folder(channel->info().device), terms(channel->info().size) {
  for (int rank = 0; rank < channel->info().size; ++rank) {
    const Device device = devices.empty() ? channel->info().device : devices[rank];
    ranks.push_back(rank);
    device_ids.push_back(
        {static_cast<std::uint16_t>(device.kind), static_cast<std::uint32_t>(rank)});
  }
}

void Group::Impl::abort() noexcept {
  if (!has_failed.exchange(true)) channel->abort();
}

namespace collective {

Meeting::Meeting(Group::Impl& group, Collective collective, Stream stream)
    : group_(group),
      announcement_{.collective = collective},
      stream_(stream),
      must_announce_(info().announces) {
  if (group.has_failed.load(std::memory_order_relaxed)) {
    fail(ErrorKind::Backend, "{}: the group failed or was aborted earlier; make a new one",
         to_string(collective));
  }
  if (group.is_busy.exchange(true, std::memory_order_acquire)) {
    fail(ErrorKind::InvalidArgument, "{}: rank {} is in a call on another thread",
         to_string(collective), info().rank);
  }
}

Meeting::~Meeting() {
  if (!is_finished_) group_.abort();
  group_.is_busy.store(false, std::memory_order_release);
}

Blocks Meeting::exchange(Pattern pattern, std::int64_t bytes) {
  agree();
  return group_.channel->exchange(pattern, bytes, stream_);
}

void Meeting::finish() {
  agree();
  group_.channel->finish(stream_);
  is_finished_ = true;
}

void Meeting::agree() {
  if (!std::exchange(must_announce_, false)) return;
  const Blocks all = group_.channel->announce(announcement_, stream_);
  const auto of = [&](int rank) -> const Announcement& {
    return *static_cast<const Announcement*>(all[rank]);
  };
  const auto differs = [&](int rank) { return of(rank) != announcement_; };
  if (std::ranges::none_of(group_.ranks, differs)) return;

  finish();
  for (const int rank : group_.ranks) {
    require_same_as_first(to_string(announcement_.collective), fields_of(of(0)), rank,
                          fields_of(of(rank)));
  }
  if (announcement_.refused != 0) return;
  fail(ErrorKind::Mismatch, "{}: rank {} refused its own arguments; see its error",
       to_string(announcement_.collective), *std::ranges::find_if(group_.ranks, differs));
}

void Meeting::refuse() {
  announcement_.refused = 1;
  try {
    finish();
  } catch (const Error& error) {
    // A disagreement explains more than this rank's own error does; a late rank explains less.
    if (error.kind() == ErrorKind::Mismatch) throw;
  }
}

}  // namespace collective
}  // namespace treefold
