// A stand-in for libcuda and NVRTC, with two GPUs that run no kernels. It checks the rules of
// streams, which a real GPU punishes only now and then, and which one GPU cannot show at all.
//
// It takes all work on a device to depend on all earlier work there, which is true of the tests.
#pragma once

#include <string>
#include <vector>

#include "treefold/device.hpp"

#pragma GCC visibility push(default)
namespace fake_cuda {

/// A non-blocking stream of a device's primary context.
treefold::Stream create_stream(int device);

/// A stream of a green context of device 0, which cannot launch clusters.
treefold::Stream create_green_stream();

/// Makes that green context current on this thread, or with false no context.
void use_green_context(bool green);

void destroy(treefold::Stream stream);

/// Starts or ends a capture in the global mode.
void set_capturing(treefold::Stream stream, bool capturing);

struct Launch {
  int device;
  bool is_in_green_context;
  treefold::Stream stream;
  unsigned cluster;
};

struct Log {
  std::vector<std::string> violations;
  std::vector<Launch> launches;
  int live_allocations = 0;
};

/// Ends all work, and returns what happened since the last call.
Log take_log();

}  // namespace fake_cuda
#pragma GCC visibility pop
