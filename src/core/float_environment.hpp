#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <cstdint>
#else
#include <cfenv>
#endif

namespace treefold {

/// While it lives, this thread rounds to nearest even, keeps subnormals and traps nothing. The
/// caller's modes and exception flags come back afterwards.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#if defined(__x86_64__)
  // Writing the register stalls the pipeline, so it is written only when it differs.
  DefaultFloatEnvironment() : saved_(_mm_getcsr()) {
    if ((saved_ & ~exception_flags) != default_modes) _mm_setcsr(default_modes);
  }
  ~DefaultFloatEnvironment() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned exception_flags = 0x3f;
  static constexpr unsigned default_modes = 0x1f80;
  unsigned saved_;
#elif defined(__aarch64__)
  // glibc's `fesetenv` keeps the modes that it does not know, such as a format of float16 that has
  // no infinities. Zero turns them all off.
  DefaultFloatEnvironment() {
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(modes_), "=r"(flags_)::"memory");
    if (modes_ != 0) asm volatile("msr fpcr, xzr" ::: "memory");
  }
  ~DefaultFloatEnvironment() {
    std::uint64_t modes = 0;
    std::uint64_t flags = 0;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(modes), "=r"(flags)::"memory");
    if (modes != modes_) asm volatile("msr fpcr, %0" ::"r"(modes_) : "memory");
    if (flags != flags_) asm volatile("msr fpsr, %0" ::"r"(flags_) : "memory");
  }

 private:
  std::uint64_t modes_ = 0;
  std::uint64_t flags_ = 0;
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace treefold
