// Ranks that NCCL joins. It moves bytes on the caller's stream, and Treefold's kernels fold them.
#include <future>
#include <thread>
#include <utility>

#include "backend/cuda/api.hpp"
#include "backend/cuda/context.hpp"
#include "collective/backoff.hpp"
#include "collective/exchange.hpp"
#include "collective/nccl/api.hpp"
#include "core/fail.hpp"
#include "runtime/devices.hpp"

namespace treefold {
namespace nccl {
namespace {

using collective::Blocks;
using collective::CallHeader;
using collective::Pattern;

constexpr std::int64_t outbox_budget = 64 << 20;

// Never unloaded: NCCL keeps threads of its own.
const Api& api() {
  static const Api& loaded = *new Api;
  return loaded;
}

void check(Status status, const char* action) {
  if (status == success) return;
  fail(ErrorKind::Backend, "NCCL could not {}: {}; NCCL_DEBUG=WARN tells more", action,
       api().error_string(status));
}

bool is_idle(cuda::Handle stream) {
  constexpr cuda::Status not_ready = 600;
  static cuda::Status (*const query)(cuda::Handle) = cuda::api().library["cuStreamQuery"];
  const cuda::Status status = query(stream);
  if (status != not_ready) cuda::check(status, "query a stream");
  return status != not_ready;
}

// The outbox and the inbox come from the stream-ordered allocator at each step, so that calls on
// different streams never share them.
class NcclChannel final : public collective::Channel {
 public:
  NcclChannel(int rank, int size, Device device, const GroupOptions& options)
      : Channel({.name = "nccl",
                 .rank = rank,
                 .size = size,
                 .device = device,
                 .block_bytes = collective::block_bytes_for(outbox_budget, size),
                 .compares_headers = options.check}),
        memory_(runtime::backend_for(device).memory()),
        context_(device.index),
        options_(options),
        headers_(size) {}

  ~NcclChannel() override {
    if (communicator_ == nullptr) return;
    // Destroying may wait for the other ranks, which need not be on their way.
    const bool is_orderly = std::uncaught_exceptions() == 0;
    (is_orderly ? api().destroy : api().abort)(communicator_);
  }

  void connect(const NcclId& id) {
    const cuda::ContextScope scope(context_);
    complete(api().create(&communicator_, info().size, id, info().rank), "join the group");
    // NCCL connects to a peer on first use, in a call that blocks. Using both patterns now keeps
    // such waits under the deadline for joining, and out of graph captures.
    for (const Pattern pattern : {Pattern::AllGather, Pattern::AllToAll}) {
      outbox(pattern, collective::block_alignment, {});
      transfer(pattern, collective::block_alignment, {});
    }
    finish({});
    // Any field will do to carry this one setting.
    const CallHeader own{.tensors = info().compares_headers ? 1 : 0};
    gather_headers(own, {});
    if (!std::ranges::all_of(headers_, [&](const auto& other) { return other == own; })) {
      fail(ErrorKind::Mismatch, "Group: the ranks disagree on check");
    }
  }

  Blocks outbox(Pattern pattern, std::int64_t bytes, Stream stream) override {
    outbox_ = memory_.allocate(pattern == Pattern::AllToAll ? info().size * bytes : bytes, stream);
    return packed_outbox(outbox_.get(), pattern, bytes);
  }

  Blocks gather_headers(const CallHeader& header, Stream stream) override {
    if (memory_.is_capturing(stream)) {
      fail(ErrorKind::InvalidArgument,
           "a group that checks its ranks waits for the stream, so a graph cannot capture it; "
           "make the group with check off");
    }
    constexpr std::int64_t bytes = sizeof(CallHeader);
    const auto all = memory_.allocate(info().size * bytes, stream);
    void* const own = advance(all.get(), info().rank * bytes);
    memory_.copy(own, &header, bytes, backend::Direction::ToDevice, stream);
    move(Pattern::AllGather, own, all.get(), bytes, stream);
    wait(stream);
    memory_.copy(headers_.data(), all.get(), info().size * bytes, backend::Direction::ToHost,
                 stream);
    return {headers_.data(), bytes};
  }

  Blocks transfer(Pattern pattern, std::int64_t bytes, Stream stream) override {
    inbox_ = memory_.allocate(info().size * bytes, stream);
    move(pattern, outbox_.get(), inbox_.get(), bytes, stream);
    if (info().compares_headers) wait(stream);
    return {inbox_.get(), bytes};
  }

  void finish(Stream /*stream*/) override {
    outbox_.reset();
    inbox_.reset();
  }

  // NCCL also ends its kernels that wait for a peer, so the caller's stream is not stuck.
  void abort() noexcept override {
    api().abort(std::exchange(communicator_, nullptr));
    finish({});
  }

 private:
  void move(Pattern pattern, const void* send, void* receive, std::int64_t bytes, Stream stream) {
    const cuda::StreamScope scope(context_, stream);
    if (pattern == Pattern::AllGather) {
      return complete(api().all_gather(send, receive, bytes, uint8, communicator_, scope.stream()),
                      "gather");
    }
    // The end of a group reports the errors of the calls within it.
    check(api().group_start(), "start an exchange");
    for (int peer = 0; peer < info().size; ++peer) {
      api().send(advance(send, peer * bytes), bytes, uint8, peer, communicator_, scope.stream());
      api().receive(advance(receive, peer * bytes), bytes, uint8, peer, communicator_,
                    scope.stream());
    }
    complete(api().group_end(), "exchange slices");
  }

  // Checks a call's status. Under NCCL_COMM_BLOCKING=0, a call may return while a thread of NCCL
  // still works on it. Until that ends, its kernels may not be on the stream yet, and the
  // communicator takes no other call.
  void complete(Status status, const char* action) {
    if (status != in_progress) check(status, action);
    for (collective::Backoff backoff(options_); (status = state()) == in_progress;) pause(backoff);
    check(status, action);
    // Some releases keep the finished job in the calling thread's storage until the next call on
    // the communicator. This is one, made while that thread is sure to exist.
    int size = 0;
    check(api().count_ranks(communicator_, &size), action);
  }

  void wait(Stream stream) {
    const cuda::StreamScope scope(context_, stream);
    for (collective::Backoff backoff(options_); !is_idle(scope.stream()); pause(backoff)) {
      if (const Status status = state(); status != in_progress) check(status, "reach a rank");
    }
  }

  Status state() const {
    Status status = success;
    check(api().async_error(communicator_, &status), "report its state");
    return status;
  }

  void pause(collective::Backoff& backoff) const {
    if (backoff.wait()) return;
    fail(ErrorKind::Timeout, "a rank did not arrive within {} s", options_.timeout.count());
  }

  backend::Memory& memory_;
  cuda::Context context_;
  GroupOptions options_;
  Communicator communicator_ = nullptr;
  std::vector<CallHeader> headers_;
  std::shared_ptr<void> outbox_;
  std::shared_ptr<void> inbox_;
};

}  // namespace
}  // namespace nccl

NcclId Group::nccl_id() {
  NcclId id{};
  nccl::check(nccl::api().unique_id(&id), "make an id");
  return id;
}

Group Group::from_nccl(const NcclId& id, int rank, int size, Device device,
                       const GroupOptions& options) {
  collective::check_timeout(options.timeout);
  if (rank < 0 || rank >= size) {
    fail(ErrorKind::InvalidArgument, "a group of size {} has no rank {}", size, rank);
  }
  if (device.kind != DeviceKind::Cuda) {
    fail(ErrorKind::InvalidArgument, "NCCL needs a CUDA device, not {}", to_string(device));
  }
  // Joining blocks until every rank has come. Another thread does it, so that this one can give up
  // at the deadline and leave that thread behind.
  std::packaged_task join([=] {
    auto channel = std::make_unique<nccl::NcclChannel>(rank, size, device, options);
    channel->connect(id);
    return channel;
  });
  auto joined = join.get_future();
  std::thread(std::move(join)).detach();
  for (collective::Backoff backoff(options);
       joined.wait_for(std::chrono::seconds(0)) != std::future_status::ready;) {
    if (!backoff.wait()) {
      fail(ErrorKind::Timeout, "a rank did not join the NCCL group within {} s",
           options.timeout.count());
    }
  }
  return Group(std::make_unique<Impl>(joined.get()));
}

}  // namespace treefold
