#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "collective/backoff.hpp"
#include "collective/channel.hpp"

namespace treefold::collective {

/// Ranks that map the same memory: threads, or the processes of a node. Nothing is sent: a rank
/// raises its step counter, and the others read its outbox where it lies.
///
/// The memory holds two squares of blocks, which the steps use in turn. A rank refills one only
/// after every rank has reached the step between, and so has finished reading it. Rank i sends by
/// row i and receives by column i, and the next time the other way round. It thus writes to cache
/// lines that it has just read and owns, and each line crosses between cores once a step, not
/// twice.
class SharedChannel : public Channel {
 public:
  static std::size_t memory_bytes(int size);

  /// Sets up this rank's part of `memory`. No rank may take a step until all have done so.
  SharedChannel(std::string_view name, int rank, int size, std::shared_ptr<void> memory,
                GroupOptions options);

  Blocks outbox(Pattern pattern, std::int64_t bytes, Stream stream) override;
  Blocks announce(const Announcement& announcement, Stream stream) override;
  Blocks exchange(Pattern pattern, std::int64_t bytes, Stream stream) override;
  void abort() noexcept override;

 protected:
  virtual void while_waiting() {}

 private:
  struct Control;

  void* block(std::uint64_t step, Pattern pattern, int from, int to) const;
  void take_step();
  void wait_for(int rank);

  std::shared_ptr<void> memory_;
  Control* controls_;  ///< One for each rank. The squares follow them.
  GroupOptions options_;
  std::uint64_t step_ = 0;
  bool outbox_is_published_ = false;
};

}  // namespace treefold::collective
