#include "backend/opencl/api.hpp"

#include "core/fail.hpp"

namespace treefold::opencl {

const Api& api() {
  static const Api loaded;
  return loaded;
}

void check(cl_int status, const char* action) {
  switch (status) {
    case CL_SUCCESS: return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
      fail(ErrorKind::OutOfMemory, "OpenCL could not {}: out of memory (error {})", action, status);
    case CL_OUT_OF_RESOURCES:
      fail(ErrorKind::Backend, "OpenCL could not {}: out of resources (error {})", action, status);
    default: fail(ErrorKind::Backend, "OpenCL could not {}: error {}", action, status);
  }
}

}  // namespace treefold::opencl
