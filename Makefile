# Each target does its own set-up, in .venv. They need Python 3.11 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
# What `make test` installs. CI adds the `mkl` extra and the `torch` group, whose tests are otherwise skipped.
TEST_EXTRAS ?= onnx,opencl,report
TEST_GROUPS ?= test

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip --quiet --disable-pip-version-check install
SOURCES := pyproject.toml setup.py $(shell find csrc dispatch/bindings -name '*.[ch]')
# These run once more on each slower kernel table that the processor supports.
KERNEL_TESTS := tests/ops/test_contract.py tests/ops/test_edge_cases.py tests/native \
    tests/dropin/test_differential.py -k "not test_differential or planar or across"
PLATFORM_TESTS := test-windows test-arm test-pythons test-install test-cross
SLOWER_ISAS := from dispatch.bindings.native import supported_isas; print(*supported_isas()[:-1])

.PHONY: bench test test-slow lint test-gpu test-opencl test-isa fuzz peers figures clean wheel $(PLATFORM_TESTS)

bench: $(VENV)/built
	$(BIN)/dispatch bench

test: lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 -m "not slow"

# What `make test` leaves out to stay under five minutes.
test-slow: $(VENV)/built-for-tests
	$(BIN)/pytest -m slow
	isas=$$($(BIN)/python -c '$(SLOWER_ISAS)') && for isa in $$isas; do \
	    echo "DISPATCH_MAX_ISA=$$isa"; DISPATCH_MAX_ISA=$$isa $(BIN)/pytest $(KERNEL_TESTS) || exit; \
	done

lint: $(VENV)/built-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The kernels that this processor cannot run, in emulators. CI passes ISA_OPTIONS=--quick.
test-isa: $(VENV)/built-for-tests
	$(BIN)/python tests/isa/run.py $(ISA_OPTIONS)

fuzz: $(VENV)/built-for-tests
	PYTHON=$(BIN)/python bash tests/fuzz/run.sh $(FUZZ_OPTIONS)

wheel: $(VENV)/built
	PYTHON=$(BIN)/python bash tests/platforms/wheel.sh

# Other systems and Pythons, which docs/platforms.md describes. They take too long for CI.
$(PLATFORM_TESTS): test-%: $(VENV)/built
	PYTHON=$(BIN)/python bash tests/platforms/$*.sh

test-gpu:
	bash tests/gpu/run.sh

test-opencl: $(VENV)/built-for-tests
	PYTHON=$(BIN)/python bash tests/opencl/run.sh $(OPENCL_OPTIONS)

# The libraries that benchmarks/ compares with. ncnn would bring a second OpenCV.
peers: $(VENV)/built
	$(INSTALL) --group peers
	$(INSTALL) --no-deps ncnn

# Every figure in the manual. `python benchmarks --help` lists the parts.
figures: peers
	$(BIN)/python benchmarks

clean:
	rm -rf $(VENV) .venv-gpu build dist *.egg-info _dispatch_native*.so

include csrc/libdispatch/rules.mk

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(VENV)/built: $(VENV)/created $(SOURCES)
	$(INSTALL) --editable .
	touch $@

$(VENV)/built-for-tests: $(VENV)/created $(SOURCES)
	$(INSTALL) --editable '.[$(TEST_EXTRAS)]' $(TEST_GROUPS:%=--group %)
	touch $@ $(VENV)/built
