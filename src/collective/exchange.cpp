#include "collective/exchange.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"

namespace treefold {

Group::Impl::Impl(std::unique_ptr<collective::Channel> opened, std::span<const Device> devices)
    : channel(std::move(opened)), reducer(channel->info().device), terms(channel->info().size) {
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

Exchange::Exchange(Group::Impl& group, Collective collective, Stream stream)
    : group_(group), header_{.collective = collective}, stream_(stream) {
  group.calls.fetch_add(1, std::memory_order_relaxed);
  if (group.is_busy.exchange(true, std::memory_order_acquire)) {
    // The channel belongs to the other thread, so aborting is left to the next call.
    group.has_missed_a_call = true;
    fail(ErrorKind::InvalidArgument, "{}: rank {} is in a call on another thread",
         to_string(collective), info().rank);
  }
}

Exchange::~Exchange() {
  if (!is_finished_) group_.abort();
  group_.is_busy.store(false, std::memory_order_release);
}

void Exchange::require_usable_group() const {
  const std::string_view caller = to_string(header_.collective);
  if (!group_.channel->is_open()) {
    fail(ErrorKind::Unavailable,
         "{}: the library under the group has been shut down; call MPI_Finalize last", caller);
  }
  if (group_.has_failed || group_.has_missed_a_call) {
    fail(ErrorKind::Backend, "{}: the group failed or was aborted earlier; make a new one", caller);
  }
}

Blocks Exchange::transfer(Pattern pattern, std::int64_t bytes) {
  compare_headers_once();
  return group_.channel->transfer(pattern, bytes, stream_);
}

void Exchange::finish() {
  compare_headers_once();
  group_.channel->finish(stream_);
  is_finished_ = true;
}

void Exchange::refuse() {
  // If the others cannot be told, the call stays unfinished and the destructor aborts the group.
  if (has_started_ || (!info().compares_headers && info().size > 1)) return;
  header_.refused = 1;
  try {
    finish();
  } catch (const Error& error) {
    // The caller is about to throw this rank's own error. A disagreement between the ranks is often
    // the cause of that error and replaces it; a timeout would only hide it.
    if (error.kind() == ErrorKind::Mismatch) throw;
  }
}

void Exchange::compare_headers_once() {
  if (!std::exchange(has_started_, true) && info().compares_headers) compare_headers();
}

Blocks Exchange::compare_headers() {
  has_started_ = true;
  const Blocks all = group_.channel->gather_headers(header_, stream_);
  const auto of = [&](int rank) { return static_cast<const CallHeader*>(all[rank])->common(); };
  const std::vector<int>& ranks = group_.ranks;
  const CallHeader own = header_.common();
  if (std::ranges::all_of(ranks, [&](int rank) { return of(rank) == own; })) return all;

  // Every rank sees the same headers, so all of them end the call here.
  finish();
  const std::string_view caller = to_string(header_.collective);
  const auto is_blank = [&](int rank) { return of(rank).collective == Collective::Unknown; };
  if (std::ranges::none_of(ranks, is_blank)) {
    for (const int rank : ranks)
      require_same_as_first(caller, fields_of(of(0)), rank, fields_of(of(rank)));
  }
  if (header_.refused != 0) return all;
  fail(ErrorKind::Mismatch, "{}: rank {} refused its own arguments; see its error", caller,
       *std::ranges::find_if(ranks, [&](int rank) { return of(rank).refused != 0; }));
}

}  // namespace collective
}  // namespace treefold
