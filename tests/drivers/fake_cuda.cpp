#include "drivers/fake_cuda.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <span>
#include <utility>

#include "backend/cuda/api.hpp"

using namespace treefold::cuda;  // NOLINT(google-build-using-namespace)

namespace {

// Work on a device is numbered. Streams and events know the latest work that they come after.
struct Gpu {
  int queued = 0;
  int finished = 0;
};

struct Queue {
  struct FakeContext* context = nullptr;
  int after = 0;
  bool is_destroyed = false;
  bool is_capturing = false;
};

struct FakeContext {
  int device;
  bool is_green;
  Queue default_stream{this};
};

struct Event {
  int device = 0;
  int after = 0;
};

constexpr Status invalid_cluster_size = 912;

std::array<Gpu, 2> gpus;
std::array<FakeContext, 2> primary{{{0, false}, {1, false}}};
FakeContext green_context{0, true};
std::deque<Queue> queues;
std::map<Address, bool> belongs_to_graph;
fake_cuda::Log history;
thread_local std::vector<FakeContext*> contexts{nullptr};
thread_local int capture_mode = 0;

void require(bool holds, const char* rule) {
  if (!holds) history.violations.emplace_back(rule);
}

Queue& queue_of(Handle stream) {
  if (stream == nullptr) return contexts.back()->default_stream;
  Queue& queue = *static_cast<Queue*>(stream);
  require(!queue.is_destroyed, "a destroyed stream was used");
  return queue;
}

Queue& queue_for_work(Handle stream) {
  Queue& queue = queue_of(stream);
  require(queue.context->device == contexts.back()->device, "a stream was used on another device");
  return queue;
}

void require_order(const Queue& queue) {
  const Gpu& gpu = gpus[queue.context->device];
  require(std::max(queue.after, gpu.finished) == gpu.queued, "a stream did not wait for another");
}

void add_work(Queue& queue) {
  require_order(queue);
  if (!queue.is_capturing) queue.after = ++gpus[queue.context->device].queued;
}

/// For calls that a capture forbids on every other stream.
void require_no_capture() {
  require(capture_mode == relaxed_capture || std::ranges::none_of(queues, &Queue::is_capturing),
          "a call ruined a capture");
}

void finish(int device, int work) {
  require_no_capture();
  gpus[device].finished = std::max(gpus[device].finished, work);
}

void* pointer_to(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <typename T>
Status give(T* place, std::type_identity_t<T> value) {
  *place = value;
  return success;
}

}  // namespace

namespace fake_cuda {

using treefold::Stream;

Stream create_stream(int device) { return {&queues.emplace_back(&primary.at(device))}; }
Stream create_green_stream() { return {&queues.emplace_back(&green_context)}; }
void use_green_context(bool green) { contexts = {green ? &green_context : nullptr}; }
void destroy(Stream stream) { queue_of(stream.handle).is_destroyed = true; }
void set_capturing(Stream stream, bool capturing) {
  queue_of(stream.handle).is_capturing = capturing;
}

Log take_log() {
  for (Gpu& gpu : gpus) gpu.finished = gpu.queued;
  history.live_allocations = static_cast<int>(belongs_to_graph.size());
  return std::exchange(history, {});
}

}  // namespace fake_cuda

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): these are NVIDIA's names.
#pragma GCC visibility push(default)
extern "C" {

Status cuInit(unsigned /*flags*/) { return success; }
Status cuDriverGetVersion(int* version) { return give(version, 13000); }
Status cuGetErrorString(Status /*status*/, const char** text) { return give(text, "a fake error"); }
Status cuDeviceGetCount(int* count) { return give(count, gpus.size()); }
Status cuDeviceGet(int* device, int index) { return give(device, index); }
Status cuDeviceGetName(char* name, int /*size*/, int /*device*/) { return give(name, '\0'); }
Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) { return give(bytes, 1 << 30); }

Status cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int /*device*/) {
  using enum DeviceAttribute;
  const std::map<DeviceAttribute, int> h100{{WarpSize, 32},           {Multiprocessors, 132},
                                            {L2CacheBytes, 50 << 20}, {CapabilityMajor, 9},
                                            {HasMemoryPools, 1},      {HasClusters, 1}};
  return give(value, h100.contains(attribute) ? h100.at(attribute) : 0);
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return give(context, &primary.at(device));
}
Status cuCtxGetCurrent(Handle* context) { return give(context, contexts.back()); }
Status cuCtxGetDevice(int* device) { return give(device, contexts.back()->device); }
Status cuCtxPushCurrent_v2(Handle context) {
  contexts.push_back(static_cast<FakeContext*>(context));
  return success;
}
Status cuCtxPopCurrent_v2(Handle* /*context*/) {
  contexts.pop_back();
  return success;
}

Status cuModuleLoadData(Handle* /*module*/, const void* /*image*/) { return success; }
Status cuModuleGetFunction(Handle* /*function*/, Handle /*module*/, const char* /*name*/) {
  return success;
}
Status cuFuncSetAttribute(Handle /*function*/, int /*attribute*/, int /*value*/) { return success; }

Status cuLaunchKernelEx(const LaunchConfig* config, Handle /*function*/, void** /*arguments*/,
                        void** /*extra*/) {
  unsigned cluster = 1;
  for (const LaunchAttribute& attribute : std::span(config->attributes, config->attribute_count)) {
    if (attribute.id == LaunchAttribute::ClusterSize) cluster = attribute.value[0];
  }
  Queue& queue = queue_for_work(config->stream);
  if (cluster > 1 && queue.context->is_green) return invalid_cluster_size;
  add_work(queue);
  history.launches.push_back(
      {queue.context->device, queue.context->is_green, {config->stream}, cluster});
  return success;
}

Status cuMemPoolCreate(Handle* pool, const PoolProperties* /*properties*/) {
  return give(pool, &gpus);
}
Status cuMemPoolDestroy(Handle /*pool*/) { return success; }
Status cuMemPoolSetAttribute(Handle /*pool*/, int /*attribute*/, void* /*value*/) {
  return success;
}
Status cuMemAlloc_v2(Address* /*address*/, std::size_t /*bytes*/) { return out_of_memory; }
Status cuMemFree_v2(Address /*address*/) { return success; }

Status cuMemAllocFromPoolAsync(Address* address, std::size_t bytes, Handle /*pool*/,
                               Handle stream) {
  const Queue& queue = queue_for_work(stream);
  if (!queue.is_capturing) require_no_capture();
  *address = address_of(std::calloc(bytes, 1));
  belongs_to_graph[*address] = queue.is_capturing;
  return success;
}

Status cuMemFreeAsync(Address address, Handle stream) {
  const Queue& queue = queue_for_work(stream);
  if (queue.is_capturing) {
    require(belongs_to_graph.at(address), "a graph freed memory that is not its own");
  } else {
    require_no_capture();
  }
  require_order(queue);
  belongs_to_graph.erase(address);
  std::free(pointer_to(address));
  return success;
}

Status cuMemcpyAsync(Address to, Address from, std::size_t bytes, Handle stream) {
  add_work(queue_for_work(stream));
  std::memcpy(pointer_to(to), pointer_to(from), bytes);
  return success;
}

Status cuStreamCreate(Handle* stream, unsigned /*flags*/) {
  return give(stream, &queues.emplace_back(contexts.back()));
}
Status cuStreamDestroy_v2(Handle /*stream*/) { return success; }
Status cuStreamGetCtx(Handle stream, Handle* context) {
  return give(context, queue_of(stream).context);
}
Status cuStreamGetGreenCtx(Handle stream, Handle* green) {
  return give(green, queue_of(stream).context->is_green ? &green_context : nullptr);
}
Status cuStreamIsCapturing(Handle stream, int* status) {
  return give(status, queue_of(stream).is_capturing ? 1 : 0);
}
Status cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return success;
}

Status cuStreamSynchronize(Handle stream) {
  const Queue& queue = queue_for_work(stream);
  finish(queue.context->device, queue.after);
  return success;
}

Status cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  Queue& queue = queue_for_work(stream);
  require(!queue.is_capturing, "a graph waited for work outside it");
  queue.after = std::max(queue.after, static_cast<Event*>(event)->after);
  return success;
}

Status cuEventCreate(Handle* event, unsigned /*flags*/) { return give(event, new Event); }
Status cuEventDestroy_v2(Handle event) {
  delete static_cast<Event*>(event);
  return success;
}
Status cuEventRecord(Handle event, Handle stream) {
  const Queue& queue = queue_for_work(stream);
  return give(static_cast<Event*>(event), {queue.context->device, queue.after});
}
Status cuEventSynchronize(Handle event) {
  finish(static_cast<Event*>(event)->device, static_cast<Event*>(event)->after);
  return success;
}
Status cuEventElapsedTime(float* milliseconds, Handle /*start*/, Handle /*end*/) {
  return give(milliseconds, 1);
}

// NVRTC. Every program compiles to one zero byte.
const char* nvrtcGetErrorString(Status /*status*/) { return "a fake error"; }
Status nvrtcCreateProgram() { return success; }
Status nvrtcDestroyProgram() { return success; }
Status nvrtcCompileProgram() { return success; }
Status nvrtcGetProgramLogSize(Handle /*program*/, std::size_t* size) { return give(size, 1); }
Status nvrtcGetProgramLog() { return success; }
Status nvrtcGetCUBINSize(Handle /*program*/, std::size_t* size) { return give(size, 1); }
Status nvrtcGetCUBIN() { return success; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
