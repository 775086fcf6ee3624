// The OpenCL functions that Treefold calls.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "core/library.hpp"

namespace treefold::opencl {

struct Api {
  Library library{{"libOpenCL.so.1"},
                  "install an OpenCL loader and a driver, such as Debian's pocl-opencl-icd"};

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared.
#define TREEFOLD_BIND(name) decltype(&::name) name = library[#name]
  TREEFOLD_BIND(clGetPlatformIDs);
  TREEFOLD_BIND(clGetPlatformInfo);
  TREEFOLD_BIND(clGetDeviceIDs);
  TREEFOLD_BIND(clGetDeviceInfo);
  TREEFOLD_BIND(clCreateContext);
  TREEFOLD_BIND(clReleaseContext);
  TREEFOLD_BIND(clCreateCommandQueue);
  TREEFOLD_BIND(clReleaseCommandQueue);
  TREEFOLD_BIND(clFinish);
  TREEFOLD_BIND(clCreateBuffer);
  TREEFOLD_BIND(clReleaseMemObject);
  TREEFOLD_BIND(clEnqueueReadBuffer);
  TREEFOLD_BIND(clEnqueueWriteBuffer);
  TREEFOLD_BIND(clEnqueueCopyBuffer);
  TREEFOLD_BIND(clCreateProgramWithSource);
  TREEFOLD_BIND(clCreateProgramWithBinary);
  TREEFOLD_BIND(clBuildProgram);
  TREEFOLD_BIND(clGetProgramBuildInfo);
  TREEFOLD_BIND(clGetProgramInfo);
  TREEFOLD_BIND(clReleaseProgram);
  TREEFOLD_BIND(clCreateKernel);
  TREEFOLD_BIND(clSetKernelArg);
  TREEFOLD_BIND(clEnqueueNDRangeKernel);
  TREEFOLD_BIND(clReleaseKernel);
  TREEFOLD_BIND(clEnqueueMarkerWithWaitList);
  TREEFOLD_BIND(clGetEventProfilingInfo);
  TREEFOLD_BIND(clReleaseEvent);
#undef TREEFOLD_BIND
};

/// Loads the library on first use. Throws `Unavailable`, with the cause.
const Api& api();

/// `action` completes "OpenCL could not ...".
void check(cl_int status, const char* action);

struct Release {
  void operator()(cl_context context) const { api().clReleaseContext(context); }
  void operator()(cl_command_queue queue) const { api().clReleaseCommandQueue(queue); }
  void operator()(cl_mem buffer) const { api().clReleaseMemObject(buffer); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { api().clReleaseKernel(kernel); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a `clCreate` function, whose last argument takes the status.
template <typename Function, typename... Args>
auto create(const char* action, Function function, Args... args) {
  cl_int status = CL_SUCCESS;
  Owned<decltype(function(args..., &status))> object(function(args..., &status));
  check(status, action);
  return object;
}

/// Calls a `clGet...Info` function for an array. Empty if the object has no such property.
template <typename T, typename Function, typename... Args>
std::vector<T> query_list(Function function, Args... args) {
  std::size_t bytes = 0;
  if (function(args..., 0, nullptr, &bytes) != CL_SUCCESS || bytes < sizeof(T)) return {};
  std::vector<T> values(bytes / sizeof(T));
  check(function(args..., values.size() * sizeof(T), values.data(), nullptr), "read a property");
  return values;
}

/// The same for one value, which is 0 if the object has no such property.
template <typename T, typename Function, typename... Args>
T query(Function function, Args... args) {
  const std::vector<T> values = query_list<T>(function, args...);
  return values.empty() ? T{} : values.front();
}

template <typename Function, typename... Args>
std::string query_text(Function function, Args... args) {
  const std::vector<char> text = query_list<char>(function, args...);
  return text.empty() ? "" : text.data();
}

}  // namespace treefold::opencl
