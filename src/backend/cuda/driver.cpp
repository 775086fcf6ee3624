#include <atomic>
#include <utility>

#include "backend/cuda/api.hpp"
#include "backend/cuda/compiler.hpp"
#include "backend/cuda/context.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/cuda/memory_pool.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/once_map.hpp"

namespace treefold::cuda {
namespace {

constexpr int max_parameter_bytes = 4096;
constexpr int portable_cluster_blocks = 8;

int device_count() {
  int count = 0;
  check(api().device_count(&count), "count the devices");
  return count;
}

int device_at(int index) {
  int device = 0;
  check(api().device(&device, index), "find the device");
  return device;
}

int attribute(int device, DeviceAttribute which) {
  int value = 0;
  check(api().device_attribute(&value, which, device), "describe the device");
  return value;
}

DeviceInfo describe(int index) {
  const int device = device_at(index);
  std::array<char, 256> name{};
  std::size_t memory_bytes = 0;
  int version = 0;
  check(api().device_name(name.data(), name.size() - 1, device), "name the device");
  check(api().device_memory(&memory_bytes, device), "measure the device's memory");
  check(api().driver_version(&version), "read the driver's version");

  const int major = attribute(device, DeviceAttribute::CapabilityMajor);
  const int minor = attribute(device, DeviceAttribute::CapabilityMinor);
  const int warp_size = attribute(device, DeviceAttribute::WarpSize);
  DeviceInfo info{.device = {DeviceKind::Cuda, index},
                  .name = name.data(),
                  .architecture = fmt::format("sm_{}{}", major, minor),
                  .driver = fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10),
                  .compute_units = attribute(device, DeviceAttribute::Multiprocessors),
                  .min_plane_width = warp_size,
                  .max_plane_width = warp_size,
                  .memory_bytes = static_cast<std::int64_t>(memory_bytes),
                  .cache_bytes = attribute(device, DeviceAttribute::L2CacheBytes)};
  if (version < 12000) {
    info.refusal = fmt::format("its driver is for {}; install one for 12.0 or later", info.driver);
    return info;
  }
  try {
    info.driver += ", " + compiler_version(info.architecture);
  } catch (const Error& error) {
    info.refusal = error.what();
  }
  return info;
}

gpu::Capabilities capabilities_of(const DeviceInfo& info) {
  const int device = device_at(info.device.index);
  gpu::Capabilities capabilities{
      .dialect = gpu::Dialect::Cuda,
      .max_block_threads = 1024,
      .max_shared_bytes = 48 << 10,
      .max_parameter_bytes = max_parameter_bytes,
      .overlaps_launches = attribute(device, DeviceAttribute::CapabilityMajor) >= 9,
      .has_wgmma = info.architecture == "sm_90"};
  if (attribute(device, DeviceAttribute::HasClusters) != 0) {
    // A whole Hopper GPU has room for 16 blocks in a cluster; a partition of one may not.
    const bool roomy = info.architecture == "sm_90" && info.compute_units >= 100;
    capabilities.max_cluster_blocks = roomy ? 16 : portable_cluster_blocks;
  }
  return capabilities;
}

/// Its module is never unloaded: that would synchronise, and a captured graph may still launch it.
class CudaKernel final : public gpu::Kernel {
 public:
  CudaKernel(Context context, const std::string& cubin, const std::string& entry,
             const gpu::Capabilities& capabilities)
      : context_(context) {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    Handle module = nullptr;
    check(api_.load_module(&module, cubin.data()), "load a kernel");
    check(api_.module_function(&function_, module, entry.c_str()), "find a kernel's entry");
    if (capabilities.max_cluster_blocks > portable_cluster_blocks) {
      check(api_.set_function_attribute(function_, allow_large_clusters, 1),
            "allow large clusters");
    }
  }

  void launch(const gpu::Launch& launch, std::span<void* const> pointers,
              std::span<const std::byte> parameters, Stream stream) const override {
    // The driver reads only what is filled in, so neither array is cleared.
    std::array<const void*, max_parameter_bytes / sizeof(void*) + 1> arguments;
    std::array<LaunchAttribute, 2> attributes;

    ensure(pointers.size() < arguments.size(), "a kernel's pointers fit its parameter space");
    for (std::size_t i = 0; i < pointers.size(); ++i) arguments[i] = &pointers[i];
    arguments[pointers.size()] = parameters.data();

    const StreamScope scope(context_, stream);
    LaunchConfig config{.grid = {static_cast<unsigned>(launch.blocks), 1, 1},
                        .block = {static_cast<unsigned>(launch.threads), 1, 1},
                        .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
                        .stream = scope.stream(),
                        .attributes = attributes.data()};
    if (launch.cluster > 1) {
      attributes[config.attribute_count++] = {LaunchAttribute::ClusterSize,
                                              {static_cast<unsigned>(launch.cluster), 1, 1}};
    }
    if (launch.overlaps_previous) {
      attributes[config.attribute_count++] = {LaunchAttribute::OverlapsPrevious, {1}};
    }
    if (launch.shared_bytes > allowed_shared_bytes_) {
      check(api_.set_function_attribute(function_, max_dynamic_shared, launch.shared_bytes),
            "give a kernel its shared memory");
      allowed_shared_bytes_ = launch.shared_bytes;
    }
    check(api_.launch(&config, function_, const_cast<void**>(arguments.data()), nullptr),
          "launch a kernel");
  }

 private:
  const Api& api_ = api();
  Context context_;
  Handle function_ = nullptr;
  mutable std::atomic<int> allowed_shared_bytes_ = 0;
};

class CudaDriver final : public gpu::Driver {
 public:
  explicit CudaDriver(DeviceInfo info)
      : info_(std::move(info)),
        capabilities_(capabilities_of(info_)),
        context_(info_.device.index),
        pool_(std::make_shared<MemoryPool>(context_, info_)) {}

  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const gpu::Kernel> compile(const std::string& source,
                                             const std::string& entry) override {
    return kernels_.get(digest(source) + entry, [&] {
      const std::string target = capabilities_.has_wgmma ? "sm_90a" : info_.architecture;
      return std::make_shared<CudaKernel>(context_, cached_cubin(source, target), entry,
                                          capabilities_);
    });
  }

  bool runs_clusters(Stream stream) const override {
    return StreamScope(context_, stream).has_whole_device();
  }

  gpu::TensorMap map_tensor(const gpu::BoxedTensor& tensor, void* data) const override {
    static const EncodeTensorMap encode = api().library["cuTensorMapEncodeTiled"];
    constexpr std::array<unsigned, 3> every_element{1, 1, 1};
    const unsigned line_bytes = tensor.box[0] * tensor.element_bytes;
    const MapSwizzle swizzle = line_bytes == 128  ? MapSwizzle::Bytes128
                               : line_bytes == 64 ? MapSwizzle::Bytes64
                                                  : MapSwizzle::Bytes32;
    const ContextScope scope(context_);
    gpu::TensorMap map{};
    check(encode(&map, tensor.element_bytes == 2 ? MapType::Bits16 : MapType::Bits32, 3, data,
                 tensor.lengths.data(), tensor.strides.data(), tensor.box.data(),
                 every_element.data(), 0, swizzle, MapPromotion::Bytes256, 0),
          "describe a tensor to the copy engine");
    return map;
  }

  void run_aside(const std::function<void(Stream)>& work) override {
    const ContextScope scope(context_);
    const RelaxedCapture relaxed;
    Handle stream = nullptr;
    check(api().create_stream(&stream, non_blocking), "create a stream");
    const OwnedHandle owner(stream, api().destroy_stream);
    work({stream});
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) override {
    return pool_->allocate(bytes, stream);
  }

  backend::Fence detach(std::span<const std::shared_ptr<void>> allocations,
                        Stream stream) override {
    return pool_->detach(allocations, stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, backend::Direction direction,
            Stream stream) override {
    if (bytes == 0) return;
    const bool touches_host = direction != backend::Direction::OnDevice;
    if (touches_host && is_capturing(stream)) {
      fail(ErrorKind::InvalidArgument,
           "a copy between the host and {} cannot be captured in a CUDA graph; make it beforehand",
           to_string(info_.device));
    }
    const StreamScope scope(context_, stream);
    check(api().copy_async(address_of(to), address_of(from), bytes, scope.stream()), "copy memory");
    if (touches_host) synchronize(stream);
  }

  void synchronize(Stream stream) override {
    const StreamScope scope(context_, stream);
    const RelaxedCapture relaxed;  // Another thread may be capturing another stream.
    check(api().synchronize_stream(scope.stream()), "finish the stream's work");
  }

  bool is_capturing(Stream stream) override { return StreamScope(context_, stream).is_capturing(); }

  double time(const std::function<void()>& work, Stream stream) override {
    const StreamScope scope(context_, stream);
    const RelaxedCapture relaxed;
    const OwnedHandle start = create_event(0);
    const OwnedHandle end = create_event(0);
    check(api().record_event(start.get(), scope.stream()), "start a timer");
    work();
    check(api().record_event(end.get(), scope.stream()), "stop a timer");
    check(api().synchronize_event(end.get()), "finish the timed work");
    float milliseconds = 0;
    check(api().elapsed_milliseconds(&milliseconds, start.get(), end.get()), "read a timer");
    return milliseconds * 1e-3;
  }

 private:
  DeviceInfo info_;
  gpu::Capabilities capabilities_;
  Context context_;
  OnceMap<std::shared_ptr<const gpu::Kernel>> kernels_;
  std::shared_ptr<MemoryPool> pool_;
};

}  // namespace

std::vector<DeviceInfo> list_devices() {
  int count = 0;
  try {
    count = device_count();
  } catch (const Error&) {
    return {};
  }
  std::vector<DeviceInfo> found;
  found.reserve(count);
  for (int index = 0; index < count; ++index) found.push_back(describe(index));
  return found;
}

std::unique_ptr<gpu::Driver> open_driver(int index) {
  int count = 0;
  try {
    count = device_count();
  } catch (const Error& error) {
    fail(ErrorKind::Unavailable, "cuda:{} is not available: {}", index, error.what());
  }
  if (index < 0 || index >= count) {
    fail(ErrorKind::Unavailable, "cuda:{} is not available: the driver found {} device(s)", index,
         count);
  }
  DeviceInfo info = describe(index);
  if (!info.refusal.empty()) {
    fail(ErrorKind::Unavailable, "cuda:{} ({}) is refused: {}", index, info.name, info.refusal);
  }
  return std::make_unique<CudaDriver>(std::move(info));
}

}  // namespace treefold::cuda
