# `make reproduce` and `make test` each do their own set-up, in .venv. See docs/install.md.

PYTHON ?= python3
# `cpu`, or `default` for whichever build pip finds: on Linux that is CUDA, of several gigabytes.
TORCH ?= cpu
# More flags for `xstyle run`, as in: make reproduce ARGS="--corpus posts.csv"
ARGS ?=

BIN := .venv/bin
LOCK := requirements.lock
# uv is several times faster. pip is the fallback, as only it reads a mirror from pip's settings.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint $(LOCK)
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(LOCK)
PACKAGE := --editable ".[dev,cluster,teach]"
# KenLM's build compiles everything twice: first with CMake, into a library that Python never
# loads. With `true` in the compiler's place CMake does nothing. Debug symbols are slow too.
QUICK_KENLM := CMAKE_CXX_COMPILER_LAUNCHER=true CMAKE_CXX_LINKER_LAUNCHER=true CXXFLAGS="$$CXXFLAGS -g0"
# A file's tests share trained models, so they stay together.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --quiet \
	--numprocesses=2 --dist=loadfile --no-loadscope-reorder
WHEELS := .venv/wheels
READY := .venv/ready
IS_SUPPORTED = $(shell $(PYTHON) -c "import sys; print((3, 11) <= sys.version_info < (3, 14))" 2>&1)

# Modules are compiled when first imported. Every worker and kernel would repeat that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reproduce test setup lint bytecode unit quick smoke notebooks site tables lock

reproduce: $(READY)
	$(BIN)/xstyle run $(ARGS)

# The linters run while KenLM compiles. The chain and pytest then fill each other's idle time.
test:
	$(MAKE) --no-print-directory --jobs=2 setup lint bytecode smoke unit

setup: $(READY)

lint: $(WHEELS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Once, while KenLM compiles. The processes that start together after it would each do this.
bytecode: $(WHEELS)
	$(BIN)/python -c "import xstyle.cli, xstyle.training.loop, seaborn, torch._dynamo; from transformers import BartModel"

unit: $(READY)
	$(PYTEST)

quick: $(READY)
	$(PYTEST) -m "not slow"

smoke: $(READY)
	rm -rf build/smoke
	XSTYLE_CACHE=build/smoke/cache $(BIN)/xstyle run --preset smoke --solutions --out build/smoke/run

notebooks: $(READY)
	$(BIN)/python -m xstyle.course.refresh

site: $(WHEELS)
	$(BIN)/xstyle site --out build/site

tables: $(READY)
	$(BIN)/python benchmarks/tables.py

# The lock is written on Linux with Python 3.11, so it leaves out what only other systems need.
# soupsieve stays below 3, which needs Python 3.11.5, as Debian 12 has 3.11.2.
# To check that another system has a wheel of everything (jieba and fontmeta are pure Python):
#   MACOSX_DEPLOYMENT_TARGET=14.0 uv pip compile pyproject.toml -c requirements.lock \
#     --python-version 3.11.0 --python-platform aarch64-apple-darwin \
#     --only-binary :all: --no-binary jieba --no-binary fontmeta
lock:
	$(BIN)/python -m pip freeze --all --exclude-editable --exclude pip --exclude uv | sed 's/+cpu$$//' > $(LOCK)

$(WHEELS): pyproject.toml $(LOCK)
	$(if $(filter True,$(IS_SUPPORTED)),,$(error $(PYTHON) is not Python 3.11, 3.12 or 3.13: name one that is, as in `make PYTHON=python3.12`))
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) uv
ifeq ($(TORCH) $(shell uname -s),cpu Linux)
	@# pip finds the CPU build only where it is configured to. uv knows where PyTorch keeps it.
	@echo "Installing the CPU build of torch"
	@$(PIP) --no-deps "$$(grep '^torch==' $(LOCK))+cpu" 2>/dev/null \
	|| $(UV) --torch-backend cpu torch \
	|| { echo "No CPU build of torch could be fetched: \`make TORCH=default\` takes the larger CUDA build" >&2; exit 1; }
endif
	$(UV) $(PACKAGE) || $(PIP) $(PACKAGE)
	touch $@

$(READY): $(WHEELS)
	$(QUICK_KENLM) $(UV) --requirements pyproject.toml --extra kenlm || $(PIP) --editable ".[kenlm]" \
	|| echo "KenLM did not compile: xstyle's own scorer stands in" >&2
	touch $@
