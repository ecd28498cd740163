#!/bin/bash
# Installs the system packages that are missing, on Debian 12 or later or Ubuntu 24.04.
#
#   install_packages.sh             what a build needs; prints the version of LLVM that it chose
#   install_packages.sh PACKAGE...  just these
set -euo pipefail

LLVM_VERSIONS=(22 21 20 19)
TOOLS=(adb ca-certificates ccache cmake g++ ninja-build python3-dev python3-venv qemu-user)
# glslang's CMake package does not load without its programs.
LIBRARIES=(glslang-dev glslang-tools libfmt-dev libgtest-dev libssl-dev libvulkan-dev libzstd-dev nlohmann-json3-dev
  opencl-c-headers spirv-tools zlib1g-dev)

llvm_packages() { echo "clang-$1 lld-$1 llvm-$1-dev liblld-$1-dev"; }

fail() {
  echo "error: $*" >&2
  exit 1
}

missing() {
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
      echo "$package"
  done
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@")
  if ((EUID != 0)); then
    command -v sudo > /dev/null || fail "there is no sudo; as root, run: apt-get $*"
    command=(sudo "${command[@]}")
  fi
  "${command[@]}" >&2
}

lists_are_fresh=false
update_lists() {
  $lists_are_fresh && return
  echo "Updating apt's package lists" >&2
  apt_get update || echo "warning: going on with the lists as they are" >&2
  lists_are_fresh=true
}

install() {
  local wanted
  mapfile -t wanted < <(missing "$@")
  ((${#wanted[@]} > 0)) || return 0
  echo "Installing system packages: ${wanted[*]}" >&2
  update_lists
  apt_get install --yes --no-install-recommends "${wanted[@]}"
}

# Sets `llvm` to the newest version that is installed, or else to the newest that apt has.
choose_llvm() {
  for llvm in "${LLVM_VERSIONS[@]}"; do
    [[ -z $(missing "llvm-$llvm-dev") ]] && return
  done
  update_lists
  for llvm in "${LLVM_VERSIONS[@]}"; do
    apt-get --simulate install $(llvm_packages "$llvm") &> /dev/null && return
  done
  fail "apt has none of LLVM ${LLVM_VERSIONS[*]}; Tilewright needs Debian 12 or later, or Ubuntu 24.04"
}

command -v apt-get > /dev/null ||
  fail "this needs apt. Elsewhere, install LLVM and lld 19 to 22, fmt and nlohmann/json, then run: pip install ."

if (($# > 0)); then
  install "$@"
else
  choose_llvm
  install "${TOOLS[@]}" "${LIBRARIES[@]}" $(llvm_packages "$llvm")
  echo "$llvm"
fi
