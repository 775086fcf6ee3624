#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "collective/backoff.hpp"
#include "collective/channel.hpp"

namespace treefold::collective {

/// Ranks that map the same memory: threads, or the processes of a node. Nothing is sent. A rank
/// fills its outbox and raises its step counter, and the others then read the outbox where it lies.
///
/// The outboxes form a matrix of blocks, with one row and one column per rank. There are two such
/// matrices, for odd and for even steps. That makes one barrier per step enough: a rank refills a
/// matrix two steps later, and by then all have reached the step between, so they are done reading.
///
/// Each time that a matrix is reused, rows and columns swap roles. For rank 1 of 3:
///
///     step 0:  . r .      step 2:  . w .       w: writes
///              w * w               r * r       r: reads
///              . r .               . w .
///
/// A rank thus writes to the cache lines that it read last and still holds, and each line moves
/// between cores once per use rather than twice.
class SharedChannel : public Channel {
 public:
  static std::size_t memory_bytes(int size);

  /// Sets up this rank's part of `memory`. No rank may take a step until all have done so.
  SharedChannel(std::string_view name, int rank, int size, std::shared_ptr<void> memory,
                GroupOptions options);

  Blocks outbox(Pattern pattern, std::int64_t bytes, Stream stream) override;
  Blocks gather_headers(const CallHeader& header, Stream stream) override;
  Blocks transfer(Pattern pattern, std::int64_t bytes, Stream stream) override;
  void abort() noexcept override;

 protected:
  virtual void while_waiting() {}

 private:
  struct Control;

  void* block(std::uint64_t step, Pattern pattern, int from, int to) const;
  void take_step();
  void wait_for(int rank);
  void require_none_gave_up() const;

  std::shared_ptr<void> memory_;
  Control* controls_;  ///< One for each rank. The squares follow them.
  GroupOptions options_;
  std::uint64_t step_ = 0;
  bool outbox_is_published_ = false;
};

}  // namespace treefold::collective
