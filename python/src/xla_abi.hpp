// The part of XLA's foreign function interface that the handler uses.
//
// It is a versioned C ABI, whose structs only grow at their ends (xla/ffi/api/c_api.h). Declaring
// their layouts here lets Treefold build without JAX.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace treefold::python::xla {

inline constexpr int api_major = 0;
inline constexpr int api_minor = 3;

enum class ExtensionType : std::int32_t { Metadata = 1 };
enum class ErrorCode : std::int32_t { InvalidArgument = 3, ResourceExhausted = 8, Internal = 13 };

enum class DataType : std::int32_t {
  Pred = 1,
  S8 = 2,
  S16 = 3,
  S32 = 4,
  S64 = 5,
  U8 = 6,
  U16 = 7,
  U32 = 8,
  U64 = 9,
  F16 = 10,
  F32 = 11,
  F64 = 12,
  Bf16 = 16,
  F8E5M2 = 19,
  F8E4M3Fn = 20,
};

struct Context;
struct Failure;

struct Extension {
  std::size_t struct_size;
  ExtensionType type;
  Extension* next;
};

/// How most structs start.
struct Header {
  std::size_t struct_size;
  Extension* extension = nullptr;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  std::size_t struct_size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Header header;
  DataType type;
  void* data;
  std::int64_t rank;
  const std::int64_t* lengths;
};

struct Text {
  const char* letters;
  std::size_t size;

  std::string_view view() const { return {letters, size}; }
};

struct Scalar {
  DataType type;
  const void* value;
};

struct Array {
  DataType type;
  std::size_t size;
  const void* data;
};

struct Buffers {
  Header header;
  std::int64_t size;
  const void* types;
  const Buffer* const* buffers;
};

struct Attributes {
  Header header;
  std::int64_t size;
  const void* types;
  const Text* const* names;
  const void* const* values;
};

struct MakeFailure {
  Header header{sizeof(MakeFailure)};
  const char* message;
  ErrorCode code;
};

struct DestroyFailure {
  Header header{sizeof(DestroyFailure)};
  Failure* failure;
};

struct GetStream {
  Header header{sizeof(GetStream)};
  Context* context;
  void* stream = nullptr;
};

struct GetDevice {
  Header header{sizeof(GetDevice)};
  Context* context;
  std::int32_t ordinal = 0;
};

struct Allocate {
  Header header{sizeof(Allocate)};
  Context* context;
  std::size_t bytes;
  std::size_t alignment;
  void* data = nullptr;
};

struct Free {
  Header header{sizeof(Free)};
  Context* context;
  std::size_t bytes;
  void* data;
};

/// Each function returns null if it succeeds, except `make_failure`.
struct Api {
  Header header;
  Version version;
  const void* internal;
  Failure* (*make_failure)(MakeFailure*);
  void* failure_message;
  void (*destroy_failure)(DestroyFailure*);
  void* register_handler;
  Failure* (*get_stream)(GetStream*);
  void* register_type;
  void* get_user_data;
  void* set_state;
  void* get_state;
  Failure* (*allocate)(Allocate*);
  Failure* (*free)(Free*);
  void* schedule;
  void* count_threads;
  void* make_future;
  void* fulfil_future;
  void* fail_future;
  void* get_run_id;
  Failure* (*get_device)(GetDevice*);
};

struct CallFrame {
  Header header;
  const Api* api;
  Context* context;
  std::int32_t stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace treefold::python::xla
