#include <algorithm>
#include <mutex>

#include "backend/gpu/kernel_store.hpp"
#include "backend/opencl/buffers.hpp"
#include "backend/opencl/devices.hpp"
#include "backend/opencl/opencl.hpp"
#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/hash.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "core/once_map.hpp"

namespace treefold::opencl {
namespace {

// Some compilers print warnings on the caller's standard error; -w stops that.
constexpr const char* exact_options = "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -w";

// No option forbids contraction, so every source starts with this.
constexpr const char* exact_prefix = "#pragma OPENCL FP_CONTRACT OFF\n#line 1\n";

constexpr int emulated_plane_width = 32;

/// A context, its one in-order queue and its memory. Kernels share it with their driver.
struct Queue {
  explicit Queue(cl_device_id device)
      : context(create("create a context", api().clCreateContext, nullptr, 1, &device, nullptr,
                       nullptr)),
        commands(create("create a queue", api().clCreateCommandQueue, context.get(), device,
                        CL_QUEUE_PROFILING_ENABLE)) {}

  Owned<cl_context> context;
  Owned<cl_command_queue> commands;
  std::shared_ptr<Buffers> buffers = std::make_shared<Buffers>();
};

class OpenClKernel final : public gpu::Kernel {
 public:
  OpenClKernel(std::shared_ptr<const Queue> queue, cl_program program, const std::string& entry)
      : queue_(std::move(queue)),
        kernel_(create("find a kernel's entry", api().clCreateKernel, program, entry.c_str())) {}

  void launch(const gpu::Launch& launch, std::span<void* const> pointers,
              std::span<const std::byte> parameters, Stream /*stream*/) const override {
    ensure(launch.cluster == 1 && !launch.overlaps_previous, "OpenCL launches are plain");
    const auto threads = static_cast<std::size_t>(launch.threads);
    const std::size_t all_threads = threads * static_cast<std::size_t>(launch.blocks);

    const std::scoped_lock lock(mutex_);
    cl_uint index = 0;
    const auto pass = [&](const void* value, std::size_t bytes) {
      check(api().clSetKernelArg(kernel_.get(), index++, bytes, value), "pass a kernel's argument");
    };
    for (const void* pointer : pointers) {
      const Location location = queue_->buffers->locate(pointer);
      pass(static_cast<const void*>(&location.buffer), sizeof(cl_mem));
      pass(&location.offset, sizeof(cl_long));
    }
    if (!parameters.empty()) pass(parameters.data(), parameters.size());
    check(api().clEnqueueNDRangeKernel(queue_->commands.get(), kernel_.get(), 1, nullptr,
                                       &all_threads, &threads, 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  std::shared_ptr<const Queue> queue_;
  Owned<cl_kernel> kernel_;
  mutable std::mutex mutex_;  ///< The arguments are state of `kernel_` until it is queued.
};

class OpenClDriver final : public gpu::Driver {
 public:
  OpenClDriver(cl_device_id device, DeviceInfo info, Planes planes)
      : device_(device),
        info_(std::move(info)),
        capabilities_(capabilities_of(device)),
        max_buffer_bytes_(property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
        queue_(std::make_shared<Queue>(device)) {
    if (planes == Planes::Emulated) {
      info_.min_plane_width = info_.max_plane_width = emulated_plane_width;
      capabilities_.emulates_planes = true;
    }
  }

  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const gpu::Kernel> compile(const std::string& source,
                                             const std::string& entry) override {
    return kernels_.get(digest(source) + entry, [&] {
      return std::make_shared<OpenClKernel>(queue_, program(exact_prefix + source).get(), entry);
    });
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream /*stream*/) override {
    if (bytes > max_buffer_bytes_) {
      fail(ErrorKind::OutOfMemory, "cannot allocate {} bytes on {}, whose largest buffer has {}",
           bytes, to_string(info_.device), max_buffer_bytes_);
    }
    const auto padded = static_cast<std::size_t>(
        round_up(std::max<std::int64_t>(static_cast<std::int64_t>(bytes), 1), max_alignment));
    return queue_->buffers->add(create("allocate memory", api().clCreateBuffer, context(),
                                       CL_MEM_READ_WRITE, padded, nullptr),
                                padded);
  }

  void copy(void* to, const void* from, std::size_t bytes, backend::Direction direction,
            Stream /*stream*/) override {
    if (bytes == 0) return;
    using enum backend::Direction;
    const Location target = direction == ToHost ? Location{} : queue_->buffers->locate(to);
    const Location origin = direction == ToDevice ? Location{} : queue_->buffers->locate(from);
    if (direction == ToDevice) {
      check(api().clEnqueueWriteBuffer(commands(), target.buffer, CL_TRUE, target.offset, bytes,
                                       from, 0, nullptr, nullptr),
            "copy to the device");
    } else if (direction == ToHost) {
      check(api().clEnqueueReadBuffer(commands(), origin.buffer, CL_TRUE, origin.offset, bytes, to,
                                      0, nullptr, nullptr),
            "copy to the host");
    } else {
      check(api().clEnqueueCopyBuffer(commands(), origin.buffer, target.buffer, origin.offset,
                                      target.offset, bytes, 0, nullptr, nullptr),
            "copy on the device");
    }
  }

  void synchronize(Stream /*stream*/) override {
    check(api().clFinish(commands()), "finish the queue's work");
  }

  bool is_capturing(Stream /*stream*/) override { return false; }

  double time(const std::function<void()>& work, Stream stream) override {
    const Owned<cl_event> start = mark();
    work();
    const Owned<cl_event> end = mark();
    synchronize(stream);
    const auto nanoseconds = [](const Owned<cl_event>& event) {
      return query<std::int64_t>(api().clGetEventProfilingInfo, event.get(),
                                 CL_PROFILING_COMMAND_END);
    };
    return static_cast<double>(nanoseconds(end) - nanoseconds(start)) * 1e-9;
  }

 private:
  cl_context context() const { return queue_->context.get(); }
  cl_command_queue commands() const { return queue_->commands.get(); }

  Owned<cl_event> mark() const {
    cl_event event = nullptr;
    check(api().clEnqueueMarkerWithWaitList(commands(), 0, nullptr, &event), "queue a timer");
    return Owned<cl_event>(event);
  }

  /// PoCL does, and asking it for a binary makes it compile each kernel a second time.
  bool keeps_own_cache() const {
    return info_.driver.starts_with("Portable Computing Language") &&
           environment_variable("POCL_KERNEL_CACHE") != "0";
  }

  Owned<cl_program> program(const std::string& source) const {
    const DefaultFloatEnvironment float_environment;
    if (keeps_own_cache()) return from_source(source);
    const std::string key = fmt::format("{}, {}, {}, {}, {}", info_.driver, info_.architecture,
                                        info_.name, digest(source), exact_options);
    if (const auto binary = gpu::kernel_store().read(key)) {
      if (auto loaded = from_binary(*binary)) return loaded;
    }
    Owned<cl_program> built = from_source(source);
    if (const std::string binary = binary_of(built.get()); !binary.empty()) {
      gpu::kernel_store().write(key, binary);
    }
    return built;
  }

  cl_int build(cl_program program) const {
    return api().clBuildProgram(program, 1, &device_, exact_options, nullptr, nullptr);
  }

  Owned<cl_program> from_source(const std::string& source) const {
    const char* text = source.c_str();
    auto built =
        create("take a kernel", api().clCreateProgramWithSource, context(), 1, &text, nullptr);
    if (const cl_int status = build(built.get()); status != CL_SUCCESS) {
      fail(ErrorKind::Backend, "{} could not compile a kernel for {}: error {}\n{}", info_.driver,
           info_.name, status,
           query_text(api().clGetProgramBuildInfo, built.get(), device_, CL_PROGRAM_BUILD_LOG));
    }
    return built;
  }

  /// Null if the driver no longer takes the binary.
  Owned<cl_program> from_binary(const std::string& binary) const {
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    Owned<cl_program> loaded(
        api().clCreateProgramWithBinary(context(), 1, &device_, &size, &bytes, nullptr, nullptr));
    return loaded && build(loaded.get()) == CL_SUCCESS ? std::move(loaded) : nullptr;
  }

  /// Empty if the driver gives none.
  static std::string binary_of(cl_program program) {
    std::string binary(query<std::size_t>(api().clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES),
                       '\0');
    char* bytes = binary.data();
    const cl_int status = api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes,
                                                 static_cast<void*>(&bytes), nullptr);
    return status == CL_SUCCESS ? binary : "";
  }

  cl_device_id device_;
  DeviceInfo info_;
  gpu::Capabilities capabilities_;
  cl_ulong max_buffer_bytes_;
  std::shared_ptr<const Queue> queue_;
  OnceMap<std::shared_ptr<const gpu::Kernel>> kernels_;
};

}  // namespace

std::unique_ptr<gpu::Driver> open_driver(int index, Planes planes) {
  std::vector<cl_device_id> ids;
  try {
    ids = device_ids();
  } catch (const Error& error) {
    fail(ErrorKind::Unavailable, "opencl:{} is not available: {}", index, error.what());
  }
  if (index < 0 || index >= std::ssize(ids)) {
    fail(ErrorKind::Unavailable,
         "opencl:{} is not available: the installed OpenCL drivers found {} device(s)", index,
         ids.size());
  }
  DeviceInfo info = describe(ids[index], index);
  if (!info.refusal.empty()) {
    fail(ErrorKind::Unavailable, "opencl:{} ({}) is refused: {}", index, info.name, info.refusal);
  }
  const DefaultFloatEnvironment float_environment;
  return std::make_unique<OpenClDriver>(ids[index], std::move(info), planes);
}

}  // namespace treefold::opencl
