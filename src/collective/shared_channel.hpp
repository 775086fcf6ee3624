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
/// Each rank has two outboxes and uses them in turn. It refills one only after every rank has
/// reached the step between, and so has finished reading it.
class SharedChannel : public Channel {
 public:
  static std::size_t memory_bytes(int size);

  /// Sets up this rank's part of `memory`. No rank may take a step until all have done so.
  SharedChannel(std::string_view name, int rank, int size, std::shared_ptr<void> memory,
                Seconds timeout);

  void* outbox(std::int64_t bytes, Stream stream) override;
  Blocks announce(const Announcement& announcement, Stream stream) override;
  Blocks exchange(Pattern pattern, std::int64_t bytes, Stream stream) override;
  void abort() noexcept override;

 protected:
  virtual void while_waiting() {}

 private:
  struct Control;

  static std::int64_t region_bytes(int size);
  Control& control(int rank) const;
  void* outbox_of(int rank, std::uint64_t step) const;
  void take_step();
  void wait_for(int rank);

  std::shared_ptr<void> memory_;
  Blocks regions_;  ///< For each rank: its `Control`, then its outboxes.
  Seconds timeout_;
  std::uint64_t step_ = 0;
  bool outbox_is_published_ = false;
};

}  // namespace treefold::collective
