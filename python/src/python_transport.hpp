#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <utility>

#include "gil.hpp"
#include "treefold/transport.hpp"

namespace treefold::python {

namespace nb = nanobind;

/// Forwards to a `treefold._transports.Transport`. It takes the GIL itself.
class PythonTransport final : public Transport {
 public:
  explicit PythonTransport(nb::object transport)
      : transport_(std::move(transport)),
        rank_(nb::cast<int>(transport_.attr("rank"))),
        size_(nb::cast<int>(transport_.attr("size"))) {}

  ~PythonTransport() override {
    with_gil([&] { transport_.reset(); });
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(std::span<const std::byte> send, std::span<std::byte> receive) override {
    move("all_gather", send, receive);
  }

  void all_to_all(std::span<const std::byte> send, std::span<std::byte> receive) override {
    move("all_to_all", send, receive);
  }

  void* share_memory(std::size_t bytes) override {
    const GilScope gil(/*holds=*/true);
    const auto address = nb::cast<std::uintptr_t>(call("share_memory", bytes));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void make_progress() override {
    const GilScope gil(/*holds=*/true);
    call("make_progress");
  }

  bool is_open() const noexcept override {
    const GilScope gil(/*holds=*/true);
    try {
      return nb::cast<bool>(call("is_open"));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("using a treefold.Group");
      return false;
    }
  }

  void close() noexcept override {
    const GilScope gil(/*holds=*/true);
    try {
      call("close");
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("closing a treefold.Group");
    }
  }

 private:
  nb::object call(const char* method, const auto&... arguments) const {
    return in_python([&] { return transport_.attr(method)(arguments...); });
  }

  void move(const char* method, std::span<const std::byte> send, std::span<std::byte> receive) {
    const GilScope gil(/*holds=*/true);
    call(method, memory_view(send), memory_view(receive));
  }

  // Even what is only sent is writable, since PyTorch has no tensors that are not.
  static nb::object memory_view(std::span<const std::byte> bytes) {
    char* const data = const_cast<char*>(reinterpret_cast<const char*>(bytes.data()));
    return nb::steal(PyMemoryView_FromMemory(data, std::ssize(bytes), PyBUF_WRITE));
  }

  nb::object transport_;
  int rank_;
  int size_;
};

}  // namespace treefold::python
