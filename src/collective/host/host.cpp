// Ranks that a `Transport` joins: in the memory that it shares if it can, or else by its messages.
#include <algorithm>
#include <exception>
#include <utility>

#include "collective/exchange.hpp"
#include "collective/shared_channel.hpp"
#include "core/fail.hpp"

namespace treefold {
namespace collective {
namespace {

constexpr std::int64_t outbox_budget = 4 << 20;

// Changes with the layout of shared memory or of a header, and with any algorithm's steps.
constexpr std::int32_t protocol = 3;

// Owns a transport and three buffers for it: the outbox, one for small records, and the inbox.
class Link {
 public:
  explicit Link(std::unique_ptr<Transport> transport)
      : transport_(std::move(transport)), rank_(transport_->rank()), size_(transport_->size()) {
    if (rank_ < 0 || rank_ >= size_) {
      fail(ErrorKind::InvalidArgument, "a group of size {} has no rank {}", size_, rank_);
    }
    buffers_ = std::make_unique<Tensor>(Tensor::empty({DType::UInt8, {3, size_ * block_bytes()}}));
  }

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  ~Link() {
    if (has_failed_) {
      // An operation that was given up on may yet write to them.
      static_cast<void>(buffers_.release());  // NOLINT(bugprone-unused-return-value)
    } else if (std::uncaught_exceptions() == exceptions_) {
      transport_->close();
    }
  }

  Transport& transport() { return *transport_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  std::int64_t block_bytes() const { return block_bytes_for(outbox_budget, size_); }
  void mark_failed() { has_failed_ = true; }

  std::byte* outbox() const { return buffer(0); }

  Blocks transfer(Pattern pattern, std::int64_t bytes) { return move(pattern, outbox(), bytes); }

  // Gathers a small struct from each rank, without disturbing an outbox that is already filled.
  template <typename Record>
  Blocks gather(const Record& record) {
    new (buffer(1)) Record(record);
    return move(Pattern::AllGather, buffer(1), sizeof(Record));
  }

 private:
  std::byte* buffer(int index) const {
    return buffers_->data<std::byte>() + index * buffers_->shape()[1];
  }

  Blocks move(Pattern pattern, const std::byte* send, std::int64_t bytes) {
    const std::span inbox(buffer(2), size_ * bytes);
    try {
      if (pattern == Pattern::AllGather) {
        transport_->all_gather(std::span(send, bytes), inbox);
      } else {
        transport_->all_to_all(std::span(send, inbox.size()), inbox);
      }
    } catch (...) {
      mark_failed();
      throw;
    }
    return {inbox.data(), bytes};
  }

  std::unique_ptr<Transport> transport_;
  int rank_;
  int size_;
  std::unique_ptr<Tensor> buffers_;
  std::atomic<bool> has_failed_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

class MessageChannel final : public Channel {
 public:
  explicit MessageChannel(std::shared_ptr<Link> link)
      : Channel({.name = "messages",
                 .rank = link->rank(),
                 .size = link->size(),
                 .block_bytes = link->block_bytes()}),
        link_(std::move(link)) {}

  Blocks outbox(Pattern pattern, std::int64_t bytes, Stream /*stream*/) override {
    return packed_outbox(link_->outbox(), pattern, bytes);
  }

  Blocks gather_headers(const CallHeader& header, Stream /*stream*/) override {
    return link_->gather(header);
  }

  Blocks transfer(Pattern pattern, std::int64_t bytes, Stream /*stream*/) override {
    return link_->transfer(pattern, bytes);
  }

  bool is_open() const noexcept override { return link_->transport().is_open(); }
  void abort() noexcept override { link_->mark_failed(); }

 private:
  std::shared_ptr<Link> link_;
};

// The memory belongs to the transport, and `MPI_Finalize` unmaps it. So nothing here touches it
// without asking `is_open`, and the destructor does not touch it at all.
class WindowChannel final : public SharedChannel {
 public:
  WindowChannel(const std::shared_ptr<Link>& link, void* memory, const GroupOptions& options)
      : SharedChannel("shared memory", link->rank(), link->size(), {link, memory}, options),
        link_(*link) {}

  bool is_open() const noexcept override { return link_.transport().is_open(); }

  void abort() noexcept override {
    link_.mark_failed();
    if (is_open()) SharedChannel::abort();
  }

 private:
  void while_waiting() override { link_.transport().make_progress(); }

  Link& link_;
};

// The first thing that the ranks of a new group compare.
struct Greeting {
  std::int32_t protocol;
  std::int32_t shared_memory;
};

std::vector<runtime::Field> fields_of(const void* record) {
  const auto& greeting = *static_cast<const Greeting*>(record);
  return {{"protocol version", std::to_string(greeting.protocol)},
          {"shared_memory", greeting.shared_memory != 0 ? "true" : "false"}};
}

// Null on every rank, unless all of them get the shared memory.
std::unique_ptr<Channel> open_window(const std::shared_ptr<Link>& link,
                                     const GroupOptions& options) {
  void* const memory = link->transport().share_memory(SharedChannel::memory_bytes(link->size()));
  auto channel =
      memory != nullptr ? std::make_unique<WindowChannel>(link, memory, options) : nullptr;
  // This is also the barrier after which every rank has set up its part of the memory.
  const Blocks has_memory = link->gather(memory != nullptr);
  for (int rank = 0; rank < link->size(); ++rank) {
    if (!*static_cast<const bool*>(has_memory[rank])) return nullptr;
  }
  return channel;
}

std::unique_ptr<Channel> open_channel(std::unique_ptr<Transport> transport,
                                      const GroupOptions& options) {
  const auto link = std::make_shared<Link>(std::move(transport));
  const Greeting greeting{protocol, options.shared_memory ? 1 : 0};
  const Blocks greetings = link->gather(greeting);
  for (int rank = 1; rank < link->size(); ++rank) {
    require_same_as_first("Group", fields_of(greetings[0]), rank, fields_of(greetings[rank]));
  }

  std::unique_ptr<Channel> window = options.shared_memory ? open_window(link, options) : nullptr;
  return window ? std::move(window) : std::make_unique<MessageChannel>(link);
}

}  // namespace
}  // namespace collective

Group Group::from_transport(std::unique_ptr<Transport> transport, const GroupOptions& options) {
  if (!transport) fail(ErrorKind::InvalidArgument, "a group's transport must not be null");
  collective::check_timeout(options.timeout);
  return Group(std::make_unique<Impl>(collective::open_channel(std::move(transport), options)));
}

}  // namespace treefold
