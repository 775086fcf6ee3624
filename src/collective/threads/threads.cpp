// Ranks that are threads of one process.
#include <algorithm>
#include <array>
#include <utility>

#include "collective/exchange.hpp"
#include "collective/shared_channel.hpp"
#include "core/fail.hpp"

namespace treefold {
namespace collective {
namespace {

constexpr std::int64_t device_outbox_budget = 16 << 20;
constexpr int max_threads = 1024;

Tensor allocate(std::int64_t bytes, Device device = {}) {
  return Tensor::empty({DType::UInt8, {bytes}}, device);
}

class ThreadChannel final : public SharedChannel {
 public:
  using SharedChannel::SharedChannel;
  ~ThreadChannel() override { SharedChannel::abort(); }
};

struct DeviceBoxes {
  std::array<Tensor, 2> outboxes;
  Tensor inbox;
};

// For a group with a GPU in it. Each rank has two outboxes on its own device, which the steps use
// in turn. A `SharedChannel` that carries no data serves as the barrier of each step; after it,
// each rank copies the blocks that are meant for it into its inbox.
class DeviceChannel final : public Channel {
 public:
  DeviceChannel(std::unique_ptr<Channel> steps, Device device,
                std::shared_ptr<const std::vector<DeviceBoxes>> boxes)
      : Channel({.name = "threads",
                 .rank = steps->info().rank,
                 .size = steps->info().size,
                 .device = device,
                 .block_bytes = block_bytes_for(device_outbox_budget, steps->info().size)}),
        steps_(std::move(steps)),
        boxes_(std::move(boxes)) {}

  Blocks outbox(Pattern pattern, std::int64_t bytes, Stream /*stream*/) override {
    return packed_outbox((*boxes_)[info().rank].outboxes.at(turn_).data(), pattern, bytes);
  }

  Blocks gather_headers(const CallHeader& header, Stream stream) override {
    return steps_->gather_headers(header, stream);
  }

  Blocks transfer(Pattern pattern, std::int64_t bytes, Stream stream) override {
    synchronize(info().device, stream);
    steps_->outbox(Pattern::AllGather, 0, {});
    steps_->transfer(Pattern::AllGather, 0, {});
    const Tensor& inbox = (*boxes_)[info().rank].inbox;
    const std::int64_t offset = pattern == Pattern::AllToAll ? info().rank * bytes : 0;
    for (int rank = 0; rank < info().size; ++rank) {
      pull((*boxes_)[rank].outboxes.at(turn_).view().slice(0, offset, bytes),
           inbox.view().slice(0, rank * bytes, bytes), stream);
    }
    turn_ = 1 - turn_;
    return {inbox.data(), bytes};
  }

  // The next call may come on another stream, or the boxes may be freed.
  void finish(Stream stream) override { synchronize(info().device, stream); }

  void abort() noexcept override { steps_->abort(); }

 private:
  // This rank's stream cannot run a copy from another GPU, so that one goes through the host.
  static void pull(const TensorView& from, const TensorView& to, Stream stream) {
    const bool is_foreign = from.device != to.device && from.device != Device{};
    if (is_foreign) return copy(copy_to(from, {}), to, stream);
    copy(from, to, stream);
  }

  std::unique_ptr<Channel> steps_;
  std::shared_ptr<const std::vector<DeviceBoxes>> boxes_;
  int turn_ = 0;
};

std::shared_ptr<const std::vector<DeviceBoxes>> allocate_boxes(std::span<const Device> devices) {
  const int size = static_cast<int>(devices.size());
  const std::int64_t bytes = size * block_bytes_for(device_outbox_budget, size);
  auto boxes = std::make_shared<std::vector<DeviceBoxes>>();
  for (const Device device : devices) {
    boxes->push_back({{allocate(bytes, device), allocate(bytes, device)}, allocate(bytes, device)});
    synchronize(device);
  }
  return boxes;
}

void check_size(std::int64_t size) {
  if (size >= 1 && size <= max_threads) return;
  fail(ErrorKind::InvalidArgument, "a group of threads has 1 to {} ranks, not {}", max_threads,
       size);
}

}  // namespace
}  // namespace collective

std::vector<Group> Group::threads(int size, const GroupOptions& options) {
  collective::check_size(size);
  return threads(std::vector<Device>(size), options);
}

std::vector<Group> Group::threads(std::span<const Device> devices, const GroupOptions& options) {
  collective::check_size(std::ssize(devices));
  collective::check_timeout(options.timeout);
  const int size = static_cast<int>(devices.size());
  const Tensor memory = collective::allocate(
      static_cast<std::int64_t>(collective::SharedChannel::memory_bytes(size)));
  const bool has_gpu = std::ranges::any_of(devices, [](Device d) { return d != Device{}; });
  const auto boxes = has_gpu ? collective::allocate_boxes(devices) : nullptr;

  std::vector<Group> groups;
  for (int rank = 0; rank < size; ++rank) {
    std::unique_ptr<collective::Channel> channel = std::make_unique<collective::ThreadChannel>(
        "threads", rank, size, std::shared_ptr<void>(memory.owner(), memory.data()), options);
    if (has_gpu) {
      channel =
          std::make_unique<collective::DeviceChannel>(std::move(channel), devices[rank], boxes);
    }
    groups.push_back(Group(std::make_unique<Impl>(std::move(channel), devices)));
  }
  return groups;
}

}  // namespace treefold
