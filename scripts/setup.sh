# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034  # The scripts that source this one use it.
build=${BUILD_DIR:-build}
jobs=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}

has_command() { command -v "$1" >/dev/null; }
has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
    "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1
}
has_file() { compgen -G "$1" >/dev/null; }
has_python() { python3 -c "$1" 2>/dev/null; }

# Reads lines of "Debian package | what it is | a test for it", and installs what fails its test.
# Without apt it names those instead, and stops unless the first argument is "optional".
provide() {
  local package what test packages=() names=()
  while IFS='|' read -r package what test; do
    if ! eval "$test" </dev/null; then
      packages+=("${package// /}")
      names+=("$(echo "$what" | xargs) (Debian's ${package// /})")
    fi
  done
  if ((${#packages[@]} == 0)); then return; fi

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if ((EUID != 0)); then apt=(sudo "${apt[@]}"); fi
  if has_command apt-get && has_command "${apt[0]}"; then
    echo "Installing ${packages[*]}"
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${packages[@]}" </dev/null
  elif [[ ${1-} == optional ]]; then
    printf 'Going on without %s\n' "${names[@]}" >&2
  else
    printf 'Please install %s\n' "${names[@]}" >&2
    exit 1
  fi
}

provide_build_tools() {
  provide <<'END'
g++         | a C++20 compiler     | has_command "${CXX:-c++}"
cmake       | CMake 3.22 or newer  | has_command cmake
ninja-build | Ninja                | [[ $CMAKE_GENERATOR != Ninja ]] || has_command ninja
git         | Git                  | has_command git
zlib1g-dev  | zlib                 | has_header zlib.h
END
  # CMake fetches those of these that are missing.
  provide optional <<'END'
libfmt-dev         | an installed fmt            | has_header fmt/core.h
libhwy-dev         | an installed Highway        | has_header hwy/highway.h
nlohmann-json3-dev | an installed nlohmann/json  | has_header nlohmann/json.hpp
libcli11-dev       | an installed CLI11          | has_header CLI/CLI.hpp
libxxhash-dev      | an installed xxHash         | has_header xxhash.h
opencl-c-headers   | installed OpenCL headers    | has_header CL/cl.h
END
}

provide_test_tools() {
  provide <<'END'
pkgconf | pkg-config | has_command pkg-config
END
  # Tests that lack one of these skip.
  provide optional <<'END'
libgmock-dev       | an installed GoogleTest     | has_header gmock/gmock.h
ocl-icd-libopencl1 | an OpenCL loader            | /sbin/ldconfig -p | grep libOpenCL.so.1 >/dev/null
pocl-opencl-icd    | PoCL, to run the GPU kernels | has_file '/etc/OpenCL/vendors/pocl*.icd'
libopenmpi-dev     | MPI                         | has_command mpicxx
openmpi-bin        | an MPI launcher             | has_command mpiexec
gfortran           | a Fortran compiler          | has_command "${FC:-gfortran}"
END
}

# joined <separator> <word>...
joined() { (IFS=$1 && echo "${*:2}"); }

# timed <what> <command>...
timed() {
  local start=$SECONDS
  "${@:2}"
  echo "== $1 took $((SECONDS - start)) s"
}
