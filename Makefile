# Each command sets up what it needs: system packages, the virtual environment and the build.

define USAGE
make demo [TEXT=file]   train a small transformer on the oneapi device
make test               run the C++ and the Python tests
make bench              measure speed, compile time and memory beside XLA
make ml-peers           time language and vision models beside PyTorch (a large download)
make ecosystem          run Flax, Keras, Diffrax, NumPyro and MJX beside XLA:CPU
make conformance        run JAX's primitive harnesses against XLA:CPU
make models             run the demo's training, GPT-2 and SmolLM2 (downloads) against XLA:CPU
make inner-loop         bound the GPU matmuls' speed from their machine code (fetches Intel's driver)
make gpu-plan           count the launches and bytes of GPU plans, beside the known good algorithms
make dry-run            build and launch the workloads with Intel's real GPU drivers (fetches one)
make races              look for data races in the GPU kernels, with Oclgrind
make fuzz               run random programs against XLA:CPU
make cliffs             search for programs that are less exact or much slower than on XLA:CPU
make fuzz-parsers       run libFuzzer on the readers of modules, executables, cache entries and handles
make sanitize           run the C++ runtime tests under the address, undefined and thread sanitizers
make soak               check that very many executions and compiles leak nothing
make lint               check the layout, style and types of all code
make sycl               build, test and lint the optional package jaxe-sycl (3 GB of Intel's libraries)
make dlpack             exchange tensors with PyTorch (a large download)
make slow-checks        run all the checks that CI has no time for (hours)
make wheel              build an sdist and a manylinux wheel into dist/ (needs micromamba)
make clean              remove the build and the virtual environment

ARGS="..." goes to the command's program (try ARGS=--help), and PYTHON=... picks the interpreter.
endef

VENV := .venv
BUILD := build/make
WHEELS := build/wheel
SYCL_VENV := build/sycl-venv
SYCL_BUILD := build/sycl
DRIVER := build/intel-driver
JOBS ?= $(shell nproc)
# For processes that can take gigabytes each.
FEW_JOBS := $(if $(filter 1,$(JOBS)),1,2)
SOURCES := CMakeLists.txt pyproject.toml $(shell find $(wildcard src include python) -name __pycache__ -prune -o -print)
SLOW_CHECKS := conformance fuzz cliffs models ecosystem races dry-run inner-loop fuzz-parsers soak sycl dlpack wheel

RUN := $(VENV)/bin/python
SETUP := bash tools/setup.sh

override TEXT := $(value TEXT)
export TEXT PYTHON USAGE
export JAX_PLATFORMS := oneapi,cpu
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: help demo test bench ecosystem conformance models inner-loop fuzz fuzz-parsers sanitize soak
.PHONY: dlpack slow-checks wheel ml-peers gpu-plan cliffs dry-run races lint sycl clean cpp-tests
.NOTPARALLEL:
.SILENT:

help:
	echo "$$USAGE"

demo: $(VENV)/.jaxe $(VENV)/.examples
	$(RUN) examples/demo.py $(ARGS) $${TEXT:+-- "$$TEXT"}

test: cpp-tests $(VENV)/.development
	VIRTUAL_ENV=$(abspath $(VENV)) ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error
	$(RUN) -m pytest --quiet --numprocesses $(JOBS) --maxprocesses 8 $(ARGS)

bench: $(VENV)/.jaxe
	$(RUN) -m benchmarks.report $(ARGS)
	$(if $(filter-out --publish,$(ARGS)),,$(RUN) -m benchmarks.pallas_kernels)
	$(if $(filter-out --publish,$(ARGS)),,$(RUN) -m benchmarks.all_reduce)
	$(if $(filter-out --publish,$(ARGS)),,$(RUN) -m benchmarks.all_reduce_processes)

ml-peers: $(VENV)/.jaxe $(VENV)/.pytorch
	$(RUN) -m benchmarks.ml_peers $(ARGS)

dlpack: $(VENV)/.jaxe $(VENV)/.development $(VENV)/.pytorch
	$(RUN) -m pytest --quiet tests/python/extending/test_pytorch.py $(ARGS)

gpu-plan: $(VENV)/.jaxe
	$(RUN) -m tools.gpu_plan $(or $(ARGS),dg2)

ecosystem: $(VENV)/.jaxe
	$(SETUP) step "Installing the libraries" $(RUN) -m pip install -r examples/ecosystem/requirements.txt
	$(RUN) -m benchmarks.ecosystem $(ARGS)

cliffs conformance fuzz soak: $(VENV)/.jaxe $(VENV)/.development
	$(RUN) -m tools.$@ $(ARGS)

models: $(VENV)/.jaxe $(VENV)/.examples
	$(RUN) -m tools.models $(ARGS)

inner-loop: $(VENV)/.jaxe $(DRIVER)/ocloc
	$(RUN) -m tools.inner_loop --ocloc $(DRIVER)/ocloc $(ARGS)

dry-run: $(VENV)/.jaxe $(VENV)/.examples $(DRIVER)/ocloc
	$(SETUP) packages intel-opencl-icd libze1
	$(RUN) -m tools.dry_run --driver installed --driver $(DRIVER) --jobs $(FEW_JOBS) $(ARGS)

races: cpp-tests
	$(RUN) -m tools.races --jobs $(FEW_JOBS) $(ARGS)

fuzz-parsers: $(VENV)/.jaxe $(VENV)/.development
	$(SETUP) packages clang libclang-rt-dev
	$(SETUP) step "Building the fuzzer" sh -c 'cmake -S . -B build/parsers -G Ninja -DJAXE_LIBFUZZER=ON \
	  -DCMAKE_CXX_COMPILER=clang++ && cmake --build build/parsers --target parsers_fuzzer'
	$(RUN) -m tools.fuzz_parsers build/parsers $(ARGS)

sanitize: cpp-tests
	for kind in address,undefined thread; do folder=build/$${kind%,*}; \
	  $(SETUP) step "Building with -fsanitize=$$kind" sh -c "cmake -S . -B $$folder -G Ninja -DJAXE_TESTS=ON \
	    -DJAXE_SANITIZE=$$kind && cmake --build $$folder --target runtime_test" && \
	  VIRTUAL_ENV=$(abspath $(VENV)) $$folder/runtime_test --gtest_brief=1 || exit 1; \
	done

lint: cpp-tests $(VENV)/.development
	$(SETUP) packages clang-format clang-tidy
	$(RUN) -m ruff format --check
	$(RUN) -m ruff check
	$(RUN) -m mypy
	find $(wildcard src include tests examples sycl) -regex '.*\.\(h\|c\|cc\)' -exec clang-format --dry-run --Werror {} +
	$(RUN) -m tools.tidy $(BUILD)

sycl: $(SYCL_VENV)/.jaxe-sycl $(DRIVER)/ocloc
	$(SETUP) packages clang-tidy intel-opencl-icd libze1
	$(SYCL_VENV)/bin/python -m pytest --quiet sycl/tests $(ARGS)
	clang-tidy --quiet -p $(SYCL_BUILD) $(SYCL_BUILD)/CMakeFiles/jaxe_sycl.dir/Unity/*.cxx

# Goes on after a failure, and names each at the end.
slow-checks:
	failed=; for check in $(SLOW_CHECKS); do \
	  echo "== make $$check"; $(MAKE) $$check || failed="$$failed $$check"; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

wheel: $(VENV)/.created
	$(SETUP) packages cmake ninja-build
	tools/build-wheel $(RUN)

clean:
	rm -rf build $(VENV)

$(DRIVER)/ocloc:
	$(SETUP) step "Fetching Intel's current GPU driver" tools/get-intel-driver $(DRIVER)

$(VENV)/.created: pyproject.toml
	$(SETUP) venv $(VENV)
	touch $@

$(VENV)/.examples: examples/requirements.txt | $(VENV)/.jaxe
	$(SETUP) step "Installing the examples' packages" $(RUN) -m pip install -r $<
	touch $@

$(VENV)/.development: requirements-dev.txt $(VENV)/.examples
	$(SETUP) step "Installing the development tools" $(RUN) -m pip install -r $<
	touch $@

$(VENV)/.pytorch: $(VENV)/.created
	$(SETUP) step "Installing PyTorch" $(RUN) -m pip install torch
	touch $@

# What runs is the wheel that a user would install.
$(VENV)/.jaxe: $(VENV)/.created $(SOURCES)
	$(SETUP) packages g++ cmake ninja-build
	rm -rf $(WHEELS)
	$(SETUP) step "Building jaxe (a few minutes the first time)" $(RUN) -m pip wheel . --verbose \
	  --no-build-isolation --no-deps --wheel-dir $(WHEELS) \
	  --config-settings build-dir=$(BUILD) --config-settings cmake.define.JAXE_TESTS=OFF
	$(SETUP) install $(VENV) $(WHEELS)/*.whl
	touch $@

# The tests link the libraries that the wheel's build left behind.
cpp-tests: $(VENV)/.jaxe
	$(SETUP) packages libgtest-dev libgmock-dev libze-dev intel-opencl-icd pocl-opencl-icd \
	  oclgrind liboclgrind-dev opencl-c-headers
	$(SETUP) step "Building the C++ tests" \
	  sh -c 'cmake -S . -B $(BUILD) -DJAXE_TESTS=ON && cmake --build $(BUILD)'

# An environment of its own, because the package changes what the other tests would run.
$(SYCL_VENV)/.created: sycl/pyproject.toml
	$(SETUP) venv $(SYCL_VENV) $<
	$(SETUP) step "Installing pytest" $(SYCL_VENV)/bin/python -m pip install pytest
	touch $@

$(SYCL_VENV)/.jaxe-sycl: $(SYCL_VENV)/.created $(VENV)/.jaxe sycl/CMakeLists.txt \
  $(wildcard sycl/src/* sycl/python/*/*.py)
	$(SETUP) install $(SYCL_VENV) $(WHEELS)/*.whl
	$(SETUP) step "Building jaxe-sycl" $(SYCL_VENV)/bin/python -m pip install ./sycl --verbose \
	  --no-build-isolation --config-settings build-dir=$(abspath $(SYCL_BUILD))
	touch $@
