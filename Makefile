# make demo    build, then compile, check and time a built-in model (or MODEL=my.onnx [ARGS="--shape x=1x8"])
# make test    build, then run every test that needs no GPU and no download
# make test-gpu   run the tests of OpenCL, Vulkan and CUDA on this machine's NVIDIA GPU
# make lint    check formatting, types and layers
# make bench   compare with ONNX Runtime, OpenVINO and llama.cpp; ARGS=--help lists the options
# make fuzz    run the libFuzzer targets under the sanitizers, for FUZZ_SECONDS each
# make wheel   build dist/*.whl, which needs no compiler where it is installed
# make test-package, make test-torch   test the wheel and an install from git; test PyTorch, a large download
# make sanitize   run the C++ and server tests under the sanitizers; LAYERS="runtime rpc" is a short form
# make setup   install what is missing and build; the others start with this
# make android-server NDK=FOLDER   build the server that `--device adb:SERIAL` pushes to a phone

PYTHON ?= python3
BUILD ?= build
VENV := .venv/bin

# The version of LLVM that tools/install_packages.sh chose. Only recipes may use this.
LLVM = $(shell cat $(BUILD)/llvm-version)
CXX_FILES = $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.[ch]pp')
# Warnings are errors with the compiler that CI uses; another may warn of things that CI cannot see.
CMAKE_OPTIONS = -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DTW_WERROR=$(if $(filter 22,$(LLVM)),ON,OFF) \
  -DCMAKE_C_COMPILER=clang-$(LLVM) -DCMAKE_CXX_COMPILER=clang++-$(LLVM) -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
  $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld-$(LLVM))
TEST_OPTIONS = $(CMAKE_OPTIONS) -DTW_BUILD_TESTS=ON -DTW_LLVM_ROOT=/usr/lib/llvm-$(LLVM) \
  -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/python"
PIP := $(VENV)/python -m pip --quiet --disable-pip-version-check
# The libraries of AArch64 Linux, against which its server is built, and in which the simulator runs it.
AARCH64_ROOT := python/tilewright/bin/aarch64-linux/root
QEMU_HEXAGON := python/tilewright/bin/hexagon/qemu-hexagon

# Lets ccache keep what is compiled with precompiled headers. Those hold their paths, so it serves one folder.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export CCACHE_SLOPPINESS := pch_defines,time_macros
# These reach the recipes through the environment, so that a path stays one word.
export MODEL NDK
export TW_BUILD_DIR := $(abspath $(BUILD))

FUZZ_SECONDS ?= 600
# OpenCL and Vulkan on the CPU, and the tools that check their use.
SOFTWARE_GPUS := mesa-vulkan-drivers ocl-icd-libopencl1 oclgrind pocl-opencl-icd vulkan-validationlayers
CHROMIUM := $(if $(shell grep -sx ID=ubuntu /etc/os-release),chromium-browser,chromium)

.PHONY: setup demo test test-gpu lint bench fuzz sanitize wheel test-package test-torch aarch64-server android-server
.DELETE_ON_ERROR:

setup: $(BUILD)/configured aarch64-server $(QEMU_HEXAGON)
	@cmake --build $(BUILD) --target _runtime _compiler _rpc tilewright_runtime

aarch64-server: $(BUILD)/aarch64/configured
	@cmake --build $(<D) --target tilewright-server

android-server: $(BUILD)/llvm-version
	@tools/install_packages.sh curl perl
	@tools/build_android_server.sh "$${NDK:-$${ANDROID_NDK_HOME:-$$ANDROID_NDK_ROOT}}" $(BUILD)/android

demo: setup
	@$(VENV)/python examples/demo.py $${MODEL:+"$$MODEL"} $(ARGS)

test: setup $(BUILD)/peers/installed
	@tools/install_packages.sh $(SOFTWARE_GPUS) $(CHROMIUM)
	@cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel $$(nproc)
	$(VENV)/python -m pytest -q --numprocesses logical --maxprocesses 4 --dist worksteal

test-gpu: setup
	TW_TEST_GPU=hardware $(VENV)/python -m pytest -q --numprocesses logical --maxprocesses 16 --dist worksteal tests/python/gpu
	$(PIP) install torch torchvision transformers
	$(VENV)/python bench/gpu.py --only models

bench: setup .venv/installed-bench
	@CC=clang-$(LLVM) $(VENV)/python bench/run.py $(ARGS)

fuzz: setup
	tools/fuzz.sh $(LLVM) $(BUILD) $(FUZZ_SECONDS)

sanitize: setup $(BUILD)/peers/installed
	@tools/install_packages.sh libclang-rt-$(LLVM)-dev
	@tools/sanitize.sh $(BUILD) "$(LAYERS)" $(TEST_OPTIONS)

# It is made of the objects that `make setup` has compiled.
wheel: setup
	@tools/install_packages.sh libpolly-$(LLVM)-dev
	@cmake --build $(BUILD) --target portable_compiler
	@rm -rf $(BUILD)/stage dist/*.whl
	@cmake --install $(BUILD) --strip --prefix $(BUILD)/stage > /dev/null
	@cmake --install $(BUILD) --strip --prefix $(BUILD)/stage --component portable > /dev/null
	$(PIP) wheel --no-deps --wheel-dir dist . --config-settings cmake.source-dir=cmake/wheel \
	  --config-settings cmake.define.TW_STAGE="$(abspath $(BUILD))/stage"
	@ls -l dist

test-package: wheel
	$(VENV)/python -m pytest -q tests/package

test-torch: setup .venv/installed-torch
	$(VENV)/python -m pytest -q tests/pytorch

lint: $(BUILD)/configured
	@tools/install_packages.sh clang-format-$(LLVM) clang-tidy-$(LLVM)
	$(VENV)/python tools/check_layers.py
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	@echo clang-format; clang-format-$(LLVM) --dry-run --Werror $(CXX_FILES)
	@ninja -C $(BUILD) $$(ninja -C $(BUILD) -t targets all | grep -o '^.*cmake_pch.hxx.pch') > /dev/null
	@echo clang-tidy; find src tests -name '*.cpp' -not -path 'src/dsp/*' | xargs -n 1 -P $$(nproc) clang-tidy-$(LLVM) --quiet -p $(BUILD)
	@clang-tidy-$(LLVM) --quiet $$(find src/dsp -name '*.cpp')

$(BUILD)/llvm-version: tools/install_packages.sh
	@mkdir -p $(BUILD)
	@tools/install_packages.sh > $@

# The package is only a link to python/, into which CMake builds the native modules.
.venv/installed: pyproject.toml | $(BUILD)/llvm-version
	$(PYTHON) -m venv .venv
	$(PIP) install 'nanobind>=2.9' --editable '.[test,lint]' \
	  --config-settings wheel.cmake=false --config-settings editable.mode=inplace
	@touch $@

.venv/installed-bench: .venv/installed
	@echo "Installing the peers. llama.cpp is compiled for this machine, which takes some minutes."
	CMAKE_ARGS=-DLLAVA_BUILD=OFF $(PIP) install 'tilewright[bench,llm]'
	@touch $@

.venv/installed-torch: .venv/installed
	$(PIP) install 'tilewright[torch]'
	@touch $@

# TVM's tracker, which a test runs. It lies apart, so that `import tvm` in .venv finds nothing.
$(BUILD)/peers/installed: | .venv/installed
	$(PIP) install --upgrade --no-compile --target $(@D) \
	  'apache-tvm==0.27.*' cloudpickle psutil tornado
	@touch $@

$(BUILD)/configured: Makefile $(BUILD)/llvm-version .venv/installed
	cmake -S . -B $(@D) $(TEST_OPTIONS)
	@touch $@

$(AARCH64_ROOT): | $(BUILD)/llvm-version
	@tools/unpack_packages.sh $@ arm64 libstdc++-$$(g++ -dumpversion)-dev libssl-dev nlohmann-json3-dev

$(BUILD)/aarch64/configured: Makefile $(BUILD)/llvm-version | $(AARCH64_ROOT)
	cmake -S . -B $(@D) $(CMAKE_OPTIONS) -DTW_SERVER_ONLY=ON --toolchain "$(CURDIR)/cmake/aarch64-linux.cmake" \
	  -DCMAKE_SYSROOT="$(CURDIR)/$(AARCH64_ROOT)"
	@touch $@

$(QEMU_HEXAGON): | $(BUILD)/llvm-version
	@tools/fetch_qemu.sh $@
