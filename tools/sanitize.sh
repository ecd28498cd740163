#!/bin/bash
# Runs the C++ tests of the layers (by default all) and the Python tests of the server under the address and
# undefined-behaviour sanitizers, and then the thread pool's and the server's under the thread sanitizer.
#
#   sanitize.sh BUILD_FOLDER "LAYER..." CMAKE_OPTION...
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(realpath "$1") layers=$2
shift 2
options=("$@")
[[ -n $layers ]] || layers=$(ctest --test-dir "$build" --show-only | sed -n 's/^ *Test *#[0-9]*: //p')

check() {
  local sanitizers=$1 out=$build/sanitize-${1%,*}
  shift
  local flags="-O1 -fsanitize=$sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer -gline-tables-only"
  cmake -S . -B "$out" "${options[@]}" -DCMAKE_BUILD_TYPE=None -DTW_PACKAGE_DIR="$out/package" -DCMAKE_CXX_FLAGS="$flags"
  cmake --build "$out" --target tilewright-server "${@/#/test_}"

  # A server's processes have nobody to fail, so every report goes to a file.
  rm -f "$out"/report.*
  local log=log_path=$out/report status=0
  export ASAN_OPTIONS=$log:allocator_may_return_null=1:quarantine_size_mb=16 UBSAN_OPTIONS=$log:print_stacktrace=1
  export TSAN_OPTIONS=$log:allocator_may_return_null=1:die_after_fork=0
  for layer; do "$out/tests/test_$layer" --gtest_brief=1 || status=1; done
  TW_TEST_SERVER=$out/package/bin/tilewright-server .venv/bin/python -m pytest -q \
    tests/python/remote/test_{faults,remote_executors,sessions,tracker}.py || status=1
  # One test asks for more memory than there is.
  if grep -sv 'WARNING: .* failed to allocate' "$out"/report.* || ((status != 0)); then
    echo "error: the tests are not clean under -fsanitize=$sanitizers" >&2
    exit 1
  fi
}

check address,undefined $layers
check thread runtime rpc
